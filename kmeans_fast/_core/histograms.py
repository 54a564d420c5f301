"""Finds common values, for medians by counting (see csrc/kernels/update/histograms.h)."""

from __future__ import annotations

from typing import Any

import numpy as np

# Fewer rows do not repay a look. The sample has up to this many rows and values.
LEAST_ROWS, SAMPLE_ROWS, SAMPLE_VALUES = 16_384, 32_768, 2**21
# A value must come up this often in the sample on average, or medians would often be unknown ones.
REPEATS = 8
# The counts may take this many bytes for each value of X.
BYTES_A_VALUE = 1.5


def common_values(array: Any) -> np.ndarray | None:
    """A line for each column, ascending and ending in infinity. None if some column has many."""
    n, d = array.shape
    if not LEAST_ROWS <= n < 2**31:
        return None
    count = min(n, SAMPLE_ROWS, max(4096, SAMPLE_VALUES // d))
    sample, found = array[:: n // count], []
    # Bands of columns keep the copy small, and continuous data stops at the first.
    for first in range(0, d, 16):
        for column in np.array(sample[:, first : first + 16].T, np.float64, order="C"):
            found.append(np.unique(column))
            if REPEATS * len(found[-1]) > len(column):
                return None
    values = np.full((d, 1 + max(map(len, found))), np.inf)
    for line, distinct in zip(values, found, strict=True):
        line[: len(distinct)] = distinct
    return values


def count_bytes(values: np.ndarray, k: int, threads: int) -> int:
    return 8 * threads * k * values.size
