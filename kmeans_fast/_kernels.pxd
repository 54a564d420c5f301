# The C interface. csrc/job.h and csrc/kmeans.h document it.
from libc.stdint cimport int32_t, int64_t, uint64_t

cdef extern from "kmeans.h" nogil:
    const char *KF_VERSION

    enum:
        KF_OK, KF_NO_MEMORY, KF_INTERRUPTED, KF_NOT_FINITE, KF_TOO_COARSE, KF_DEFAULT_FLOAT_MODE
        KF_ROWS_FIELD, KF_TRAFFIC_FIELD, KF_MAX_TRIALS, KF_MAX_BUILDS, KF_MOMENTS, KF_MOMENT_BINS
        KF_MIN_BLOCK, KF_MAX_BLOCK_WORDS, KF_MIN_WIDE_BLOCK
        KF_BOUND_PADDING, KF_MAX_GROUPED_COLUMNS, KF_PADDING, KF_MAX_NEAREST

    ctypedef enum kf_dtype:
        KF_FLOAT64, KF_FLOAT32, KF_FLOAT16, KF_BFLOAT16, KF_LONG_DOUBLE
        KF_INT8, KF_INT16, KF_INT32, KF_INT64, KF_UINT8, KF_UINT16, KF_UINT32, KF_UINT64

    ctypedef enum kf_precision:
        KF_BYTES, KF_SHORTS, KF_FLOATS

    ctypedef struct kf_arena:
        void *newest

    ctypedef struct kf_job:
        int threads, team
        int (*interrupted)() noexcept nogil
        kf_arena scratch
        int status
        double next_poll
        uint64_t callers_mode

    ctypedef struct kf_rows:
        const char *data
        int64_t n, d, row_stride, column_stride
        kf_dtype dtype
        bint swapped
        const double *weights
        const double *copies
        double p
        bint unit
        const double *fill
        const double *shift
        const double *stretch
        const int64_t *row_starts
        const int32_t *columns
        int64_t longest

    ctypedef struct kf_csr:
        int64_t n, d, stored
        const int32_t *starts
        const int32_t *columns

    ctypedef struct kf_centres:
        int64_t k
        double *shifts

    ctypedef struct kf_binning:
        int64_t columns, bins, width, record
        const double *splitters
        double weight_scale, weight_unit

    ctypedef struct kf_ledger:
        int64_t k
        int32_t *labels
        const kf_binning *binning
        double *totals
        bint shared

    ctypedef struct kf_members:
        int64_t k
        int64_t *order
        int64_t *starts

    ctypedef struct kf_histograms:
        int64_t k, size
        const double *values
        int32_t *counts
        int32_t *labels

    ctypedef struct kf_moments:
        const double *origin
        const double *stretch
        const double *splitters
        double weight_scale

    ctypedef struct kf_queries:
        const kf_rows *queries
        const int32_t *list
        const int64_t *list_starts
        kf_members members
        bint floats
        const kf_centres *origins
        double least_safe

    ctypedef struct kf_sorted_column:
        int64_t n
        const double *values
        const int32_t *labels
        const int64_t *order
        const double *weights

    ctypedef struct kf_search:
        int64_t k, work
        bint final
        double scale
        uint64_t seed

    ctypedef struct kf_line:
        int64_t n
        double *values
        double *weights
        double scale

    ctypedef struct kf_small_fit:
        const kf_rows *rows
        const kf_binning *binning
        const kf_line *line
        const kf_rows *searched
        kf_search search
        bint random_ties, floats, converged
        void *centres
        int32_t *labels
        int64_t *sizes
        double *weights
        double *costs
        double *mean

    ctypedef struct kf_growth:
        int64_t k, count
        const int32_t *sample
        const float *weights
        int rounds
        uint64_t seed

    ctypedef struct kf_nearest:
        const kf_centres *centres
        int64_t count
        int32_t *indices
        void *distances
        bint floats, random_ties
        double max_rechecks

    ctypedef struct kf_column_groups:
        int64_t k
        const int32_t *groups
        const double *weights

    ctypedef struct kf_balance:
        const int64_t *amounts
        const int64_t *least
        const int64_t *most
        double *prices
        int32_t *labels
        double patience
        bint thorough

    ctypedef enum kf_balanced:
        KF_WITHIN_LIMITS, KF_BEYOND_LIMITS, KF_PRICES_FAR_OFF

    ctypedef struct kf_bundles
    ctypedef struct kf_screen
    ctypedef struct kf_tiles
    ctypedef struct kf_boxes
    ctypedef struct kf_seeder

    ctypedef struct kf_tile_counts:
        int64_t reused_stamps, regroupings, gap_passes, gap_skips, threads

    ctypedef struct kf_kernels:
        const char *name
        int lanes, panel
        bint fast_bytes
        bint is_canonical(kf_job *, const kf_csr *) nogil
        double moved_share(
            int64_t, const double *, const double *, const double *, const double *
        ) nogil
        void group_sums(kf_job *, const kf_rows *, const kf_column_groups *, double *) nogil
        void range(kf_job *, const kf_rows *, double *, double *) nogil
        void measure_columns(kf_job *, const kf_rows *, const kf_moments *, double *) nogil
        void unassign(kf_job *, int64_t, int32_t *) nogil
        void follow(kf_job *, const kf_rows *, kf_ledger *, const int32_t *) nogil
        void list_members(
            kf_job *, const kf_rows *, const int32_t *, const void *, kf_members *
        ) nogil
        void relocate(
            kf_job *, const kf_rows *, const kf_members *, const kf_binning *, void *, bint
        ) nogil
        void distance_sums(kf_job *, const kf_rows *, const kf_queries *, double *) nogil
        void sweep_column(kf_job *, const kf_sorted_column *, int64_t, double *) nogil
        void counted_medians(
            kf_job *, const kf_rows *, const kf_histograms *, const int32_t *, const int64_t *,
            void *, void *, bint
        ) nogil
        void mark_by_tiles(kf_job *, const kf_tiles *, const kf_ledger *, double, void *) nogil
        void mark_by_boxes(
            kf_job *, const kf_boxes *, const kf_centres *, kf_ledger *, double, void *
        ) nogil
        kf_centres *new_centres(kf_job *, kf_arena *, const kf_rows *, int64_t) nogil
        void update_centres(kf_job *, kf_centres *, const kf_rows *) nogil
        void lay_out(const kf_rows *, kf_binning *) nogil
        void cluster_weights(const kf_rows *, const kf_ledger *, double *) nogil
        void means(kf_job *, const kf_rows *, const kf_ledger *, void *, bint) nogil
        void costs(kf_job *, const kf_rows *, const kf_centres *, const int32_t *, double *) nogil
        void distances(
            kf_job *, const kf_rows *, const kf_centres *, const int32_t *, double *
        ) nogil
        void transform(kf_job *, const kf_rows *, const kf_centres *, void *, bint) nogil
        int64_t group_identical(
            kf_job *, const kf_rows *, int64_t, int32_t *, int32_t *, double *
        ) nogil
        void spread(kf_job *, int64_t, const int32_t *, const int32_t *, int32_t *) nogil
        void rank_nearest(kf_job *, int64_t, int64_t, double *, int64_t, int32_t *, double *) nogil
        void gather_rows(kf_job *, const kf_rows *, int64_t, const int64_t *, void *) nogil
        bint search(kf_job *, const kf_rows *, const kf_search *, int32_t *) nogil
        void make_line(kf_line *, bint) nogil
        void cut_line(kf_job *, const kf_line *, bint, int64_t, bint, void *, bint) nogil
        void fit_small(kf_job *, int64_t, kf_small_fit **) nogil
        bint grow(kf_job *, const kf_rows *, const kf_growth *, double *) nogil
        void find_nearest(kf_job *, kf_screen *, const kf_nearest *) nogil
        void partners(
            kf_job *, const kf_rows *, const kf_centres *, const double *, double *, int64_t *
        ) nogil
        void priced_labels(
            kf_job *, const kf_rows *, const kf_centres *, const double *, bint, int32_t *
        ) nogil
        kf_balanced balance(kf_job *, const kf_rows *, const kf_centres *, const kf_balance *) nogil
        void assign_plainly(kf_job *, const kf_rows *, const kf_centres *, kf_ledger *, bint) nogil
        kf_bundles *new_bundles(kf_job *, kf_arena *, const kf_rows *, bint, bint) nogil
        void mark_by_bundles(kf_job *, const kf_bundles *, double, void *) nogil
        void assign_by_bundles(
            kf_job *, kf_bundles *, const kf_centres *, kf_ledger *, bint, double, double *
        ) nogil
        kf_screen *new_screen(kf_job *, kf_arena *, const kf_rows *, kf_precision, int64_t) nogil
        kf_tiles *new_tiles(
            kf_job *, kf_arena *, kf_screen *, const kf_centres *, int64_t, bint
        ) nogil
        void assign_by_tiles(kf_job *, kf_tiles *, kf_ledger *, bint, double) nogil
        kf_tile_counts tile_counts(const kf_tiles *)
        kf_boxes *new_boxes(kf_job *, kf_arena *, const kf_rows *, const kf_binning *) nogil
        void assign_by_boxes(
            kf_job *, kf_boxes *, const kf_centres *, kf_ledger *, bint, bint
        ) nogil
        void publish_labels(kf_job *, kf_boxes *, kf_ledger *) nogil
        kf_seeder *new_seeder(kf_job *, kf_arena *, kf_screen *, int64_t) nogil
        double draw(kf_seeder *, const double *, int64_t, int64_t *) nogil
        int best_trial(kf_job *, kf_seeder *, const kf_centres *) nogil
        void add_seed(kf_job *, kf_seeder *, const kf_centres *, int) nogil

    int kf_supported(const kf_kernels **)
    void kf_release(kf_arena *)
    int kf_openmp_threads()
    int kf_openmp_cpus()
    uint64_t kf_swap_float_mode(uint64_t)
    void kf_survive_fork()
