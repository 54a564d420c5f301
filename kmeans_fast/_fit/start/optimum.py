"""In one column, the default start is the proven optimum (see csrc/kernels/start/line)."""

from __future__ import annotations

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._core.seam import Source

# Past this many distinct values, only effort="high" insists on the last 0.01%.
EXACT_VALUES = 2**20


def has_optimum(rows: Source) -> bool:
    metric = rows.metric
    solvable = metric.p in (1, 2) and not (metric.cosine or metric.plain_mean)
    return rows.d == 1 and solvable and not rows.options.trim and rows.n < 2**31


def optimal_centres(rows: PreparedRows, k: int, effort: str) -> np.ndarray:
    """Returns them from low to high. If too few values are distinct, the highest repeats."""
    rows = rows.distinct[0] if rows.distinct else rows
    line, centres = rows.line, np.empty((k, 1), rows.dtype)
    exact = effort == "high" or len(line) <= EXACT_VALUES
    rows.relocate(centres, line.cut(rows.bind(rows.array, rows.weights), k, exact))
    centres[len(line) :] = centres[min(k, len(line)) - 1]
    return centres
