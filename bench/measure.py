"""Times one library on one problem, in a process of its own."""

from __future__ import annotations

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .contenders import JOBS, Problem

# Quick calls are repeated for this long, and the median counts. A quick library makes more calls
# than a slow one, and the least time would improve with their number.
REPEAT_SECONDS = 1.0


@dataclass
class Trial:
    job: str
    contender: str
    path: str
    k: int
    weighted: bool = False
    seeds: int = 1
    limit: float = 0  # seconds a call may take; 0 for no limit
    options: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Timing:
    seconds: float = float("nan")
    calls: int = 0
    iterations: float | None = None  # the mean over the seeds, where the library tells
    inertia: float | None = None
    megabytes: float | None = None
    blas: str = ""
    stopped: bool = False  # at the limit, which `seconds` then holds
    skipped: str = ""


def best_openblas_core() -> dict[str, str]:
    """Some OpenBLAS builds take a CPU newer than themselves for an old one."""
    import kmeans_fast as kf

    supported = kf.info()["instruction_sets"]
    core = "SkylakeX" if "avx512" in supported else "Haswell" if "avx2" in supported else ""
    return {"OPENBLAS_CORETYPE": core} if core else {}


def measure(trial: Trial) -> Timing:
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    child = subprocess.run(
        [sys.executable, "-m", "bench.measure", json.dumps(asdict(trial))],
        env=environment | best_openblas_core() | trial.environment,
        capture_output=True,
        text=True,
    )
    if child.returncode == -signal.SIGALRM:
        return Timing(trial.limit, stopped=True)
    if child.returncode:
        reason = child.stderr.strip().splitlines() or [f"exit status {child.returncode}"]
        return Timing(skipped=reason[-1][:80])
    return Timing(**json.loads(child.stdout.splitlines()[-1]))


def resident_megabytes(which: str) -> float:
    found = re.search(rf"{which}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")


def timed(call: Callable[[], Any], repeat_for: float = REPEAT_SECONDS) -> tuple[float, Any]:
    """The median time of the calls that it makes in this process, and the last one's result."""
    times, total = [], 0.0
    while total <= repeat_for:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return statistics.median(times), result


def reset_peak() -> float:
    """Returns the megabytes now resident."""
    Path("/proc/self/clear_refs").write_text("5")
    return resident_megabytes("VmRSS")


def load(path: str) -> Any:
    if path.endswith(".npy"):
        return np.load(path)
    import scipy.sparse

    return scipy.sparse.load_npz(path)


def run_here(trial: Trial) -> Timing:
    import threadpoolctl

    warnings.simplefilter("ignore")
    contender, X = JOBS[trial.job][trial.contender], load(trial.path)
    weights = np.random.default_rng(1).uniform(0.5, 2, X.shape[0]) if trial.weighted else None
    problem = Problem(X, trial.k, 0, weights, trial.options)
    if trial.job == "predict":
        contender(problem)
    else:
        contender(Problem(X[:4096], min(trial.k, 16), options=trial.options))

    on_linux = sys.platform == "linux"
    if on_linux:
        before = reset_peak()
    timing, times, found = Timing(), [], []
    for problem.seed in range(trial.seeds):
        repeats: list[float] = []
        while sum(repeats) < REPEAT_SECONDS / trial.seeds:
            signal.setitimer(signal.ITIMER_REAL, trial.limit)
            start = time.perf_counter()
            outcome = contender(problem)
            repeats.append(time.perf_counter() - start)
            signal.setitimer(signal.ITIMER_REAL, 0)
            if on_linux and timing.megabytes is None:
                timing.megabytes = resident_megabytes("VmHWM") - before
        times.append(statistics.median(repeats))
        timing.calls += len(repeats)
        found.append(outcome)

    timing.seconds = statistics.mean(times)
    if counts := [o.iterations for o in found if o.iterations is not None]:
        timing.iterations = statistics.fmean(counts)
    libraries = threadpoolctl.threadpool_info()
    timing.blas = "/".join(sorted({i["architecture"] for i in libraries if "architecture" in i}))
    if found[0].centres is not None:
        from kmeans_fast import KMeans

        models = [KMeans.from_centers(o.centres, **trial.options) for o in found]
        timing.inertia = statistics.mean(-m.score(X, sample_weight=weights) for m in models)
    return timing


if __name__ == "__main__":
    print("\n" + json.dumps(asdict(run_here(Trial(**json.loads(sys.argv[1]))))))
