"""Silhouettes from a matrix of distances."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.rows import CHUNK
from .._input import is_sparse, require_finite_values
from .widths import own_weight, widths_from

# Up to this many clusters, a product with their members' weights beats reordering the columns.
FEW_CLUSTERS = 128


def from_distances(matrix: Any, codes: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """NaN for the rows that are left out."""
    n = matrix.shape[0]
    rounding = 100 * np.finfo(matrix.dtype).eps if matrix.dtype.kind == "f" else 0
    if (np.abs(matrix.diagonal()) > rounding).any():
        raise ValueError(
            "The precomputed distance matrix contains non-zero elements on the diagonal. Use "
            "np.fill_diagonal(X, 0)."
        )
    weights = np.ones(n) if weights is None else weights
    kept = np.flatnonzero((codes >= 0) & (weights > 0))
    order = kept[np.argsort(codes[kept], kind="stable")]
    present, starts = np.unique(codes[order], return_index=True)
    totals, homes = (
        np.add.reduceat(weights[order], starts),
        np.searchsorted(present, codes.clip(max=present[-1])),
    )
    shares = (
        (codes[:, None] == present) * weights[:, None] if len(present) <= FEW_CLUSTERS else None
    )
    own, neighbour = np.empty(n), np.empty(n)
    for first in range(0, n, size := 2 * CHUNK // n + 1):
        block = slice(first, first + size)
        distances = matrix[block].toarray() if is_sparse(matrix) else matrix[block]
        with np.errstate(all="ignore"):
            if shares is None:
                sums = np.add.reduceat(
                    distances.take(order, axis=1) * weights[order], starts, axis=1
                )
            else:
                sums = distances @ shares
        if not (distances.min() >= 0 and np.isfinite(sums).all()):
            require_finite_values(distances, "X", first_row=first)
            if distances.min() < 0:
                raise ValueError("Negative values in data passed as precomputed distances.")
        home = np.arange(len(sums)), homes[block]
        own[block], sums[home] = sums[home], np.inf
        neighbour[block] = (sums / totals).min(axis=1)
    widths = np.full(n, np.nan)
    itself = own_weight(weights, n)
    widths[kept] = widths_from(own[kept], totals[homes[kept]], itself[kept], neighbour[kept])
    return widths
