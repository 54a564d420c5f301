# The part of _kernels.pyx that binds the fast paths: screens, tiles, boxes and seeding.


cdef class Screen(Owner):
    cdef kf_screen *screen

    def __init__(self, Matrix matrix, precision, bint cached):
        self.matrix = matrix
        cdef kf_precision chosen = <kf_precision><int>PRECISIONS[precision]
        cdef kf_job job = matrix.job()
        with nogil:
            self.screen = matrix.kernels.new_screen(&job, &self.arena, &matrix.rows, chosen, cached)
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

    def assign(self, Ledger ledger, bint random_ties, double patience):
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.assign_by_tiles(
                &job, self.tiles, &ledger.ledger, random_ties, patience
            )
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

    def publish_labels(self, Ledger ledger):
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.publish_labels(&job, self.boxes, &ledger.ledger)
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
        with nogil:
            total = self.matrix.kernels.draw(self.seeder, &uniform[0], uniform.shape[0], to)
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
