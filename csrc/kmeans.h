/* What the kernels offer. Each instruction set's build exports one kf_kernels table.
 *
 * Functions report failure through the job. Objects live in the arena they were made in, and keep
 * pointers to the rows, centres and arrays they were made from. */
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
} kf_dtype;

/* A matrix as the user laid it out, and how to measure it. Never written to. */
typedef struct {
    const char *data;
    int64_t n, d;
    int64_t row_stride, column_stride; /* in bytes, of any sign and alignment */
    kf_dtype dtype;
    bool swapped;          /* bytes are in the other order */
    const double *weights; /* NULL: every row weighs 1 */
    const double *copies;  /* NULL, or how often each row counts; in sums, only without weights */
    double p;              /* a row's cost is the sum of |difference|^p */
    bool unit;             /* rows are scaled to length 1 as they are read; zero rows stay zero */
    /* NULL, or by column and padded with zeros to a multiple of 8. Before any scaling to length 1,
     * NaN is read as `fill`, and x as (x - shift) * stretch. Sparse rows are only stretched. */
    const double *fill, *shift, *stretch;
    /* Sparse rows, in CSR form with sorted, distinct columns. `data` holds their values. */
    const int64_t *row_starts; /* NULL for dense rows */
    const int32_t *columns;
    int64_t longest; /* the most values in a row */
} kf_rows;

/* The indices of a CSR matrix, not yet checked. n > 0 and d < 2^31. */
typedef struct {
    int64_t n, d, stored;
    const int32_t *starts, *columns; /* n + 1, and `stored` */
} kf_csr;

/* k centres as the arbiter sees them. */
typedef struct {
    int64_t k, width;
    double *values;               /* k x width, padded with zeros */
    double *shifts;               /* how far each moved in the last update */
    struct kf_centre_norm *norms; /* only against sparse rows */
} kf_centres;

/* Exact per-cluster totals. Each cluster has a record of `record` doubles: its rows, how many rows
 * came or went, padding, then `bins` partial sums of `width` columns. Records add exactly. */
enum { KF_ROWS_FIELD, KF_TRAFFIC_FIELD };
typedef struct {
    int64_t columns; /* summed: d or none. With weights, the weight follows as one more column */
    int64_t bins, width, record;
    const double *splitters; /* 1.5 * 2^52 * each bin's grid, coarsest first */
    double weight_scale;     /* a power of two that keeps weighted sums in range */
    double weight_unit;      /* a power of two: the value of the weight's column */
} kf_binning;

/* Who is in which cluster. */
typedef struct {
    int64_t k;
    int32_t *labels; /* -1 until assigned */
    const kf_binning *binning;
    double *totals; /* NULL to keep labels only. Else threads x (k + 1) records; the first k hold
                       the totals between calls, and the others zeros */
} kf_ledger;

/* Cluster j's rows are order[starts[j]] up to order[starts[j + 1]], ascending. */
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

/* How to sum weight * weight_scale * ((x - origin) / 2 * stretch)^power for powers from 0. The
 * arrays are by column, padded as those of kf_rows. */
enum { KF_MOMENTS = 3, KF_MOMENT_BINS = 3 };
typedef struct {
    const double *origin, *stretch;
    const double *splitters; /* as in kf_binning */
    double weight_scale;
} kf_moments;

/* Pairs of a query row and a cluster. Cluster j's queries are list[list_starts[j]] and on. */
typedef struct {
    const kf_rows *queries;
    const int32_t *list;
    const int64_t *list_starts;
    kf_members members;
    bool floats;               /* Euclidean distances in float32, without weights */
    const kf_centres *origins; /* NULL, or by cluster: taken off rows before they are rounded */
    double least_safe;         /* a mean distance under this may have underflowed */
} kf_queries;

/* One column in ascending order, with the label and the row at each place. */
typedef struct {
    int64_t n;
    const double *values;
    const int32_t *labels;
    const int64_t *order;
    const double *weights; /* by row, or NULL */
} kf_sorted_column;

/* Each column's weight, and its group from 0 to k - 1. */
typedef struct {
    int64_t k;
    const int32_t *groups;
    const double *weights;
} kf_column_groups;

typedef enum { KF_BYTES, KF_SHORTS, KF_FLOATS } kf_precision;

typedef struct kf_bundles kf_bundles;
typedef struct kf_screen kf_screen;
typedef struct kf_tiles kf_tiles;
typedef struct kf_boxes kf_boxes;
typedef struct kf_seeder kf_seeder;

