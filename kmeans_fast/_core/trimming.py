"""Leaves the farthest share of the weight out of the centres and the objective."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .partition import Partition
from .rows import Rows
from .seam import Ranked, Report
from .whole import CollapsedPartition, whole_partition

# A sample of this many rows says how far out to look for the cut. Fewer rows are all measured.
SAMPLE_ROWS = 2048


def new_partition(rows: Rows, centres: np.ndarray) -> Partition:
    if not rows.options.trim:
        return whole_partition(rows, centres)
    if rows.repeated and rows.distinct:
        distinct, groups = rows.distinct
        return CollapsedPartition(rows, groups, TrimmedPartition(distinct, centres))
    return TrimmedPartition(rows, centres)


class Cut(NamedTuple):
    distance: float
    beyond: np.ndarray  # rows strictly farther
    at: np.ndarray  # rows exactly there
    fraction: float  # of those, left out
    beyond_labels: np.ndarray
    at_labels: np.ndarray


def find_cut(
    indices: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
    weights: np.ndarray | None,
    excess: float,
) -> Cut:
    """The least distance with at most `excess` weight beyond it, among the given rows."""
    allowed = excess * (1 + 2**-40)  # So that 0.29 of 100 rows is 29.
    if weights is None:
        rank = max(0, len(distances) - 1 - int(allowed))
        distance = np.partition(distances, rank)[rank]
    else:
        # Whole weights add exactly, so the order among equal distances cannot matter.
        given = weights[indices]
        whole = (given == np.rint(given)).all() and given.sum() < 2**53
        order = np.argsort(-distances, kind=None if whole else "stable")
        passed = np.cumsum(given[order])
        rank = min(int(np.searchsorted(passed, allowed, "right")), len(order) - 1)
        distance = distances[order[rank]]
    farther, level = np.flatnonzero(distances > distance), np.flatnonzero(distances == distance)
    beyond, at = indices[farther], indices[level]
    gone, tied = (len(rows) if weights is None else weights[rows].sum() for rows in (beyond, at))
    rest = excess - gone
    fraction = rest / tied if rest > excess * 2**-40 else 0.0
    return Cut(float(distance), beyond, at, fraction, labels[farther], labels[level])


def farthest_share(partition: Partition, share: float) -> Cut:
    """The cut among all rows. A sample and the partition's bounds spare measuring most."""
    rows = partition.rows
    excess = share * rows.total_weight
    weights = rows.weights if rows.copies is None else rows.copies
    stride = rows.n // SAMPLE_ROWS
    sample = partition.sampled_norms(stride) if stride > 4 else np.empty(0)
    if rows.copies is not None and len(sample):
        # Far rows have few copies, so they are a larger share of the distinct rows.
        passed = np.cumsum(rows.copies[::stride][np.argsort(-sample)])
        share = (1 + np.searchsorted(passed, excess / stride)) / len(sample)
    sample.sort()
    while True:
        expected = share * len(sample)
        rank = len(sample) - int(expected + 2 * math.sqrt(expected)) - 3
        floor = sample[rank] if rank > 0 else 0
        indices, labels, norms = partition.beyond(floor)
        held = len(indices) if weights is None else weights[indices].sum()
        if len(indices) == 0 and floor == 0:  # Every row is without a direction.
            return Cut(math.inf, indices, indices, 0, labels, labels)
        if floor == 0 or held > 1.001 * excess:
            cut = find_cut(indices, labels, rows.metric.distances(norms), weights, excess)
            # Norms just under the floor may round to the same distance.
            if floor == 0 or not rows.metric.cosine or cut.distance > floor * floor / 2:
                return cut
        share = 2 * share + 2 / len(sample)


class TrimmedPartition(Partition):
    """Takes the outliers' sums off those of all the rows."""

    def __init__(self, rows: Rows, centres: np.ndarray) -> None:
        super().__init__(rows, centres)
        self._relocated_at: Cut | None = None
        self._trim()

    def assign(self, centres: np.ndarray) -> np.ndarray:
        shifts = super().assign(centres)
        self._trim()
        return shifts

    def _trim(self) -> None:
        self.cut = cut = farthest_share(self, self.rows.options.trim)
        self.cutoff = cut.distance
        if self.rows.binning is None:
            return
        self._beyond = self._sums_of(cut.beyond, cut.beyond_labels)
        at = self._sums_of(cut.at, cut.at_labels) if cut.fraction else np.zeros(1)
        self._kept = self.rows.ledger(self.k, self._ledger.totals - self._beyond - at)
        # Where only rows at the cut remain, their fraction cancels out of the mean.
        self._alone = self._kept.weights() == 0
        self._kept.totals[:] += np.where(self._alone, 1, 1 - cut.fraction)[:, None] * at

    def _sums_of(self, indices: np.ndarray, labels: np.ndarray) -> np.ndarray:
        rows, totals = self.rows, np.zeros_like(self._ledger.totals)
        for part in rows.spans(len(indices)):
            weights = None if rows.weights is None else rows.weights[indices[part]]
            # Where only weights are summed, any rows will do.
            values = rows.part(indices[part] if rows.summed else slice(len(labels[part])))
            copies = None if rows.copies is None else rows.copies[indices[part]]
            some = Rows(values, weights, self.k, rows.options, use="measure", copies=copies)
            ledger = _kernels.Ledger(some.summand_of(values, weights), self.k, rows.binning)
            ledger.follow(labels[part])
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
        labelled = self.rows.ledger(self.k, self._ledger.totals - self._beyond)
        weights = labelled.weights() + self.idle_weights()
        sizes = labelled.totals[:, _kernels.ROWS_FIELD].astype(np.int64)
        return Report(self._trimmed_labels(), sizes, weights, self.cutoff)


def labels_within(rows: Rows, centres: np.ndarray, cutoff: float) -> np.ndarray:
    """Labels, with -1 for rows beyond the cut-off."""
    partition = whole_partition(rows, centres)
    if cutoff == math.inf:
        return partition.final_labels()
    labels = partition.labels()
    outliers = rows.metric.distances(partition.norms()) > cutoff
    outliers[rows.zero_rows] = False
    labels[outliers] = -1
    return labels
