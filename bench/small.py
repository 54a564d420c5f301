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


def race(name: str, our_call: Callable[[], object], their_call: Callable[[], object]) -> str:
    ours, theirs = median_seconds(our_call), median_seconds(their_call)
    return f"{name:18} {1e6 * ours:5.0f} us, sklearn {1e6 * theirs:5.0f} us, {theirs / ours:.1f}x"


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
    libraries = [estimator(library) for library in ("kmeans_fast", "sklearn")]
    for name, params in (("iris, k-means++", {"init": "k-means++"}), ("iris, defaults", {})):
        ours, theirs = (KMeans(3, random_state=0, **params) for KMeans in libraries)
        line = race(name, partial(ours.fit, X), partial(theirs.fit, X))
        print(f"{line}; iterations {ours.n_iter_}, sklearn {theirs.n_iter_}")
    print(race("predict one row", partial(ours.predict, X[:1]), partial(theirs.predict, X[:1])))
    print(f"import after NumPy {1e3 * import_seconds():.0f} ms")
