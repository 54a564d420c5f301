/* These are the kernels' tuning constants. From a given start, none changes a label or a centre.
 * Those that Python also needs take their values from kmeans.h. */
#pragma once

#include "../../kmeans.h"

enum {
    /* A task handles this many values. That takes some tens of microseconds, against 50 ns to claim
     * the task. */
    TASK_WORK = 1 << 16,

    /* A batch of rows as doubles fills a quarter of the L1 cache. Column-major rows come at least a
     * cache line at a time. */
    BATCH_VALUES = 1024,
    COLUMN_BATCH_ROWS = 16,
    /* Scattered rows are prefetched this far ahead. */
    PREFETCH_ROWS = 32,
    PREFETCH_SPARSE_ROWS = 4,
    PREFETCH_COLUMNS = 16,
    PREFETCH_BYTES = 4096,
    /* Consecutive rows are prefetched this far past the next batch. */
    STREAM_BYTES = 1024,

    /* A block's packed rows stay in the L2 cache while the tiles pass over them. */
    BLOCK_BYTES = 400 << 10,
    MIN_BLOCK = KF_MIN_BLOCK,
    MAX_BLOCK = 1024,
    /* Every thread has room for a block. So that very wide dense rows keep the memory promise on
       many threads, a block over this many words shrinks further, down to this many rows. */
    MAX_BLOCK_WORDS = KF_MAX_BLOCK_WORDS,
    MIN_WIDE_BLOCK = KF_MIN_WIDE_BLOCK,

    /* The score kernel prefetches this many narrow packed rows ahead. */
    LOOK_AHEAD = 24,

    /* From this many vectors in a packed row, seeding scores along the row. That then repays
     * adding up the lanes. */
    LINE_VECTORS = 12,

    /* A sample of this many rows sets a screen's origin and scale. */
    FRAME_SAMPLE = 64,

    /* Each split of the centres into tiles takes this many rounds of balanced 2-means. */
    GROUPING_ROUNDS = 4,

    /* If a pass scores this share of its pairs of a row and a tile, then tiles of similar centres
     * are not ruling rows out. Tiles of centres that move alike then do better. */
    REGROUP_PERCENT = 90,
    REGROUP_TILES = 8,
    /* Gaps between centres are measured where there are this many rows a centre. After a pass in
     * which they did not repay their cost, they are left out for some passes. */
    GAP_ROWS_PER_CENTRE = 128,
    GAP_PAUSE = 6,
    /* A history of past centres repays its cost from this many columns, and this many rows a
     * centre. */
    HISTORY_COLUMNS = 33,
    HISTORY_ROWS_PER_CENTRE = 64,

    /* From this many rows, laying the centres out in strips repays itself on the plain path. */
    STRIP_ROWS = 16,

    /* A search for the few nearest centres scores this many rows and centres at a time. A row has
     * room for this many contenders, besides some for each centre that it wants. */
    NEAREST_ROWS = 64,
    NEAREST_SLOTS = 64,
    NEAREST_SPARE = 512,

    /* These shape the tree of boxes. They are the rows in a leaf, the children of a node, and the
     * level whose nodes are tasks. */
    LEAF_ROWS = 64,
    FAN_OUT = 8,
    TASK_LEVEL = 2,
    /* A sample of this many rows places the grid of the spatial sort. */
    GRID_SAMPLE = 1024,

    /* Members are read this many at a time, and medians and minimisers take a slice of this many
     * columns. */
    MEMBER_RUN = 4096,
    SLICE_COLUMNS = 16,
    /* From this many rows, bracketing a median costs less than selecting among them all. */
    MEDIAN_SAMPLED_FROM = 600,

    /* In sums of distances, a task's queries stay in the L2 cache, and a batch of members in the
     * L1. */
    QUERY_BYTES = 192 << 10,
    MAX_QUERIES = 512,
    MEMBER_BATCH = 32,
    DENSE_MEMBER_RUN = 32768,
    SPARSE_MEMBER_RUN = 2048,
    SWEEP_SEGMENT = 512,
};
