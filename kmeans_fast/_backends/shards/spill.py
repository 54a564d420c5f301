"""Computes medians and Minkowski centres for rows on disk.

They need each cluster's rows together, so one pass sorts the rows of changed clusters into a
temporary file. The kernels then see the same rows in the same order as they would in memory.
"""

from __future__ import annotations

import math
import tempfile
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.partition import LocalPartition
from kmeans_fast._core.machine import default_threads

if TYPE_CHECKING:
    from .disk import DiskShards

# For one column of a cluster of m rows, a median takes this times m^(2/3) bytes.
MEDIAN_BYTES = 136


def _scratch(shape: tuple[int, ...], dtype: Any, limit: float) -> np.ndarray:
    """Returns an array in memory if it fits, or else in a file without a name to leave behind."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= limit:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        # Writing claims the space, so a full disk is an error here and not a signal later.
        zeros = bytes(min(size, 2**22))
        file.writelines(zeros for _ in range(-(-size // len(zeros))))
        file.flush()
        return np.memmap(file, dtype, "r+", shape=shape)


class Spill:
    def __init__(self, rows: DiskShards, limit: float) -> None:
        """Each array that needs more than `limit` bytes goes into a file."""
        self.rows, self.limit = rows, limit
        self.labels = _scratch((rows.n,), np.int32, limit)  # These are from the last relocation.
        self.labels[:] = -1
        self.sorted = _scratch((rows.n, rows.d), rows.array.dtype, limit)
        self.weights = _scratch((rows.n,), np.float64, limit) if rows.surveyed.weighted else None
        self.indices = _scratch((rows.n,), np.int64, limit)
        for shard in rows.shards:
            self.indices[shard.span] = np.arange(shard.span.start, shard.span.stop)

    def relocated(self, centres: np.ndarray) -> np.ndarray:
        changed, counts = self._relabel(centres)
        starts = np.append(0, np.cumsum(counts * changed))
        if not starts[-1]:
            return centres.copy()
        self._sort(changed, starts)
        rows, centres = self.rows, centres.copy()
        threads = rows.options.n_threads or default_threads()
        width = max(1, int(self.limit / (threads * MEDIAN_BYTES * counts.max() ** (2 / 3))))
        for first in range(0, rows.d, width):
            columns = slice(first, first + width)
            found = np.ascontiguousarray(centres[:, columns])
            matrix = _kernels.Matrix(self.sorted[:, columns], self.weights, rows.metric.p, threads)
            matrix.relocate((self.indices, starts), None, found)
            centres[:, columns] = found
        return centres

    def _relabel(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns which clusters have changed, and how many rows of positive weight each has."""
        k = len(centres)
        changed, counts = np.zeros(k + 1, bool), np.zeros(k, np.int64)

        def record(partition: LocalPartition, before: np.ndarray) -> None:
            labels, weights = partition.labels(), partition.rows.weights
            moved = labels != before
            changed[labels[moved]] = changed[before[moved]] = True
            before[:] = labels
            counts[:] += np.bincount(labels if weights is None else labels[weights > 0], None, k)

        for shard in self.rows.shards:
            shard.ask(self.rows.setting, centres, partial(record, before=self.labels[shard.span]))
        return changed[:k], counts

    def _sort(self, changed: np.ndarray, starts: np.ndarray) -> None:
        ends = starts[:-1].copy()
        for shard in self.rows.shards:
            rows = shard.rows(self.rows.setting).prepared("step", self.rows.surveyed)
            order, offsets = rows.matrix.members(self.labels[shard.span], changed)
            places = np.repeat(ends - offsets[:-1], np.diff(offsets)) + np.arange(len(order))
            ends += np.diff(offsets)
            for part in rows.spans(len(order)):
                self.sorted[places[part]] = rows.part(order[part])
            if self.weights is not None and rows.weights is not None:
                self.weights[places] = rows.weights[order]
