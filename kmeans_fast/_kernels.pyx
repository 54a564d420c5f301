# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False
"""Binds the C kernels. Callers pass arrays of the right shapes; _kernels.pyi describes them."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer

import numpy as np

cdef extern from "Python.h":
    int check_signals "PyErr_CheckSignals"()

VERSION = KF_VERSION.decode()
MAX_TRIALS, MOMENT_BINS = KF_MAX_TRIALS, KF_MOMENT_BINS
ROWS_FIELD, TRAFFIC_FIELD = KF_ROWS_FIELD, KF_TRAFFIC_FIELD
MOMENTS = KF_MOMENTS
MIN_BLOCK = KF_MIN_BLOCK
MAX_BLOCK_WORDS = KF_MAX_BLOCK_WORDS
MIN_WIDE_BLOCK = KF_MIN_WIDE_BLOCK
BOUND_PADDING = KF_BOUND_PADDING
MAX_GROUPED_COLUMNS = KF_MAX_GROUPED_COLUMNS
PADDING = KF_PADDING
MAX_NEAREST = KF_MAX_NEAREST

cdef dict DTYPES = {
    ("f", np.dtype(np.longdouble).itemsize): KF_LONG_DOUBLE,
    ("f", 8): KF_FLOAT64, ("f", 4): KF_FLOAT32, ("f", 2): KF_FLOAT16,
    ("i", 1): KF_INT8, ("i", 2): KF_INT16, ("i", 4): KF_INT32, ("i", 8): KF_INT64,
    ("u", 1): KF_UINT8, ("u", 2): KF_UINT16, ("u", 4): KF_UINT32, ("u", 8): KF_UINT64,
    ("b", 1): KF_UINT8, ("V", 2): KF_BFLOAT16,
}
cdef dict PRECISIONS = {"int8": KF_BYTES, "int16": KF_SHORTS, "float32": KF_FLOATS}

cdef const kf_kernels *builds[KF_MAX_BUILDS]
cdef int build_count = kf_supported(builds)
cdef const kf_kernels *current = builds[0]
kf_survive_fork()


class NotFinite(ValueError):
    pass


class TooCoarse(Exception):
    pass


def instruction_sets():
    return [builds[i].name.decode() for i in range(build_count)]


def use(name):
    global current
    current = builds[<int>instruction_sets().index(name)]


def build():
    return current.name.decode(), current.lanes, current.panel, current.fast_bytes


def openmp_threads():
    return kf_openmp_threads()


def openmp_cpus():
    return kf_openmp_cpus()


cdef int interrupted() noexcept with gil:
    return check_signals() != 0


cdef kf_job new_job(int threads) noexcept:
    cdef kf_job job
    job.threads, job.team, job.status, job.next_poll = threads, 1, KF_OK, 0
    job.interrupted = interrupted
    job.scratch.newest = NULL
    job.callers_mode = kf_swap_float_mode(KF_DEFAULT_FLOAT_MODE)
    return job


cdef int finish(kf_job *job) except -1:
    kf_swap_float_mode(job.callers_mode)
    kf_release(&job.scratch)
    if job.status == KF_INTERRUPTED:
        return -1  # The signal's handler has set the exception.
    if job.status == KF_NO_MEMORY:
        raise MemoryError("kmeans_fast could not allocate its working memory")
    if job.status == KF_NOT_FINITE:
        raise NotFinite("a value is NaN or infinite")
    if job.status == KF_TOO_COARSE:
        raise TooCoarse
    return 0


cdef void *address(array) except NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef void *data = view.buf
    PyBuffer_Release(&view)
    return data


cdef int point_at(kf_rows *rows, array) except -1:
    dtype = array.dtype
    rows.data = <const char *>address(array)
    rows.n, rows.d = array.shape
    rows.row_stride, rows.column_stride = array.strides
    rows.dtype = <kf_dtype><int>DTYPES[dtype.kind, dtype.itemsize]
    rows.swapped = not dtype.isnative
    rows.row_starts = NULL
    if rows.d == 1:
        rows.column_stride = dtype.itemsize
    return 0


cdef kf_members as_members(listed) except *:
    order, starts = listed
    return kf_members(len(starts) - 1, <int64_t *>address(order), <int64_t *>address(starts))


def is_canonical(const int32_t[::1] starts, const int32_t[::1] columns, int64_t d):
    cdef kf_csr csr = kf_csr(starts.shape[0] - 1, d, columns.shape[0], &starts[0], &columns[0])
    cdef kf_job job = new_job(1)
    cdef bint canonical
    with nogil:
        canonical = current.is_canonical(&job, &csr)
    finish(&job)
    return canonical


def moved_share(const double[::1] shifts, const double[::1] weights, const double[:, ::1] measured):
    cdef kf_job job = new_job(1)
    cdef double share = current.moved_share(
        shifts.shape[0], &shifts[0], &weights[0], &measured[0, 0], &measured[1, 0]
    )
    finish(&job)
    return share


cdef class Matrix:
    cdef kf_rows rows
    cdef const kf_kernels *kernels
    cdef object arrays
    cdef readonly int threads

    def __init__(
        self, array, weights, double p, int threads, bint unit=False,
        const double[:, ::1] adjustment=None, copies=None,
    ):
        self.arrays, self.threads, self.kernels = [array, weights, copies], threads, current
        if adjustment is not None:
            self.arrays.append(adjustment)
            self.rows.fill, self.rows.shift = &adjustment[0, 0], &adjustment[1, 0]
            self.rows.stretch = &adjustment[2, 0]
        if isinstance(array, np.ndarray):
            point_at(&self.rows, array)
        else:
            self.point_at_sparse(array)
        if weights is not None:
            self.rows.weights = <const double *>address(weights)
        if copies is not None:
            self.rows.copies = <const double *>address(copies)
        self.rows.p, self.rows.unit = p, unit

    cdef point_at_sparse(self, array):
        starts = np.ascontiguousarray(array.indptr, np.int64)
        columns = np.ascontiguousarray(array.indices, np.int32)
        self.arrays += [starts, columns]
        point_at(&self.rows, array.data[None])
        self.rows.n, self.rows.d = array.shape
        self.rows.row_starts = <const int64_t *>address(starts)
        self.rows.columns = <const int32_t *>address(columns)
        cdef int64_t i, longest = 0
        for i in range(self.rows.n):
            longest = max(longest, self.rows.row_starts[i + 1] - self.rows.row_starts[i])
        self.rows.longest = longest

    cdef kf_job job(self):
        return new_job(self.threads)

    def range(self):
        cdef kf_job job = self.job()
        cdef double largest = 0, finest = 0
        with nogil:
            self.kernels.range(&job, &self.rows, &largest, &finest)
        finish(&job)
        return largest, finest

    def extents(self):
        return self.measure_columns(NULL, np.empty((2, self.rows.d)))

    def moments(self, const double[:, ::1] frame, const double[::1] splitters, double weight_scale):
        cdef kf_moments moments = kf_moments(
            &frame[0, 0], &frame[1, 0], &splitters[0], weight_scale
        )
        return self.measure_columns(&moments, np.empty((KF_MOMENTS, KF_MOMENT_BINS, self.rows.d)))

    cdef measure_columns(self, const kf_moments *moments, out):
        cdef double *to = <double *>address(out)
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.measure_columns(&job, &self.rows, moments, to)
        finish(&job)
        return out

    def group(self, int64_t limit):
        groups = np.empty(self.rows.n, np.int32)
        firsts, counts = np.empty(limit, np.int32), np.empty(limit)
        cdef int32_t[::1] groups_to = groups, firsts_to = firsts
        cdef double *counts_to = <double *>address(counts)
        cdef kf_job job = self.job()
        with nogil:
            limit = self.kernels.group_identical(
                &job, &self.rows, limit, &groups_to[0], &firsts_to[0], counts_to
            )
        finish(&job)
        return groups, firsts[:limit], counts[:limit]

    def spread(self, const int32_t[::1] by_group, const int32_t[::1] groups, int32_t[::1] out):
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.spread(&job, self.rows.n, &by_group[0], &groups[0], &out[0])
        finish(&job)

    def gather(self, const int64_t[::1] indices):
        out = np.empty((len(indices), self.rows.d), self.arrays[0].dtype)
        cdef void *to = address(out)
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.gather_rows(&job, &self.rows, indices.shape[0], &indices[0], to)
        finish(&job)
        return out

    def members(self, const int32_t[::1] labels, wanted):
        order, starts = np.empty(self.rows.n, np.int64), np.empty(len(wanted) + 1, np.int64)
        cdef kf_members members = as_members((order, starts))
        cdef void *mask = address(wanted)
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.list_members(&job, &self.rows, &labels[0], mask, &members)
        finish(&job)
        return order[:members.starts[members.k]], starts

    def relocate(self, listed, Binning binning, centres):
        cdef const kf_binning *layout = NULL if binning is None else &binning.binning
        cdef kf_members members = as_members(listed)
        cdef void *to = address(centres)
        cdef bint floats = centres.itemsize == 4
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.relocate(&job, &self.rows, &members, layout, to, floats)
        finish(&job)

    def distance_sums(
        self, listed, Matrix queries, asked, const int64_t[::1] starts, bint floats,
        Centres origins, double least_safe,
    ):
        out = np.zeros(len(asked))
        cdef double *to = <double *>address(out)
        cdef kf_queries pairs = kf_queries(
            &queries.rows, <const int32_t *>address(asked), &starts[0], as_members(listed), floats,
            NULL, least_safe,
        )
        if origins is not None:
            pairs.origins = origins.centres
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.distance_sums(&job, &self.rows, &pairs, to)
        finish(&job)
        return out

    def sweep_column(
        self, const double[::1] values, const int32_t[::1] labels, const int64_t[::1] order,
        double[:, ::1] sums,
    ):
        cdef kf_sorted_column column = kf_sorted_column(
            self.rows.n, &values[0], &labels[0], &order[0], self.rows.weights
        )
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.sweep_column(&job, &column, sums.shape[1], &sums[0, 0])
        finish(&job)

    def group_sums(self, int64_t k, const int32_t[::1] groups, const double[::1] weights):
        out = np.empty((self.rows.n, k))
        cdef double *to = <double *>address(out)
        cdef kf_column_groups grouped = kf_column_groups(k, &groups[0], &weights[0])
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.group_sums(&job, &self.rows, &grouped, to)
        finish(&job)
        return out

    def costs(self, Centres centres, const int32_t[::1] labels):
        out = np.empty(centres.centres.k)
        cdef double *to = <double *>address(out)
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.costs(&job, &self.rows, centres.centres, &labels[0], to)
        finish(&job)
        return out

    def distances(self, Centres centres, const int32_t[::1] labels):
        out = np.empty(self.rows.n)
        cdef double *to = <double *>address(out)
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.distances(&job, &self.rows, centres.centres, &labels[0], to)
        finish(&job)
        return out

    def transform(self, Centres centres, dtype):
        out = np.empty((self.rows.n, centres.centres.k), dtype)
        cdef void *to = address(out)
        cdef bint floats = out.itemsize == 4
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.transform(&job, &self.rows, centres.centres, to, floats)
        finish(&job)
        return out

    def rank_nearest(self, double[:, ::1] distances, int32_t[:, ::1] ranked):
        picked = np.empty((ranked.shape[0], ranked.shape[1]))
        cdef double *to = <double *>address(picked)
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.rank_nearest(
                &job, ranked.shape[0], distances.shape[1], &distances[0, 0], ranked.shape[1],
                &ranked[0, 0], to,
            )
        finish(&job)
        return picked

    def partners(self, Centres centres, const double[::1] weights):
        costs, found = np.empty(centres.centres.k), np.empty(centres.centres.k, np.int64)
        cdef double *costs_to = <double *>address(costs)
        cdef int64_t *found_to = <int64_t *>address(found)
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.partners(
                &job, &self.rows, centres.centres, &weights[0], costs_to, found_to
            )
        finish(&job)
        return costs, found

    def search(self, k, work, final, scale, seed):
        labels = np.empty(self.rows.n, np.int32)
        cdef int32_t *to = <int32_t *>address(labels)
        cdef kf_search plan = kf_search(k, work, final, scale, seed)
        cdef kf_job job = self.job()
        cdef bint apart
        with nogil:
            apart = self.kernels.search(&job, &self.rows, &plan, to)
        finish(&job)
        return labels, apart

    def grow(self, k, const int32_t[::1] sample, weights, rounds, seed):
        centres = np.empty((k, self.rows.d))
        cdef double *to = <double *>address(centres)
        cdef kf_growth plan = kf_growth(k, sample.shape[0], &sample[0], NULL, rounds, seed)
        if weights is not None:
            plan.weights = <const float *>address(weights)
        cdef kf_job job = self.job()
        cdef bint grown
        with nogil:
            grown = self.kernels.grow(&job, &self.rows, &plan, to)
        finish(&job)
        return centres if grown else None

    def assign_plainly(self, Centres centres, Ledger ledger, bint random_ties):
        cdef kf_job job = self.job()
        with nogil:
            self.kernels.assign_plainly(
                &job, &self.rows, centres.centres, &ledger.ledger, random_ties
            )
        finish(&job)


cdef class Owner:
    """Holds C memory that describes a matrix's rows."""

    cdef kf_arena arena
    cdef Matrix matrix

    def __dealloc__(self):
        kf_release(&self.arena)


