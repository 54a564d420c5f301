"""In one column, the default start is the proven optimum (see csrc/kernels/start/line)."""

from __future__ import annotations

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._core.seam import Partition, Prepared, Source

# Past this many distinct values, only effort="high" insists on the last 0.01%.
EXACT_VALUES = 2**20


def has_optimum(rows: Source) -> bool:
    metric = rows.metric
    solvable = metric.p in (1, 2) and not (metric.cosine or metric.plain_mean)
    return rows.d == 1 and solvable and not rows.options.trim and rows.n < 2**31


def optimal_start(rows: Prepared, at_hand: PreparedRows, k: int, effort: str) -> Partition:
    """The centres go from low to high. If too few values are distinct, the highest repeats."""
    on_host, centres = at_hand.on_host(), np.empty((k, 1), rows.dtype)
    line = (on_host.distinct[0] if on_host.distinct else on_host).line
    line.cut(rows.metric.p == 2, effort == "high" or len(line) <= EXACT_VALUES, centres)
    one_pass = at_hand is rows and not on_host.distinct  # Lloyd will only confirm the centres.
    return (rows.for_one_pass() if one_pass else rows).partition(centres)
