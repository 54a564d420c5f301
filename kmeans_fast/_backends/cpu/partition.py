"""Rows in memory, split among centres."""

from __future__ import annotations

import functools
import math
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._core.seam import NO_ROWS, Partition, Ranked, Report

from . import medians, planning
from .paths import Path

if TYPE_CHECKING:
    from .prepared import PreparedRows


class LocalPartition(Partition):
    """A partition whose rows are all at hand, so that it can also answer row by row."""

    rows: PreparedRows
    loaded: Any  # These are the centres as the kernels hold them.

    @abstractmethod
    def labels(self) -> np.ndarray:
        """Returns each row's nearest centre. The array changes with the partition."""

    @abstractmethod
    def totals(self) -> np.ndarray:
        """Returns each cluster's exact sums. They add to those of other rows with one survey."""

    def final_labels(self) -> Any:
        """Returns the labels for the user to keep."""
        return self.labels()

    def sizes(self) -> np.ndarray:
        return self.totals()[:, _kernels.ROWS_FIELD].astype(np.int64)

    def zero_row_weights(self) -> np.ndarray:
        zero, given = self.rows.zero_rows, self.rows.given_weights
        if len(zero) == 0:
            return np.zeros(self.k)
        weights = np.ones(len(zero)) if given is None else given[zero]
        return np.bincount(self.labels()[zero], weights, self.k)

    def overall_mean(self) -> np.ndarray | None:
        return self.rows.overall_mean(self.totals())

    def norms(self, part: slice = slice(None)) -> np.ndarray:
        """Returns the distances from rows to their centres, as the kernels measure them."""
        rows = self.rows
        matrix = rows.matrix if part == slice(None) else rows.matrix_of(rows.array[part])
        return matrix.distances(self.loaded, np.ascontiguousarray(self.labels()[part]))

    def _weighty_norms(self, part: slice, within: float) -> np.ndarray:
        """Rows without weight, and rows at a greater distance than `within`, get the norm 0."""
        rows, norms = self.rows, self.norms(part)
        if within < math.inf:
            norms[rows.metric.distances(norms.copy()) > within] = 0
        if rows.weights is not None:
            norms[rows.weights[part] == 0] = 0
        return norms

    def row_costs(self, part: slice = slice(None)) -> np.ndarray:
        """Returns each row's cost times its weight, or 0 for an outlier."""
        costs = self._weighty_norms(part, self.cutoff) ** self.rows.metric.p
        return costs if self.rows.weights is None else costs * self.rows.weights[part]

    def _top(
        self, values_of: Callable[[slice], np.ndarray], count: int, least: float, distinct: bool
    ) -> Ranked:
        top = NO_ROWS
        for part in self.rows.slices():
            values = values_of(part)
            above = np.flatnonzero(values > top.threshold(count, least))
            top = top.merge(Ranked(part.start + above, values[above]), count, distinct)
        return top

    def farthest(self, count: int) -> Ranked:
        """Rows at different distances differ. Outliers are taken only if no other row will do."""
        least = self.rows.metric.resolution(self.rows.dtype)
        for within in sorted({self.cutoff, math.inf}):
            norms_of = functools.partial(self._weighty_norms, within=within)
            if len((top := self._top(norms_of, count, least, distinct=True)).rows):
                break
        return top

    def costliest(self, count: int) -> Ranked:
        return self._top(self.row_costs, count, 0, distinct=False)

    def report(self) -> Report:
        weights = self.weights() + self.zero_row_weights()
        return Report(self.final_labels(), self.sizes(), weights, self.cutoff)


class CpuPartition(LocalPartition):
    """See `PreparedRows.partition`. A path assigns the rows, and a ledger keeps their sums."""

    def __init__(
        self,
        rows: PreparedRows,
        centres: np.ndarray,
        labels: Any = None,
        costs: bool = False,
        path: Path | None = None,
    ) -> None:
        super().__init__(rows, centres)
        self.loaded, self._with_costs = rows.load(centres), costs
        shared = rows.summed and planning.shares_sums(self.k, rows.d)
        apart = (rows.summed_apart or shared) and rows.binning is not None
        # The path writes to the first ledger. The second has the totals, and is usually the same.
        self._assigned = _kernels.Ledger(
            rows.matrix, self.k, None if apart else rows.binning, labels
        )
        self._summed = self._assigned
        if apart:
            summand = rows.summand_of(rows.array, rows.weights)
            self._summed = _kernels.Ledger(summand, self.k, rows.binning, None, shared)
        path = path or planning.choose_path(planning.shape_of(rows, self.k), rows.caches.precision)
        self.path = path
        self.path.attach(rows, self.loaded, self._assigned)
        self._assign()

    def assign(self, centres: np.ndarray) -> np.ndarray:
        self.centres = centres
        self.loaded.update(centres)
        self._assign()
        return self.loaded.shifts()

    def _assign(self) -> None:
        while not self._try_path():
            self.path = finer = planning.finer_path(self.path, planning.shape_of(self.rows, self.k))
            self.rows.caches.precision = finer.precision
            finer.attach(self.rows, self.loaded, self._assigned)
        if self._summed is not self._assigned:
            self._summed.follow(self.labels())

    def _try_path(self) -> bool:
        try:
            self._costs = self.path.assign(self._with_costs)
        except _kernels.TooCoarse:
            return False
        return True

    def labels(self) -> np.ndarray:
        return self.path.labels()

    def totals(self) -> np.ndarray:
        return self._summed.totals

    def weights(self) -> np.ndarray:
        return self._summed.weights()

    def relocated(self) -> np.ndarray:
        """Only the clusters that have gained or lost rows are computed again."""
        rows, centres = self.rows, self.centres.copy()
        traffic = self.totals()[:, _kernels.TRAFFIC_FIELD]
        if rows.summed:
            rows.metric.place(centres, self._summed.means)
        else:
            wanted = traffic > 0
            if self._counts:
                self._counts.medians(self.labels(), self.sizes(), wanted, centres)
            if wanted.any():
                rows.relocate(centres, self.labels(), wanted)
        traffic[:] = 0
        return centres

    @functools.cached_property
    def _counts(self) -> _kernels.Histograms | None:
        rows = self.rows
        if not medians.count_bytes(rows, self.k) or rows.common_values is None:
            return None
        return _kernels.Histograms(rows.summand_of(rows.array), rows.common_values, self.k)

    def costs(self) -> np.ndarray:
        if self._costs is None:
            self._costs = self.rows.matrix.costs(self.loaded, self.labels())
        return self._costs
