"""Picks the kind of partition for rows that are not trimmed."""

from __future__ import annotations

import functools
import math

import numpy as np

from .distinct import Groups
from .partition import Partition
from .rows import Rows
from .seam import Ranked, Report


@functools.singledispatch
def whole_partition(rows: Rows, centres: np.ndarray, labels: np.ndarray | None = None) -> Partition:
    """`labels` is room for them."""
    if rows.repeated and rows.distinct:
        distinct, groups = rows.distinct
        return CollapsedPartition(rows, groups, Partition(distinct, centres), labels)
    return Partition(rows, centres, labels)


class CollapsedPartition(Partition):
    """Where rows repeat, as a photo's colours do, each distinct row is assigned once.

    The kernels count it as its copies, so every sum has the same bits.
    """

    def __init__(
        self, rows: Rows, groups: Groups, inner: Partition, labels: np.ndarray | None = None
    ) -> None:
        """`inner` is of the distinct rows, and `labels` is room for those of all."""
        self.rows, self.k, self._loaded = rows, inner.k, inner._loaded
        self._groups, self._inner = groups, inner
        self._labels = np.empty(rows.n, np.int32) if labels is None else labels
        self._follow_inner()

    def _follow_inner(self) -> None:
        inner, self._unpublished = self._inner, True
        self.centres, self.cutoff, self._ledger = inner.centres, inner.cutoff, inner._ledger

    def assign(self, centres: np.ndarray) -> np.ndarray:
        shifts = self._inner.assign(centres)
        self._follow_inner()
        return shifts

    def _spread(self, labels: np.ndarray) -> np.ndarray:
        self.rows.matrix.spread(labels.take(self._groups.places), self._groups.by_row, self._labels)
        return self._labels

    def labels(self) -> np.ndarray:
        if self._unpublished:
            self._spread(self._inner.labels())
            self._unpublished = False
        return self._labels

    def weights(self) -> np.ndarray:
        return self._inner.weights()

    def relocated(self) -> np.ndarray:
        return self._inner.relocated()

    def costs(self) -> np.ndarray:
        return self._inner.costs()

    def report(self) -> Report:
        report = self._inner.report()
        return report._replace(labels=self._spread(report.labels))

    def farthest(self, count: int, within: float = math.inf) -> Ranked:
        found = self._inner.farthest(count, within)
        return Ranked(self._groups.firsts[found.rows], found.values)
