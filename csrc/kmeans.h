/* This file is the interface of the kernels. Each instruction set's build exports one kf_kernels
 * table.
 *
 * A function reports failure through its job (see job.h). An object lives in the arena that it was
 * made in. It keeps pointers to the rows, centres and arrays that it was made from, so the caller
 * must keep those alive. Throughout, there are n rows, d columns and k clusters. */
#pragma once

#include "job.h"

typedef enum {
    KF_FLOAT64,
    KF_FLOAT32,
    KF_FLOAT16,
    KF_LONG_DOUBLE,
    KF_INT8,
    KF_INT16,
    KF_INT32,
    KF_INT64,
    KF_UINT8,
    KF_UINT16,
    KF_UINT32,
    KF_UINT64,
    KF_BFLOAT16,
} kf_dtype;

/* `kf_rows` describes a matrix as the user laid it out, and says how to measure distances in it.
 * The kernels never write to the matrix. */
typedef struct {
    const char *data;
    int64_t n, d;
    int64_t row_stride, column_stride; /* in bytes, of any sign and alignment */
    kf_dtype dtype;
    bool swapped;          /* whether the byte order is not the machine's */
    const double *weights; /* by row, or NULL if every row weighs 1 */
    /* This is NULL, or says how often each row counts. It sums cannot combine it with weights. */
    const double *copies;
    double p;  /* A row's cost is the sum of |difference|^p. */
    bool unit; /* Rows are scaled to length 1 as they are read. Zero rows stay zero. */
    /* These three arrays are NULL, or hold a value for each column and are padded with zeros to a
     * multiple of 8. Before any scaling to length 1, NaN is read as `fill`, and any value x is read
     * as (x - shift) * stretch. Sparse rows are only stretched. */
    const double *fill, *shift, *stretch;
    /* Sparse rows are in CSR form, with sorted, distinct columns. `data` holds their values. */
    const int64_t *row_starts; /* NULL for dense rows */
    const int32_t *columns;
    int64_t longest; /* the most values in a row */
} kf_rows;

/* `kf_csr` holds the indices of a CSR matrix that has not been checked yet. The caller must ensure
 * that n > 0 and d < 2^31. */
typedef struct {
    int64_t n, d, stored;
    const int32_t *starts, *columns; /* of lengths n + 1 and `stored` */
} kf_csr;

/* `kf_centres` holds k centres in the form that the arbiter reads. */
typedef struct {
    int64_t k, width;
    double *values;               /* k x width, padded with zeros */
    double *shifts;               /* how far each moved in the last update */
    struct kf_centre_norm *norms; /* squared lengths, kept only if the rows are sparse */
} kf_centres;

/* `kf_binning` gives the layout of the clusters' exact totals. Each cluster has a record of
 * `record` doubles. The record holds the number of its rows, the number of rows that came or went,
 * some padding, and then `bins` partial sums of `width` columns each. Records can be added without
 * rounding. */
enum { KF_ROWS_FIELD, KF_TRAFFIC_FIELD };
typedef struct {
    int64_t columns; /* how many are summed: d or 0. Any weight follows as one more column. */
    int64_t bins, width, record;
    const double *splitters; /* 1.5 * 2^52 * each bin's grid, coarsest first */
    double weight_scale;     /* a power of two that keeps weighted sums in range */
    double weight_unit;      /* a power of two: the value of the weight's column */
} kf_binning;

/* `kf_ledger` records which cluster each row is in, and each cluster's totals. */
typedef struct {
    int64_t k;
    int32_t *labels; /* -1 until assigned */
    const kf_binning *binning;
    /* This is NULL if only labels are kept. Otherwise it has threads x (k + 1) records. Between
     * calls, the first k hold the totals and the others hold zeros. */
    double *totals;
    /* If the threads share one set of records, there are only k + threads, and the spare ones hold
     * rubbish. Only `follow` may then move rows. */
    bool shared;
} kf_ledger;

/* `kf_members` lists the rows of each cluster. Those of cluster j run from order[starts[j]] up to
 * order[starts[j + 1]], in ascending order. */
typedef struct {
    int64_t k, *order, *starts;
} kf_members;

/* Counts of known values. Threads' counts add up to each cluster's. */
typedef struct {
    int64_t k, size;
    const double *values; /* d x size, each line ascending and ending in infinity */
    int32_t *counts;      /* threads x k x d x 2 size */
    int32_t *labels;      /* that the counts are of; -1 at first */
} kf_histograms;

/* `kf_moments` says how to sum weight * weight_scale * ((x - origin) / 2 * stretch)^power for each
 * power from 0. The arrays have a value for each column, and are padded like those of kf_rows. */
