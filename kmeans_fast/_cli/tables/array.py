"""Reads a .npy file as a table."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from kmeans_fast._columns.encoding import BATCH_VALUES

from .table import Batch, Table, require_few_columns


class ArrayTable(Table):
    has_header = False

    def __init__(self, path: str, array: np.ndarray) -> None:
        cure = "Fit it whole and without --output, and label it with predict in Python."
        require_few_columns(path, array.shape[1], cure)
        self.name, self.array, self.names = path, array, [""] * array.shape[1]
        self.expected_rows = len(array)
        kept = array.dtype.kind in "iu" or array.dtype.char == "f"
        self._dtype = array.dtype.newbyteorder("=") if kept else np.dtype(np.float64)
        kind = pa.from_numpy_dtype(self._dtype)
        # Every column of an array is a measurement, so none has cells to be judged by.
        self.head = [pa.array([], kind)] * len(self.names)
        self.schema = pa.schema([("", kind)] * len(self.names))

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        size = max(256, BATCH_VALUES // len(self.names))
        for start in range(0, len(self.array), size):
            part = np.ascontiguousarray(self.array[start : start + size].T[columns], self._dtype)
            yield Batch(list(map(pa.array, part)), self.name, start + np.arange(part.shape[1]) + 1)
