"""How often the default finds the true clusters, or the proven optimum, on small public sets."""

from __future__ import annotations

import csv
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import kmeans_fast as kf

from .contenders import estimator
from .measure import timed
from .workloads import gaussian_blobs

LABELLED = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "dim32", "birch1", "birch2"]


def fitted(library: str, X: np.ndarray, k: int, seed: int, **params: Any) -> tuple[Any, float]:
    if library == "bkmeans":
        from bkmeans import BKMeans as KMeans
    else:
        KMeans = estimator(library)
    start = time.perf_counter()
    model = KMeans(n_clusters=k, random_state=seed, **params).fit(X)
    return model, time.perf_counter() - start


def finds_all(centres: np.ndarray, truth: np.ndarray) -> bool:
    """Whether the centroid index is 0: every centre is nearest to one on the other side."""
    distances = kf.KMeans.from_centers(centres).transform(truth)
    return all(len(set(distances.argmin(axis))) == len(truth) for axis in (0, 1))


def true_clusters(folder: Path, libraries: list[str], seeds: int) -> None:
    print("runs that find every true cluster, and mean time")
    for name in LABELLED:
        data = np.load(folder / "sets" / f"{name}.npz")
        X, truth, line = data["X"].astype(np.float64), data["label_means"], f"  {name:10}"
        for library in libraries:
            fitted(library, X[:: len(X) // 500], 3, 0)
            runs = [fitted(library, X, len(truth), seed) for seed in range(seeds)]
            found = sum(finds_all(model.cluster_centers_, truth) for model, _ in runs)
            line += f"  {library} {found:2}/{seeds} {1e3 * np.mean([t for _, t in runs]):7.1f} ms"
        print(line, flush=True)


def optima(folder: Path, libraries: list[str], seeds: int) -> None:
    with (folder / "optima.csv").open() as file:
        cases = [
            (np.load(folder / "sets" / f"{row['dataset']}.npz")["X"].astype(np.float64),
             int(row["k"]), float(row["inertia"]))
            for row in csv.DictReader(file)
        ]  # fmt: skip
    for library in libraries:
        gaps, best = (
            np.array([
                fitted(library, X, k, seed, **params)[0].inertia_ / optimum - 1
                for X, k, optimum in cases for seed in range(count)
            ])
            for params, count in (({}, seeds), ({"n_init": 20}, max(1, seeds // 10)))
        )  # fmt: skip
        print(
            f"{library:12} mean gap to the optimum {gaps.mean():.3%}; "
            f"with n_init=20, optimal in {(best < 2e-5).mean():.0%}",
            flush=True,
        )


def outliers(folder: Path, seeds: int) -> None:
    data = np.load(folder / "sets" / "s1.npz")
    X, truth = data["X"].astype(np.float64), data["label_means"]
    middle, width = (X.max(axis=0) + X.min(axis=0)) / 2, np.ptp(X, axis=0)
    settings: list[dict[str, Any]] = [{}, {"init": "k-means++", "n_init": 10}]
    for params in settings:
        found = 0
        for seed in range(seeds):
            noise = middle + 10 * width * np.random.default_rng(seed).uniform(-0.5, 0.5, (100, 2))
            model = kf.KMeans(15, trim=0.02, random_state=seed, **params).fit(np.vstack([X, noise]))
            found += finds_all(model.cluster_centers_, truth)
        rows = np.vstack([X, noise])
        trimmed, plain = (
            timed(partial(kf.KMeans(15, trim=trim, random_state=0, **params).fit, rows))[0]
            for trim in (0.02, 0)
        )
        print(
            f"s1 with 2% outliers, trim=0.02, {params or 'defaults'}: {found}/{seeds}, in "
            f"{trimmed / plain:.1f} times the time without trim"
        )


def small_far_clusters(seeds: int) -> None:
    found = 0
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        far = 30 * rng.standard_normal((5, 16))
        strays = far.repeat(20, axis=0) + rng.standard_normal((100, 16))
        model = kf.KMeans(25, random_state=seed)
        model.fit(np.vstack([gaussian_blobs(2_000_000, 16, 20, 1, seed), strays]))
        sizes = np.sort(model.cluster_sizes_)
        found += bool((sizes[:5] == 20).all() and (abs(sizes[5:] - 100_000) < 2000).all())
    print(f"2 million rows in 20 blobs and 5 far clusters of 20 rows: all 25 in {found}/{seeds}")


def run(folder: Path, peers: list[str], seeds: int) -> None:
    if not (folder / "optima.csv").exists():
        raise SystemExit(f"{folder} lacks the public sets; docs/benchmarks.md describes them")
    warnings.simplefilter("ignore")
    true_clusters(folder, ["kmeans_fast", *peers], seeds)
    optima(folder, ["kmeans_fast", *peers], seeds)
    outliers(folder, seeds)
    small_far_clusters(3)