enum { KF_MOMENTS = 3, KF_MOMENT_BINS = 3 };
typedef struct {
    const double *origin, *stretch;
    const double *splitters; /* as in kf_binning */
    double weight_scale;
} kf_moments;

/* `kf_queries` lists pairs of a query row and a cluster. The queries of cluster j start at
 * list[list_starts[j]]. */
typedef struct {
    const kf_rows *queries;
    const int32_t *list;
    const int64_t *list_starts;
    kf_members members;
    bool floats;               /* whether to use float32 (Euclidean, without weights) */
    const kf_centres *origins; /* NULL, or by cluster: subtracted from rows before rounding */
    double least_safe;         /* A mean distance under this may have underflowed. */
} kf_queries;

/* `kf_sorted_column` holds one piece of a column, in ascending order of its values. Every array has
 * an entry for each of the n places in that order. */
typedef struct {
    int64_t n;
    const double *values;
    const int32_t *labels; /* each place's cluster, or -1 if its value counts for none */
    const int64_t *order;  /* each place's line of `sums`, or 0 if it wants no sums */
    const double *weights; /* by place, or NULL if every place weighs 1 */
} kf_sorted_column;

/* `kf_column_groups` gives each column's weight, and its group from 0 to k - 1. */
typedef struct {
    int64_t k;
    const int32_t *groups;
    const double *weights;
} kf_column_groups;

/* This says what the search for a start should find, and how hard it should try. */
typedef struct {
    int64_t k;
    int64_t work; /* The search aims to take about this many processor cycles. */
    bool final;   /* No batches follow, so the rows themselves must be fitted well. */
    double scale; /* A power of two that keeps the squares of the rows' values in range. */
    uint64_t seed;
} kf_search;

/* `kf_line` holds the distinct values of one column in ascending order, and their weights. */
typedef struct {
    int64_t n;
    double *values, *weights;
    double scale; /* The values have been multiplied by this power of two. */
} kf_line;

/* `kf_small_fit` describes a whole fit of dense rows by plain squared distances, and holds room for
 * its results. Bundles must suit the rows, unless k is 1. */
typedef struct {
    const kf_rows *rows;
    const kf_binning *binning;
    const kf_line *line;     /* If this is not NULL, the start is its optimum. */
    const kf_rows *searched; /* Otherwise it is a search of these: the rows, with other weights. */
    kf_search search;
    bool random_ties, floats;
    void *centres;  /* k x d floats or doubles */
    bool converged; /* If not, the centres are only a start, and what follows means nothing. */
    int32_t *labels;
    int64_t *sizes;
    double *weights, *costs; /* by cluster */
    double *mean;            /* of all the rows */
} kf_small_fit;

/* This says which rows to grow k clusters from, and the fewest rounds at the full k. */
typedef struct {
    int64_t k, count;
    const int32_t *sample; /* `count` rows, which are read fastest in ascending order. */
    const float *weights;  /* NULL, or for each of those rows a weight above 0 and at most 1 */
    int rounds;
    uint64_t seed;
} kf_growth;

/* This asks for each row's `count` nearest centres, from 2 to KF_MAX_NEAREST and at most k. The
 * results are n x count. The first is the row's label, and later ties go to the lowest index. */
typedef struct {
    const kf_centres *centres;
    int64_t count;
    int32_t *indices;
    void *distances;
    bool floats, random_ties;
    double max_rechecks; /* as for `assign_by_tiles` */
} kf_nearest;

/* `kf_balance` says how much each cluster may hold, and gives `balance` a guess to start from. */
typedef struct {
    const int64_t *amounts;      /* by row, or NULL if all are 1. Their total is under 2^62. */
    const int64_t *least, *most; /* by cluster. Split rows must be able to meet them. */
    double *prices;  /* by cluster, and then the price of a cluster whose limits do not bind */
    int32_t *labels; /* There is no guess if the first is negative. */
    double patience; /* After this many shortest paths, the guessed prices count as far off. */
    bool thorough;   /* whether to move the prices off the rows that they would leave tied */
} kf_balance;
typedef enum { KF_WITHIN_LIMITS, KF_BEYOND_LIMITS, KF_PRICES_FAR_OFF } kf_balanced;

/* A screen packs each value as an int8, an int16 or a float32. */
typedef enum { KF_BYTES, KF_SHORTS, KF_FLOATS } kf_precision;

typedef struct kf_bundles kf_bundles;
typedef struct kf_screen kf_screen;
typedef struct kf_tiles kf_tiles;
typedef struct kf_boxes kf_boxes;
typedef struct kf_seeder kf_seeder;

