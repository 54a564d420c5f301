"""What the silhouette would be if the data had its own spread but no clusters."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.seam import Source
from .._estimator import KMeans
from .._input import is_sparse
from .silhouette import silhouette_score

# Rows that give the spread, and rows of the shapeless data.
SPECTRUM_ROWS, REFERENCE_ROWS = 300, 2000


def _spectrum(X: Any, shares: np.ndarray, unit: bool) -> tuple[np.ndarray, float]:
    """The variances along the principal axes, and the mean's squared length."""
    if not is_sparse(X) and X.shape[1] < len(X):
        X = X / np.linalg.norm(X, axis=1, keepdims=True).clip(1e-150) if unit else X
        gaps = X - (mean := shares @ X)
        return np.linalg.eigvalsh(gaps.T @ (gaps * shares[:, None])), mean @ mean
    # The rows' inner products are the smaller matrix, with the same eigenvalues but for zeros.
    gram = (X @ X.T).toarray() if is_sparse(X) else X @ X.T
    if unit:
        lengths = np.sqrt(gram.diagonal()).clip(1e-150)
        gram = gram / lengths / lengths[:, None]
    towards_mean = gram @ shares
    offset = shares @ towards_mean
    centred = gram - towards_mean - towards_mean[:, None] + offset
    return np.linalg.eigvalsh(centred * np.sqrt(shares * shares[:, None])), max(offset, 0)


def shapeless_silhouette(rows: Source, k: int, rng: np.random.Generator) -> float:
    """Of uniform rows with the same variances along the principal axes, as in the gap statistic."""
    metric = rows.metric
    count = min(rows.n, SPECTRUM_ROWS, max(32, 2**22 // rows.row_size))
    sample = rows.select(np.sort(rng.choice(rows.n, count, replace=False)))
    X = sample.array.astype(np.float64)
    if metric.scaling:
        X = metric.scaling.apply(X)
    elif not (metric.cosine or sample.sparse):
        X -= X[0].copy()
    X = X / (abs(X).max() or 1)
    weights = sample.copy_of_weights()
    shares = weights / weights.sum() if weights.any() else np.full(count, 1 / count)
    variances, offset = _spectrum(X, shares, metric.cosine)
    variances = variances[variances > 1e-6 * variances[-1]]
    if len(variances) == 0:
        return 0.0
    n = max(min(rows.n, REFERENCE_ROWS), 2 * k)
    reference = rng.uniform(-1, 1, (n, len(variances))) * np.sqrt(3 * variances)
    if metric.cosine:
        reference = np.column_stack([reference, np.full(n, np.sqrt(offset))])
    p, threads = metric.p if metric.name == "minkowski" else None, rows.options.n_threads
    model = KMeans(k, metric=metric.name, p=p, random_state=rng, n_threads=threads).fit(reference)
    return silhouette_score(reference, model.labels_, metric=metric.name, p=p, n_threads=threads)
