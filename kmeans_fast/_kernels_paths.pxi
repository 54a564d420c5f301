# The part of _kernels.pyx that binds the fast paths: bundles, tiles, boxes, counts and seeding.


cdef class Bundles(Owner):
    cdef kf_bundles *bundles

    def __init__(self, Matrix matrix, bint cached, bint bounded):
        self.matrix = matrix
        cdef kf_job job = matrix.job()
        with nogil:
            self.bundles = matrix.kernels.new_bundles(
                &job, &self.arena, &matrix.rows, cached, bounded
            )
        finish(&job)

    def assign(self, Centres centres, Ledger ledger, bint random_ties, double max_rechecks, costs):
        cdef double *to = NULL if costs is None else <double *>address(costs)
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.assign_by_bundles(
                &job, self.bundles, centres.centres, &ledger.ledger, random_ties, max_rechecks, to
            )
        finish(&job)

    def mark(self, double min_distance, marks):
        cdef void *to = address(marks)
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.mark_by_bundles(&job, self.bundles, min_distance, to)
        finish(&job)


cdef class Screen(Owner):
    cdef kf_screen *screen

    def __init__(self, Matrix matrix, precision, int64_t cached):
        self.matrix = matrix
        cdef kf_precision chosen = <kf_precision><int>PRECISIONS[precision]
        cdef kf_job job = matrix.job()
        with nogil:
            self.screen = matrix.kernels.new_screen(&job, &self.arena, &matrix.rows, chosen, cached)
        finish(&job)

    def find_nearest(
        self, Centres centres, int32_t[:, ::1] indices, distances, random_ties, max_rechecks
    ):
        cdef kf_nearest request = kf_nearest(
            centres.centres, indices.shape[1], &indices[0, 0], address(distances),
            distances.itemsize == 4, random_ties, max_rechecks,
        )
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.find_nearest(&job, self.screen, &request)
        finish(&job)


cdef class Tiles(Owner):
    cdef kf_tiles *tiles
    cdef Screen screen
    cdef Centres centres

    def __init__(self, Screen screen, Centres centres, int64_t tile_size, bint bounded):
        self.matrix, self.screen, self.centres = screen.matrix, screen, centres
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.tiles = self.matrix.kernels.new_tiles(
                &job, &self.arena, screen.screen, centres.centres, tile_size, bounded
            )
        finish(&job)

    def assign(self, Ledger ledger, bint random_ties, double max_rechecks):
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.assign_by_tiles(
                &job, self.tiles, &ledger.ledger, random_ties, max_rechecks
            )
        finish(&job)

    def counts(self):
        return self.matrix.kernels.tile_counts(self.tiles)

    def mark(self, Ledger ledger, double min_distance, marks):
        cdef void *to = address(marks)
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.mark_by_tiles(&job, self.tiles, &ledger.ledger, min_distance, to)
        finish(&job)


cdef class Boxes(Owner):
    cdef kf_boxes *boxes
    cdef Binning binning

    def __init__(self, Matrix matrix, Binning binning):
        self.matrix, self.binning = matrix, binning
        cdef const kf_binning *layout = NULL if binning is None else &binning.binning
        cdef kf_job job = matrix.job()
        with nogil:
            self.boxes = matrix.kernels.new_boxes(&job, &self.arena, &matrix.rows, layout)
        finish(&job)

    def assign(self, Centres centres, Ledger ledger, bint random_ties, bint fresh):
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.assign_by_boxes(
                &job, self.boxes, centres.centres, &ledger.ledger, random_ties, fresh
            )
        finish(&job)

    def mark(self, Centres centres, Ledger ledger, double min_distance, marks):
        cdef void *to = address(marks)
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.mark_by_boxes(
                &job, self.boxes, centres.centres, &ledger.ledger, min_distance, to
            )
        finish(&job)

    def publish_labels(self, Ledger ledger):
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.publish_labels(&job, self.boxes, &ledger.ledger)
        finish(&job)


cdef class Histograms:
    cdef kf_histograms histograms
    cdef Matrix matrix
    cdef object arrays

    def __init__(self, Matrix matrix, values, int64_t k):
        counts = np.zeros(matrix.threads * k * 2 * values.size, np.int32)
        labels = np.full(matrix.rows.n, -1, np.int32)
        self.matrix, self.arrays = matrix, (values, counts, labels)
        self.histograms = kf_histograms(
            k, values.shape[1], <const double *>address(values), <int32_t *>address(counts),
            <int32_t *>address(labels),
        )

    def medians(self, const int32_t[::1] labels, const int64_t[::1] sizes, wanted, centres):
        cdef void *mask = address(wanted)
        cdef void *to = address(centres)
        cdef bint floats = centres.itemsize == 4
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.counted_medians(
                &job, &self.matrix.rows, &self.histograms, &labels[0], &sizes[0], mask, to, floats
            )
        finish(&job)


cdef class Seeder(Owner):
    cdef kf_seeder *seeder
    cdef Screen screen

    def __init__(self, Screen screen, int64_t k):
        self.matrix, self.screen = screen.matrix, screen
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.seeder = self.matrix.kernels.new_seeder(&job, &self.arena, screen.screen, k)
        finish(&job)

    def draw(self, const double[::1] uniform):
        drawn = np.empty(uniform.shape[0], np.int64)
        cdef int64_t *to = <int64_t *>address(drawn)
        cdef double total
        cdef kf_job job = self.matrix.job()  # The job sets the kernels' floating-point mode.
        with nogil:
            total = self.matrix.kernels.draw(self.seeder, &uniform[0], uniform.shape[0], to)
        finish(&job)
        return drawn, total

    def best_trial(self, Centres trials):
        cdef int best
        cdef kf_job job = self.matrix.job()
        with nogil:
            best = self.matrix.kernels.best_trial(&job, self.seeder, trials.centres)
        finish(&job)
        return best

    def add_seed(self, Centres trials, int trial):
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.add_seed(&job, self.seeder, trials.centres, trial)
        finish(&job)