cdef class Centres(Owner):
    cdef kf_centres *centres

    def __init__(self, Matrix matrix, values):
        self.matrix = matrix
        cdef kf_job job = matrix.job()
        self.centres = matrix.kernels.new_centres(&job, &self.arena, &matrix.rows, len(values))
        finish(&job)
        self.update(values)

    def update(self, values):
        cdef kf_rows rows = self.matrix.rows
        point_at(&rows, values)
        rows.weights = NULL
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.update_centres(&job, self.centres, &rows)
        finish(&job)

    def shifts(self):
        out = np.empty(self.centres.k)
        cdef double *to = <double *>address(out)
        for j in range(self.centres.k):
            to[j] = self.centres.shifts[j]
        return out


cdef class Binning:
    cdef kf_binning binning
    cdef readonly object splitters

    def __init__(self, Matrix matrix, columns, splitters, weight_scale, weight_unit):
        self.splitters = np.array(splitters, np.float64)
        self.binning.columns, self.binning.bins = columns, len(splitters)
        self.binning.splitters = <const double *>address(self.splitters)
        self.binning.weight_scale, self.binning.weight_unit = weight_scale, weight_unit
        matrix.kernels.lay_out(&matrix.rows, &self.binning)

    def layout(self):
        cdef kf_binning b = self.binning
        return b.width, b.record, b.weight_scale, b.weight_unit


