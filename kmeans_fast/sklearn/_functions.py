"""Functions with scikit-learn's signatures."""

import math
from typing import Any

from sklearn import get_config
from sklearn.metrics import silhouette_samples as their_samples
from sklearn.metrics import silhouette_score as their_score

from kmeans_fast._core import checks
from kmeans_fast._core.metrics import is_sparse
from kmeans_fast._silhouette import exact

from ._estimators import KMeans

# These are our names for scikit-learn's metrics. Its haversine is not ours, as it takes radians.
METRICS = {
    "euclidean": "euclidean", "l2": "euclidean", "cosine": "cosine", "precomputed": "precomputed",
    "manhattan": "manhattan", "cityblock": "manhattan", "l1": "manhattan", "minkowski": "minkowski",
}  # fmt: skip


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    init: Any = "auto",
    n_init: int | str = "auto",
    max_iter: int = 300,
    verbose: int = False,
    tol: float | str = "auto",
    random_state: Any = None,
    copy_x: bool = True,
    algorithm: str = "lloyd",
    return_n_iter: bool = False,
) -> tuple[Any, ...]:
    """Fit a `KMeans`, and return its centres, labels, inertia and, if asked, its iterations.

    Examples
    --------
    >>> centers, labels, inertia = k_means([[0], [2], [10], [12]], 2)
    >>> centers.tolist(), labels.tolist(), inertia
    ([[1.0], [11.0]], [0, 0, 1, 1], 4.0)
    """
    checks.flag("return_n_iter", return_n_iter)
    model = KMeans(
        n_clusters, init=init, n_init=n_init, max_iter=max_iter, verbose=verbose, tol=tol,
        random_state=random_state, copy_x=copy_x, algorithm=algorithm,
    ).fit(X, sample_weight=sample_weight)  # fmt: skip
    found = model.cluster_centers_, model.labels_, model.inertia_
    return (*found, model.n_iter_) if return_n_iter else found


def _our_options(X: Any, metric: Any, kwds: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the arguments for our silhouettes, or None if only scikit-learn's take these."""
    name = METRICS.get(metric) if isinstance(metric, str) else None
    known = {"n_jobs", "p"} if name == "minkowski" else {"n_jobs"}
    if name is None or kwds.keys() - known or not 1 <= (kwds.get("p", 2) or 0) < math.inf:
        return None
    if get_config()["array_api_dispatch"] or (is_sparse(X) and name in ("manhattan", "minkowski")):
        return None
    # A negative n_jobs counts down from all the CPUs.
    jobs = kwds.get("n_jobs") or -1
    return {"metric": name, "p": kwds.get("p"), "n_threads": jobs if jobs > 0 else None}


def silhouette_samples(X: Any, labels: Any, *, metric: Any = "euclidean", **kwds: Any) -> Any:
    """Call `kmeans_fast.silhouette_samples`, or scikit-learn's if we lack the metric."""
    if (options := _our_options(X, metric, kwds)) is None:
        return their_samples(X, labels, metric=metric, **kwds)
    return exact.silhouette_samples(X, labels, **options)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """Call `kmeans_fast.silhouette_score`, or scikit-learn's if we lack the metric."""
    sampling = {"sample_size": sample_size, "random_state": random_state}
    if (options := _our_options(X, metric, kwds)) is None:
        return their_score(X, labels, metric=metric, **sampling, **kwds)
    return exact.silhouette_score(X, labels, **sampling, **options)
