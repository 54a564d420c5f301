"""Splits rows on the GPU among centres."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import cupy
import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.partition import LocalPartition
from kmeans_fast._core.seam import NO_ROWS, Ranked

from .ledger import NO_BUCKETS, Ledger
from .matrix import Centres
from .screen import Labeller

if TYPE_CHECKING:
    from .rows import PreparedDeviceRows

# The kernel measure_rows can write these kinds of value.
NORMS, NORMS_WITH_WEIGHT, WEIGHTED_COSTS = range(3)
# Rows are ranked this many at a time, after a look at the greatest of each run.
RANKED_ROWS, RANKED_RUNS = 2**21, 2048


class DevicePartition(LocalPartition):
    """A step also finds the next centres and packs them, so that it waits for the GPU only once."""

    rows: PreparedDeviceRows

    def __init__(
        self, rows: PreparedDeviceRows, centres: np.ndarray, labels: np.ndarray | None = None
    ) -> None:
        super().__init__(rows, centres)
        self._room, self._costs = labels, None
        self._labeller = Labeller(rows.device_screen(), self.k, rows.options.random_ties)
        self._labels, self._sums = rows.gpu.filled(rows.n, 255, np.int32), None
        if rows.binning is not None:
            apart = rows.summed_apart
            summand: Any = rows.summand_of(rows.array, rows.weights) if apart else rows.matrix
            self._sums = Ledger(summand, self.k, rows.binning, self._labels)
        self.loaded, self._next = None, Centres(rows.matrix, self.k)
        self._means: np.ndarray | None = None
        self._step(centres)

    def assign(self, centres: np.ndarray) -> np.ndarray:
        self._step(centres)
        return self.loaded.shifts.copy()

    def _step(self, centres: np.ndarray) -> None:
        try:
            self._start_step(centres)
        finally:  # Even after Ctrl-C, the kernels must be done with the pinned memory.
            self.rows.matrix.finish()

    def _start_step(self, centres: np.ndarray) -> None:
        rows, labeller, sums = self.rows, self._labeller, self._sums
        if centres is not self._means:
            labeller.pack(self._next.load(centres, self.loaded))
        self.centres, self._costs, self._host_labels = centres, None, None
        self.loaded, spare = self._next, self.loaded
        found = rows.gpu.empty(labeller.chunk_rows, np.int32) if sums else None
        scratch = rows.gpu.empty((labeller.chunk_rows, 4))
        for first, count in labeller.chunks():
            if sums:
                labeller.label(self.loaded, first, count, found, scratch, sums.buckets)
                sums.follow(first, count, found, scratch)
            else:
                labeller.label(self.loaded, first, count, self._labels[first:], scratch, NO_BUCKETS)
        self._next = spare or Centres(rows.matrix, self.k)
        if sums:
            self._means = sums.find_means(self.loaded, self._next, self.centres.dtype)
            self._means.flags.writeable = False
            labeller.pack(self._next)

    def labels(self) -> np.ndarray:
        if self._host_labels is None:
            self._host_labels = self._labels.get(out=self._room)
        return self._host_labels

    def final_labels(self) -> Any:
        return self.rows.handed_over(self._labels)

    def totals(self) -> np.ndarray:
        assert self._sums
        return self._sums.totals.get()

    def weights(self) -> np.ndarray:
        assert self._sums
        return self._sums.weights.copy()

    def sizes(self) -> np.ndarray:
        assert self._sums
        if self.rows.weights is None:
            return self._sums.weights.astype(np.int64)
        return self._sums.totals[:, _kernels.ROWS_FIELD].get().astype(np.int64)

    def relocated(self) -> np.ndarray:
        metric = self.rows.metric
        if metric.cosine and not metric.unit_centres:
            metric.place(
                centres := self.centres.copy(), self.rows.ledger(self.k, self.totals()).means
            )
            return centres
        assert self._means is not None
        return self._means

    def overall_mean(self) -> np.ndarray | None:
        assert self._sums
        with self.rows.gpu.device:
            return self.rows.overall_mean(self._sums.totals.sum(axis=0, keepdims=True).get())

    def costs(self) -> np.ndarray:
        if self._costs is None:
            self._costs = self.rows.matrix.costs(self.loaded, self._labels)
        return self._costs

    def _measure(self, kind: int, first: int, out: Any) -> Any:
        count = min(len(out), self.rows.n - first)
        self.rows.matrix.on_rows(
            "measure_rows", count, first, count, self.loaded.values, self._labels, kind, out
        )
        return out

    def norms(self, part: slice = slice(None)) -> np.ndarray:
        first, end, _ = part.indices(self.rows.n)
        return self._measure(NORMS, first, self.rows.gpu.empty(end - first)).get()

    def _ranked(self, kind: int, count: int, least_norm: float, distinct: bool) -> Ranked:
        top, n = NO_ROWS, self.rows.n
        for first in range(0, n, RANKED_ROWS):
            size = -(-min(RANKED_ROWS, n - first) // RANKED_RUNS) * RANKED_RUNS
            values = self._measure(kind, first, self.rows.gpu.filled(size, 0))
            with self.rows.gpu.device:
                peaks = values.reshape(RANKED_RUNS, -1).max(axis=1).get()
                peaks = np.unique(peaks) if distinct else np.sort(peaks)
                least = math.nextafter(top.threshold(count, least_norm), math.inf)
                least = max(least, peaks[-count]) if len(peaks) >= count else least
                found = cupy.flatnonzero(values >= least)
                top = top.merge(Ranked(first + found.get(), values[found].get()), count, distinct)
        return top

    def farthest(self, count: int) -> Ranked:
        least_norm = self.rows.metric.resolution(self.rows.dtype)
        return self._ranked(NORMS_WITH_WEIGHT, count, least_norm, distinct=True)

    def costliest(self, count: int) -> Ranked:
        return self._ranked(WEIGHTED_COSTS, count, 0, distinct=False)
