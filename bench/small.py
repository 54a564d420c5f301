"""Calls so small that overhead is all there is."""

from __future__ import annotations

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial

from .contenders import estimator


def median_seconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=50, repeat=9)) / 50


def import_seconds() -> float:
    """Finding the package first leaves out an editable install's check for changes."""
    code = (
        "import importlib.util, numpy, time; importlib.util.find_spec('kmeans_fast'); "
        "start = time.perf_counter(); import kmeans_fast; print(time.perf_counter() - start)"
    )
    command = [sys.executable, "-c", code]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(5))


def run() -> None:
    from sklearn.datasets import load_iris

    X = load_iris().data
    times: dict[str, list[float]] = {}
    for library in ("kmeans_fast", "sklearn"):
        KMeans = estimator(library)
        calls = {
            "iris, k-means++": partial(KMeans(3, init="k-means++", random_state=0).fit, X),
            "iris, defaults": partial(KMeans(3, random_state=0).fit, X),
            "predict one row": partial(KMeans(3, random_state=0).fit(X).predict, X[:1]),
        }
        for name, call in calls.items():
            times.setdefault(name, []).append(median_seconds(call))
    for name, (ours, theirs) in times.items():
        print(
            f"{name:18} {1e6 * ours:5.0f} us, sklearn {1e6 * theirs:5.0f} us, {theirs / ours:.1f}x"
        )
    print(f"import after NumPy {1e3 * import_seconds():.0f} ms")
