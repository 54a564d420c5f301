"""Many small fits in one call, and the optimum in one column, beside what users would run instead.

Each contender runs in a process of its own, and prints its seconds and its objective.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import kmeans_fast as kf

from .measure import best_openblas_core, timed
from .workloads import workload

GROUPS, EMBEDDINGS, CODES = 2000, 65_536, 256
# Each case has its rows' kind, the columns and k.
GROUP_CASES = [("apart", 4, 4), ("overlapping", 2, 3), ("overlapping", 8, 8), ("skewed", 3, 5)]
COLUMN_KINDS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "uniform": lambda rng, n: rng.random(n),
}


def draw_groups(kind: str, d: int, k: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    sizes, gap = rng.integers(40, 401, GROUPS), 10 if kind == "apart" else 2
    if kind == "skewed":
        return [rng.lognormal(size=(n, d)) for n in sizes]
    return [rng.choice(gap * rng.normal(size=(k, d)), n) + rng.normal(size=(n, d)) for n in sizes]


def groups(contender: str, kind: str, d: int, k: int) -> tuple[float, float]:
    def fit(parts: list[np.ndarray]) -> list[Any]:
        if contender != "sklearn":
            return kf.fit_many(parts, k, effort=contender, random_state=0)
        from sklearn.cluster import KMeans

        return [KMeans(k, random_state=0).fit(X) for X in parts]

    parts = draw_groups(kind, d, k)
    fit(parts[:50])
    seconds, models = timed(lambda: fit(parts))
    return seconds, sum(model.inertia_ for model in models)


def codebooks(contender: str, count: int) -> tuple[float, float]:
    """Both sides train on all the rows and encode them. The objective is the mean squared error."""

    def encode(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if contender == "faiss":
            import faiss

            quantiser = faiss.ProductQuantizer(X.shape[1], count, 8)
            quantiser.cp.min_points_per_centroid = 1  # This silences a warning in the warm-up.
            quantiser.train(X)
            return faiss.vector_to_array(quantiser.centroids), quantiser.compute_codes(X)
        parts = X.reshape(len(X), count, -1).swapaxes(0, 1)
        models = kf.fit_many(parts, CODES, effort=contender, random_state=0)
        codes = np.array([model.labels_ for model in models], np.uint8).T.copy()
        return np.array([model.cluster_centers_ for model in models]), codes

    rows = np.load(workload("sentences-256").path, mmap_mode="r")
    X = rows[np.sort(np.random.default_rng(0).choice(len(rows), EMBEDDINGS, replace=False))]
    encode(X[:512])
    seconds, (centres, codes) = timed(lambda: encode(X))
    decoded = centres.reshape(count, CODES, -1)[np.arange(count), codes].reshape(X.shape)
    return seconds, float(np.square(X - decoded).sum(dtype=np.float64)) / len(X)


def column(contender: str, kind: str, n: int, k: int) -> tuple[float, float]:
    def fit(x: np.ndarray) -> Any:
        if contender != "ckmeans":
            return kf.KMeans(k, effort=contender, random_state=0).fit(x[:, None])
        import ckmeans

        return ckmeans.ckmeans(x, k)

    x = COLUMN_KINDS[kind](np.random.default_rng(0), n)
    fit(x[:1000])
    seconds, found = timed(lambda: fit(x), 0.3)
    if contender != "ckmeans":
        return seconds, found.inertia_
    return seconds, sum(len(cluster) * float(np.var(cluster)) for cluster in found)


def measured(*request: str | int) -> tuple[float, float]:
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    printed = subprocess.check_output(
        [sys.executable, "-m", "bench.many", json.dumps(request)],
        env=environment | best_openblas_core(),
    )
    seconds, objective = json.loads(printed)
    return seconds, objective


def race(name: str, job: str, peer: str, efforts: list[str], *case: str | int) -> float:
    """Prints one line, and returns the speed-up at the first effort."""
    theirs, their_objective = measured(job, peer, *case)
    line, ratios = f"{name:34} {peer} {1e3 * theirs:9.2f} ms", []
    for effort in efforts:
        ours, objective = measured(job, effort, *case)
        ratios.append(theirs / ours)
        excess = objective / their_objective - 1
        shown = f"{excess:+.1e}" if job == "column" else f"{excess:+.2%}"
        line += f" | {effort} {1e3 * ours:8.2f} ms {ratios[-1]:5.1f}x, objective {shown}"
    print(line, flush=True)
    return ratios[0]


def run(suite: str) -> None:
    if suite == "groups":
        for kind, d, k in GROUP_CASES:
            race(f"{kind}, {d} columns, k={k}", "groups", "sklearn", ["auto", "low"], kind, d, k)
    elif suite == "codebooks":
        for count in (32, 64):
            race(f"{count} codebooks", "codebooks", "faiss", ["low", "auto"], count)
    else:
        shapes = [(10**power, k) for power in range(3, 7) for k in (2, 7, 32, 255)]
        kinds, ratios = list(COLUMN_KINDS), []
        for at, (n, k) in enumerate(shapes):
            kind = kinds[at % len(kinds)]
            ratios.append(race(f"{n:,} {kind}, k={k}", "column", "ckmeans", ["auto"], kind, n, k))
        print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job, *arguments = json.loads(sys.argv[1])
    jobs: dict[str, Callable[..., Any]] = {
        "groups": groups,
        "codebooks": codebooks,
        "column": column,
    }
    print(json.dumps(jobs[job](*arguments)))
