"""Makes a few weighted rows that stand for many.

A sample alone stands badly for rows with heavy tails: it misses most outliers and small distant
clusters, and gives those that it draws far too much weight. So the costliest rows under some rough
centres are all kept, with their own weights, and the sample stands only for the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import Partition


def row_drawer(rows: Rows) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function that takes one row from each of several runs of equal weight.

    Its argument says, for each run, how far into it the row lies, as a share from 0 up to 1.
    """
    passed = None if rows.weights is None else np.cumsum(rows.weights)

    def draw(places: np.ndarray) -> np.ndarray:
        shares = (np.arange(len(places)) + 1 - places) / len(places)
        if passed is None:
            return np.ceil(shares * rows.n).astype(np.int64) - 1
        return np.searchsorted(passed, shares * passed[-1])

    return draw


def draw_by_weight(rows: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    return row_drawer(rows)(rng.random(count))


def ready_to_search(like: PreparedRows, array: Any, weights: Any, k: int) -> PreparedRows:
    """Prepares rows that were taken from `like`."""
    return Rows(array, weights, k, like.options).prepared("step", like.surveyed.values)


class Outline(NamedTuple):
    """This is what one pass under rough centres shows of all the rows."""

    centres: np.ndarray
    totals: np.ndarray  # These are the true weights of the clusters.
    costly: Rows | None


def outline_of(partition: Partition, most_costly: int) -> Outline:
    costly, costs = partition.costliest(most_costly)
    if len(costly) == most_costly:  # Rows that tie for the last place may not all be listed.
        costly = costly[costs > costs[-1]]
    copy = partition.rows.select(np.sort(costly)) if len(costly) else None
    return Outline(partition.centres, partition.weights(), copy)


def summarise(rows: PreparedRows, drawn: np.ndarray, outline: Outline) -> PreparedRows:
    """The `drawn` rows of each cluster share the weight that its costly rows leave."""
    rows.caches.make_room()
    centres, totals, costly = outline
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
    stand_ins = np.bincount(labels[count:], once, k)
    weights[count:] *= (left.clip(0) / stand_ins.clip(1))[labels[count:]]
    # A far row that has a centre to itself costs nothing, and may not be drawn. Its centre serves.
    if not rows.sparse and (missed := (stand_ins == 0) & (left > 2**-20 * totals)).any():
        array, weights = np.concatenate([array, centres[missed]]), np.append(weights, left[missed])
    return ready_to_search(rows, array, weights, k)