/* These count what a set of tiles has done. No result shows it, so the tests read it here. */
typedef struct {
    int64_t reused_stamps; /* passes that replaced the oldest of the past centres */
    int64_t regroupings;   /* passes that first regrouped the centres by their shifts */
    int64_t gap_passes;    /* passes that measured the gaps between centres */
    int64_t gap_skips;     /* rows, or pairs of a row and a tile, that the gaps ruled out */
    int64_t threads;       /* the threads that ran the latest pass */
} kf_tile_counts;

/* Python plans with these constants too, and reads them from kmeans_fast._kernels. */
enum {
    /* A seeder compares at most this many trial seeds at once. */
    KF_MAX_TRIALS = 16,
    /* A screen's block has at least KF_MIN_BLOCK rows, unless the rows are dense and would take
       more than KF_MAX_BLOCK_WORDS 32-bit words. Then it has at least KF_MIN_WIDE_BLOCK. */
    KF_MIN_BLOCK = 128,
    KF_MAX_BLOCK_WORDS = 1 << 20,
    KF_MIN_WIDE_BLOCK = 16,
    /* Each of a block's arrays of bounds has this many floats of padding. */
    KF_BOUND_PADDING = 16,
    /* `group_identical` takes rows of at most this many columns. */
    KF_MAX_GROUPED_COLUMNS = 8,
    /* Arrays by column, and the lines of `sweep_column`, are padded to a multiple of this. */
    KF_PADDING = 8,
    /* `find_nearest` ranks at most this many centres for each row. */
    KF_MAX_NEAREST = 128,
};

