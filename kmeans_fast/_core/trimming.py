"""Leaves the farthest share of the weight out of the centres and the objective."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .partition import Partition
from .rows import CHUNK, Rows
from .seam import Ranked, Report
from .whole import CollapsedPartition, whole_partition

# A sample of this many rows says how far out to look for the cut. Fewer rows are all measured.
SAMPLE_ROWS = 2048
# A weighted cut sorts at most this many rows, and its histograms have 2 to this power bins.
SORTED_ROWS, HISTOGRAM_BITS = 2048, 10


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


def _pieces(count: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, count, CHUNK))


def _weight_of(indices: np.ndarray, weights: np.ndarray | None) -> float:
    if weights is None:
        return len(indices)
    return sum(weights[indices[part]].sum() for part in _pieces(len(indices)))


def _cut_distance(
    indices: np.ndarray, distances: np.ndarray, weights: np.ndarray | None, allowed: float
) -> float:
    """The least of the given rows' distances that has at most `allowed` weight beyond it."""
    if weights is None:
        rank = max(0, len(distances) - 1 - int(allowed))
        return float(np.partition(distances, rank)[rank])
    # Sorting many rows would take much memory, and could not be interrupted. So histograms first
    # narrow down where the cut lies. They count by the distances' bits, which sort as they do.
    bits, count = distances.view(np.int64), len(distances)
    low, high = int(bits.min()), int(bits.max())
    while count > SORTED_ROWS and low < high:
        shift = max(0, (high - low).bit_length() - HISTOGRAM_BITS)
        sizes, totals = np.zeros((2, ((high - low) >> shift) + 1))
        for part in _pieces(len(bits)):
            inside = (bits[part] >= low) & (bits[part] <= high)
            bins = (high - bits[part][inside]) >> shift
            sizes += np.bincount(bins, minlength=len(sizes))
            totals += np.bincount(bins, weights[indices[part][inside]], len(sizes))
        at = min(int(np.searchsorted(totals.cumsum(), allowed, "right")), sizes.nonzero()[0][-1])
        allowed, count = max(0, allowed - totals[:at].sum()), sizes[at]
        low, high = max(low, high - (int(at + 1) << shift) + 1), high - (int(at) << shift)
    if low == high:
        return float(np.int64(low).view(np.float64))
    left = np.flatnonzero((bits >= low) & (bits <= high))
    order = left[np.argsort(-distances[left], kind="stable")]
    rank = int(np.searchsorted(np.cumsum(weights[indices[order]]), allowed, "right"))
    return float(distances[order[min(rank, len(order) - 1)]])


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
        if len(indices) == 0 and floor == 0:  # Every row is without a direction.
            return Cut(math.inf, indices, indices, 0, labels, labels)
        if floor == 0 or _weight_of(indices, weights) > 1.001 * excess:
            allowed = excess * (1 + 2**-40)  # So that 0.29 of 100 rows is 29.
            distance = _cut_distance(indices, rows.metric.distances(norms), weights, allowed)
            # Norms just under the floor may round to the same distance.
            if floor == 0 or not rows.metric.cosine or distance > floor * floor / 2:
                break
        del indices, labels, norms
        share = 2 * share + 2 / len(sample)
    # The norms have become distances. Each long array goes as soon as it has been used.
    farther, level = np.flatnonzero(norms > distance), np.flatnonzero(norms == distance)
    del norms
    beyond_labels, at_labels = labels.take(farther), labels.take(level)
    del labels
    beyond, at = indices.take(farther), indices.take(level)
    del indices, farther, level
    rest = excess - _weight_of(beyond, weights)
    fraction = rest / _weight_of(at, weights) if rest > excess * 2**-40 else 0.0
    return Cut(distance, beyond, at, fraction, beyond_labels, at_labels)


class TrimmedPartition(Partition):
    """Takes the outliers' sums off those of all the rows."""

    def __init__(self, rows: Rows, centres: np.ndarray) -> None:
        super().__init__(rows, centres)
        self._relocated_at: tuple[np.ndarray, float] | None = None
        self._trim()

    def assign(self, centres: np.ndarray) -> np.ndarray:
        del self.cut  # Its rows and those of the next cut would not both fit.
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
        cut, changed = self.cut, np.zeros(self.k, bool)
        places = np.zeros(self.rows.n, np.int8)
        places[cut.at], places[cut.beyond] = 1, 2
        before, fraction = self._relocated_at or (places, cut.fraction)
        self._relocated_at = places, cut.fraction
        changed[self.labels()[np.flatnonzero(places != before)]] = True
        if cut.fraction != fraction:
            changed[self.labels()[cut.at]] = True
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
