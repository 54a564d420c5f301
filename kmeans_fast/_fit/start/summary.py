"""Makes a few weighted rows that stand for many.

A sample alone stands badly for rows with heavy tails: it misses most outliers and small distant
clusters, and gives those that it draws far too much weight. So the costliest rows under some rough
centres are all kept, with their own weights, and the sample stands only for the rest.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._backends.cpu.rows import Rows


def draw_by_weight(rows: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    """Cuts the rows into `count` runs of equal weight, and draws one row from each."""
    shares = (np.arange(count) + 1 - rng.random(count)) / count
    if rows.weights is None:
        return np.ceil(shares * rows.n).astype(np.int64) - 1
    passed = np.cumsum(rows.weights)
    return np.searchsorted(passed, shares * passed[-1])


def ready_to_search(like: PreparedRows, array: Any, weights: Any, k: int) -> PreparedRows:
    """Prepares rows that were taken from `like`."""
    return Rows(array, weights, k, like.options).prepared("step", like.surveyed.values)


def summarise(
    rows: PreparedRows,
    drawn: np.ndarray,
    costly: Rows | None,
    centres: np.ndarray,
    totals: np.ndarray,
) -> PreparedRows:
    """Joins the `drawn` rows to the `costly` ones. `totals` are the true weights of the clusters.

    The drawn rows of each cluster share the weight that its costly rows leave.
    """
    k, array, count = len(centres), rows.host_part(drawn), costly.n if costly else 0
    if costly and costly.sparse:
        import scipy.sparse

        array = scipy.sparse.vstack([costly.array, array], "csr")
    elif costly:
        array = np.concatenate([costly.array, array])
    partition = Rows(array, None, k, rows.options).prepared("label").partition(centres, trim=0)
    labels, norms = partition.labels(), partition.norms()
    # A drawn row that is also a costly one lies at exactly that one's distance from its centre.
    once = ~np.isin(norms[count:], norms[:count])
    weights = np.append(costly.shaping_weights() if costly else [], once)
    left = totals - np.bincount(labels[:count], weights[:count], k)
    weights[count:] *= (left.clip(0) / np.bincount(labels[count:], once, k).clip(1))[labels[count:]]
    return ready_to_search(rows, array, weights, k)
