"""Other metrics, trimming and sparse input: 20 iterations from the same start."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .compare import US, compare
from .contenders import JOBS
from .measure import Trial
from .workloads import CACHE, available

# The peers take minutes to hours on whole workloads, so both sides get rows worth this many
# (row, centre, column) terms a pass.
TERMS = {"manhattan": 1e8, "minkowski": 1e7}


def trials(job: str, names: list[str], **options: Any) -> Iterator[tuple[str, Trial]]:
    for workload in available(names):
        X, path = workload.rows(), workload.path
        wanted = max(10 * workload.k, TERMS.get(job, np.inf) / workload.k / X.shape[1])
        if wanted < len(X):
            X = X[np.sort(np.random.default_rng(0).choice(len(X), int(wanted), replace=False))]
            np.save(path := CACHE / "subset.npy", X)
        title = f"{workload.name} {len(X):,} x {X.shape[1]}, k={workload.k}, {options}"
        yield title, Trial(job, "", str(path), workload.k, options=options)


def sparse_trials(folder: Path) -> Iterator[tuple[str, Trial]]:
    import scipy.sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    source = folder / "sets" / "wordnet_glosses_sparse.npz"
    if not source.exists():
        print(f"skipped sparse: {source} is missing")
        return
    X = TfidfTransformer().fit_transform(scipy.sparse.load_npz(source).astype(np.float64))
    CACHE.mkdir(parents=True, exist_ok=True)
    scipy.sparse.save_npz(path := CACHE / "glosses.npz", X, compressed=False)
    for k in (100, 1000):
        yield f"TF-IDF {X.shape[0]:,} x {X.shape[1]:,}, k={k}", Trial("sparse", "", str(path), k)


def run(job: str, folder: Path, limit: float) -> None:
    tabular = ["flights", "blobs", "patches"]
    problems = {
        "manhattan": trials(job, tabular, metric="manhattan"),
        "minkowski": (
            trial for p in (3, 1.5, 2.7) for trial in trials(job, tabular, metric="minkowski", p=p)
        ),
        "cosine": trials(job, ["tokens"], metric="cosine"),
        "trim": trials(job, ["pixels", *tabular, "fashion-256"], trim=0.02),
        "sparse": sparse_trials(folder),
    }[job]
    peers = [name for name in JOBS[job] if name != US]
    compare(problems, peers, peers[:2], limit)
