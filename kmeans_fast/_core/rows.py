"""Prepared rows: what seeding and every partition of the same data share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from .. import _kernels
from .._input import is_sparse, result_dtype
from .._machine import threads_for
from . import histograms, paths, sums
from .caches import Caches
from .distinct import GROUPING_BYTES, Groups, find_groups
from .metrics import Metric
from .seam import Options, Source

# Passes that give a number for each row, or copy rows, take about this many values at a time.
CHUNK = 2**19
# A thread's working copies, in rows of float32: the least block that a screen packs, and buffers.
SCRATCH_ROWS = 64

Use = Literal["measure", "step", "fit"]
Members = tuple[np.ndarray, np.ndarray]


def by_column(d: int, *lines: Any) -> np.ndarray:
    """A line for each argument, padded as the kernels want."""
    padded = np.zeros((len(lines), d + -d % 8))
    for line, values in zip(padded, lines, strict=True):
        line[:d] = values
    return padded


class Rows(Source):
    """Rows in memory, dense or sparse.

    Parameters
    ----------
    k
        About how many clusters there will be, which sets the threads.
    use
        "measure" gives labels and distances in one pass, "step" new centres too, and "fit" keeps
        what speeds up many passes.
    survey
        Of a matrix that holds these rows, if there is one.
    copies
        For rows without weights: how many rows of that matrix each stands for.
    """

    def __init__(
        self,
        array: Any,
        weights: np.ndarray | None,
        k: int,
        options: Options,
        *,
        use: Use,
        survey: sums.Survey | None = None,
        copies: np.ndarray | None = None,
    ) -> None:
        self.copies = copies
        self.array, self.given_weights, self.weights, self.k = array, weights, weights, k
        self.options, self.metric, self.repeated = options, options.metric, use == "fit"
        self.n, self.d = array.shape
        self.dtype, self.sparse = result_dtype(array), is_sparse(array)
        if self.sparse:
            self.metric.require_sparse_support()
        self.row_size = 2 * array.nnz // self.n + 1 if self.sparse else self.d
        work = (self.n * (self.row_size + 16) + k * self.d) * (k // 8 + 4)
        self.threads = threads_for(work * (1 if self.metric.p == 2 else 4), options.n_threads)
        self._adjustment = self._plan_adjustment()
        self.matrix = self.matrix_of(array, weights)
        # Running sums give means. Other centres, and sparse sums, are made from the members.
        self.summed = self.metric.averages and not self.sparse
        # Assignment keeps the sums as it goes, unless it sees other values than are averaged.
        self.summed_apart = self.summed and self.metric.measures_other_values
        self.binning: _kernels.Binning | None = None
        self.costed = False  # whether every partition will be asked for its costs
        self.precision: str | None = None  # set once a screen has proved too coarse
        if use != "measure":
            self._plan_sums(survey or self.survey())

    def _plan_adjustment(self) -> np.ndarray | None:
        scaling, fill = self.metric.scaling, None if self.sparse else self.options.fill
        if scaling is None and fill is None:
            return None
        shift = 0 if scaling is None or self.sparse else scaling.mean
        stretch = 1 if scaling is None else 1 / scaling.scale
        return by_column(self.d, np.nan if fill is None else fill, shift, stretch)

    def _like(self, array: Any, weights: np.ndarray | None, k: int, options: Options) -> Rows:
        """Other rows, kept where these are."""
        return Rows(array, weights, k, options, use="measure")

    def _bind(
        self,
        array: Any,
        weights: np.ndarray | None,
        unit: bool = False,
        adjustment: np.ndarray | None = None,
    ) -> _kernels.Matrix:
        copies = self.copies if array is self.array else None
        return _kernels.Matrix(
            array, weights, self.metric.p, self.threads, unit, adjustment, copies
        )

    def matrix_of(self, array: Any, weights: np.ndarray | None = None) -> _kernels.Matrix:
        """Rows as distances see them."""
        return self._bind(array, weights, self.metric.cosine, self._adjustment)

    def summand_of(self, array: Any, weights: np.ndarray | None = None) -> _kernels.Matrix:
        """Rows as centres are made from them."""
        if self.metric.measures_other_values:
            return self._bind(array, weights)
        return self.matrix_of(array, weights)

    def given_matrix(self) -> _kernels.Matrix:
        return self._bind(self.array, self.given_weights)

    def survey(self, values: sums.Range | None = None) -> sums.Survey:
        """Checks that the values are finite, unless their range is known."""
        if values is None:
            summand = (
                self.summand_of(self.array) if self.metric.measures_other_values else self.matrix
            )
            values = sums.Range(*summand.range())
        self.set_aside_zero_rows()
        return sums.Survey(self.n, values, sums.range_of_weights(self.weights, self.threads))

    def plan_passes(self, use: Use, values: sums.Range | None = None) -> None:
        """Readies rows that were made to measure for another use."""
        self.repeated = use == "fit"
        self._plan_sums(self.survey(values))

    def _plan_sums(self, survey: sums.Survey) -> None:
        if survey.weighted:
            self.set_aside_zero_rows()
            if self.weights is None:
                self._set_weights(np.ones(self.n))
        self.surveyed = survey
        self._lay_out()

    def _lay_out(self) -> None:
        self.binning = sums.binning_for(self.matrix, self.d if self.summed else 0, self.surveyed)

    def under(self, metric: Metric) -> Rows:
        """The same rows, ready for one pass under another metric."""
        options = self.options._replace(metric=metric)
        return self._like(self.array, self.given_weights, self.k, options)

    def prepared(self, metric: Metric) -> Rows:
        rows, array = self, self.array
        # A small copy in row order costs less than the passes that would gather each row's values.
        if isinstance(array, np.ndarray) and array.size <= CHUNK and self.options.budget is None:
            array = np.ascontiguousarray(array)
        if metric.scaling is not None or metric != self.metric or array is not self.array:
            rows = self._like(
                array, self.given_weights, self.k, self.options._replace(metric=metric)
            )
        rows.plan_passes("fit")
        return rows

    def gather(self, task: Callable[..., Any], *args: Any, along: Any = None) -> list[Any]:
        return [task(self, *args) if along is None else task(self, along, *args)]

    def map_rows(self, like: np.ndarray, task: Callable[..., np.ndarray], *args: Any) -> Any:
        return task(self, *args)

    @functools.cached_property
    def total_weight(self) -> float:
        """Once zero rows are set aside."""
        weights = self.weights if self.copies is None else self.copies
        return self.n if weights is None else float(weights.sum())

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
        origin = self.load(np.broadcast_to(self.metric.origin, (1, self.d)))
        return np.flatnonzero(self.matrix.distances(origin, np.zeros(self.n, np.int32)) == 0)

    def set_aside_zero_rows(self) -> None:
        """They move no centre and each costs 1, so the kernels see them with weight 0."""
        if self.metric.cosine and len(self.zero_rows) and self.weights is self.given_weights:
            weights = self.copy_of_weights()
            weights[self.zero_rows] = 0
            self._set_weights(weights)

    def part(self, which: slice | np.ndarray) -> Any:
        """A view of a slice of the rows, or a copy of listed ones."""
        if isinstance(which, slice) or self.sparse or not self.array.flags.c_contiguous:
            return self.array[which]
        return self.matrix.gather(np.ascontiguousarray(which, np.int64))

    def host_part(self, which: slice | np.ndarray) -> Any:
        """The same, for NumPy or SciPy to read."""
        return self.part(which)

    def in_memory(self) -> Rows:
        """These rows or a copy, for work that is too small to send to a GPU."""
        return self

    def subset(self, which: Any, weights: np.ndarray | None, k: int, *, use: Use) -> Rows:
        rows = self._like(self.part(which), weights, k, self.options)
        if use != "measure":
            rows.plan_passes(use, self.surveyed.values)
        return rows

    def select(self, indices: np.ndarray, k: int = 1) -> Rows:
        weights = None if self.given_weights is None else self.given_weights[indices]
        return Rows(self.host_part(indices), weights, k, self.options, use="measure")

    def slices(self, values_a_row: int = 2) -> Iterator[slice]:
        """All the rows in parts. Small ones come first, so that a running threshold soon bites."""
        most = CHUNK // values_a_row + 16
        start, size = 0, min(4096, most)
        while start < self.n:
            yield slice(start, start + size)
            start, size = start + size, min(4 * size, most)

    def spans(self, count: int) -> Iterator[slice]:
        """Parts of a list of so many rows, each small enough to copy."""
        size = CHUNK // self.row_size + 1
        return (slice(start, start + size) for start in range(0, count, size))

    def shape(self, k: int, reserved: int = 0) -> paths.Shape:
        """`reserved` is bytes a row that the caller needs of the memory budget."""
        # Of the 48 bytes a row and 64 MB promised: two sets of labels, chunks, and the centres.
        per_row = self.row_size * max(self.array.dtype.itemsize, 4) // 2 + 40 - reserved
        per_row -= 8 * (self.weights is not None) + 8 * (not self.summed)
        per_row -= max(16, int(28 * self.options.trim)) * bool(self.options.trim)
        budget = self.n * per_row + max(8 * 2**20, 40 * 2**20 - 96 * k * self.d)
        # With very many columns, the kernels' working copies of rows outgrow the fixed allowance.
        scratch = 4 * self.row_size * SCRATCH_ROWS * (self.threads + 1) * (not self.sparse)
        budget = max(8 * 2**20, budget - max(0, scratch - 16 * 2**20))
        if self.options.budget is not None:
            budget = min(budget, self.options.budget)
        budget -= self._count_bytes(k)
        stored, trimmed = self.array.nnz if self.sparse else None, bool(self.options.trim)
        return paths.Shape(self.n, self.d, k, self.metric.p, self.repeated, budget, stored, trimmed)

    @functools.cached_property
    def distinct(self) -> tuple[Rows, Groups] | None:
        """The distinct rows, if they are few, with the same sums as these."""
        room = self.options.budget is None or self.options.budget >= GROUPING_BYTES * self.n
        if self.weights is not None or not (self.summed and room):
            return None
        groups = find_groups(self.array, lambda array: self._bind(array, None))
        if groups is None:
            return None
        array, survey = self.part(groups.firsts), self.surveyed
        return Rows(
            array, None, self.k, self.options, use="fit", survey=survey, copies=groups.copies
        ), groups

    @functools.cached_property
    def _common_values(self) -> np.ndarray | None:
        return histograms.common_values(self.array)

    def _count_bytes(self, k: int) -> int:
        """What medians by counting would take, or 0 where they do not apply."""
        plain = self.weights is None and not self.options.trim and self.options.budget is None
        if self.metric.p != 1 or self.summed or not (plain and self.repeated):
            return 0
        if self._common_values is None:
            return 0
        size = histograms.count_bytes(self._common_values, k, self.threads)
        return size + 4 * self.n if size <= histograms.BYTES_A_VALUE * self.n * self.d else 0

    def histograms(self, k: int) -> _kernels.Histograms | None:
        if not self._count_bytes(k) or self._common_values is None:
            return None
        return _kernels.Histograms(self.summand_of(self.array), self._common_values, k)

    @functools.cached_property
    def caches(self) -> Caches:
        """Few rows keep them all, as a search changes paths."""
        return Caches(self.n * self.row_size <= CHUNK and self.options.budget is None)

    def drop_caches(self) -> None:
        vars(self).pop("distinct", None)
        vars(self).pop("caches", None)

    def seeder(self, k: int, weights: np.ndarray | None = None) -> _kernels.Seeder:
        """`weights` replace the rows' own."""
        if self.n > 2 * CHUNK:
            self.caches.drop_boxes()  # Both would not fit, and sorting costs less than seeding.
        shape = self.shape(
            1, reserved=48 if self.caches.has_boxes or vars(self).get("distinct") else 8
        )._replace(repeated=True)
        precision = self.precision or paths.first_precision(shape._replace(k=k))
        path = paths.tiles_path(shape, precision)
        if weights is None:
            return _kernels.Seeder(self.caches.screen(self, path), k)
        self.caches.make_room()
        matrix = self.matrix_of(self.array, weights)
        return _kernels.Seeder(
            _kernels.Screen(matrix, path.precision, int(path.cached * self.n)), k
        )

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

    def load(self, centres: np.ndarray) -> _kernels.Centres:
        return _kernels.Centres(self.matrix, centres)

    def partners(self, centres: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cost of each cluster's cheapest merge, and the other cluster in it."""
        return self.matrix.partners(self.load(centres), weights)

    def transform(self, centres: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
        norms = self.matrix.transform(self.load(centres), dtype or self.dtype)
        distances = self.metric.distances(norms)
        if self.metric.cosine:
            distances[self.zero_rows] = 1
        return distances

    def ledger(self, k: int, totals: np.ndarray) -> _kernels.Ledger:
        """One without labels, to read the weights and means off some totals."""
        summand = self.summand_of(self.array, self.weights) if self.summed_apart else self.matrix
        ledger = _kernels.Ledger(summand, k, self.binning, np.empty(0, np.int32))
        ledger.totals[:] = totals
        ledger.totals[:, _kernels.TRAFFIC_FIELD] = 1
        return ledger

    def overall_mean(self, totals: np.ndarray) -> np.ndarray | None:
        if not self.metric.averages or self.metric.cosine:
            return None
        mean = np.empty((1, self.d))
        if self.summed:
            self.ledger(1, totals.sum(axis=0)).means(mean)
        else:
            everyone = self.matrix.members(np.zeros(self.n, np.int32), np.ones(1, bool))
            self.relocate(mean, everyone, self.weights)
        return mean[0]

    def relocate(self, centres: np.ndarray, members: Members, weights: np.ndarray | None) -> None:
        """Recompute the centres that have members, in place."""
        matrix, binning = self.summand_of(self.array, weights), None
        if self.metric.averages:
            survey = self.surveyed._replace(weights=sums.range_of_weights(weights, self.threads))
            binning = sums.binning_for(matrix, self.d, survey)
        self.metric.place(centres, functools.partial(matrix.relocate, members, binning))


def layout_of(rows: Source, k: int) -> Rows:
    """One row whose sums are laid out as those of some prepared rows, to read their totals by."""
    row = np.ones((1, rows.d), rows.dtype)
    return Rows(row, None, k, rows.options, use="step", survey=rows.surveyed)
