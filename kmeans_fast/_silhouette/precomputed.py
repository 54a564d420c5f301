"""Computes silhouettes from a matrix of distances."""

from typing import Any

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.rows import CHUNK
from kmeans_fast._core.machine import threads_for
from kmeans_fast._input import require_finite_values

from .scoring import from_sums


def from_distances(
    matrix: Any, codes: np.ndarray, weights: np.ndarray | None, n_threads: int | None
) -> np.ndarray:
    """Returns each row's silhouette, or NaN if the row is ignored or has no weight."""
    n = matrix.shape[0]
    rounding = 100 * np.finfo(matrix.dtype).eps if matrix.dtype.kind == "f" else 0
    if (np.abs(matrix.diagonal()) > rounding).any():
        raise ValueError(
            "The precomputed distance matrix contains non-zero elements on the diagonal. Use "
            "np.fill_diagonal(X, 0)."
        )
    weights = np.where(codes >= 0, 1.0 if weights is None else weights, 0)
    kept = np.flatnonzero(weights)
    present = np.unique(codes[kept])
    # The kernel wants a cluster for every row, and no empty clusters.
    codes = np.searchsorted(present, codes).clip(max=len(present) - 1).astype(np.int32)
    totals, own, nearest = np.bincount(codes, weights), np.empty(n), np.empty(n)
    threads = threads_for(4 * n * n, n_threads)
    for first in range(0, n, size := CHUNK // len(present) + 1):
        block = slice(first, first + size)
        distances = matrix if size >= n else matrix[block]
        sums = _kernels.Matrix(distances, None, 2, threads).group_sums(len(present), codes, weights)
        if not np.isfinite(sums).all():
            require_finite_values(distances, "X", first_row=first)
            if distances.min() < 0:
                raise ValueError("Negative values in data passed as precomputed distances.")
        own_cells = np.arange(len(sums)), codes[block]
        own[block], sums[own_cells] = sums[own_cells], np.inf
        nearest[block] = (sums / totals).min(axis=1)
    scores = np.full(n, np.nan)
    scores[kept] = from_sums(own[kept], totals[codes[kept]], nearest[kept], weights[kept])
    return scores
