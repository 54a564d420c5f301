"""Bounds a row's mean distance to a cluster from below. docs/how-it-works.md has the proofs."""

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.metrics import is_sparse
from kmeans_fast._core.seam import Options, Source

from .clusters import Clusters

# With fewer rows a cluster than this, a bound costs nearly what it could save.
ROWS_TO_REPAY_BOUNDS = 8
# With fewer terms than this in all the pairs, so do the calls that it takes.
BOUNDED_WORK = 1_500_000
# Moments tighten the bounds from this many columns, and repay their cost from this many rows each.
MOMENT_COLUMNS, MOMENT_ROWS = 20, 32


def bounds_pay(rows: Source, k: int) -> bool:
    # Cosine sums need no pairs, and sparse rows are all about as far from every cluster.
    if rows.metric.cosine or is_sparse(rows.array):
        return False
    return rows.n >= ROWS_TO_REPAY_BOUNDS * k and rows.n**2 * (rows.d + 8) >= BOUNDED_WORK


def moments_pay(rows: Source, k: int) -> bool:
    enough_rows = rows.n >= MOMENT_ROWS * rows.d and 4 * rows.n >= k * rows.d
    return rows.metric.p == 2 and k >= 3 and rows.d >= MOMENT_COLUMNS and enough_rows


def _gram_matrix(vectors: np.ndarray, n_threads: int | None) -> np.ndarray:
    """Returns `vectors @ vectors.T` by the kernels, as NumPy would ignore a limit on threads."""
    vectors, options = np.ascontiguousarray(vectors), Options(n_threads=n_threads)
    squares = np.einsum("ij,ij->i", vectors, vectors)
    between = Rows(vectors, None, len(vectors), options).transform(vectors)
    return (squares[:, None] + squares - between**2) / 2


def cluster_moments(clusters: Clusters, means: np.ndarray) -> np.ndarray:
    """Returns four numbers for each cluster, about the offsets e of its rows from their mean.

    They are the mean of |e|^2, its variance, the length of its covariance with e, and an upper
    bound on the largest eigenvalue of e's covariance.
    """
    rows, moments = clusters.rows, np.zeros((4, clusters.k))
    weights, n_threads = rows.given_weights, rows.options.n_threads
    with np.errstate(all="ignore"):
        for j in np.flatnonzero(clusters.sizes):
            second = fourth = 0.0
            third, covariance = np.zeros(rows.d), np.zeros((rows.d, rows.d))
            members = clusters.members[clusters.starts[j] : clusters.starts[j + 1]]
            for span in rows.spans(len(members)):
                offsets = rows.part(members[span]) - means[j]
                if rows.metric.scaling:
                    offsets /= rows.metric.scaling.scale
                squares = np.einsum("ij,ij->i", offsets, offsets)
                shares = np.ones(len(offsets)) if weights is None else weights[members[span]]
                shares /= clusters.weights[j]
                weighted = shares * squares
                second += weighted.sum()
                third += np.einsum("i,ij->j", weighted, offsets)
                fourth += (weighted * squares).sum()
                offsets *= np.sqrt(shares)[:, None]
                covariance += _gram_matrix(offsets.T, n_threads)
            # Outside this range, fourth powers are lost. Moments of 0 leave the plain bound.
            if 1e-50 < second < 1e50:
                largest = np.square(_gram_matrix(covariance, n_threads)).sum() ** 0.25
                moments[:, j] = second, max(0, fourth - second**2), np.linalg.norm(third), largest
    return moments


def lower_bounds(queries: Rows, means: np.ndarray, moments: np.ndarray | None) -> np.ndarray:
    """Returns a lower bound on the mean distance from each query to each cluster."""
    # The distance to the cluster's mean is such a bound, because every norm is convex.
    bounds = queries.transform(means, np.dtype(np.float64))
    if moments is not None:
        second, variance, third, eigenvalue = moments
        with np.errstate(all="ignore"):
            mean = bounds**2 + second
            spread = (4 * (eigenvalue * bounds + third) * bounds + variance) / mean / mean
            tighter = np.sqrt(mean / (1 + spread)) * (1 - 1e-9)
        np.maximum(bounds, tighter, out=bounds, where=tighter < np.inf)
    scale = queries.metric.scaling.scale if queries.metric.scaling else 1
    bounds -= 2.0**-48 * np.abs(means / scale).sum(axis=1)  # The means are rounded.
    return bounds
