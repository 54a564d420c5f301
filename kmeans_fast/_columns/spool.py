"""Collects a matrix whose size is not known."""

from __future__ import annotations

import tempfile
from typing import IO

import numpy as np

from kmeans_fast._core.machine import memory_limit


class Spool:
    """Collects rows in memory, and past a size in an unnamed file that no kill leaves behind."""

    def __init__(self, dtype: type, expected: int, cap: int | None) -> None:
        """`expected` is about how many values will come, and `cap` is the fit's `max_memory`."""
        most = cap // 16 if cap else memory_limit() // 2
        self._most = most // np.dtype(dtype).itemsize
        # Memory from NumPy comes in huge pages, which are far quicker to fill.
        self._held: np.ndarray = np.empty(expected if expected <= self._most else 0, dtype)
        self._count = 0
        self._file: IO[bytes] | None = None
        if expected > self._most:
            self._spill()

    def _spill(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._file.write(self._held[: self._count].data)
        self._held = np.empty(0, self._held.dtype)

    def append(self, rows: np.ndarray) -> None:
        end = self._count + rows.size
        if not self._file and end > self._most:
            self._spill()
        if self._file:
            self._file.write(np.ascontiguousarray(rows, self._held.dtype).data)
        else:
            if end > len(self._held):
                self._held.resize(end + end // 8, refcheck=False)
            self._held[self._count : end].reshape(rows.shape)[:] = rows
        self._count = end

    def finish(self) -> np.ndarray:
        if not (self._file and self._count):
            return self._held[: self._count]
        with self._file as file:
            file.flush()
            return np.memmap(file, self._held.dtype, "r+")
