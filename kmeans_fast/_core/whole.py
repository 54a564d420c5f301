"""Picks the kind of partition for rows that are not trimmed."""

from __future__ import annotations

import functools
import math

import numpy as np

from .distinct import Groups
from .partition import Partition
from .rows import Rows
from .seam import Ranked


@functools.singledispatch
def whole_partition(rows: Rows, centres: np.ndarray, labels: np.ndarray | None = None) -> Partition:
    """`labels` is room for them."""
    if rows.repeated and rows.distinct:
        return CollapsedPartition(rows, *rows.distinct, centres, labels)
    return Partition(rows, centres, labels)


class CollapsedPartition(Partition):
    """Where rows repeat, as a photo's colours do, each distinct row is assigned once.

    The kernels count it as its copies, so every sum has the same bits.
    """

    def __init__(
        self,
        rows: Rows,
        distinct: Rows,
        groups: Groups,
        centres: np.ndarray,
        labels: np.ndarray | None,
    ) -> None:
        self.rows, self.centres, self.k = rows, centres, len(centres)
        self._groups, self._inner = groups, Partition(distinct, centres)
        self._ledger, self._loaded = self._inner._ledger, self._inner._loaded
        self._labels, self._unpublished = labels, True

    def assign(self, centres: np.ndarray) -> np.ndarray:
        self.centres, self._unpublished = centres, True
        shifts = self._inner.assign(centres)
        self._ledger = self._inner._ledger  # A change of path replaces it.
        return shifts

    def labels(self) -> np.ndarray:
        if self._labels is None:
            self._labels = np.empty(self.rows.n, np.int32)
        if self._unpublished:
            by_group = self._inner.labels().take(self._groups.places)
            self.rows.matrix.spread(by_group, self._groups.by_row, self._labels)
            self._unpublished = False
        return self._labels

    def costs(self) -> np.ndarray:
        return self._inner.costs()

    def farthest(self, count: int, within: float = math.inf) -> Ranked:
        found = self._inner.farthest(count, within)
        return Ranked(self._groups.firsts[found.rows], found.values)
