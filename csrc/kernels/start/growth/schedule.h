/* These constants shape the growth of many clusters. They change which start it finds. The
 * `embeddings` and `default` benchmarks measure their effect. */
#pragma once

enum {
    /* Each level has this many times the clusters of the last, and the first has at least this
     * many. A level takes this many rows a cluster, but at least this many, and this many sweeps.
     */
    BRANCHES = 4,
    FIRST_CLUSTERS = 8,
    ROWS_A_CLUSTER = 48,
    LEAST_ROWS = 2048,
    LEVEL_SWEEPS = 2,
    /* A round at the full k has this many sweeps. The last planned round does not anneal. At most
     * this many rounds follow the planned ones. */
    ROUND_SWEEPS = 3,
    MOST_EXTRA_ROUNDS = 12,

    /* A row's short list has this many centres besides its own. Longer ones gain nothing. */
    SHORT_LIST = 3,
    /* Up to this many centres are all scored. More are put in groups of at least this mean size,
     * and into at most this many times the root of k groups. A row probes this many groups. */
    UNGROUPED_CENTRES = 384,
    LEAST_GROUP = 12,
    GROUPS_A_ROOT = 4,
    PROBES = 8,
    /* A task makes the lists of this many rows, or of enough to bring this many to each group. */
    LISTED_ROWS = 256,
    ROWS_A_PROBED_GROUP = 40,

    /* A sweep has this many batches, because each makes the threads exchange the centres. With few
     * rows a centre it has more, or too many rows would rush into a light cluster at once. */
    BATCHES = 8,
    FEW_ROWS_A_CENTRE = 40,
    BATCHES_OF_FEW = 32,
    /* A task takes this many of a batch's rows. */
    CHOOSING_ROWS = 128,

    /* A split's direction comes from this many members, in this many steps of power iteration. Its
     * cut takes up to this many steps. */
    DIRECTION_ROWS = 192,
    DIRECTION_STEPS = 3,
    CUT_STEPS = 4,
};

/* While clusters multiply, a split waits if it gains under this share of the mean split. */
static const double WAITING_SHARE = 0.8;
/* A round swaps at most this share of the clusters. At first, losing one may seem to cost this many
 * times what a split gains, because its neighbours have yet to move in. That falls to 1. */
static const double SWAPPED_SHARE = 0.2, FIRST_BOLDNESS = 3;
/* After r planned rounds, more follow while their swaps gain this share of the objective over r^2.
 */
static const double WORTHWHILE_GAIN = 0.1;
/* All the rows take part once this share of the planned rounds is done. */
static const double ALL_ROWS_FROM = 0.8;
/* At first, a row may move for up to 1 + this / sqrt(d) times what it saves. */
static const float GROWTH_TEMPERATURE = 1.5f;
/* Bytes are too coarse if the rows' squared rounding errors exceed this share of the objective. */
static const double MOST_ROUNDING_SHARE = 0.1;
