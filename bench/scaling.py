"""How time and memory grow with threads and rows."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import kmeans_fast as kf

from .contenders import Problem, iterate
from .measure import Trial, measure, timed
from .workloads import Workload, gaussian_blobs


def ceiling(threads: int) -> float:
    """The gain from threads that share nothing and stay in their caches. Two threads on one core,
    and a clock that slows under load, keep it under their number."""
    X = np.random.default_rng(0).standard_normal((16_384, 64), dtype=np.float32)
    model = kf.KMeans.from_centers(X[:4096], n_threads=1)

    def work(_: int = 0) -> None:
        for _ in range(4):
            model.predict(X)

    with ThreadPoolExecutor(threads) as pool:
        together = timed(lambda: list(pool.map(work, range(threads))), 0.5)[0]
    return threads * timed(work, 0.5)[0] / together


def threads(workloads: Iterable[Workload], with_peer: bool) -> None:
    import sklearn.cluster  # noqa: F401  threadpoolctl limits only what is loaded.
    from threadpoolctl import threadpool_limits

    most = kf.info()["threads"]
    print(f"independent calls on {most} threads: {ceiling(most):.1f}x", flush=True)
    counts = sorted({most, *(2**i for i in range(most.bit_length()))})
    for workload in workloads:
        problem = Problem(workload.rows(), workload.k)
        for library in ["kmeans_fast"] + ["sklearn"] * with_peer:
            seconds = {}
            for count in counts:
                with threadpool_limits(count):
                    seconds[count] = timed(partial(iterate, problem, library), 0.4)[0]
            gains = "".join(f"{t:4}: {seconds[1] / s:5.2f}x" for t, s in seconds.items() if t > 1)
            print(f"{workload.name:12} {library:12} 1: {seconds[1]:6.3f} s{gains}", flush=True)


def rows() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.npy"
        for millions in (2, 6, 20):
            np.save(path, gaussian_blobs(millions * 10**6, 16, 100).astype(np.float32))
            timing = measure(Trial("iterate", "kmeans_fast", str(path), 100))
            print(
                f"blobs, {millions:2} million x 16 float32: {timing.seconds / millions:.3f} s and "
                f"{(timing.megabytes or 0) / millions:.0f} MB a million rows",
                flush=True,
            )
