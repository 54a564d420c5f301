"""Silhouettes, and the choice of k."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

import kmeans_fast as kf

from .compare import summarise
from .measure import reset_peak, resident_megabytes, timed
from .quality import LABELLED
from .workloads import gaussian_blobs, workload

ROWS = 30_000


def labelled(
    X: np.ndarray, n: int, k: int, metric: str = "euclidean"
) -> tuple[np.ndarray, np.ndarray]:
    if n < len(X):
        X = X[np.random.default_rng(0).choice(len(X), n, replace=False)]
    return X, kf.KMeans(k, metric=metric, random_state=0).fit_predict(X)


def public_set(folder: Path, name: str) -> np.lib.npyio.NpzFile:
    return np.load(folder / "sets" / f"{name}.npz")


def side_by_side(name: str, k: int, metric: str = "euclidean") -> float:
    from sklearn.metrics import silhouette_score

    X, labels = labelled(workload(name).rows(), ROWS, k, metric)
    ours, score = timed(partial(kf.silhouette_score, X, labels, metric=metric))
    theirs, expected = timed(partial(silhouette_score, X, labels, metric=metric))
    print(
        f"{name:8} k={k:<4}{metric:10} {ours:.3f} s, sklearn {theirs:.2f} s, {theirs / ours:.0f}x; "
        f"scores differ by {abs(score - expected):.0e}",
        flush=True,
    )
    return theirs / ours


def silhouettes(folder: Path) -> None:
    cases = {"flights": 8, "blobs": 100, "pixels": 16, "sift": 64}
    ratios = {name: side_by_side(name, k) for name, k in cases.items()}
    summarise(f"sklearn on {ROWS:,} rows", ratios)
    side_by_side("flights", 8, "manhattan")
    for d, k, metric in ((16, 100, "euclidean"), (10, 8, "manhattan")):
        X, labels = labelled(gaussian_blobs(10**6, d, k), 10**6, k, metric)
        before = reset_peak()
        seconds, _ = timed(partial(kf.silhouette_score, X, labels, metric=metric), 0)
        peak = resident_megabytes("VmHWM") - before
        print(f"exact, a million blobs x {d}, k={k}, {metric}: {seconds:.2f} s, {peak:.0f} MB")
    for name, k in (("blobs", 100), ("noise", 64)):
        rng = np.random.default_rng(0)
        X = (
            gaussian_blobs(10**7, 16, k)
            if name == "blobs"
            else rng.standard_normal((10**7, 32), np.float32)
        )
        labels = kf.KMeans(k, max_iter=5, random_state=0).fit_predict(X)
        seconds, found = timed(partial(kf.estimate_silhouette, X, labels, random_state=0))
        print(f"estimate, ten million rows of {name}: {seconds:.2f} s, {found}", flush=True)
    coverage("flights", workload("flights").rows(), 8)
    for name, k in (("unbalance", 8), ("eeg", 2), ("eeg", 8)):
        coverage(name, public_set(folder, name)["X"].astype(np.float64), k)


def coverage(name: str, X: np.ndarray, k: int, trials: int = 300) -> None:
    X, labels = labelled(X, 20_000, k)
    exact = kf.silhouette_score(X, labels)
    for precision in (0.005, 0.02):
        found = [
            kf.estimate_silhouette(X, labels, precision=precision, random_state=seed)
            for seed in range(trials)
        ]
        covered = sum(e.low - 1e-12 <= exact <= e.high + 1e-12 for e in found) / trials
        print(
            f"{name} {len(X):,} rows, k={k}, +-{precision}: covers in {covered:.1%} of {trials} "
            f"seeds, scoring {np.mean([e.n_scored for e in found]):.0f} rows",
            flush=True,
        )


def choices(folder: Path) -> None:
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    for name in LABELLED[:9]:
        data = public_set(folder, name)
        k = len(data["label_means"])
        found = kf.choose_k(data["X"], range(1, round(1.5 * k) + 1), random_state=0)
        print(
            f"{name:10} true k {k:2}, best {found.best_k:2}, elbow {found.elbow_k}, "
            f"silhouette {found.silhouette_k}"
        )
    right = 0
    for seed in range(100, 140):
        rng = np.random.default_rng(seed)
        k, d, n = (
            int(rng.integers(2, 31)),
            int(rng.integers(4, 41)),
            int(rng.integers(1000, 20_000)),
        )
        X = gaussian_blobs(n, d, k, rng.uniform(0.5, 2), seed)
        right += kf.choose_k(X, range(1, round(1.5 * k) + 1), random_state=0).best_k == k
    print(f"generated blobs of 4 to 40 columns, with k from 2 to 30: right on {right} of 40")

    def loop() -> None:
        for k in range(1, 21):
            labels = KMeans(k, random_state=0).fit_predict(X)
            if k > 1:
                silhouette_score(X, labels, sample_size=10_000, random_state=0)

    X = workload("flights").rows()
    ours, theirs = timed(partial(kf.choose_k, X, random_state=0))[0], timed(loop)[0]
    print(f"flights, k from 1 to 20: {ours:.2f} s, sklearn {theirs:.1f} s, {theirs / ours:.1f}x")
