"""Binds the GPU's kernels as `_kernels` binds the CPU's. Results come back as NumPy arrays."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from kmeans_fast import _kernels

from .gpu import Gpu, address, record

# This many threads share the columns' sums.
COLUMN_THREADS = 2**17
# Sums by cluster get about this many counters in all, so that few threads wait on each.
COUNTERS = 4096
# A tally has this many counters: the bands times the digits of costs.cuh.
TALLY = 64 * 3


def copies_for(k: int) -> int:
    return min(256, 1 << (COUNTERS // k | 1).bit_length() >> 1)


class Matrix:
    """`array` and `weights` are on the GPU. `adjustment` is as for the CPU's matrix."""

    def __init__(
        self, gpu: Gpu, array: Any, weights: Any, unit: bool, adjustment: np.ndarray | None
    ) -> None:
        self.gpu, (self.n, self.d) = gpu, array.shape
        self.kernels = gpu.kernels(array.dtype, self.d, unit or adjustment is not None)
        self._not_finite = gpu.pinned(1, np.int64)
        self._not_finite[0] = 0
        adjustment = None if adjustment is None else gpu.upload(adjustment[:, : self.d])
        self.units = gpu.empty((self.n, 2)) if unit else None
        self._fields = (array, self.n, self.d, *array.strides, weights, self._not_finite)
        self._fields += (adjustment, self.units)
        self.record = record(*self._fields)
        if unit:
            self.on_rows("find_unit_factors", self.n, self.units)

    def on_rows(self, name: str, count: int, *args: Any) -> None:
        """Starts a kernel that gives a team of threads to each of `count` items."""
        self.kernels.on_threads(name, count * self.kernels.team, self.record, *args)

    def finish(self) -> None:
        """Waits for the kernels that were started."""
        self.gpu.wait()
        if self._not_finite[0]:
            raise _kernels.NotFinite("a value is NaN or infinite")

    def range(self) -> tuple[float, float]:
        found = self.gpu.filled(2, 0, np.uint64)
        self.on_rows("find_range", self.n, found)
        bits = found.get()
        bits[1] = ~bits[1]
        largest, finest = bits.view(np.float64).tolist()
        if not largest < np.inf:
            raise _kernels.NotFinite("a value is NaN or infinite")
        return largest, finest

    def _by_column(self, name: str, lines: int, *args: Any) -> Any:
        shares = min(COLUMN_THREADS // self.d + 1, self.n)
        out = self.gpu.empty((lines, shares, self.d))
        self.kernels.on_threads(name, shares * self.d, self.record, shares, *args, out)
        self.finish()
        return out

    def extents(self) -> np.ndarray:
        low, high = self._by_column("find_extents", 2)
        with self.gpu.device:
            return np.array([low.min(axis=0).get(), high.max(axis=0).get()])

    def moments(self, frame: np.ndarray, splitters: np.ndarray, weight_scale: float) -> np.ndarray:
        given = self.gpu.upload(np.append(frame[:, : self.d], splitters))
        shares = self._by_column(
            "find_moments", _kernels.MOMENTS * _kernels.MOMENT_BINS, given, weight_scale
        )
        with self.gpu.device:
            return shares.sum(axis=1).get().reshape(_kernels.MOMENTS, -1, self.d)

    def read(self, indices: np.ndarray) -> np.ndarray:
        """Returns some rows as distances see them."""
        listed, out = (
            self.gpu.pinned_copy(indices, np.int64),
            self.gpu.pinned((len(indices), self.d)),
        )
        self.kernels.on_threads(
            "read_rows", out.size, self.record, address(listed), len(listed), address(out)
        )
        self.finish()
        return out

    def costs(self, centres: Centres, labels: Any) -> np.ndarray:
        copies, out = copies_for(centres.k), self.gpu.pinned(centres.k)
        counters = self.gpu.filled(centres.k * copies * TALLY, 0, np.uint64)
        self.on_rows("tally_costs", self.n, centres.values, labels, copies, counters)
        self.kernels.on_blocks("total_costs", centres.k, counters, copies, address(out))
        self.finish()
        return out.copy()

    def pairs(self, centres: Centres, dtype: np.dtype, cosine: bool) -> Any:
        """Returns every row's distance to every centre, on the GPU."""
        out = self.gpu.empty((self.n, centres.k), dtype)
        floats = int(out.itemsize == 4)
        self.on_rows("measure_pairs", out.size, centres.values, centres.k, int(cosine), floats, out)
        self.finish()
        return out

    def transform(self, centres: Centres, dtype: np.dtype) -> np.ndarray:
        return self.pairs(centres, dtype, False).get()

    @functools.cached_property
    def rank_nearest(self) -> Any:
        """Returns the CPU's ranking kernel, which serves here because it reads no rows."""
        return _kernels.Matrix(np.zeros((1, 1)), None, 2, 1).rank_nearest


class Centres:
    """Holds k centres on the GPU. They must be loaded, or made by `find_means`."""

    def __init__(self, matrix: Matrix, k: int) -> None:
        gpu, size = matrix.gpu, k * matrix.d
        self.matrix, self.k, self.shifts = matrix, k, gpu.pinned(k)
        self._memory = gpu.empty(2 * size + k + 1)
        given = address(self._memory)
        self.values, self.extremes = given + 8 * size, given + 8 * (2 * size + k)
        hashes = self.values + 8 * size
        self.record = record(k, given, self.values, hashes, self.extremes, self.shifts)

    def load(self, centres: np.ndarray, before: Centres | None = None) -> Centres:
        """Loads the centres. Their shifts from `before` are ready once the matrix has finished."""
        matrix, floats = self.matrix, centres.dtype.char == "f"
        self._staged = matrix.gpu.pinned_copy(centres, np.float32 if floats else np.float64)
        matrix.kernels.on_blocks(
            "load_centres", self.k, matrix.record, self.record, before.values if before else 0,
            address(self._staged), int(floats),
        )  # fmt: skip
        return self
