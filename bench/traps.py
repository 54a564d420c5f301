"""The default fit's inertia on random problems, over the lowest that any peer reaches."""

from __future__ import annotations

import json
import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import kmeans_fast as kf

from . import contenders
from .problems import Problem, draw_problem, one_population, separated_clusters
from .workloads import CACHE


def as_peers_see(problem: Problem) -> Any:
    """The peers have no cosine, so they get unit rows."""
    from sklearn.preprocessing import normalize

    return normalize(problem.X) if problem.metric == "cosine" else problem.X


def dense(X: Any) -> np.ndarray:
    return X.toarray() if scipy.sparse.issparse(X) else X


def sklearn_restarts(problem: Problem) -> np.ndarray:
    model = contenders.estimator("sklearn")(problem.k, n_init=10, random_state=0)
    return model.fit(as_peers_see(problem), sample_weight=problem.weights).cluster_centers_


def breathing(problem: Problem) -> np.ndarray:
    from bkmeans import BKMeans

    model = BKMeans(n_clusters=problem.k, random_state=0)
    return model.fit(dense(as_peers_see(problem)), sample_weight=problem.weights).cluster_centers_


def e_means(problem: Problem) -> np.ndarray:
    """It takes no weights."""
    return contenders.e_means(contenders.Problem(dense(as_peers_see(problem)), problem.k))


def lloyd_from_the_truth(problem: Problem) -> np.ndarray:
    if problem.labels is None or len(np.unique(problem.labels)) < problem.k:
        raise ValueError("the problem does not have k true clusters")
    X = as_peers_see(problem)
    means = np.array([X[problem.labels == j].mean(axis=0) for j in range(problem.k)])
    model = kf.KMeans(problem.k, init=means, tol=0, metric=problem.metric)
    return model.fit(problem.X, sample_weight=problem.weights).cluster_centers_


PEERS: dict[str, Callable[[Problem], np.ndarray]] = {
    "scikit-learn": sklearn_restarts,
    "bkmeans": breathing,
    "e-means": e_means,
    "true means": lloyd_from_the_truth,
}


def run_peers(problem: Problem) -> dict[str, float]:
    """The inertia of each peer that accepts the problem."""
    found = {}
    for name, peer in PEERS.items():
        try:
            centres = peer(problem)
        except ValueError:
            continue
        if problem.metric == "cosine":
            centres = centres[centres.any(axis=1)]
        model = kf.KMeans.from_centers(centres, metric=problem.metric)
        found[name] = -model.score(problem.X, sample_weight=problem.weights)
    return found


def references(problem: Problem, seed: int, number: int) -> dict[str, float]:
    """The peers are slow, so their results are kept in the cache."""
    path = CACHE / "traps" / f"{seed}-{number}.json"
    kept = json.loads(path.read_text()) if path.exists() else {}
    if str(problem) not in kept:
        kept = {str(problem): run_peers(problem)}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(kept))
    return kept[str(problem)]


def run(seed: int, draws: int) -> None:
    warnings.simplefilter("ignore")
    excesses, times = [], []
    for number in range(draws):
        problem = draw_problem(seed, number)
        peer, least = min(references(problem, seed, number).items(), key=lambda pair: pair[1])
        model = kf.KMeans(problem.k, metric=problem.metric, random_state=number)
        start = time.perf_counter()
        model.fit(problem.X, sample_weight=problem.weights)
        times.append(time.perf_counter() - start)
        # With no more distinct rows than clusters, both sides reach 0 but for rounding.
        rounding = 1e-12 * problem.X.shape[0]
        excesses.append((model.inertia_ + rounding) / (least + rounding) - 1)
        print(f"{number:3} {excesses[-1]:+8.2%} {peer:12} {1e3 * times[-1]:7.1f} ms  {problem}")
    print(
        f"within 0.5% of the best peer in {sum(e <= 0.005 for e in excesses)} of {draws}; "
        f"worst {max(excesses):+.2%}, mean {statistics.mean(excesses):+.2%}, "
        f"median {statistics.median(excesses):+.2%}; "
        f"geometric mean time {1e3 * statistics.geometric_mean(times):.2f} ms"
    )


def choices(seed: int, draws: int) -> None:
    """How often `choose_k` finds the true k. Half of the single populations are standardised."""
    for kind in (separated_clusters, one_population):
        right = 0
        for number in range(draws):
            problem = kind(np.random.default_rng([seed, number]))
            scaled = problem.k == 1 and number % 2 == 1
            choice = kf.choose_k(problem.X, standardize=scaled, random_state=number)
            right += choice.best_k == problem.k
            if choice.best_k != problem.k:
                print(f"{number:3} {problem}: {choice.reason}", flush=True)
        print(f"{kind.__name__.replace('_', ' ')}: right in {right} of {draws}", flush=True)
