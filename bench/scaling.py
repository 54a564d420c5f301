"""How time and memory grow with threads and rows."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np

import kmeans_fast as kf

from .measure import Trial, measure
from .workloads import Workload, gaussian_blobs


def run(workloads: list[Workload]) -> None:
    most = kf.info()["threads"]
    for workload in workloads:
        trials = {
            threads: Trial(
                "iterate", "kmeans_fast", str(workload.path), workload.k,
                options={"n_threads": threads},
            )
            for threads in sorted({most, *(2**i for i in range(most.bit_length()))})
        }  # fmt: skip
        seconds = {threads: measure(trial).seconds for threads, trial in trials.items()}
        gains = ", ".join(f"{t} threads {seconds[1] / s:.2f}x" for t, s in seconds.items() if t > 1)
        print(f"{workload.name:12} 1 thread {seconds[1]:.3f} s, {gains}", flush=True)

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
