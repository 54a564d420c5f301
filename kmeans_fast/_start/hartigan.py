"""Searches few rows in C, by Hartigan's rule and by swapping clusters."""

from __future__ import annotations

import numpy as np

from .._core.rows import Rows
from .._core.whole import whole_partition

# From one to MOST_MISSES swaps in a row may fail for each cluster beyond the first: as many as fit
# MISS_WORK values. The fewer the rows, the more their minima differ. Columns count up to WIDE,
# stored or not, so that sparse rows are searched as their dense form is.
MISS_WORK, MOST_MISSES, WIDE = 24_000, 4, 32
# All the swaps are at most this many times those misses.
MOST_SWAPS = 5


def search_few_rows(rows: Rows, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Better centres, where csrc/kernels/start/small_search.h applies."""
    metric, k = rows.metric, len(centres)
    if metric.p != 2 or rows.options.trim or (metric.cosine and not metric.unit_centres):
        return None
    labels, centres = whole_partition(rows, centres).labels(), centres.copy()
    misses = min(max(MISS_WORK / (rows.n * (min(rows.d, WIDE) + 8)), 1), MOST_MISSES)
    allowed, seed = max(int(misses * (k - 1)), MOST_MISSES), int(rng.random() * 2**53)
    if not rows.matrix.search_few_rows(k, labels, seed, MOST_SWAPS * allowed, allowed):
        return None
    rows.relocate(centres, rows.matrix.members(labels, np.ones(k, bool)), rows.weights)
    return centres
