"""Scores some rows, measuring only the clusters that could be their nearest."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import CHUNK, Rows

from .bounds import lower_bounds
from .clusters import ClusterStats

# A block of rows makes at most this many pairs of a row and a cluster.
BLOCK_PAIRS = 2**20
# A block of sparse rows has at most this many.
SPARSE_BLOCK = 1024


def block_size(row_size: int, k: int, sparse: bool) -> int:
    """Returns how many rows to score at once."""
    size = max(8, min(BLOCK_PAIRS // k, 8 * CHUNK // row_size))
    return min(size, SPARSE_BLOCK) if sparse else size


def from_sums(own: np.ndarray, own_weight: np.ndarray, nearest: np.ndarray, weights: Any) -> Any:
    """Applies the silhouette's formula to some rows, which have `weights` or None.

    `own` is each row's summed distance to its own cluster, whose weight is `own_weight`, and
    `nearest` is its mean distance to the nearest other cluster.
    """
    if not (np.isfinite(own).all() and np.isfinite(nearest).all()):
        raise ValueError("X's values are so far apart that their distances overflow; scale X down")
    # A row of weight 3 counts as three rows, and is not compared with the one that is itself.
    itself = 1.0 if weights is None else np.minimum(weights, 1)
    others = own_weight - itself
    with np.errstate(invalid="ignore", divide="ignore"):
        inside = own / others
        scores = (nearest - inside) / np.maximum(nearest, inside)
    return np.where((others > 1e-12 * itself) & ~np.isnan(scores), scores, 0)


def silhouettes(
    queries: Rows, codes: np.ndarray, stats: ClusterStats, distance_sums: Callable[..., np.ndarray]
) -> np.ndarray:
    """Scores rows that belong to the clusters `codes`, with a `Clusters.distance_sums`."""
    every_row, weights = np.arange(queries.n), queries.given_weights
    own, nearest = np.zeros(queries.n), np.full(queries.n, np.inf)

    def measure(rows: np.ndarray, clusters: np.ndarray) -> None:
        sums = distance_sums(queries.array, rows, clusters)
        is_own = clusters == codes[rows]
        own[rows[is_own]] = sums[is_own]
        sums[is_own] = np.inf
        np.minimum.at(nearest, rows, sums / stats.weights[clusters])

    if stats.means is None:
        present = np.flatnonzero(stats.sizes)
        measure(np.tile(every_row, len(present)), np.repeat(present, queries.n))
    else:
        # Measure the cluster with the lowest bound, and then those that could still be nearer.
        bounds = lower_bounds(queries, stats.means, stats.moments)
        bounds[:, stats.sizes == 0] = bounds[every_row, codes] = np.inf
        likeliest = bounds.argmin(axis=1)
        bounds[every_row, likeliest] = np.inf
        measure(*_by_cluster(np.tile(every_row, 2), np.append(codes, likeliest)))
        rows, clusters = np.nonzero(bounds < nearest[:, None])
        if len(rows):
            measure(*_by_cluster(rows, clusters))
    # Under the cosine, the sums put a zero row at distance 1 from itself too.
    own[queries.zero_rows] -= 1 if weights is None else np.minimum(weights[queries.zero_rows], 1)
    return from_sums(own.clip(0), stats.weights[codes], nearest, weights)


def _by_cluster(rows: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # NumPy sorts narrow integers by radix.
    order = np.argsort(clusters.astype(np.min_scalar_type(clusters.max())), kind="stable")
    return rows[order], clusters[order]
