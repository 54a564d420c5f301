"""Random clustering problems of many kinds, to check quality on data that nothing was tuned to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
import scipy.spatial

from .shapes import log_uniform
from .workloads import RECIPES, available

# The peers take many seconds on a problem past these limits, so a larger shape is drawn again.
MOST_ROWS, MOST_WORK = 200_000, 4e8

Noise = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
LIGHT_TAILS: dict[str, Noise] = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.uniform(-1.7, 1.7, shape),
    "Laplace": lambda rng, shape: rng.laplace(0, 0.7, shape),
    "exponential": lambda rng, shape: rng.exponential(1, shape),
}
HEAVY_TAILS: dict[str, Noise] = {
    "Student": lambda rng, shape: rng.standard_t(rng.uniform(1.5, 4), shape),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, rng.uniform(0.5, 2), shape),
}
TAILS = LIGHT_TAILS | HEAVY_TAILS


@dataclass(frozen=True)
class Problem:
    """`labels` are the true clusters, if there are k of them."""

    name: str
    X: Any
    k: int
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    metric: str = "euclidean"

    def __str__(self) -> str:
        return f"{self.X.shape[0]:,} x {self.X.shape[1]}, k={self.k}: {self.name}"

    def reordered(self, how: str, order: np.ndarray) -> Problem:
        labels = None if self.labels is None else self.labels[order]
        return replace(self, name=f"{self.name}, {how}", X=self.X[order], labels=labels)


def draw_shape(rng: np.random.Generator) -> tuple[int, int, int]:
    """The rows, the columns and k."""
    while True:
        d, k = log_uniform(rng, 1, 2048), log_uniform(rng, 2, 500)
        n = k * log_uniform(rng, 10, 10_000)
        if n <= MOST_ROWS and n * (k + 8) * (d + 16) <= MOST_WORK:
            return n, d, k


def draw_labels(rng: np.random.Generator, n: int, count: int, unevenness: float) -> np.ndarray:
    """Every cluster gets at least one row."""
    shares = rng.lognormal(0, unevenness, count)
    drawn = rng.choice(count, n - count, p=shares / shares.sum())
    return rng.permutation(np.append(np.arange(count), drawn))


def mixture(rng: np.random.Generator, n: int, d: int, k: int) -> Problem:
    """Clusters that overlap or lie far apart. In a third of the draws their number is not k."""
    count = k if rng.random() < 2 / 3 else log_uniform(rng, 1, 3 * k)
    tail, uneven = rng.choice(["normal", "normal", *TAILS]), rng.integers(2)
    labels = draw_labels(rng, n, count, 1.2 * uneven)
    gap = log_uniform(rng, 3, 30)
    means = rng.standard_normal((count, d)) * gap * count ** (1 / d) / np.sqrt(2 * d)
    spreads = rng.lognormal(0, 0.5 * uneven, (count, 1))
    X = means[labels] + spreads[labels] * TAILS[tail](rng, (n, d))
    name = f"{count} {'uneven ' * uneven}{tail} clusters {gap} apart"
    return Problem(name, X.astype(rng.choice(["f4", "f8"])), k, labels if count == k else None)


def documents(rng: np.random.Generator, n: int, d: int, k: int) -> Problem:
    """Sparse rows that take some of their columns from their cluster's own vocabulary."""
    d, stored = max(d, 50), log_uniform(rng, 3, 30)
    labels, heavy = draw_labels(rng, n, k, rng.uniform(0, 1)), rng.integers(2)
    vocabularies = rng.integers(d, size=(k, 2 * stored))
    topical = vocabularies[labels[:, None], rng.integers(2 * stored, size=(n, stored))]
    general = rng.integers(d, size=(n, stored))
    columns = np.where(rng.random((n, stored)) < rng.uniform(0, 1), topical, general)
    values = 1 + (rng.pareto(1.5, n * stored) if heavy else rng.poisson(1.0, n * stored))
    places = np.arange(n).repeat(stored).astype(np.int32), columns.ravel().astype(np.int32)
    X = scipy.sparse.csr_array((values.astype(np.float64), places), (n, d))
    return Problem(f"sparse, {stored} {'Pareto values' if heavy else 'counts'}", X, k, labels)