typedef struct {
    const char *name;
    int lanes, panel; /* the number of centres in a vector, and in a register tile */
    bool fast_bytes;  /* whether screens score faster in int8 than in int16 */

    /* `is_canonical` returns whether the rows cover all the stored values, and each row's columns
     * ascend and lie between 0 and d - 1. */
    bool (*is_canonical)(kf_job *, const kf_csr *);

    /* `range` finds the largest magnitude among the values, and a number `finest` that is no
     * greater than any value's lowest set bit. */
    void (*range)(kf_job *, const kf_rows *, double *largest, double *finest);

    /* If it is given `moments`, `measure_columns` writes KF_MOMENTS x KF_MOMENT_BINS x d sums over
     * the stored values. For power 0, dense rows fill only the first column. Without `moments`, it
     * writes each column's least and greatest stored value. */
    void (*measure_columns)(kf_job *, const kf_rows *, const kf_moments *, double *out);

    /* `group_identical` puts identical rows in one group, and writes each group's size and first
     * row. It returns the number of groups, some of which may be empty, or 0 if there are more than
     * `limit`. The rows must be dense, with d <= 8 and n < 2^31. */
    int64_t (*group_identical)(kf_job *, const kf_rows *, int64_t limit, int32_t *groups,
                               int32_t *firsts, double *counts);
    /* `spread` gives each row the value of its group: out[i] = by_group[groups[i]]. */
    void (*spread)(kf_job *, int64_t n, const int32_t *by_group, const int32_t *groups,
                   int32_t *out);
    /* This copies some dense rows, whose values must be adjacent, into `out` as they are. */
    void (*gather_rows)(kf_job *, const kf_rows *, int64_t count, const int64_t *indices,
                        void *out);

    /* `new_centres` makes centres that are all zero. `update_centres` then loads their values from
     * a k x d matrix. */
    kf_centres *(*new_centres)(kf_job *, kf_arena *, const kf_rows *, int64_t k);
    void (*update_centres)(kf_job *, kf_centres *, const kf_rows *matrix);

    /* `lay_out` fills in the binning's `width` and `record`. */
    void (*lay_out)(const kf_rows *, kf_binning *);
    /* `cluster_weights` reads each cluster's weight from the ledger's totals. */
    void (*cluster_weights)(const kf_rows *, const kf_ledger *, double *weights);
    /* `means` overwrites the mean of each cluster that has weight, and that rows have entered or
     * left. The array `means` is k x d, and holds floats or doubles. */
    void (*means)(kf_job *, const kf_rows *, const kf_ledger *, void *means, bool floats);

    /* `moved_share` returns the weighted mean of min(shift^2 / spread, 1). A cluster that has more
     * than twice the weight at which its spread was measured counts as 0. */
    double (*moved_share)(int64_t k, const double *shifts, const double *weights,
                          const double *spreads, const double *measured_weights);

    /* `unassign` sets every label to -1. */
    void (*unassign)(kf_job *, int64_t n, int32_t *labels);
    /* `follow` moves each row to the cluster that `labels` gives it. */
    void (*follow)(kf_job *, const kf_rows *, kf_ledger *, const int32_t *labels);
    /* `list_members` lists the rows of positive weight in the wanted clusters. Label -1 leaves a
     * row out. */
    void (*list_members)(kf_job *, const kf_rows *, const int32_t *labels, const bool *wanted,
                         kf_members *);
    /* `relocate` overwrites each centre that has members with the best centre for them. With a
     * binning, that is their mean. Without one, it is the point that minimises their cost, and the
     * rows must be dense and are taken as stored, with no fill, shift or stretch. */
    void (*relocate)(kf_job *, const kf_rows *, const kf_members *, const kf_binning *,
                     void *centres, bool floats);

    /* Recounts for new labels, and overwrites the wanted centres with their medians. Those that the
     * counts cannot give stay wanted. `sizes` are the clusters'. Rows have no weights. */
    void (*counted_medians)(kf_job *, const kf_rows *, const kf_histograms *, const int32_t *labels,
                            const int64_t *sizes, bool *wanted, void *centres, bool floats);

    /* For each pair, `distance_sums` adds to `out` the weighted sum of the query's distances to the
     * members. */
    void (*distance_sums)(kf_job *, const kf_rows *, const kf_queries *, double *out);
    /* For each place and each cluster from 0 to width - 1, `sweep_column` adds to the place's line
     * of `sums` the weighted sum of |difference| from the cluster's values. A line has `width`
     * doubles, and `width` must be a multiple of 8.
     *
     * A long column comes in pieces, and the first four lines of `sums` carry the rest of it
     * between calls. Lines 0 and 1 hold each cluster's weight below the piece, and its summed
     * distance from the piece's first value. Lines 2 and 3 hold the same for what lies above, from
     * the last value. On return, both pairs include the piece and are measured from its other end.
     */
    void (*sweep_column)(kf_job *, const kf_sorted_column *, int64_t width, double *sums);

    /* `group_sums` sums each row's weighted values by the group of their column, into n x k
     * results. A row that holds a negative value gets a NaN. */
    void (*group_sums)(kf_job *, const kf_rows *, const kf_column_groups *, double *out);

    /* These three measure exactly. `costs` sums each cluster's cost, `distances` gives each row's
     * distance to its own centre, and `transform` gives its distances to all the centres. */
    void (*costs)(kf_job *, const kf_rows *, const kf_centres *, const int32_t *labels,
                  double *per_cluster);
    void (*distances)(kf_job *, const kf_rows *, const kf_centres *, const int32_t *labels,
                      double *per_row);
    void (*transform)(kf_job *, const kf_rows *, const kf_centres *, void *out, bool floats);

    /* `rank_nearest` takes n x k finite distances, and writes each row's `count` nearest centres
     * and their distances, nearest first. It overwrites some of `distances`. */
    void (*rank_nearest)(kf_job *, int64_t n, int64_t k, double *distances, int64_t count,
                         int32_t *ranked, double *picked);

    /* For each centre, `partners` finds the other centre with the least cost * w1 * w2 / (w1 + w2),
     * where w1 and w2 are their weights. A centre is its own partner if all of these overflow. */
    void (*partners)(kf_job *, const kf_rows *, const kf_centres *, const double *weights,
                     double *costs, int64_t *partners);

    /* This labels the rows with k good clusters by their squared distances, whatever p is. It uses
     * fewer labels if fewer rows are distinct, and -1 for rows without weight. It needs k >= 2 and
     * n < 2^31. It returns whether the clusters lie so far apart that no others come close. */
    bool (*search)(kf_job *, const kf_rows *, const kf_search *, int32_t *labels);
    /* This writes k x d good centres for dense rows, in the coordinates that distances see. It
     * returns false instead if too few rows differ, or if bytes are too coarse to code them. */
    bool (*grow)(kf_job *, const kf_rows *, const kf_growth *, double *centres);

    /* `make_line` turns n sorted values into a line, in place. Unless they are `weighted`, their
     * weights need not be set. Some weight must be positive, and n < 2^31. */
    void (*make_line)(kf_line *, bool weighted);
    /* `cut_line` writes the best k centres from low to high, by squared or absolute distances. If
     * too few values are distinct, the highest repeats. Unless it must be `exact`, the cost may be
     * up to 0.01% above the least. */
    void (*cut_line)(kf_job *, const kf_line *, bool squares, int64_t k, bool exact, void *centres,
                     bool floats);

    /* `fit_small` gives each fit to one thread, in order. A fit on its own gets all the threads. */
    void (*fit_small)(kf_job *, int64_t count, kf_small_fit *const *);

    /* `priced_labels` gives each row the centre with the least cost plus price. `balance` finds
     * prices under which the clusters keep their limits, and overwrites the plan's prices and
     * labels. Without amounts, no labels within the limits cost less. With them, a few rows go
     * against the prices in order to stay whole, and a limit may still be broken. Both need
     * n < 2^31. */
    void (*priced_labels)(kf_job *, const kf_rows *, const kf_centres *, const double *prices,
                          bool random_ties, int32_t *labels);
    kf_balanced (*balance)(kf_job *, const kf_rows *, const kf_centres *, const kf_balance *);

    /* The four `assign_` functions move every row to its nearest centre, and give identical
     * results. Tiles must be assigned after every update of the centres, because their bounds
     * follow each move. */
    void (*assign_plainly)(kf_job *, const kf_rows *, const kf_centres *, kf_ledger *,
                           bool random_ties);

    /* Bundles need dense rows, p = 2, d <= 2^16 and k from 2 to 2^14. `max_rechecks` is as for
     * `assign_by_tiles`. Unless `costs` is NULL, it receives each cluster's cost, which is measured
     * while the rows are still in the cache. */
    kf_bundles *(*new_bundles)(kf_job *, kf_arena *, const kf_rows *, bool cached, bool bounded);
    void (*assign_by_bundles)(kf_job *, kf_bundles *, const kf_centres *, kf_ledger *,
                              bool random_ties, double max_rechecks, double *costs);

    /* A screen keeps its first `cached` rows packed, in whole blocks. Sparse rows need KF_FLOATS,
     * and must all be cached. */
    kf_screen *(*new_screen)(kf_job *, kf_arena *, const kf_rows *, kf_precision, int64_t cached);
    /* `tile_size` must be a multiple of `lanes`. With `bounded`, the tiles keep distance bounds
     * between calls. */
    kf_tiles *(*new_tiles)(kf_job *, kf_arena *, kf_screen *, const kf_centres *, int64_t tile_size,
                           bool bounded);
    /* `assign_by_tiles` fails with KF_TOO_COARSE once the screen has wasted more than
     * `max_rechecks` exact distances a row. The ledger then stays consistent, but the caller must
     * not use these tiles again. */
    void (*assign_by_tiles)(kf_job *, kf_tiles *, kf_ledger *, bool random_ties,
                            double max_rechecks);
    kf_tile_counts (*tile_counts)(const kf_tiles *);
    void (*find_nearest)(kf_job *, kf_screen *, const kf_nearest *);

    /* Boxes need dense rows, n < 2^31 and d <= 8. The binning may be NULL. */
    kf_boxes *(*new_boxes)(kf_job *, kf_arena *, const kf_rows *, const kf_binning *);
    /* `fresh` must be true on the first call with this ledger. The ledger gets its labels only when
     * `publish_labels` is called. */
    void (*assign_by_boxes)(kf_job *, kf_boxes *, const kf_centres *, kf_ledger *, bool random_ties,
                            bool fresh);
    void (*publish_labels)(kf_job *, kf_boxes *, kf_ledger *);

    /* These three mark at least every row that lies `min_distance` or more from its centre. The
     * marks must start false. Bundles and tiles must have been made with `bounded`. Boxes also
     * write the marked rows' labels to the ledger. */
    void (*mark_by_bundles)(kf_job *, const kf_bundles *, double min_distance, bool *marks);
    void (*mark_by_tiles)(kf_job *, const kf_tiles *, const kf_ledger *, double min_distance,
                          bool *marks);
    void (*mark_by_boxes)(kf_job *, const kf_boxes *, const kf_centres *, kf_ledger *,
                          double min_distance, bool *marks);

    /* A seeder runs k-means++. `draw` turns uniform numbers into rows, with chances in proportion
     * to weight times cost, and returns the total of those products. `best_trial` finds which of up
     * to KF_MAX_TRIALS centres would lower the cost most. `add_seed` accepts one of the trials that
     * `best_trial` last compared. */
    kf_seeder *(*new_seeder)(kf_job *, kf_arena *, kf_screen *, int64_t k);
    double (*draw)(kf_seeder *, const double *uniform, int64_t count, int64_t *drawn);
    int (*best_trial)(kf_job *, kf_seeder *, const kf_centres *trials);
    void (*add_seed)(kf_job *, kf_seeder *, const kf_centres *trials, int trial);
} kf_kernels;

enum { KF_MAX_BUILDS = 5 };

/* `kf_supported` lists the builds that this CPU runs, fastest first, and returns how many there
 * are. */
int kf_supported(const kf_kernels *found[KF_MAX_BUILDS]);
