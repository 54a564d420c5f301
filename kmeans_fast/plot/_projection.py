"""Projects rows onto two axes, to draw them."""

from typing import Any

import numpy as np

from kmeans_fast._core.metrics import is_sparse
from kmeans_fast._input import require_finite_values
from kmeans_fast._silhouette.labels import scaling_of

# The axes are found from at most this many rows and values, in this many rounds.
SAMPLE_ROWS, SAMPLE_VALUES, ROUNDS = 20_000, 2**22, 8
CHUNK_VALUES = 2**20


def project(array: Any, names: np.ndarray | None, model: Any) -> tuple[np.ndarray, list[str]]:
    """Returns the points, and a title for each axis."""
    n, d = array.shape
    titles = [f"x{j}" for j in range(d)] if names is None else list(names)
    if d <= 2:
        require_finite_values(array, "X", names)
        points = np.asarray(array.toarray() if is_sparse(array) else array, np.float64)
        if d == 1:
            return np.column_stack([points, np.random.default_rng(0).random(n)]), [*titles, ""]
        if getattr(model, "metric", None) == "haversine":  # North is up.
            return points[:, ::-1], ["longitude", "latitude"] if names is None else titles[::-1]
        return points, titles
    row_size = array.nnz // n + 1 if is_sparse(array) else d
    sample = array[:: n // min(n, SAMPLE_ROWS, SAMPLE_VALUES // row_size + 8)]
    points = np.full((n, 2), np.nan)
    with np.errstate(all="ignore"):
        axes, origin, shares = _principal_axes(_as_measured(sample, model))
        for start in range(0, n, step := CHUNK_VALUES // row_size + 1):
            points[start : start + step] = _as_measured(array[start : start + step], model) @ axes
    if not np.isfinite(points).all():
        require_finite_values(array, "X", names)
    points -= origin
    return points, [f"principal axis {j + 1} ({shares[j]:.0%} of the variance)" for j in (0, 1)]


def _as_measured(rows: Any, model: Any) -> Any:
    rows = rows.astype(np.float64, copy=False)
    if scaling := scaling_of(model):
        rows = scaling.apply(rows)
    if getattr(model, "metric", None) == "cosine":
        rows = rows * (1 / np.sqrt((rows * rows).sum(axis=1)).clip(1e-300))[:, None]
    return rows


def _principal_axes(sample: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns two axes, the mean's place on them, and their shares of the variance."""
    # Subspace iteration needs no d x d matrix, and keeps sparse rows sparse.
    sample = sample if is_sparse(sample) else np.nan_to_num(sample, posinf=0, neginf=0)
    n, d = sample.shape
    mean = offset = sample.mean(axis=0)
    if not is_sparse(sample):
        sample, offset = sample - mean, np.zeros(d)
    basis = np.random.default_rng(0).standard_normal((d, min(d, 8)))
    for _ in range(ROUNDS):
        basis = np.linalg.qr(sample.T @ (sample @ basis - offset @ basis))[0]
    scores = np.nan_to_num(sample @ basis - offset @ basis)
    variances, rotation = np.linalg.eigh(scores.T @ scores / n)
    axes = basis @ rotation[:, :-3:-1]
    total = (sample * sample).sum() / n - offset @ offset
    return axes, mean @ axes, variances[:-3:-1] / (total or 1)