def resampled(rng: np.random.Generator, n: int, d: int, k: int) -> Problem:
    """Some rows and up to d columns of a real workload."""
    real = [name for name in RECIPES if name not in ("noise", "blobs", "fashion-256")]
    source = next(available(rng.permutation(real).tolist()))
    rows = np.load(source.path, mmap_mode="r")
    X = rows[np.sort(rng.integers(len(rows), size=n))][:, rng.permutation(rows.shape[1])[:d]]
    return Problem(source.name, rng.permutation(X), k)


def draw_problem(seed: int, number: int) -> Problem:
    rng = np.random.default_rng([seed, number])
    n, d, k = draw_shape(rng)
    problem = (mixture, mixture, mixture, resampled, resampled, documents)[number % 6](rng, n, d, k)
    if rng.random() < 0.15:
        distinct = max(5 * k, n // log_uniform(rng, 2, 50))
        problem = problem.reordered("duplicates", rng.integers(distinct, size=n))
    if rng.random() < 0.4:
        key = problem.X @ np.ones(problem.X.shape[1]) if problem.labels is None else problem.labels
        problem = problem.reordered("sorted", np.argsort(key, kind="stable"))
        if rng.random() < 0.5:
            problem = problem.reordered("interleaved", np.arange(n).reshape(k, -1).T.ravel())
    if rng.random() < 0.2:
        weights = rng.lognormal(0, rng.uniform(0.2, 2), n)
        problem = replace(problem, name=f"{problem.name}, weighted", weights=weights)
    if rng.random() < 0.2 and problem.X.shape[1] > 1:
        problem = replace(problem, name=f"{problem.name}, cosine", metric="cosine")
    return problem


def separated_clusters(rng: np.random.Generator) -> Problem:
    """Light-tailed clusters that lie far enough apart to be seen, even among many columns."""
    d, k, size = log_uniform(rng, 1, 2048), log_uniform(rng, 2, 14), log_uniform(rng, 10, 2000)
    size, uneven = min(size, 2_000_000 // (k * d)), rng.integers(2)
    sizes = (size * rng.uniform(1, 1 + 3 * uneven, k)).astype(int)
    labels, tail = rng.permutation(np.arange(k).repeat(sizes)), rng.choice(list(LIGHT_TAILS))
    means = rng.standard_normal((k, d))
    if along_one := d == 1 or rng.random() < 0.15:
        means = np.outer(np.cumsum(rng.uniform(1, 2, k)), np.eye(d)[0])
    gap = rng.uniform(1, 2) * max(10, 5 * np.sqrt(d / size))
    means *= gap / scipy.spatial.distance.pdist(means).min()
    spreads = rng.uniform(1 - uneven / 2, 1, (k, 1))
    X = means[labels] + spreads[labels] * LIGHT_TAILS[tail](rng, (len(labels), d))
    name = f"{'uneven ' * uneven}{tail} clusters {gap:.0f} apart{' in one column' * along_one}"
    return Problem(name, X, k, labels)


def one_population(rng: np.random.Generator) -> Problem:
    d, tail = log_uniform(rng, 1, 1024), rng.choice([*TAILS, "gamma"])
    shape = min(log_uniform(rng, 100, 20_000), 2_000_000 // d), d
    X = rng.gamma(rng.uniform(0.5, 5), 1, shape) if tail == "gamma" else TAILS[tail](rng, shape)
    form = rng.choice(["round", "stretched", "correlated"])
    if form != "round":
        X *= rng.lognormal(0, 1, d)
    if form == "correlated":
        X = X @ rng.standard_normal((d, d))
    return Problem(f"one {form} {tail} population", X, 1)