cdef class Ledger:
    cdef kf_ledger ledger
    cdef Matrix matrix
    cdef Binning binning
    cdef readonly object labels, totals

    def __init__(self, Matrix matrix, int64_t k, Binning binning, labels=None, bint shared=False):
        self.matrix, self.binning, self.ledger.k, self.ledger.shared = matrix, binning, k, shared
        self.labels = np.empty(matrix.rows.n, np.int32) if labels is None else labels
        self.ledger.labels = <int32_t *>address(self.labels)
        cdef int64_t count = len(self.labels)
        cdef kf_job job = matrix.job()
        with nogil:
            matrix.kernels.unassign(&job, count, self.ledger.labels)
        finish(&job)
        if binning is not None:
            records = k + matrix.threads if shared else matrix.threads * (k + 1)
            self.totals = np.zeros((records, binning.binning.record))[:k]
            self.ledger.binning = &binning.binning
            self.ledger.totals = <double *>address(self.totals)

    def follow(self, const int32_t[::1] labels):
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.follow(&job, &self.matrix.rows, &self.ledger, &labels[0])
        finish(&job)

    def weights(self):
        out = np.empty(self.ledger.k)
        cdef double *to = <double *>address(out)
        cdef kf_job job = self.matrix.job()
        self.matrix.kernels.cluster_weights(&self.matrix.rows, &self.ledger, to)
        finish(&job)
        return out

    def means(self, out):
        cdef void *to = address(out)
        cdef bint floats = out.itemsize == 4
        cdef kf_job job = self.matrix.job()
        with nogil:
            self.matrix.kernels.means(&job, &self.matrix.rows, &self.ledger, to, floats)
        finish(&job)


include "_kernels_limits.pxi"
include "_kernels_paths.pxi"
include "_kernels_small.pxi"
