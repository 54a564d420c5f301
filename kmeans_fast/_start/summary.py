"""Makes a few weighted rows that stand for many.

A sample alone stands badly for rows with heavy tails: it misses most outliers and small distant
clusters, and gives those that it draws far too much weight. So the costliest rows under some rough
centres are all kept, with their own weights, and the sample stands only for the rest.
"""

from __future__ import annotations

import numpy as np

from .._core.rows import Rows
from .._core.whole import whole_partition


def draw_by_weight(rows: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    """Cuts the rows into `count` runs of equal weight, and draws one row from each."""
    shares = (np.arange(count) + 1 - rng.random(count)) / count
    if rows.weights is None:
        return np.ceil(shares * rows.n).astype(np.int64) - 1
    passed = np.cumsum(rows.weights)
    return np.searchsorted(passed, shares * passed[-1])


def ready_to_search(like: Rows, array: np.ndarray, weights: np.ndarray | None, k: int) -> Rows:
    rows = Rows(array, weights, k, like.options, use="measure")
    rows.plan_passes("step", like.surveyed.values)
    return rows


def summarise(
    rows: Rows, drawn: np.ndarray, costly: Rows | None, centres: np.ndarray, totals: np.ndarray
) -> Rows:
    """Joins the `drawn` rows to the `costly` ones. `totals` are the true weights of the clusters.

    The drawn rows of each cluster share the weight that its costly rows leave.
    """
    k, array, count = len(centres), rows.host_part(drawn), costly.n if costly else 0
    if costly and costly.sparse:
        import scipy.sparse

        array = scipy.sparse.vstack([costly.array, array], "csr")
    elif costly:
        array = np.concatenate([costly.array, array])
    partition = whole_partition(Rows(array, None, k, rows.options, use="measure"), centres)
    labels, norms = partition.labels(), partition.norms()
    # A drawn row that is also a costly one lies at exactly that one's distance from its centre.
    once = ~np.isin(norms[count:], norms[:count])
    weights = np.append(costly.copy_of_weights() if costly else [], once)
    left = totals - np.bincount(labels[:count], weights[:count], k)
    weights[count:] *= (left.clip(0) / np.bincount(labels[count:], once, k).clip(1))[labels[count:]]
    return ready_to_search(rows, array, weights, k)
