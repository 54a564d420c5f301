"""Moves single rows where that lowers the objective though their own centre is the nearest."""

from __future__ import annotations

import numpy as np

from .._core.partition import Partition

# So many swaps in a row may fail for each cluster beyond the first. All the swaps are at most a
# multiple of that.
MISSES_A_CLUSTER, MOST_SWAPS = 4, 5


def move_single_rows(
    partition: Partition, rng: np.random.Generator | None = None
) -> np.ndarray | None:
    """Better centres, where csrc/kernels/hartigan.h applies. With `rng` it also swaps clusters."""
    rows, k = partition.rows, partition.k
    metric = rows.metric
    if metric.p != 2 or rows.options.trim or (metric.cosine and not metric.unit_centres):
        return None
    labels, centres = partition.labels().copy(), partition.centres.copy()
    patience = MISSES_A_CLUSTER * (k - 1)
    uniform = np.empty((0, k + 1)) if rng is None else rng.random((MOST_SWAPS * patience, k + 1))
    if not rows.matrix.move_rows_singly(labels, uniform, patience):
        return None
    rows.relocate(centres, rows.matrix.members(labels, np.ones(k, bool)), rows.weights)
    return centres
