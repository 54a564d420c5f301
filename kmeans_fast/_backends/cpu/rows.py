"""An immutable view of rows in memory, dense or sparse, and what can be measured without caches."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._core import sums
from kmeans_fast._core.machine import threads_for
from kmeans_fast._core.metrics import Metric, is_sparse
from kmeans_fast._core.seam import NO_ROWS, Options, Source
from kmeans_fast._input import result_dtype

if TYPE_CHECKING:
    from .prepared import PreparedRows

# Passes that give a number for each row, or that copy rows, take about this many values at a time.
CHUNK = 2**19

# Rows can be prepared to give only labels, to give costs too, to give new centres too, or to keep
# what speeds up the many passes of a fit.
Use = Literal["label", "cost", "step", "fit"]


def by_column(d: int, *lines: Any) -> np.ndarray:
    """Makes a line of d values from each argument, padded as the kernels want."""
    padded = np.zeros((len(lines), d + -d % _kernels.PADDING))
    for line, values in zip(padded, lines, strict=True):
        line[:d] = values
    return padded


def shifts_between(before: np.ndarray, after: np.ndarray, options: Options) -> np.ndarray:
    """Returns how far each centre has moved, as the kernels measure it."""
    loaded = Rows(after, None, len(after), options).load(before)
    loaded.update(after)
    return loaded.shifts()


class Rows(Source):
    """`k` is about how many centres the rows will meet, which sets the number of threads.

    Rows without weights may have `copies`, which say how many identical rows each stands for.
    """

    in_one_part = True
    screens = True  # Whether `_kernels.Screen` can read the matrix.

    def __init__(
        self, array: Any, weights: np.ndarray | None, k: int, options: Options, copies: Any = None
    ) -> None:
        self.array, self.given_weights, self.weights, self.copies = array, weights, weights, copies
        self.k, self.options, self.metric = k, options, options.metric
        self.n, self.d = array.shape
        self.dtype, self.sparse = result_dtype(array), is_sparse(array)
        if self.sparse:
            self.metric.require_sparse_support()
        self.row_size = 2 * array.nnz // self.n + 1 if self.sparse else self.d
        work = (self.n * (self.row_size + 16) + k * self.d) * (k // 8 + 4)
        self.threads = threads_for(work * (1 if self.metric.p == 2 else 4), options.n_threads)

    def like(self, array: Any, weights: np.ndarray | None, k: int, options: Options) -> Rows:
        """Returns other rows, kept on the same device as these."""
        return Rows(array, weights, k, options)

    def under(self, metric: Metric) -> Rows:
        options = self.options._replace(metric=metric)
        return self.like(self.array, self.given_weights, self.k, options)

    def prepared(self, use: Use = "fit", known: Any = None) -> PreparedRows:
        """`known` is the survey of a matrix that holds these rows, or only its range of values."""
        from .prepared import PreparedRows

        array, small = self.array, not self.sparse and self.array.size <= CHUNK
        # A small copy in row order costs less than the passes that would gather each row's values.
        if small and use == "fit" and self.options.budget is None:
            array = np.ascontiguousarray(array)
        return PreparedRows(
            array, self.given_weights, self.k, self.options, self.copies, use, known
        )

    def gather(self, task: Callable[..., Any], *args: Any, along: Any = None) -> list[Any]:
        return [task(self, *args) if along is None else task(self, along, *args)]

    def map_rows(self, like: np.ndarray, task: Callable[..., Any], *args: Any) -> Any:
        return task(self, *args)

    def bind(
        self, array: Any, weights: Any = None, unit: bool = False, adjustment: Any = None
    ) -> _kernels.Matrix:
        """Hands rows to the kernels, which by default see them as they are given."""
        copies = self.copies if array is self.array else None
        p, threads = self.metric.p, self.threads
        return _kernels.Matrix(array, weights, p, threads, unit, adjustment, copies)

    def matrix_of(self, array: Any, weights: np.ndarray | None = None) -> _kernels.Matrix:
        """Binds rows as distances see them: filled in, scaled, and under the cosine of length 1."""
        scaling, fill = self.metric.scaling, None if self.sparse else self.options.fill
        adjustment = None
        if scaling is not None or fill is not None:
            shift = 0 if scaling is None or self.sparse else scaling.mean
            stretch = 1 if scaling is None else 1 / scaling.scale
            adjustment = by_column(self.d, np.nan if fill is None else fill, shift, stretch)
        return self.bind(array, weights, self.metric.cosine, adjustment)

    def summand_of(self, array: Any, weights: np.ndarray | None = None) -> _kernels.Matrix:
        """Binds rows as centres are made from them."""
        as_given = self.metric.measures_other_values
        return self.bind(array, weights) if as_given else self.matrix_of(array, weights)

    @functools.cached_property
    def matrix(self) -> _kernels.Matrix:
        return self.matrix_of(self.array, self.weights)

    def load(self, centres: np.ndarray) -> _kernels.Centres:
        return _kernels.Centres(self.matrix, centres)

    @functools.cached_property
    def zero_rows(self) -> np.ndarray:
        """Under the cosine, these rows have no direction.

        They move no centre, are at distance 1 from every one, and are never trimmed.
        """
        return self._find_zero_rows() if self.metric.cosine else NO_ROWS.rows

    def _find_zero_rows(self) -> np.ndarray:
        origin = self.load(np.broadcast_to(self.metric.origin, (1, self.d)))
        return np.flatnonzero(self.matrix.distances(origin, np.zeros(self.n, np.int32)) == 0)

    def shaping_weights(self) -> np.ndarray:
        """Returns a new array of the weights with which the rows shape the centres."""
        weights = np.ones(self.n) if self.given_weights is None else self.given_weights.copy()
        weights[self.zero_rows] = 0
        return weights

    def as_distances(self, norms: np.ndarray) -> np.ndarray:
        """Converts the kernels' norms for every row to the metric's distances, in place."""
        distances = self.metric.distances(norms)
        distances[self.zero_rows] = 1
        return distances

    def range_of_values(self) -> sums.Range:
        """This also checks that the values are finite."""
        as_given = self.metric.measures_other_values
        return sums.Range(*(self.summand_of(self.array) if as_given else self.matrix).range())

    def sorted_line(self) -> _kernels.Line:
        """Returns the distinct values of rows that have one column."""
        values = (self.array.toarray() if self.sparse else self.array)[:, 0].astype(np.float64)
        weights = self.copies if self.weights is None else self.weights
        if weights is None:
            values.sort()
            return _kernels.Line(values, np.empty(self.n), False)
        order = values.argsort()
        return _kernels.Line(values[order], weights[order], True)

    def part(self, which: slice | np.ndarray) -> Any:
        """Returns a view of a slice of the rows, or a copy of listed ones."""
        if isinstance(which, slice) or self.sparse or not self.array.flags.c_contiguous:
            return self.array[which]
        return self.matrix.gather(np.ascontiguousarray(which, np.int64))

    def host_part(self, which: slice | np.ndarray) -> Any:
        """Returns the same in a form that NumPy or SciPy can read."""
        return self.part(which)

    def select(self, indices: np.ndarray, k: int = 1) -> Rows:
        weights = None if self.given_weights is None else self.given_weights[indices]
        return Rows(self.host_part(indices), weights, k, self.options)

    def slices(self, values_a_row: int = 2) -> Iterator[slice]:
        """Cuts the rows into slices. Small ones come first, so a running threshold soon bites."""
        most = CHUNK // values_a_row + 16
        start, size = 0, min(4096, most)
        while start < self.n:
            yield slice(start, start + size)
            start, size = start + size, min(4 * size, most)

    def spans(self, count: int) -> Iterator[slice]:
        """Cuts a list of so many rows into slices that are small enough to copy."""
        size = CHUNK // self.row_size + 1
        return (slice(start, start + size) for start in range(0, count, size))

    def dense(self, indices: np.ndarray) -> np.ndarray:
        if not self.sparse:
            return np.ascontiguousarray(self.host_part(indices), self.dtype)
        # SciPy's own indexing takes as long to start as this does for fifty rows.
        array, rows = self.array, np.zeros((len(indices), self.d), self.dtype)
        for row, i in zip(rows, indices.tolist(), strict=True):
            stored = slice(array.indptr[i], array.indptr[i + 1])
            row[array.indices[stored]] = array.data[stored]
        return rows

    def take(self, indices: np.ndarray) -> np.ndarray:
        return self.metric.as_centres(self.dense(indices), "X")

    def transform(self, centres: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
        return self.as_distances(self.matrix.transform(self.load(centres), dtype or self.dtype))

    def labels(self, centres: np.ndarray, cutoff: float = math.inf) -> Any:
        """Returns each row's nearest centre, or -1 if that lies beyond the cut-off."""
        rows = self.prepared("label")
        partition = rows.partition(centres, trim=0)
        if cutoff == math.inf:
            return partition.final_labels()
        outliers = self.metric.distances(partition.norms()) > cutoff
        outliers[rows.zero_rows] = False
        partition.labels()[outliers] = -1
        return partition.labels()
