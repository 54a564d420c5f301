"""How each library does each job, at its best and on the same work."""

from __future__ import annotations

import copy
import importlib
import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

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


class Outcome(NamedTuple):
    centres: Any = None  # None where the job makes none
    iterations: int | None = None  # those really done, or None where the library does not tell


Contender = Callable[[Problem], Outcome]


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


def fit(problem: Problem, library: str, **params: Any) -> Outcome:
    if library == "kmeans_fast":
        params |= problem.options
    model = estimator(library)(problem.k, random_state=problem.seed, **params)
    model.fit(problem.X, sample_weight=problem.weights)
    return Outcome(model.cluster_centers_, model.n_iter_)


def iterate(problem: Problem, library: str, **params: Any) -> Outcome:
    return fit(problem, library, init=problem.start, n_init=1, max_iter=ITERATIONS, tol=0, **params)


def without_options(job: Callable[..., Outcome], problem: Problem) -> Outcome:
    plain = copy.copy(problem)
    plain.options = {}
    return job(plain, "kmeans_fast")


def elkan(problem: Problem) -> Outcome:
    if len(problem.X) * problem.k * problem.X.itemsize > 4e9:
        raise MemoryError("its bounds need over 4 GB")
    return iterate(problem, "sklearn", algorithm="elkan")


def faiss_iterate(problem: Problem, **params: Any) -> Outcome:
    import faiss

    X = single(problem.X)
    every_row = {"max_points_per_centroid": len(X), "min_points_per_centroid": 1}
    model = faiss.Kmeans(X.shape[1], problem.k, niter=ITERATIONS, **every_row, **params)
    weights = None if problem.weights is None else single(problem.weights)
    model.train(X, weights=weights, init_centroids=single(problem.start))
    model.assign(X)
    return Outcome(np.asarray(model.centroids), len(model.iteration_stats or []))


def superkmeans_iterate(problem: Problem, quantizer: str) -> Outcome:
    """It takes no starting centres, and draws random rows as `Problem` does."""
    from superkmeans import SuperKMeans

    X = single(problem.X)
    model = SuperKMeans(
        problem.k, X.shape[1], hierarchical=False, quantizer=quantizer, iters=ITERATIONS,
        sampling_fraction=1.0, max_points_per_cluster=len(X), early_termination=False,
    )  # fmt: skip
    centres = model.train(X)
    model.assign_training_points(X, centres)
    return Outcome(centres, len(model.iteration_stats))


def with_printed_text(call: Callable[[], Any]) -> tuple[Any, str]:
    """A call's result, and what it wrote to standard output, even from C++."""
    with tempfile.TemporaryFile("w+") as log:
        standard_output = os.dup(1)
        os.dup2(log.fileno(), 1)
        try:
            result = call()
        finally:
            os.dup2(standard_output, 1)
            os.close(standard_output)
        log.seek(0)
        return result, log.read()


def mlpack_iterate(problem: Problem) -> Outcome:
    """It tells its iterations only in its log."""
    import mlpack

    call = partial(
        mlpack.kmeans,
        clusters=problem.k,
        input_=problem.X,
        initial_centroids=problem.start.astype(np.float64),
        algorithm="pelleg-moore" if problem.X.shape[1] <= 4 else "hamerly",
        max_iterations=ITERATIONS,
        labels_only=True,
        verbose=True,
    )
    result, log = with_printed_text(call)
    told = re.search(r"(\d+) iterations", log)
    return Outcome(result["centroid"], int(told[1]) if told else None)


def kmeans_fast_seed(problem: Problem) -> Outcome:
    from kmeans_fast import kmeans_plusplus

    return Outcome(kmeans_plusplus(problem.X, problem.k, random_state=problem.seed)[0])


def sklearn_seed(problem: Problem) -> Outcome:
    from sklearn.cluster import kmeans_plusplus

    return Outcome(kmeans_plusplus(problem.X, problem.k, random_state=problem.seed)[0])


def fastkmeanspp_seed(problem: Problem) -> Outcome:
    from fastkmeanspp import KMeans

    return Outcome(KMeans(problem.k, random_state=problem.seed)._init_centroids(single(problem.X)))


def fitted_centres(problem: Problem) -> np.ndarray:
    if "centres" not in vars(problem):
        outcome = fit(problem, "kmeans_fast", init=problem.start, max_iter=2)
        vars(problem)["centres"] = outcome.centres
    return vars(problem)["centres"]


def predict(problem: Problem, library: str) -> Outcome:
    if "model" not in vars(problem):  # The warm-up makes it, untimed.
        centres = fitted_centres(problem)
        model = estimator(library)(problem.k, init=centres, n_init=1, max_iter=1)
        vars(problem)["model"] = model.fit(centres)
    vars(problem)["model"].predict(problem.X)
    return Outcome()