enum { KF_MAX_TRIALS = 16 };

typedef struct {
    const char *name;
    int lanes, panel; /* centres in a vector, and in a register tile */
    bool fast_bytes;

    /* Whether the rows cover all that is stored, each with ascending columns from 0 to d - 1. */
    bool (*is_canonical)(kf_job *, const kf_csr *);

    /* The largest magnitude, and a number no greater than any value's lowest set bit. */
    void (*range)(kf_job *, const kf_rows *, double *largest, double *finest);

    /* With `moments`, KF_MOMENTS x KF_MOMENT_BINS x d sums over the stored values; of power 0,
     * dense rows fill only the first column. Without, each column's least and greatest stored
     * value. */
    void (*measure_columns)(kf_job *, const kf_rows *, const kf_moments *, double *out);

    /* Gives each dense row of up to 8 columns a group of identical rows, and each group its size
     * and first row. Returns how many there are, some maybe empty, or 0 if over `limit`. n < 2^31.
     */
    int64_t (*group_identical)(kf_job *, const kf_rows *, int64_t limit, int32_t *groups,
                               int32_t *firsts, double *counts);
    /* out[i] = by_group[groups[i]]. */
    void (*spread)(kf_job *, int64_t n, const int32_t *by_group, const int32_t *groups,
                   int32_t *out);

    /* Centres start as zeros, and take their values from a k x d matrix. */
    kf_centres *(*new_centres)(kf_job *, kf_arena *, const kf_rows *, int64_t k);
    void (*update_centres)(kf_job *, kf_centres *, const kf_rows *matrix);

    /* Fills in width and record. */
    void (*lay_out)(const kf_rows *, kf_binning *);
    void (*cluster_weights)(const kf_rows *, const kf_ledger *, double *weights);
    /* Overwrites the mean of each cluster that has traffic and weight. `means` is k x d, of floats
     * or doubles. */
    void (*means)(kf_job *, const kf_rows *, const kf_ledger *, void *means, bool floats);

    /* The weighted mean of min(shift^2 / spread, 1). A cluster that has more than twice the weight
     * at which its spread was measured counts as 0. */
    double (*moved_share)(int64_t k, const double *shifts, const double *weights,
                          const double *spreads, const double *measured_weights);

    /* Sets every label to -1. */
    void (*unassign)(kf_job *, int64_t n, int32_t *labels);
    /* Moves each row to the cluster that `labels` gives it. */
    void (*follow)(kf_job *, const kf_rows *, kf_ledger *, const int32_t *labels);
    /* Lists the rows of positive weight in the wanted clusters. Label -1 leaves a row out. */
    void (*list_members)(kf_job *, const kf_rows *, const int32_t *labels, const bool *wanted,
                         kf_members *);
    /* Overwrites each centre that has members with the best for them: their mean on the given
     * binning, or without one the minimiser of their cost. The minimiser takes dense rows as they
     * are stored: with no fill, shift or stretch. */
    void (*relocate)(kf_job *, const kf_rows *, const kf_members *, const kf_binning *,
                     void *centres, bool floats);

    /* Recounts for new labels, and overwrites the wanted centres with their medians. Those that the
     * counts cannot give stay wanted. `sizes` are the clusters'. Rows have no weights. */
    void (*counted_medians)(kf_job *, const kf_rows *, const kf_histograms *, const int32_t *labels,
                            const int64_t *sizes, bool *wanted, void *centres, bool floats);

    /* Adds to `out`, pair by pair, the weighted sum of the query's distances to the members. */
    void (*distance_sums)(kf_job *, const kf_rows *, const kf_queries *, double *out);
    /* Adds the same in one column, under the 1-norm, for every row and each cluster from 0 to
     * width - 1. `sums` is n x width, and width a multiple of 8. */
    void (*sweep_column)(kf_job *, const kf_sorted_column *, int64_t width, double *sums);

    /* n x k weighted sums of the values by their column's group. A row that holds a negative value
     * gets a NaN. */
    void (*group_sums)(kf_job *, const kf_rows *, const kf_column_groups *, double *out);

    /* Exact measures against each row's labelled centre, or against all. */
    void (*costs)(kf_job *, const kf_rows *, const kf_centres *, const int32_t *labels,
                  double *per_cluster);
    void (*distances)(kf_job *, const kf_rows *, const kf_centres *, const int32_t *labels,
                      double *per_row);
    void (*transform)(kf_job *, const kf_rows *, const kf_centres *, void *out, bool floats);

    /* From n x k finite distances, fills in `count` centres a row and their distances,
     * nearest first. The distances are spoilt. */
    void (*rank_nearest)(kf_job *, int64_t n, int64_t k, double *distances, int64_t count,
                         int32_t *ranked, double *picked);

    /* For each centre, the other with the least cost * w1 * w2 / (w1 + w2), or itself if all
     * overflow. */
    void (*partners)(kf_job *, const kf_rows *, const kf_centres *, const double *weights,
                     double *costs, int64_t *partners);

    /* Improves the labels of few rows, with p = 2 and k >= 2. It makes up to `swaps` random swaps,
     * and stops once `misses_allowed` in a row have failed. Returns false, with the labels
     * unchanged, if k > 256 or if plain arithmetic cannot follow these rows and weights. */
    bool (*search_few_rows)(kf_job *, const kf_rows *, int64_t k, int32_t *labels, uint64_t seed,
                            int64_t swaps, int64_t misses_allowed);

    /* Four ways to move every row to its nearest centre, with identical results. Tiles must see
     * every update of the centres. */
    void (*assign_plainly)(kf_job *, const kf_rows *, const kf_centres *, kf_ledger *,
                           bool random_ties);

    /* Needs dense rows, p = 2, d <= 2^16 and k from 2 to 2^14. Patience is as for tiles. Unless
     * `costs` is NULL it gets those of the clusters, while their rows are still in the cache. */
    kf_bundles *(*new_bundles)(kf_job *, kf_arena *, const kf_rows *, bool cached, bool bounded);
    void (*assign_by_bundles)(kf_job *, kf_bundles *, const kf_centres *, kf_ledger *,
                              bool random_ties, double max_rechecks, double *costs);

    /* The first `cached` rows, in whole blocks, stay packed. Sparse rows need KF_FLOATS, all
     * cached. */
    kf_screen *(*new_screen)(kf_job *, kf_arena *, const kf_rows *, kf_precision, int64_t cached);
    /* tile_size is a multiple of `lanes`, or for dense rows of 4. With `bounded`, bounds are kept
     * between calls. */
    kf_tiles *(*new_tiles)(kf_job *, kf_arena *, kf_screen *, const kf_centres *, int64_t tile_size,
                           bool bounded);
    /* Fails with KF_TOO_COARSE past `max_rechecks` wasted exact distances a row. The ledger stays
     * consistent, but these tiles are spent. */
    void (*assign_by_tiles)(kf_job *, kf_tiles *, kf_ledger *, bool random_ties,
                            double max_rechecks);

    /* Needs dense rows, n < 2^31 and d <= 8. The binning may be NULL. */
    kf_boxes *(*new_boxes)(kf_job *, kf_arena *, const kf_rows *, const kf_binning *);
    /* `fresh` marks the first call with this ledger. Labels reach it only in publish_labels. */
    void (*assign_by_boxes)(kf_job *, kf_boxes *, const kf_centres *, kf_ledger *, bool random_ties,
                            bool fresh);
    void (*publish_labels)(kf_job *, kf_boxes *, kf_ledger *);

    /* Among marks that start false, sets at least those of the rows that lie `min_distance` or more
     * from their centres. Bundles and tiles must be bounded. Boxes publish the marked rows' labels.
     */
    void (*mark_by_bundles)(kf_job *, const kf_bundles *, double min_distance, bool *marks);
    void (*mark_by_tiles)(kf_job *, const kf_tiles *, const kf_ledger *, double min_distance,
                          bool *marks);
    void (*mark_by_boxes)(kf_job *, const kf_boxes *, const kf_centres *, kf_ledger *,
                          double min_distance, bool *marks);

    /* k-means++. draw maps uniform numbers to rows by weight times cost, and returns the total of
     * that; best_trial finds which of up to KF_MAX_TRIALS centres would lower the cost most; and
     * add_seed accepts one of the trials last judged. */
    kf_seeder *(*new_seeder)(kf_job *, kf_arena *, kf_screen *, int64_t k);
    double (*draw)(kf_seeder *, const double *uniform, int64_t count, int64_t *drawn);
    int (*best_trial)(kf_job *, kf_seeder *, const kf_centres *trials);
    void (*add_seed)(kf_job *, kf_seeder *, const kf_centres *trials, int trial);
} kf_kernels;

enum { KF_MAX_BUILDS = 4 };

/* Lists the builds that this CPU runs, fastest first, and returns how many there are. */
int kf_supported(const kf_kernels *found[KF_MAX_BUILDS]);
