"""Leaves the farthest share of the weight out of the centres and the objective."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .partition import Partition
from .rows import Rows
from .seam import Ranked, Report

# The cut-off seldom falls further than this in a step, so one round of measuring usually finds it.
EXPECTED_FALL = 0.99
# Beyond this share of the rows, or under this many values, measuring all beats picking some out.
MEASURE_ALL, FEW_VALUES = 0.2, 60_000


def new_partition(rows: Rows, centres: np.ndarray) -> Partition:
    return TrimmedPartition(rows, centres) if rows.options.trim else Partition(rows, centres)


class Cut(NamedTuple):
    distance: float
    beyond: np.ndarray  # rows strictly farther
    at: np.ndarray  # rows exactly there
    fraction: float  # of those, left out


def find_cut(
    indices: np.ndarray, distances: np.ndarray, weights: np.ndarray | None, excess: float
) -> Cut:
    """The least distance with at most `excess` weight beyond it, among the given rows."""
    allowed = excess * (1 + 2**-40)  # So that 0.29 of 100 rows is 29.
    if weights is None:
        rank = max(0, len(distances) - 1 - int(allowed))
        distance = np.partition(distances, rank)[rank]
    else:
        order = np.argsort(-distances, kind="stable")
        passed = np.cumsum(weights[indices[order]])
        rank = min(int(np.searchsorted(passed, allowed, "right")), len(order) - 1)
        distance = distances[order[rank]]
    beyond, at = indices[distances > distance], indices[distances == distance]
    gone, tied = (len(rows) if weights is None else weights[rows].sum() for rows in (beyond, at))
    rest = excess - gone
    return Cut(float(distance), beyond, at, rest / tied if rest > excess * 2**-40 else 0.0)


def total_weight(weights: np.ndarray | None, n: int) -> float:
    return n if weights is None else float(weights.sum())


def farthest_share(rows: Rows, norms: np.ndarray, share: float) -> Cut:
    """The cut among all rows. A sample narrows them down first, to spare a sort of them all."""
    excess = share * total_weight(rows.weights, rows.n)
    sample = np.sort(norms[:: 8 + rows.n // 4096])
    while True:
        share *= 2
        rank = int((1 - share) * len(sample)) - 16
        indices = np.flatnonzero(norms >= (max(sample[rank], 0) if rank > 0 else 0))
        held = len(indices) if rows.weights is None else rows.weights[indices].sum()
        if rank <= 0 or held > 1.001 * excess:
            return find_cut(indices, rows.metric.distances(norms[indices]), rows.weights, excess)


class TrimmedPartition(Partition):
    """Keeps an upper bound on each row's distance, and measures only rows that may be outliers."""

    def __init__(self, rows: Rows, centres: np.ndarray) -> None:
        super().__init__(rows, centres)
        self._excess = rows.options.trim * total_weight(rows.weights, rows.n)
        self._relocated_at: Cut | None = None
        self._measure_all()

    def assign(self, centres: np.ndarray) -> np.ndarray:
        shifts = super().assign(centres)
        if self.rows.n * self.rows.row_size < FEW_VALUES:
            self._measure_all()
        else:
            self._measure_some(shifts)
        return shifts

    def _measure_all(self) -> None:
        self._reach = self._anchors = np.empty(0)  # Frees the old ones first.
        self._reach, self._anchors = self.norms(), self.labels().copy()
        self._reach[self.rows.zero_rows] = -math.inf
        self._set_cut(farthest_share(self.rows, self._reach, self.rows.options.trim))

    def _measure_some(self, shifts: np.ndarray) -> None:
        rows, metric = self.rows, self.rows.metric
        floor = EXPECTED_FALL * metric.norm(self.cut.distance)
        while True:
            marks = rows.matrix.extend_reach(self._reach, self._anchors, shifts, floor)
            suspects = np.flatnonzero(marks)
            if len(suspects) > MEASURE_ALL * rows.n:
                return self._measure_all()
            for chunk in rows.chunks(suspects):
                some = Partition(rows.subset(chunk, None, self.k, use="measure"), self.centres)
                self._reach[chunk], self._anchors[chunk] = some.norms(), some.labels()
            cut = find_cut(
                suspects, metric.distances(self._reach[suspects]), rows.weights, self._excess
            )
            # The suspects include the last outliers, so the true cut is no nearer than theirs.
            nearest_cut = metric.norm(cut.distance) * (1 - 2**-30)
            if nearest_cut >= floor:
                return self._set_cut(cut)
            floor, shifts = nearest_cut, np.zeros(self.k)

    def _set_cut(self, cut: Cut) -> None:
        self.cut, self.cutoff = cut, cut.distance
        if self.rows.binning is None:
            return
        self._beyond, self._at = self._sums_of(cut.beyond), self._sums_of(cut.at)
        self._kept = self.rows.ledger(self.k, self._ledger.totals - self._beyond - self._at)
        # Where only rows at the cut remain, their fraction cancels out of the mean.
        self._alone = self._kept.weights() == 0
        self._kept.totals[:] += np.where(self._alone, 1, 1 - cut.fraction)[:, None] * self._at

    def _sums_of(self, indices: np.ndarray) -> np.ndarray:
        rows, totals = self.rows, np.zeros_like(self._ledger.totals)
        for chunk in rows.chunks(indices):
            weights = None if rows.weights is None else rows.weights[chunk]
            summand = rows.summand_of(rows.part(chunk), weights)
            ledger = _kernels.Ledger(summand, self.k, rows.binning)
            ledger.follow(self._anchors[chunk])
            totals += ledger.totals
        return totals

    def weights(self) -> np.ndarray:
        return self._kept.weights() * np.where(self._alone, 1 - self.cut.fraction, 1)

    def _trimmed_labels(self) -> np.ndarray:
        labels = self.labels().copy()
        labels[self.cut.beyond] = -1
        return labels

    def _kept_weights(self) -> np.ndarray | None:
        rows = self.rows
        if not self.cut.fraction:
            return rows.weights
        weights = rows.copy_of_weights()
        weights[self.cut.at] *= 1 - self.cut.fraction
        return weights

    def relocated(self) -> np.ndarray:
        centres, traffic = self.centres.copy(), self._ledger.totals[:, _kernels.TRAFFIC_FIELD]
        if self.rows.summed:
            self.rows.metric.place(centres, self._kept.means)
        else:
            changed = (traffic > 0) | self._newly_trimmed()
            members = self.rows.matrix.members(self._trimmed_labels(), changed)
            self.rows.relocate(centres, members, self._kept_weights())
        traffic[:] = 0
        return centres

    def _newly_trimmed(self) -> np.ndarray:
        """The clusters whose outliers differ from when this was last asked."""
        now, changed = self.cut, np.zeros(self.k, bool)
        before, self._relocated_at = self._relocated_at or now, now
        changed[self.labels()[np.setxor1d(now.beyond, before.beyond, assume_unique=True)]] = True
        if now.fraction != before.fraction or not np.array_equal(now.at, before.at):
            changed[self.labels()[np.append(now.at, before.at)]] = True
        return changed

    def _measure_costs(self) -> np.ndarray:
        matrix = self.rows.matrix_of(self.rows.array, self._kept_weights())
        return matrix.costs(self._loaded, self._trimmed_labels())

    def farthest(self, count: int, within: float = math.inf) -> Ranked:
        """Outliers only if no other row will do."""
        found = super().farthest(count, min(within, self.cutoff))
        return found if len(found.rows) else super().farthest(count, within)

    def report(self) -> Report:
        whole = super().report()
        gone = self.labels()[self.cut.beyond]
        labelled = self.rows.ledger(self.k, self._ledger.totals - self._beyond)
        weights = labelled.weights() + self.idle_weights()
        sizes = whole.sizes - np.bincount(gone, minlength=self.k)
        return Report(self._trimmed_labels(), sizes, weights, self.cutoff)


def labels_within(rows: Rows, centres: np.ndarray, cutoff: float) -> np.ndarray:
    """Labels, with -1 for rows beyond the cut-off."""
    partition = Partition(rows, centres)
    labels = partition.labels()
    if cutoff < math.inf:
        outliers = partition.rows.metric.distances(partition.norms()) > cutoff
        outliers[partition.rows.zero_rows] = False
        labels[outliers] = -1
    return labels
