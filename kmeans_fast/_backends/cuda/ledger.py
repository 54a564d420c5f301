"""Keeps each cluster's exact sums on the GPU, and updates them with the rows that move."""

from __future__ import annotations

from typing import Any

import numpy as np

from kmeans_fast import _kernels

from .gpu import WARP, address, record
from .matrix import Centres, Matrix, copies_for

# The arbiter gets this when no sums are kept.
NO_BUCKETS = record(0, 0, 0, 0, 0)
RUN = 32  # This must match ledger.cuh.


class Ledger:
    """Keeps totals that are laid out as the CPU's are. `labels` must start as -1."""

    def __init__(self, summand: Matrix, k: int, binning: _kernels.Binning, labels: Any) -> None:
        gpu, self._summand, self._k = summand.gpu, summand, k
        width, size, weight_scale, weight_unit = binning.layout()
        self.totals, self._splitters = gpu.filled((k, size), 0), gpu.upload(binning.splitters)
        self._record = record(
            self.totals, len(binning.splitters), width, size, self._splitters, weight_scale,
            weight_unit,
        )  # fmt: skip
        self._count = -(-k * copies_for(k) // WARP) * WARP
        self._counters = gpu.filled(2 * self._count + 1, 0, np.int32)
        counts = address(self._counters)
        ends, self._total = counts + 4 * self._count, counts + 8 * self._count
        self.buckets = record(labels, copies_for(k), counts, ends, self._total)
        self.weights = gpu.pinned(k)

    def follow(self, first: int, count: int, found: Any, scratch: Any) -> None:
        """Moves a chunk's rows to the clusters `found`, once the arbiter has counted them."""
        summand, start = self._summand, self._summand.kernels.on_threads
        start("place_buckets", self._count, self.buckets, self._count)
        start("list_moves", count, self.buckets, first, count, found, scratch)
        threads = (2 * count // RUN + 1) * (summand.d + 1)
        start("add_moves", threads, summand.record, first, self._record, scratch, self._total)

    def find_means(self, now: Centres, to: Centres, dtype: np.dtype) -> np.ndarray:
        """Starts finding the means. They and `weights` are ready once the matrix has finished."""
        matrix = now.matrix
        means = matrix.gpu.pinned((self._k, matrix.d), dtype)
        matrix.kernels.on_blocks(
            "find_means", self._k, matrix.record, self._record, now.record, to.record,
            int(means.itemsize == 4), address(means), address(self.weights),
        )  # fmt: skip
        return means
