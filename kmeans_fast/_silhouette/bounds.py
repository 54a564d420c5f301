"""Lower bounds on a row's mean distance to a cluster. docs/how-it-works.md has the proofs."""

from __future__ import annotations

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.metrics import is_sparse
from kmeans_fast._core.seam import Options, Source

from .clusters import Census, Clusters

# With fewer rows a cluster than this, a bound costs nearly what it could save.
ROWS_TO_REPAY_BOUNDS = 8
# With fewer terms than this in all the pairs, so do the calls that it takes.
BOUNDED_WORK = 1_500_000
# Shapes tighten the bounds from this many columns, and repay their cost from this many rows each.
SHAPE_COLUMNS, SHAPE_ROWS = 20, 32


def bounds_pay(rows: Source, k: int) -> bool:
    """Cosine sums need no pairs, and sparse rows are all about as far from every cluster."""
    if rows.metric.cosine or is_sparse(rows.array):
        return False
    return rows.n >= ROWS_TO_REPAY_BOUNDS * k and rows.n**2 * (rows.d + 8) >= BOUNDED_WORK


def _dot_products(vectors: np.ndarray, n_threads: int | None) -> np.ndarray:
    """Of each vector with each. They come from the kernels' distances, because NumPy's matrix
    product would not keep to a limit on the threads.
    """
    vectors, options = np.ascontiguousarray(vectors), Options(n_threads=n_threads)
    squares = np.einsum("ij,ij->i", vectors, vectors)
    between = Rows(vectors, None, len(vectors), options).transform(vectors)
    return (squares[:, None] + squares - between**2) / 2


def with_shapes(clusters: Clusters, census: Census) -> Census:
    """Adds, by cluster and with e a row less the mean: the mean and the variance of |e|^2, the
    length of its covariance with e, and at least the largest eigenvalue of e's covariance.
    """
    rows = clusters.rows
    pays = (
        rows.d >= SHAPE_COLUMNS
        and rows.n >= SHAPE_ROWS * rows.d
        and clusters.k * rows.d <= 4 * rows.n
    )
    if census.means is None or rows.metric.p != 2 or not pays or clusters.k < 3:
        return census
    shapes, scaling = np.zeros((4, clusters.k)), rows.metric.scaling
    with np.errstate(all="ignore"):
        for j in np.flatnonzero(census.sizes):
            square, fourth, skew, covariance = (
                0.0,
                0.0,
                np.zeros(rows.d),
                np.zeros((rows.d, rows.d)),
            )
            members = clusters.order[clusters.starts[j] : clusters.starts[j + 1]]
            for chunk in (members[part] for part in rows.spans(len(members))):
                gaps = rows.part(chunk) - census.means[j]
                if scaling:
                    gaps /= scaling.scale
                squares = np.einsum("ij,ij->i", gaps, gaps)
                given = (
                    np.ones(len(chunk)) if rows.given_weights is None else rows.given_weights[chunk]
                )
                shares = given / census.weights[j]
                weighed = shares * squares
                square, fourth = square + weighed.sum(), fourth + (weighed * squares).sum()
                skew += np.einsum("i,ij->j", weighed, gaps)
                gaps *= np.sqrt(shares)[:, None]
                covariance += _dot_products(gaps.T, rows.options.n_threads)
            # Outside this range, fourth powers are lost. A variance of 0 leaves the plain bound.
            if 1e-50 < square < 1e50:
                squared = _dot_products(covariance, rows.options.n_threads)
                widest = np.square(squared).sum() ** 0.25
                shapes[:, j] = square, max(0, fourth - square**2), np.linalg.norm(skew), widest
    return census._replace(shapes=shapes)


def floors_of(queries: Rows, census: Census) -> np.ndarray:
    """For each query and cluster. The distance to the mean is one, as every norm is convex."""
    assert census.means is not None
    floors = queries.transform(census.means, np.dtype(np.float64))
    if census.shapes is not None:
        square, variance, skew, widest = census.shapes
        with np.errstate(all="ignore"):
            mean = floors**2 + square
            spread = (4 * (widest * floors + skew) * floors + variance) / mean / mean
            sharper = np.sqrt(mean / (1 + spread)) * (1 - 1e-9)
        np.maximum(floors, sharper, out=floors, where=sharper < np.inf)
    scale = queries.metric.scaling.scale if queries.metric.scaling else 1
    floors -= 2.0**-48 * np.abs(census.means / scale).sum(axis=1)  # The means are rounded.
    return floors
