"""Fits under size limits: against k-means-constrained, against the free fit, and on hard data.

k-means-constrained needs an older protobuf than other peers do, so it gets an environment of its
own in the cache. It makes one run, where its default is ten.
"""

from __future__ import annotations

import functools
import json
import math
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import kmeans_fast as kf
from kmeans_fast._input import promised_bytes

from .measure import reset_peak, resident_megabytes, timed
from .workloads import CACHE, available

SLACKS = 0, 0.2
# These are the public sets with their k, and the workloads with the rows to draw and their k.
SETS = {"page_blocks": 8, "pendigits": 10, "eeg": 10, "d15112": 20}
SAMPLES = {
    "flights": (20_000, 26), "cities": (50_000, 10), "pixels": (50_000, 8),
    "patches": (10_000, 20), "sift": (5_000, 32),
}  # fmt: skip
LARGE, ROWS, WEIGHTED_ROWS, K = ["blobs", "noise", "patches", "pixels"], 1_000_000, 500_000, 100
PEER = """
import json, sys, time
import numpy as np
from k_means_constrained import KMeansConstrained
X, (k, least, most) = np.load(sys.argv[1]), map(int, sys.argv[2:])
KMeansConstrained(2, size_max=60, n_init=1).fit(X[:100])
model = KMeansConstrained(k, size_min=least, size_max=most, n_init=1, random_state=0)
start = time.perf_counter()
model.fit(X)
seconds = time.perf_counter() - start
print(json.dumps([seconds, float(((X - model.cluster_centers_[model.labels_]) ** 2).sum())]))
"""


@functools.cache
def peer_python() -> Path:
    python = CACHE / "k-means-constrained" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "k-means-constrained"], check=True)
    return python


def limits_for(total: float, k: int, slack: float) -> tuple[int, int]:
    return math.floor(total / k * (1 - slack)), math.ceil(total / k * (1 + slack))


def fit(X: np.ndarray, k: int, slack: float | None, weights: np.ndarray | None = None) -> kf.KMeans:
    """A slack of None stands for no limits."""
    if slack is None:
        return kf.KMeans(k, random_state=0).fit(X, sample_weight=weights)
    least, most = limits_for(len(X) if weights is None else weights.sum(), k, slack)
    model = kf.KMeans(k, size_min=least, size_max=most, random_state=0)
    loads = model.fit(X, sample_weight=weights).cluster_weights_
    assert least <= loads.min() <= loads.max() <= most
    return model


def real_sets(folder: Path) -> Iterator[tuple[str, np.ndarray, int]]:
    for name, k in SETS.items():
        if (path := folder / "sets" / f"{name}.npz").exists():
            yield name, np.load(path)["X"].astype(float), k
        else:
            print(f"skipped {name}: there is no {path}; see --sets")
    for workload in available(list(SAMPLES)):
        X, (n, k) = np.load(workload.path, mmap_mode="r"), SAMPLES[workload.name]
        drawn = np.sort(np.random.default_rng(0).choice(len(X), n, replace=False))
        yield workload.name, X[drawn].astype(float), k


def against_peer(folder: Path) -> None:
    print(f"\n{'':40}{'ours':>9}{'peer':>9}{'speed-up':>10}{'inertia':>9}")
    gains = []
    for name, X, k in real_sets(folder):
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, X)
            for slack in SLACKS:
                numbers = map(str, [k, *limits_for(len(X), k, slack)])
                command = [str(peer_python()), "-c", PEER, file.name, *numbers]
                theirs, inertia = json.loads(subprocess.check_output(command))
                ours, model = timed(functools.partial(fit, X, k, slack), 0.3)
                gains.append(theirs / ours)
                title = f"{name} {len(X):,} x {X.shape[1]}, k={k}, slack {slack:.0%}"
                excess = model.inertia_ / inertia - 1
                print(f"{title:40}{ours:8.3f}s{theirs:8.2f}s{gains[-1]:9.0f}x{excess:+9.2%}")
    if gains:
        print(f"geometric mean {statistics.geometric_mean(gains):.0f}x, worst {min(gains):.0f}x")


def against_free_fit(name: str, X: np.ndarray, slack: float, weights: np.ndarray | None) -> None:
    before = reset_peak()
    fit(X, K, slack, weights)
    megabytes = resident_megabytes("VmHWM") - before
    limited, free = (timed(functools.partial(fit, X, K, s, weights), 0.5)[0] for s in (slack, None))
    title = f"{name} {len(X):,} x {X.shape[1]}, slack {slack:.0%}"
    memory = f"{megabytes:6.0f} of {promised_bytes(X) / 2**20:.0f} MB"
    print(f"{title:44}{limited:7.2f}s{free:7.2f}s{limited / free:7.1f}x{memory}", flush=True)


def run(folder: Path, with_peer: bool) -> None:
    warnings.simplefilter("ignore", kf.ConvergenceWarning)
    if with_peer:
        against_peer(folder)
    print(f"\n{f'k={K}':44}{'limited':>8}{'free':>8}{'ratio':>8}  memory")
    rng = np.random.default_rng(0)
    for workload in available(LARGE):
        X = np.array(np.load(workload.path, mmap_mode="r")[:ROWS])
        against_free_fit(workload.name, X, 0, None)
        weights = rng.lognormal(size=WEIGHTED_ROWS)
        against_free_fit(f"{workload.name}, weighted", X[:WEIGHTED_ROWS], 0.02, weights)
    others: dict[str, Callable[[], np.ndarray]] = {
        "a square": lambda: rng.random((ROWS, 2)),
        "20 distinct rows": lambda: rng.normal(size=(20, 4))[rng.zipf(1.5, ROWS) % 20],
        "a far outlier": lambda: np.vstack([rng.normal(size=(ROWS - 1, 2)), [[1e9, 1e9]]]),
        "all rows equal": lambda: np.ones((ROWS, 2)),
    }
    for name, draw in others.items():
        against_free_fit(name, draw(), 0, None)
