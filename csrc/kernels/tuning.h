/* The kernels' tuning constants. None of them changes a label or a centre. */
#pragma once

enum {
    /* Values a task handles: some tens of microseconds, against 50 ns to claim it. */
    TASK_WORK = 1 << 16,

    /* A batch of rows as doubles fills a quarter of the L1 cache. Column-major rows come at least a
     * cache line at a time. */
    BATCH_VALUES = 1024,
    COLUMN_BATCH_ROWS = 16,
    /* How far ahead scattered rows are prefetched. */
    PREFETCH_ROWS = 32,
    PREFETCH_BYTES = 4096,

    /* A block's packed rows stay in the L2 cache while the tiles pass over them. */
    BLOCK_BYTES = 192 << 10,
    MIN_BLOCK = 128,
    MAX_BLOCK = 1024,

    /* How many narrow packed rows ahead the score kernel prefetches. */
    LOOK_AHEAD = 24,

    /* Rows that place a screen's origin and scale. */
    FRAME_SAMPLE = 64,

    /* Rounds of balanced 2-means in each split of the centres into tiles. */
    GROUPING_ROUNDS = 4,

    /* The tree of boxes: rows in a leaf, children of a node, and the level that makes a task. */
    LEAF_ROWS = 64,
    FAN_OUT = 8,
    TASK_LEVEL = 2,
    /* Rows that place the grid of the spatial sort. */
    GRID_SAMPLE = 1024,

    /* From this many rows, bracketing a median costs less than selecting among them all. */
    MEDIAN_SAMPLED_FROM = 600,
};
