"""Where columns have few distinct values, medians come from counts of those values.

csrc/kernels/update/histograms.h keeps the counts.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .prepared import PreparedRows

# Fewer rows than this do not repay a look. The sample has up to this many rows and values.
LEAST_ROWS, SAMPLE_ROWS, SAMPLE_VALUES = 16_384, 32_768, 2**21
# A value must come up this often in the sample on average, or medians would often be unknown ones.
REPEATS = 8
# The counts may take this many bytes for each value of X.
BYTES_A_VALUE = 1.5


def common_values(rows: PreparedRows) -> np.ndarray | None:
    """Lists each column's values, ascending and ending in infinity, unless a column has many."""
    plain = rows.weights is None and not rows.options.trim and rows.options.budget is None
    if not (plain and LEAST_ROWS <= rows.n < 2**31):
        return None
    count = min(rows.n, SAMPLE_ROWS, max(4096, SAMPLE_VALUES // rows.d))
    sample, found = rows.array[:: rows.n // count], []
    # A few columns at a time keep the copy small, and continuous data stops at the first.
    for first in range(0, rows.d, 16):
        for column in np.array(sample[:, first : first + 16].T, np.float64, order="C"):
            found.append(np.unique(column))
            if REPEATS * len(found[-1]) > len(column):
                return None
    values = np.full((rows.d, 1 + max(map(len, found))), np.inf)
    for line, distinct in zip(values, found, strict=True):
        line[: len(distinct)] = distinct
    return values


def count_bytes(rows: PreparedRows, k: int) -> int:
    """Returns what the counts would take, or 0 where they do not apply."""
    if rows.metric.p != 1 or rows.summed or not rows.repeated or rows.common_values is None:
        return 0
    size = 8 * rows.threads * k * rows.common_values.size
    return size + 4 * rows.n if size <= BYTES_A_VALUE * rows.n * rows.d else 0
