# Binds the optimum in one column, and whole small fits.

cdef class Line:
    cdef kf_line line
    cdef object arrays

    def __init__(self, double[::1] values, double[::1] weights, bint weighted):
        self.arrays = values, weights
        self.line = kf_line(values.shape[0], &values[0], &weights[0], 1)
        cdef kf_job job = new_job(1)
        with nogil:
            current.make_line(&self.line, weighted)
        finish(&job)

    def __len__(self):
        return self.line.n

    def cut(self, bint squares, bint exact, centres):
        cdef void *to = address(centres)
        cdef int64_t k = len(centres)
        cdef bint floats = centres.itemsize == 4
        cdef kf_job job = new_job(1)
        with nogil:
            current.cut_line(&job, &self.line, squares, k, exact, to, floats)
        finish(&job)


cdef class SmallFit:
    cdef kf_small_fit fit
    cdef object inputs
    cdef readonly object centres, labels, sizes, weights, costs, mean

    def __init__(
        self, Matrix matrix, Binning binning, start, int64_t k, int64_t work, uint64_t seed,
        bint random_ties, dtype,
    ):
        cdef kf_small_fit *fit = &self.fit
        self.inputs = matrix, binning, start
        fit.rows, fit.binning, fit.random_ties = &matrix.rows, &binning.binning, random_ties
        fit.search = kf_search(k, work, True, 1, seed)
        if isinstance(start, Line):
            fit.line = &(<Line>start).line
        else:
            fit.searched = &(<Matrix?>start).rows
        empty = np.empty
        self.centres, self.labels = empty((k, matrix.rows.d), dtype), empty(matrix.rows.n, np.int32)
        self.sizes, self.weights, self.costs = empty(k, np.int64), empty(k), empty(k)
        self.mean = empty(matrix.rows.d)
        fit.centres, fit.floats = address(self.centres), dtype.itemsize == 4
        fit.labels, fit.sizes = <int32_t *>address(self.labels), <int64_t *>address(self.sizes)
        fit.weights, fit.costs = <double *>address(self.weights), <double *>address(self.costs)
        fit.mean = <double *>address(self.mean)

    @property
    def converged(self):
        return self.fit.converged


def fit_small(list fits, int threads):
    cdef int64_t count = len(fits)
    pointers = np.empty(count, np.uintp)
    cdef kf_small_fit **listed = <kf_small_fit **>address(pointers)
    for i in range(count):
        listed[i] = &(<SmallFit?>fits[i]).fit
    cdef kf_job job = new_job(threads)
    with nogil:
        current.fit_small(&job, count, listed)
    finish(&job)
