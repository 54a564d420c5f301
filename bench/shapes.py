"""Random shapes, dtypes and layouts, to check speed on inputs that nothing was tuned to."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .measure import Trial
from .workloads import RECIPES, available, gaussian_blobs


def log_uniform(rng: np.random.Generator, low: float, high: float) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def draw_rows(
    rng: np.random.Generator, kind: int, n: int, d: int, k: int
) -> tuple[str, np.ndarray]:
    if kind == 0:
        return "noise", rng.standard_normal((n, d), dtype=np.float32)
    if kind == 1:
        count = log_uniform(rng, 2, 2 * k)
        return "blobs", gaussian_blobs(n, d, count, sd=5, seed=int(rng.integers(2**32)))
    real = [name for name in RECIPES if name not in ("noise", "blobs")]
    source = next(available(rng.permutation(real).tolist()))
    rows = source.rows()
    # Rows too narrow are joined to other random rows; a little noise keeps resampled rows apart.
    parts = [
        rows[:, rng.permutation(rows.shape[1])[: d - first]][rng.integers(len(rows), size=n)]
        for first in range(0, d, rows.shape[1])
    ]
    X = np.hstack(parts)
    X += 0.01 * X[:1000].std(axis=0) * rng.standard_normal((n, d), dtype=np.float32)
    return source.name, X


def random_trials(seed: int, count: int) -> Iterator[tuple[str, Trial]]:
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.npy"
        for draw in range(count):
            while True:
                n, d = log_uniform(rng, 1e3, 1e7), log_uniform(rng, 1, 1536)
                k, dtype = log_uniform(rng, 2, 16_384), np.dtype(rng.choice(["f4", "f8", "u1"]))
                if k <= n / 10 and n * d * dtype.itemsize <= 2e9 and n * d * k <= 2e10:
                    break
            source, X = draw_rows(rng, draw % 3, n, d, k)
            if dtype == np.uint8:
                X -= X.min()
                X *= 255 / X.max()
            order, weighted = rng.choice(["C", "F"]), bool(rng.integers(2))
            np.save(path, X.astype(dtype, order=order))
            del X
            title = f"{source} {n:,} x {d}, k={k}, {dtype} {order}" + weighted * ", weighted"
            yield title, Trial("iterate", "", str(path), k, weighted)
