"""Prepared rows: what seeding and every partition of the same data share."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _kernels, _paths, _sums
from ._input import is_sparse, result_dtype
from ._machine import threads_for
from ._metrics import EUCLIDEAN, Metric

# Passes that give a number for each row, or copy rows, take about this many values at a time.
CHUNK = 2**19


Use = Literal["measure", "step", "fit"]


class Options(NamedTuple):
    """How rows are measured."""

    metric: Metric = EUCLIDEAN
    trim: float = 0.0
    random_ties: bool = True
    n_threads: int | None = None


class Rows:
    """Rows in memory, dense or sparse.

    Parameters
    ----------
    k
        About how many clusters there will be, which sets the threads.
    use
        "measure" gives labels and distances in one pass, "step" new centres too, and "fit" keeps
        what speeds up many passes.
    exponents
        The range of the values' bits, if a matrix that holds them has been surveyed.
    """

    def __init__(
        self,
        array: Any,
        weights: np.ndarray | None,
        k: int,
        options: Options,
        *,
        use: Use,
        exponents: tuple[int, int] | None = None,
    ) -> None:
        self.array, self.given_weights, self.weights = array, weights, weights
        self.options, self.metric, self.repeated = options, options.metric, use == "fit"
        self.n, self.d = array.shape
        self.dtype, self.sparse = result_dtype(array), is_sparse(array)
        if self.sparse and self.metric.p != 2:
            raise ValueError(
                f"metric={self.metric.name!r} needs dense X. Sparse X works with 'euclidean' and "
                "'cosine'."
            )
        self.row_size = 2 * array.nnz // self.n + 1 if self.sparse else self.d
        work = (self.n * (self.row_size + 16) + k * self.d) * (k // 8 + 4)
        self.threads = threads_for(work * (1 if self.metric.p == 2 else 4), options.n_threads)
        self.matrix = self.matrix_of(array, weights)
        # Running sums give means. Other centres, and sparse sums, are made from the members.
        self.summed = self.metric.averages and not (self.sparse or self._averages_raw_rows)
        self.binning: _kernels.Binning | None = None
        self.precision: str | None = None  # set once a screen has proved too coarse
        self._screen: tuple[tuple[str, bool], _kernels.Screen] | None = None
        self._boxes: _kernels.Boxes | None = None
        if use != "measure":
            self._plan_sums(exponents)

    def matrix_of(self, array: Any, weights: np.ndarray | None = None) -> _kernels.Matrix:
        return _kernels.Matrix(array, weights, self.metric.p, self.threads, self.metric.cosine)

    @property
    def _averages_raw_rows(self) -> bool:
        return self.metric.cosine and self.metric.plain_mean

    def _plan_sums(self, known: tuple[int, int] | None) -> None:
        raw = _kernels.Matrix(self.array, None, 2, self.threads)
        self._exponents = known or _sums.exponent_range(
            raw if self._averages_raw_rows else self.matrix
        )
        if self.weights is None and self._exponents[0] > _sums.TOP_EXPONENT:
            self._set_weights(np.ones(self.n))  # Only weighted sums are scaled against overflow.
        self.set_aside_zero_rows()
        columns, exponents = (self.d, self._exponents) if self.summed else (0, (1, 0))
        self.binning = _sums.binning_for(self.matrix, (self.n, columns), exponents, self.weights)

    def copy_of_weights(self) -> np.ndarray:
        """Ones, if the rows have none."""
        return np.ones(self.n) if self.weights is None else self.weights.copy()

    def _set_weights(self, weights: np.ndarray) -> None:
        self.weights, self.matrix = weights, self.matrix_of(self.array, weights)

    @functools.cached_property
    def zero_rows(self) -> np.ndarray:
        """Under the cosine, the rows without a direction."""
        if not self.metric.cosine:
            return np.empty(0, np.int64)
        origin, labels = self.load(np.zeros((1, self.d))), np.zeros(self.n, np.int32)
        return np.flatnonzero(self.matrix.distances(origin, labels) == 0)

    def set_aside_zero_rows(self) -> None:
        """They move no centre and each costs 1, so the kernels see them with weight 0."""
        if self.metric.cosine and len(self.zero_rows):
            weights = self.copy_of_weights()
            weights[self.zero_rows] = 0
            self._set_weights(weights)

    def part(self, which: slice | np.ndarray) -> Any:
        """A view of a slice of the rows, or a copy of listed ones."""
        if isinstance(which, slice) or self.sparse or not self.array.flags.c_contiguous:
            return self.array[which]
        return self.array.take(which, axis=0)  # Faster, but would copy other layouts whole.

    def subset(self, which: Any, weights: np.ndarray | None, k: int, *, use: Use) -> Rows:
        exponents = None if use == "measure" else self._exponents
        return Rows(self.part(which), weights, k, self.options, use=use, exponents=exponents)

    def slices(self) -> Iterator[slice]:
        """All the rows in parts. Small ones come first, so that a running threshold soon bites."""
        start, size = 0, 4096
        while start < self.n:
            yield slice(start, start + size)
            start, size = start + size, min(4 * size, CHUNK // 2)

    def chunks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        """Parts of a list of rows, each small enough to copy."""
        size = CHUNK // self.row_size + 1
        return (indices[start : start + size] for start in range(0, len(indices), size))

    def shape(self, k: int, reserved: int = 0) -> _paths.Shape:
        """`reserved` is bytes a row that the caller needs of the memory budget."""
        # Of the 48 bytes a row and 64 MB promised: two sets of labels, and chunks.
        per_row = self.row_size * max(self.array.dtype.itemsize, 4) // 2 + 40 - reserved
        per_row -= 8 * (self.weights is not None) + 8 * (not self.summed)
        per_row -= 24 * bool(self.options.trim)
        budget = self.n * per_row + 40 * 2**20
        return _paths.Shape(self.n, self.d, k, self.metric.p, self.repeated, budget, self.sparse)

    def screen(self, path: _paths.Path) -> _kernels.Screen:
        key = path.precision, path.cached
        if self._screen is None or self._screen[0] != key:
            self._screen = None  # Frees the old cache before the new one is made.
            self._screen = key, _kernels.Screen(self.matrix, *key)
        return self._screen[1]

    def boxes(self) -> _kernels.Boxes:
        if self._boxes is None:
            self._screen = None
            self._boxes = _kernels.Boxes(self.matrix, self.binning)
        return self._boxes

    def seeder(self, k: int, weights: np.ndarray | None = None) -> _kernels.Seeder:
        """`weights` replace the rows' own."""
        if self.n > 2 * CHUNK:
            self._boxes = None  # Both would not fit, and sorting costs less than seeding.
        shape = self.shape(1, reserved=8 if self._boxes is None else 48)._replace(repeated=True)
        precision = self.precision or _paths.first_precision(shape._replace(k=k))
        path = _paths.tiles_path(shape, precision)
        if weights is None:
            return _kernels.Seeder(self.screen(path), k)
        self._screen = None
        matrix = self.matrix_of(self.array, weights)
        return _kernels.Seeder(_kernels.Screen(matrix, path.precision, path.cached), k)

    def dense(self, indices: np.ndarray) -> np.ndarray:
        rows = self.part(indices)
        return np.ascontiguousarray(rows.toarray() if self.sparse else rows, self.dtype)

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Some rows, as centres."""
        return self.metric.as_centres(self.dense(indices), "X")

    def load(self, centres: np.ndarray) -> _kernels.Centres:
        return _kernels.Centres(self.matrix, centres)

    def transform(self, centres: np.ndarray) -> np.ndarray:
        distances = self.metric.distances(self.matrix.transform(self.load(centres), self.dtype))
        if self.metric.cosine:
            distances[self.zero_rows] = 1
        return distances

    def relocate(
        self,
        centres: np.ndarray,
        labels: np.ndarray,
        changed: np.ndarray,
        weights: np.ndarray | None,
    ) -> None:
        """Recompute some centres from their members, in place."""
        unit = self.metric.cosine and not self.metric.plain_mean
        matrix = _kernels.Matrix(self.array, weights, self.metric.p, self.threads, unit)
        binning = None
        if self.metric.averages:
            binning = _sums.binning_for(matrix, (self.n, self.d), self._exponents, weights)
        before = centres.copy() if self._averages_raw_rows else centres
        matrix.relocate(labels, changed, binning, centres)
        if self._averages_raw_rows:
            np.copyto(centres, before, where=~centres.any(axis=1, keepdims=True))
