/* These constants say how hard the search tries, and where. They change which start it finds. The
 * `traps` and `quality` benchmarks measure their effect. */
#pragma once

enum {
    /* Dense rows are copied as doubles if they have at most this many values. */
    HELD_VALUES = 2 << 20,

    /* Each level of cells has this many times fewer points than the next. The finest has at most
     * this many cells a cluster, or this many in all, and the coarsest at least this many. */
    CELL_RATIO = 4,
    MOST_CELLS = 48,
    FEW_CELLS = 2048,
    LEAST_CELLS = 4,
    /* A level with many points is passed over unless this many sweeps of it are affordable. */
    AFFORDABLE_SWEEPS = 40,

    /* Power iteration takes this many steps to halve a group, where it looks at one member for
     * each HALVING_MEMBERS of them, but at least at one in HALVING_STRIDE. It takes more steps to
     * split a cluster in more than NARROW_SPLIT columns. */
    HALVING_STEPS = 3,
    HALVING_MEMBERS = 64,
    HALVING_STRIDE = 16,
    WIDE_SPLIT_STEPS = 6,
    NARROW_SPLIT = 16,

    /* Up to this many columns, a point's best other cluster is always among its cluster's
     * neighbours. In more, sweeps try every cluster, if k is at most this many times the columns
     * and this many such sweeps are affordable. */
    NARROW_COLUMNS = 4,
    THOROUGH_CLUSTERS = 8,
    THOROUGH_SWEEPS = 4,
    /* Up to this many clusters, columns and values, scans run through a sheet of all the points. */
    SHEET_CLUSTERS = 16,
    SHEET_COLUMNS = 64,
    SHEET_VALUES = 1 << 15,
    /* Up to this many points on a sheet, a final search is quicker without cells. */
    TINY_POINTS = 512,
    /* A sheet gets this many sweeps to settle at any price. */
    SHEET_SWEEPS = 16,
    /* A cluster joins a swap's sweeps once one part in this many of its weight has come or gone. */
    CHANGE_TO_JOIN = 16,

    /* A swap sweeps this many of the parent's neighbours from the start. It is given up once it
     * would need this many more sweeps like its last to pay. */
    SWEPT_NEIGHBOURS = 4,
    HOPEFUL_SWEEPS = 3,
    MOST_SWEEPS = 100,
    /* Swaps end after this many failures in a row for each cluster, and this many more. */
    MISSES_A_CLUSTER = 5,
    LEAST_MISSES = 30,

    /* Annealing cools over at most this many sweeps. If fewer are affordable, it starts cooler. */
    COOLING_SWEEPS = 24,
    /* In a final search of wide points, a level of up to this many points a cluster gets this many
     * thorough sweeps at any price. With so few points a cluster, Lloyd would stall at once. */
    FEW_POINTS = 100,
    LEAST_SWEEPS = 9,
};

/* A level passes this share of its work on to its cells. Of the rest, it may spend these multiples
 * on settling, on swaps and on annealing. */
static const double CELLS_SHARE = 0.35, SETTLING_WORK = 0.25, SWAP_WORK = 0.7, ANNEALING_WORK = 1.3;
/* Sweeps end once one gains under this share of the objective: before the swaps, and at the end. */
static const double SETTLED_SHARE = 5e-4, CONVERGED_SHARE = 1e-5;
/* A sheet's floats are too coarse for clusters whose spread is under this share of its extent. */
static const double SHEET_SPREAD = 0x1p-11;
/* These compare what a removal seems to cost with what a split gains. Under `sure` times as much,
 * a swap is tried even when the work is spent. Over `hopeless` times as much, it is never tried. */
typedef struct {
    double sure, hopeless;
} swap_limits;
static const swap_limits SWAP_LIMITS = {0.75, 25}, TINY_SWAP_LIMITS = {2, 8};
/* Few points in few clusters have few local minima. So a tiny search gets only this share of its
 * work, and the share that points * k * k * (columns + 16) is of the second number. */
static const double TINY_SHARE = 0.3, TERMS_FOR_ALL_WORK = 4e6;
/* A swap counts as a failure if it gains under this share of the mean cluster's cost. */
static const double WORTHWHILE_SHARE = 1e-3;
/* Once a cluster's best split has failed, later swaps try that again with this chance. Otherwise
 * they cut in a random direction, and with this chance near the cluster that they dissolved. */
static const double CAREFUL_CHANCE = 0.15, LOCAL_CHANCE = 0.75;
/* At the start of annealing, a point may move for up to 1 + this / sqrt(d) times what it saves. */
static const double FIRST_TEMPERATURE = 2.5;
