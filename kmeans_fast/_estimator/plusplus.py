"""The public function for k-means++."""

from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._backends.sources import open_rows
from kmeans_fast._columns.places import on_sphere
from kmeans_fast._core import checks
from kmeans_fast._core.metrics import metric_named
from kmeans_fast._core.seam import Options
from kmeans_fast._fit.start.classical import greedy_rows, require_directions, require_enough_rows
from kmeans_fast._input import as_matrix, as_weights, is_on_gpu, locating_bad_values


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    metric: str = "euclidean",
    p: float | None = None,
    n_threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose starting centres by greedy k-means++.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), optional
    x_squared_norms
        Accepted for scikit-learn's signature, and not needed.
    random_state : int, Generator or RandomState, optional
    n_local_trials : int, optional
        Rows tried for each centre; 2 + log(n_clusters) by default. 1 is the plain k-means++.
    metric, p, n_threads
        As for `KMeans`. Rows are drawn by the metric's own cost.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        The rows of X that were chosen.

    Examples
    --------
    >>> centers, indices = kmeans_plusplus([[0.0], [0.0], [9.0]], 2, random_state=0)
    >>> sorted(centers.ravel().tolist())
    [0.0, 9.0]
    """
    k = checks.integer("n_clusters", n_clusters)
    if n_local_trials is not None:
        n_local_trials = checks.integer("n_local_trials", n_local_trials, 1, "None or ")
    options = Options(metric_named(metric, p), n_threads=checks.thread_limit(n_threads))
    places = as_matrix(X) if options.metric.haversine else None
    X = X if places is None else on_sphere(places)
    if is_on_gpu(X) and options.metric.p == 2:
        view: Any = open_rows(X, sample_weight, k, options, device="auto")
    else:
        view = Rows(array := as_matrix(X), as_weights(sample_weight, array.shape[0]), k, options)
    require_enough_rows(view.n, k)
    if x_squared_norms is not None and len(x_squared_norms) != view.n:
        raise ValueError(
            f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the length "
            f"of n_samples {view.n}."
        )
    with locating_bad_values(view.array, X):
        rows = view.prepared("cost")
        require_directions(rows.weights is None or bool(rows.weights.any()))
        indices = greedy_rows(rows, k, checks.generator(random_state), n_local_trials)
    return rows.dense(indices) if places is None else places[indices].astype(np.float64), indices
