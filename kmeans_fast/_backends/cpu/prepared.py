"""Rows in memory that are ready for passes. They own what all their partitions share."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._core import sums
from kmeans_fast._core.seam import Options, Prepared

from . import medians, planning
from .caches import Caches
from .partition import CpuPartition, LocalPartition
from .repeats import Groups, RepeatedPartition, find_groups
from .rows import CHUNK, Rows, Use


class PreparedRows(Rows, Prepared):
    """See `Rows.prepared`. Here `weights` are those that shape the centres, or None for all 1."""

    def __init__(
        self,
        array: Any,
        weights: np.ndarray | None,
        k: int,
        options: Options,
        copies: Any,
        use: Use,
        known: sums.Survey | sums.Range | None,
    ) -> None:
        super().__init__(array, weights, k, options, copies)
        self.repeated = use == "fit"
        # Running sums give the means. Other centres, and sparse means, are made from the members.
        self.summed = self.metric.averages and not self.sparse
        # Assignment keeps the sums as it goes, unless it sees other values than are averaged.
        self.summed_apart = self.summed and self.metric.measures_other_values
        self.caches = Caches(self.n * self.row_size <= CHUNK and options.budget is None)
        self.matrix, self.binning = self.matrix_of(array, weights), None
        if use in ("step", "fit"):
            known = known or self.range_of_values()
        # A survey without weights shows that there are no zero rows.
        unweighted = isinstance(known, sums.Survey) and not known.weighted
        if use != "label" and not unweighted and len(self.zero_rows):
            self._weigh()
        if isinstance(known, sums.Range):
            known = sums.Survey(self.n, known, sums.range_of_weights(self.weights, self.threads))
        if known:
            self.surveyed = known
            if known.weighted and self.weights is None:
                self._weigh()
            self.binning = self._binning()

    def _weigh(self) -> None:
        self.weights = self.shaping_weights()
        self.matrix = self.matrix_of(self.array, self.weights)

    def _binning(self) -> _kernels.Binning | None:
        return sums.binning_for(self.matrix, self.d if self.summed else 0, self.surveyed)

    def partition(
        self,
        centres: np.ndarray,
        trim: float | None = None,
        labels: Any = None,
        costs: bool = False,
    ) -> LocalPartition:
        """`trim` overrides the option, and `labels` is room for them.

        With `costs`, each pass measures the clusters' costs if it can do so cheaply.
        """
        if self.distinct:
            distinct, groups = self.distinct
            return RepeatedPartition(self, groups, distinct.partition(centres, trim), labels)
        if trim := self.options.trim if trim is None else trim:
            from .trimming import TrimmedPartition

            return TrimmedPartition(CpuPartition(self, centres), trim)
        return CpuPartition(self, centres, labels, costs)

    def to_start_from(self, k: int, rng: np.random.Generator) -> PreparedRows:
        return self

    def for_one_pass(self) -> PreparedRows:
        return self.subset(slice(None), self.given_weights, self.k)

    def on_host(self) -> PreparedRows:
        """Returns these rows or a copy, for work that only the CPU's kernels do."""
        return self

    def sample_on_host(self, indices: np.ndarray) -> tuple[_kernels.Matrix, np.ndarray]:
        """Returns a matrix that the CPU's kernels can read, and where some rows lie in it."""
        return self.matrix, indices

    def subset(self, which: Any, weights: np.ndarray | None, k: int) -> PreparedRows:
        """Returns some of the rows with new weights, ready for one step."""
        rows = self.like(self.part(which), weights, k, self.options)
        return rows.prepared("step", self.surveyed.values)

    @functools.cached_property
    def distinct(self) -> tuple[PreparedRows, Groups] | None:
        """These are the distinct rows, if they are few. They have the same sums as all the rows."""
        groups = self.repeated and self.copies is None and find_groups(self)
        if not groups:
            return None
        rows = Rows(self.part(groups.firsts), None, self.k, self.options, groups.copies)
        return rows.prepared("fit", self.surveyed), groups

    @functools.cached_property
    def common_values(self) -> np.ndarray | None:
        return medians.common_values(self)

    @functools.cached_property
    def line(self) -> _kernels.Line:
        """Fits of one column with different k share this."""
        return self.sorted_line()

    def drop_caches(self) -> None:
        vars(self).pop("line", None)
        vars(self).pop("distinct", None)
        self.caches.clear()

    def seeder(self, k: int, weights: np.ndarray | None = None) -> _kernels.Seeder:
        """Returns the passes of k-means++. `weights` replace the rows' own."""
        if self.n > 2 * CHUNK:
            self.caches.boxes = None  # Both would not fit, and sorting costs less than seeding.
        reserved = 48 if self.caches.boxes or vars(self).get("distinct") else 8
        shape = planning.shape_of(self, 1, reserved)._replace(repeated=True)
        precision = self.caches.precision or planning.first_precision(shape._replace(k=k))
        precision = "float32" if precision == "float64" else precision  # A seeder needs a screen.
        cached = int(planning.plan_tiles(shape, precision).cached * self.n)
        if weights is None:
            return _kernels.Seeder(self.caches.screen(self.matrix, precision, cached), k)
        self.caches.make_room()
        matrix = self.matrix_of(self.array, weights)
        return _kernels.Seeder(_kernels.Screen(matrix, precision, cached), k)

    def ledger(self, k: int, totals: np.ndarray) -> _kernels.Ledger:
        """Returns a ledger without labels, to read the weights and the means off some totals."""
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
            self.relocate(mean, np.zeros(self.n, np.int32))
        return mean[0]

    def relocate(
        self, centres: np.ndarray, labels: np.ndarray, wanted: Any = None, weights: Any = None
    ) -> None:
        """Recomputes the `wanted` centres that have members, in place. By default all are wanted.

        `weights` replace the rows' own.
        """
        weights = self.weights if weights is None else weights
        wanted = np.ones(len(centres), bool) if wanted is None else wanted
        members, binning = self.matrix.members(labels, wanted), None
        matrix = self.summand_of(self.array, weights)
        if self.metric.averages:
            survey = self.surveyed._replace(weights=sums.range_of_weights(weights, self.threads))
            binning = sums.binning_for(matrix, self.d, survey)
        self.metric.place(centres, functools.partial(matrix.relocate, members, binning))


def layout_of(rows: Prepared, k: int) -> PreparedRows:
    """Returns one row whose sums are laid out as those of some prepared rows, to read totals by."""
    row = Rows(np.ones((1, rows.d), rows.dtype), None, k, rows.options)
    return row.prepared("step", rows.surveyed)
