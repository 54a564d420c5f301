/* The kernels' tuning constants. From a given start, none changes a label or a centre. */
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
    PREFETCH_SPARSE_ROWS = 4,
    PREFETCH_COLUMNS = 16,
    PREFETCH_BYTES = 4096,
    /* How far past the next batch consecutive rows are prefetched. */
    STREAM_BYTES = 1024,

    /* A block's packed rows stay in the L2 cache while the tiles pass over them. */
    BLOCK_BYTES = 400 << 10,
    MIN_BLOCK = 128,
    MAX_BLOCK = 1024,

    /* How many narrow packed rows ahead the score kernel prefetches. */
    LOOK_AHEAD = 24,

    /* From this many vectors in a packed row, scoring along it repays adding up the lanes. */
    LINE_VECTORS = 12,

    /* Rows that place a screen's origin and scale. */
    FRAME_SAMPLE = 64,

    /* Rounds of balanced 2-means in each split of the centres into tiles. */
    GROUPING_ROUNDS = 4,

    /* Where a pass scores this share of its pairs, similar centres do not keep rows away, and tiles
     * of centres that move alike do better. */
    REGROUP_PERCENT = 90,
    REGROUP_TILES = 8,
    /* Gaps between centres are measured where there are this many rows a centre. After a pass in
       which they did not repay their cost, they rest for some passes. */
    GAP_ROWS_PER_CENTRE = 128,
    GAP_PAUSE = 6,
    /* Past centres repay their upkeep from this many columns, and rows a centre. */
    HISTORY_COLUMNS = 33,
    HISTORY_ROWS_PER_CENTRE = 64,

    /* The tree of boxes: rows in a leaf, children of a node, and the level that makes a task. */
    LEAF_ROWS = 64,
    FAN_OUT = 8,
    TASK_LEVEL = 2,
    /* Rows that place the grid of the spatial sort. */
    GRID_SAMPLE = 1024,

    /* Members are read this many at a time, and for medians and minimisers this many columns. */
    MEMBER_RUN = 4096,
    SLICE_COLUMNS = 16,
    /* From this many rows, bracketing a median costs less than selecting among them all. */
    MEDIAN_SAMPLED_FROM = 600,

    /* Hartigan's rule all but always settles sooner. */
    MOST_SWEEPS = 100,
    /* A swap is given up once it would need this many more sweeps like its last to pay. */
    HOPEFUL_SWEEPS = 3,
    /* A careful swap splits the costliest cluster that this many draws meet. */
    CAREFUL_DRAWS = 3,

    /* Sums of distances. A task's queries stay in the L2 cache, and a batch of members in the L1.
     */
    QUERY_BYTES = 192 << 10,
    MAX_QUERIES = 512,
    MEMBER_BATCH = 32,
    DENSE_MEMBER_RUN = 32768,
    SPARSE_MEMBER_RUN = 2048,
    SWEEP_SEGMENT = 512,
};