def faiss_predict(problem: Problem) -> Outcome:
    import faiss

    index = faiss.IndexFlatL2(problem.X.shape[1])
    index.add(single(fitted_centres(problem)))
    index.search(single(problem.X), 1)
    return Outcome()


def numpy_loop(problem: Problem) -> Outcome:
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
    return Outcome(centres, ITERATIONS)


def pyclustering_medians(problem: Problem) -> Outcome:
    from pyclustering.cluster.kmedians import kmedians
    from pyclustering.utils.metric import distance_metric, type_metric

    metric = distance_metric(type_metric.MANHATTAN)
    start = problem.start.tolist()
    model = kmedians(problem.X, start, tolerance=1e-12, metric=metric, itermax=ITERATIONS)
    return Outcome(np.array(model.process().get_medians()))


def sparsekmeans_iterate(problem: Problem, algorithm: str) -> Outcome:
    import graphblas
    import scipy.sparse
    import sparsekmeans

    # It takes no starting centres, so its seeding is replaced.
    start = graphblas.io.from_scipy_sparse(scipy.sparse.csr_matrix(problem.start))
    model = getattr(sparsekmeans, algorithm)(n_clusters=problem.k, max_iter=ITERATIONS, tol=0)
    model._initialize_centroids = lambda X: start
    # It keeps no count of its iterations, but assigns the rows once in each.
    assign, iterations = model._assign_cluster, 0

    def counted_assign(X: Any) -> None:
        nonlocal iterations
        iterations += 1
        assign(X)

    model._assign_cluster = counted_assign
    model.fit(scipy.sparse.csr_matrix(problem.X))
    return Outcome(iterations=iterations)


def e_means(problem: Problem) -> np.ndarray:
    import faiss
    from faiss.contrib.e_means import NumpyEmeans

    X = single(problem.X)
    centres = NumpyEmeans(X.shape[1], problem.k, seed=problem.seed).train(X)[0]
    faiss.knn(X, centres, 1)
    return centres


def e_means_default(problem: Problem) -> Outcome:
    return Outcome(e_means(problem))


def faiss_default(problem: Problem) -> Outcome:
    import faiss

    X = single(problem.X)
    model = faiss.Kmeans(X.shape[1], problem.k, seed=problem.seed)
    model.train(X)
    model.assign(X)
    return Outcome(np.asarray(model.centroids), len(model.iteration_stats or []))


def superkmeans_default(problem: Problem) -> Outcome:
    from superkmeans import SuperKMeans

    X = single(problem.X)
    model = SuperKMeans(problem.k, X.shape[1], seed=problem.seed)
    centres = model.train(X)
    model.assign(X, centres)
    # Its hierarchical mode, the default for many rows, has no single count of iterations.
    return Outcome(centres, len(model.iteration_stats) or None)


def superkmeans_hierarchy(problem: Problem) -> Outcome:
    """It labels the rows in its fastest way, which is approximate."""
    from superkmeans import SuperKMeans

    X = single(problem.X)
    model = SuperKMeans(problem.k, X.shape[1], hierarchical=problem.k > 16, seed=problem.seed)
    centres = model.train(X)
    model.assign_training_points(X, centres)
    return Outcome(centres)


def rabitqlib_default(problem: Problem, name: str) -> Outcome:
    """Training ends with approximate labels. The graph needs more centres than its degree."""
    import rabitqlib

    X = single(problem.X)
    model = getattr(rabitqlib, name)(X.shape[1], max(problem.k, 33), seed=problem.seed)
    model.train(X)
    return Outcome(model.centroids, len(model.obj))


def mini_batch(problem: Problem, module: str = "sklearn.cluster") -> Outcome:
    MiniBatchKMeans = importlib.import_module(module).MiniBatchKMeans
    model = MiniBatchKMeans(problem.k, random_state=problem.seed).fit(problem.X)
    return Outcome(model.cluster_centers_, model.n_iter_)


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
        "e-means": e_means_default,
        "sklearn": partial(fit, library="sklearn"),
    },
    "minibatch": {
        "kmeans_fast": partial(mini_batch, module="kmeans_fast.sklearn"),
        "sklearn": mini_batch,
    },
    "embeddings": {
        "kmeans_fast": partial(fit, library="kmeans_fast"),
        "e-means": e_means_default,
        "superkmeans": superkmeans_hierarchy,
        "rabitqlib-graph": partial(rabitqlib_default, name="QGKMeans"),
        "rabitqlib": partial(rabitqlib_default, name="RaBitQKMeans"),
    },
    "picture": {
        "kmeans_fast": partial(fit, library="kmeans_fast"),
        "scikit-learn": partial(fit, library="sklearn"),
        "MiniBatchKMeans": mini_batch,
        "faiss": faiss_default,
        "e-means": e_means_default,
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
