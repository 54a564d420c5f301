"""How each library does each job, at its best and on the same work."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

ITERATIONS = 20


@dataclass
class Problem:
    X: Any
    k: int
    seed: int = 0
    weights: np.ndarray | None = None
    options: dict[str, Any] = field(default_factory=dict)  # for kmeans_fast.KMeans

    def __post_init__(self) -> None:
        rows = self.X[np.random.default_rng(0).choice(self.X.shape[0], self.k, replace=False)]
        rows = rows.toarray() if hasattr(rows, "toarray") else rows
        self.start = np.ascontiguousarray(rows, "f4" if rows.dtype == "f4" else "f8")


# Returns centres, or nothing where the job makes none.
Contender = Callable[[Problem], Any]


def single(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(X, np.float32)


def estimator(library: str) -> Any:
    if library == "kmeans_fast":
        from kmeans_fast import KMeans

        return KMeans
    if library == "intelex":
        from sklearnex import cluster
    else:
        from sklearn import cluster
    return cluster.KMeans


def fit(problem: Problem, library: str, **params: Any) -> np.ndarray:
    if library == "kmeans_fast":
        params |= problem.options
    model = estimator(library)(problem.k, random_state=problem.seed, **params)
    return model.fit(problem.X, sample_weight=problem.weights).cluster_centers_


def iterate(problem: Problem, library: str, **params: Any) -> np.ndarray:
    return fit(problem, library, init=problem.start, n_init=1, max_iter=ITERATIONS, tol=0, **params)


def without_options(job: Callable[..., np.ndarray], problem: Problem) -> np.ndarray:
    plain = copy.copy(problem)
    plain.options = {}
    return job(plain, "kmeans_fast")


def elkan(problem: Problem) -> np.ndarray:
    if len(problem.X) * problem.k * problem.X.itemsize > 4e9:
        raise MemoryError("its bounds need over 4 GB")
    return iterate(problem, "sklearn", algorithm="elkan")


def faiss_iterate(problem: Problem, **params: Any) -> np.ndarray:
    import faiss

    X = single(problem.X)
    every_row = {"max_points_per_centroid": len(X), "min_points_per_centroid": 1}
    model = faiss.Kmeans(X.shape[1], problem.k, niter=ITERATIONS, **every_row, **params)
    weights = None if problem.weights is None else single(problem.weights)
    model.train(X, weights=weights, init_centroids=single(problem.start))
    model.assign(X)
    return np.asarray(model.centroids)


def superkmeans_iterate(problem: Problem, quantizer: str) -> np.ndarray:
    """It takes no starting centres, and draws random rows as `Problem` does."""
    from superkmeans import SuperKMeans

    X = single(problem.X)
    model = SuperKMeans(
        problem.k, X.shape[1], hierarchical=False, quantizer=quantizer, iters=ITERATIONS,
        sampling_fraction=1.0, max_points_per_cluster=len(X), early_termination=False,
    )  # fmt: skip
    centres = model.train(X)
    model.assign_training_points(X, centres)
    return centres


def mlpack_iterate(problem: Problem) -> np.ndarray:
    import mlpack

    return mlpack.kmeans(
        clusters=problem.k,
        input_=problem.X,
        initial_centroids=problem.start.astype(np.float64),
        algorithm="pelleg-moore" if problem.X.shape[1] <= 4 else "hamerly",
        max_iterations=ITERATIONS,
        labels_only=True,
    )["centroid"]


def kmeans_fast_seed(problem: Problem) -> np.ndarray:
    from kmeans_fast import kmeans_plusplus

    return kmeans_plusplus(problem.X, problem.k, random_state=problem.seed)[0]


def sklearn_seed(problem: Problem) -> np.ndarray:
    from sklearn.cluster import kmeans_plusplus

    return kmeans_plusplus(problem.X, problem.k, random_state=problem.seed)[0]


def fastkmeanspp_seed(problem: Problem) -> np.ndarray:
    from fastkmeanspp import KMeans

    return KMeans(problem.k, random_state=problem.seed)._init_centroids(single(problem.X))


def fitted_centres(problem: Problem) -> np.ndarray:
    if "centres" not in vars(problem):
        vars(problem)["centres"] = fit(problem, "kmeans_fast", init=problem.start, max_iter=2)
    return vars(problem)["centres"]


def predict(problem: Problem, library: str) -> None:
    if "model" not in vars(problem):  # The warm-up makes it, untimed.
        centres = fitted_centres(problem)
        model = estimator(library)(problem.k, init=centres, n_init=1, max_iter=1)
        vars(problem)["model"] = model.fit(centres)
    vars(problem)["model"].predict(problem.X)


def faiss_predict(problem: Problem) -> None:
    import faiss

    index = faiss.IndexFlatL2(problem.X.shape[1])
    index.add(single(fitted_centres(problem)))
    index.search(single(problem.X), 1)


def numpy_loop(problem: Problem) -> np.ndarray:
    """What one would write with SciPy: medians for Manhattan, means for Minkowski."""
    from scipy.spatial.distance import cdist

    X, centres, p = problem.X, problem.start.copy(), problem.options.get("p")
    metric = {"metric": "minkowski", "p": p} if p else {"metric": "cityblock"}
    for iteration in range(ITERATIONS + 1):
        parts = np.array_split(X, 1 + len(X) * problem.k // 2**18)
        labels = np.concatenate([cdist(part, centres, **metric).argmin(axis=1) for part in parts])
        order = np.argsort(labels, kind="stable")
        clusters = np.split(X[order], np.cumsum(np.bincount(labels)))
        for j, members in enumerate(clusters):
            if len(members) and iteration < ITERATIONS:
                centres[j] = members.mean(axis=0) if p else np.median(members, axis=0)
    return centres


def pyclustering_medians(problem: Problem) -> np.ndarray:
    from pyclustering.cluster.kmedians import kmedians
    from pyclustering.utils.metric import distance_metric, type_metric

    metric = distance_metric(type_metric.MANHATTAN)
    start = problem.start.tolist()
    model = kmedians(problem.X, start, tolerance=1e-12, metric=metric, itermax=ITERATIONS)
    return np.array(model.process().get_medians())


def sparsekmeans_iterate(problem: Problem, algorithm: str) -> None:
    import graphblas
    import scipy.sparse
    import sparsekmeans

    # It takes no starting centres, so its seeding is replaced.
    start = graphblas.io.from_scipy_sparse(scipy.sparse.csr_matrix(problem.start))
    model = getattr(sparsekmeans, algorithm)(n_clusters=problem.k, max_iter=ITERATIONS, tol=0)
    model._initialize_centroids = lambda X: start
    model.fit(scipy.sparse.csr_matrix(problem.X))


def e_means(problem: Problem) -> np.ndarray:
    import faiss
    from faiss.contrib.e_means import NumpyEmeans

    X = single(problem.X)
    centres = NumpyEmeans(X.shape[1], problem.k, seed=problem.seed).train(X)[0]
    faiss.knn(X, centres, 1)
    return centres


def faiss_default(problem: Problem) -> np.ndarray:
    import faiss

    X = single(problem.X)
    model = faiss.Kmeans(X.shape[1], problem.k, seed=problem.seed)
    model.train(X)
    model.assign(X)
    return np.asarray(model.centroids)


def superkmeans_default(problem: Problem) -> np.ndarray:
    from superkmeans import SuperKMeans

    X = single(problem.X)
    model = SuperKMeans(problem.k, X.shape[1], seed=problem.seed)
    centres = model.train(X)
    model.assign(X, centres)
    return centres


def mini_batch(problem: Problem) -> np.ndarray:
    from sklearn.cluster import MiniBatchKMeans

    return MiniBatchKMeans(problem.k, random_state=problem.seed).fit(problem.X).cluster_centers_


JOBS: dict[str, dict[str, Contender]] = {
    "iterate": {
        "kmeans_fast": partial(iterate, library="kmeans_fast"),
        "sklearn": partial(iterate, library="sklearn"),
        "faiss": faiss_iterate,
        "superkmeans-sq8": partial(superkmeans_iterate, quantizer="sq8"),
        "superkmeans-rabitq": partial(superkmeans_iterate, quantizer="rabitq"),
        "superkmeans": partial(superkmeans_iterate, quantizer="f32"),
        "intelex": partial(iterate, library="intelex"),
        "sklearn-elkan": elkan,
        "mlpack": mlpack_iterate,
    },
    "manhattan": {
        "kmeans_fast": partial(iterate, library="kmeans_fast"),
        "numpy": numpy_loop,
        "pyclustering": pyclustering_medians,
    },
    "minkowski": {"kmeans_fast": partial(iterate, library="kmeans_fast"), "numpy": numpy_loop},
    "cosine": {
        "kmeans_fast": partial(iterate, library="kmeans_fast"),
        "euclidean": partial(without_options, iterate),
        "faiss": partial(faiss_iterate, spherical=True),
    },
    "trim": {
        "kmeans_fast": partial(iterate, library="kmeans_fast"),
        "untrimmed": partial(without_options, iterate),
    },
    "sparse": {
        "kmeans_fast": partial(iterate, library="kmeans_fast"),
        "sklearn": partial(iterate, library="sklearn"),
        "sparsekmeans": partial(sparsekmeans_iterate, algorithm="LloydKmeans"),
        "sparsekmeans-elkan": partial(sparsekmeans_iterate, algorithm="ElkanKmeans"),
    },
    "default": {
        "kmeans_fast": partial(fit, library="kmeans_fast"),
        "k-means++": partial(fit, library="kmeans_fast", init="k-means++"),
        "e-means": e_means,
        "sklearn": partial(fit, library="sklearn"),
    },
    "picture": {
        "kmeans_fast": partial(fit, library="kmeans_fast"),
        "scikit-learn": partial(fit, library="sklearn"),
        "MiniBatchKMeans": mini_batch,
        "faiss": faiss_default,
        "e-means": e_means,
        "superkmeans": superkmeans_default,
    },
    "seed": {
        "kmeans_fast": kmeans_fast_seed,
        "fastkmeanspp": fastkmeanspp_seed,
        "sklearn": sklearn_seed,
    },
    "predict": {
        "kmeans_fast": partial(predict, library="kmeans_fast"),
        "sklearn": partial(predict, library="sklearn"),
        "faiss": faiss_predict,
    },
}
