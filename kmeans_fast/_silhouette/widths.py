"""Silhouettes of some rows, measuring only the clusters that could be their neighbour."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows

from .bounds import floors_of
from .clusters import Census, Pairs


def own_weight(weights: np.ndarray | None, n: int) -> np.ndarray:
    """Of w copies of a row, one is the row itself."""
    return np.broadcast_to(1.0, n) if weights is None else np.minimum(weights, 1)


def widths_from(
    own: np.ndarray, home: np.ndarray, itself: np.ndarray, neighbour: np.ndarray
) -> np.ndarray:
    """From the summed distance to a `home` cluster of that weight, and the mean to the next one."""
    others = home - itself
    if not (np.isfinite(own).all() and np.isfinite(neighbour).all()):
        raise ValueError("X's values are so far apart that their distances overflow; scale X down")
    with np.errstate(invalid="ignore", divide="ignore"):
        inside = own / others
        widths = (neighbour - inside) / np.maximum(neighbour, inside)
    return np.where((others > 1e-12 * itself) & ~np.isnan(widths), widths, 0)


def silhouettes(
    queries: Rows, codes: np.ndarray, census: Census, sums_of: Callable[[Any, Pairs], np.ndarray]
) -> np.ndarray:
    """Of queries that are themselves among the clusters' rows.

    After the cluster with the lowest bound, only those whose bound is under that cluster's mean
    distance need measuring.
    """
    m, everyone = queries.n, np.arange(queries.n)
    if census.means is None:
        clusters = np.flatnonzero(census.sizes)
        pairs = Pairs(np.repeat(clusters, m), np.tile(everyone, len(clusters)))
    else:
        floors = floors_of(queries, census)
        floors[:, census.sizes == 0] = floors[everyone, codes] = np.inf
        nearest = floors.argmin(axis=1)
        floors[everyone, nearest] = np.inf
        pairs = _in_order(np.append(codes, nearest), np.tile(everyone, 2))
    own, neighbour = np.zeros(m), np.full(m, np.inf)

    def measure(pairs: Pairs) -> None:
        sums = sums_of(queries.array, pairs)
        home = pairs.clusters == codes[pairs.queries]
        own[pairs.queries[home]] = sums[home]
        sums[home] = np.inf
        np.minimum.at(neighbour, pairs.queries, sums / census.weights[pairs.clusters])

    measure(pairs)
    if census.means is not None:
        asked, clusters = np.nonzero(floors < neighbour[:, None])
        if len(asked):
            measure(_in_order(clusters, asked))
    itself = own_weight(queries.given_weights, m)
    own[queries.zero_rows] -= itself[queries.zero_rows]
    return widths_from(own.clip(0), census.weights[codes], itself, neighbour)


def _in_order(clusters: np.ndarray, queries: np.ndarray) -> Pairs:
    # NumPy sorts narrow integers by radix.
    order = np.argsort(clusters.astype(np.min_scalar_type(clusters.max())), kind="stable")
    return Pairs(clusters[order], queries[order])
