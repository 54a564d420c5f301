"""Where rows repeat, as a photo's colours do, each distinct row is assigned only once.

The kernels count a distinct row as its copies, so every sum keeps its bits.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._core.seam import Ranked, Report

from .partition import LocalPartition

if TYPE_CHECKING:
    from .prepared import PreparedRows

# Grouping pays from this many rows, and from this many copies of the average distinct row.
LEAST_ROWS, LEAST_COPIES = 2**15, 6
# At its peak it takes this many bytes a row.
GROUPING_BYTES = 24


class Groups(NamedTuple):
    """These are the distinct rows, in the order in which they first appear."""

    firsts: np.ndarray
    copies: np.ndarray
    places: np.ndarray  # Each of the kernel's groups has this place among the distinct rows.
    by_row: np.ndarray  # Each row is in this group of the kernel's.


def find_groups(rows: PreparedRows) -> Groups | None:
    n, budget = rows.n, rows.options.budget
    fits = LEAST_ROWS <= n < 2**31 and rows.d <= _kernels.MAX_GROUPED_COLUMNS
    room = budget is None or budget >= GROUPING_BYTES * n
    if not (fits and room and rows.summed and rows.weights is None):
        return None
    # Among s rows with c copies each in all, about c s^2 / 2n are repeats. Here that is 8 c.
    sample = rows.array[:: math.isqrt(n) // 4]
    if len(sample) - len(rows.bind(sample).group(2 * len(sample))[1]) < 4 * LEAST_COPIES:
        return None
    by_row, firsts, copies = rows.bind(rows.array).group(n // LEAST_COPIES)
    if len(firsts) == 0:
        return None
    order = np.flatnonzero(copies)
    order = order[np.argsort(firsts[order])]
    places = np.zeros(len(firsts), np.int64)
    places[order] = np.arange(len(order))
    return Groups(firsts[order].astype(np.int64), copies[order], places, by_row)


class RepeatedPartition(LocalPartition):
    """This wraps a partition of the distinct rows. `labels` is room for those of all the rows."""

    def __init__(self, rows: PreparedRows, groups: Groups, inner: LocalPartition, labels: Any):
        super().__init__(rows, inner.centres)
        self._groups, self._inner, self.loaded = groups, inner, inner.loaded
        self._labels = np.empty(rows.n, np.int32) if labels is None else labels
        self.cutoff, self._labelled = inner.cutoff, False

    def assign(self, centres: np.ndarray) -> np.ndarray:
        shifts = self._inner.assign(centres)
        self.centres, self.cutoff, self._labelled = centres, self._inner.cutoff, False
        return shifts

    def _spread(self, labels: np.ndarray) -> np.ndarray:
        self.rows.matrix.spread(labels.take(self._groups.places), self._groups.by_row, self._labels)
        return self._labels

    def labels(self) -> np.ndarray:
        if not self._labelled:
            self._spread(self._inner.labels())
            self._labelled = True
        return self._labels

    def totals(self) -> np.ndarray:
        return self._inner.totals()

    def weights(self) -> np.ndarray:
        return self._inner.weights()

    def relocated(self) -> np.ndarray:
        return self._inner.relocated()

    def costs(self) -> np.ndarray:
        return self._inner.costs()

    def report(self) -> Report:
        report = self._inner.report()
        return report._replace(labels=self._spread(report.labels))

    def farthest(self, count: int) -> Ranked:
        found = self._inner.farthest(count)
        return Ranked(self._groups.firsts[found.rows], found.values)
