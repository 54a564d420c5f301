"""Leaves the farthest share of the weight out of the centres and the objective."""

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._core.seam import Report

from .cut import find_cut
from .partition import CpuPartition, LocalPartition
from .rows import Rows


class TrimmedPartition(LocalPartition):
    """This wraps a partition of all the rows, and takes the outliers' sums off its sums."""

    def __init__(self, inner: CpuPartition, share: float) -> None:
        super().__init__(inner.rows, inner.centres)
        self._inner, self._share, self.loaded = inner, share, inner.loaded
        self._relocated_at: tuple[np.ndarray, float] | None = None
        self._trim()

    def assign(self, centres: np.ndarray) -> np.ndarray:
        del self.cut  # Its rows and those of the next cut would not both fit.
        self.centres, shifts = centres, self._inner.assign(centres)
        self._trim()
        return shifts

    def _trim(self) -> None:
        self.cut = cut = find_cut(self._inner, self._share)
        self.cutoff = cut.distance
        self._costs: np.ndarray | None = None
        if self.rows.binning is None:
            return
        self._beyond = self._sums_of(cut.beyond, cut.beyond_labels)
        at = self._sums_of(cut.at, cut.at_labels) if cut.fraction else np.zeros(1)
        self._kept = self.rows.ledger(self.k, self.totals() - self._beyond - at)
        # Where only rows at the cut remain, their fraction cancels out of the mean.
        self._alone = self._kept.weights() == 0
        self._kept.totals[:] += np.where(self._alone, 1, 1 - cut.fraction)[:, None] * at

    def labels(self) -> np.ndarray:
        return self._inner.labels()

    def totals(self) -> np.ndarray:
        return self._inner.totals()

    def _sums_of(self, indices: np.ndarray, labels: np.ndarray) -> np.ndarray:
        rows, totals = self.rows, np.zeros_like(self.totals())
        for part in rows.spans(len(indices)):
            weights = None if rows.weights is None else rows.weights[indices[part]]
            # Where only weights are summed, any rows will do.
            values = rows.part(indices[part] if rows.summed else slice(len(labels[part])))
            copies = None if rows.copies is None else rows.copies[indices[part]]
            some = Rows(values, weights, self.k, rows.options, copies)
            ledger = _kernels.Ledger(some.summand_of(values, weights), self.k, rows.binning)
            ledger.follow(labels[part])
            totals += ledger.totals
        return totals

    def weights(self) -> np.ndarray:
        return self._kept.weights() * np.where(self._alone, 1 - self.cut.fraction, 1)

    def final_labels(self) -> np.ndarray:
        labels = self.labels().copy()
        labels[self.cut.beyond] = -1
        return labels

    def _kept_weights(self) -> np.ndarray | None:
        rows = self.rows
        if not self.cut.fraction:
            return rows.weights
        weights = rows.shaping_weights()
        weights[self.cut.at] *= 1 - self.cut.fraction
        return weights

    def relocated(self) -> np.ndarray:
        centres, traffic = self.centres.copy(), self.totals()[:, _kernels.TRAFFIC_FIELD]
        if self.rows.summed:
            self.rows.metric.place(centres, self._kept.means)
        else:
            changed = (traffic > 0) | self._newly_trimmed()
            self.rows.relocate(centres, self.final_labels(), changed, self._kept_weights())
        traffic[:] = 0
        return centres

    def _newly_trimmed(self) -> np.ndarray:
        """Marks the clusters whose outliers differ from when this was last asked."""
        cut, changed = self.cut, np.zeros(self.k, bool)
        places = np.zeros(self.rows.n, np.int8)
        places[cut.at], places[cut.beyond] = 1, 2
        before, fraction = self._relocated_at or (places, cut.fraction)
        self._relocated_at = places, cut.fraction
        changed[self.labels()[np.flatnonzero(places != before)]] = True
        if cut.fraction != fraction:
            changed[self.labels()[cut.at]] = True
        return changed

    def costs(self) -> np.ndarray:
        if self._costs is None:
            matrix = self.rows.matrix_of(self.rows.array, self._kept_weights())
            self._costs = matrix.costs(self.loaded, self.final_labels())
        return self._costs

    def report(self) -> Report:
        labelled = self.rows.ledger(self.k, self.totals() - self._beyond)
        weights = labelled.weights() + self.zero_row_weights()
        sizes = labelled.totals[:, _kernels.ROWS_FIELD].astype(np.int64)
        return Report(self.final_labels(), sizes, weights, self.cutoff)
