"""The classical ways to choose starting centres."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._backends.cpu.rows import CHUNK

# Seeding with `trim` sets aside this many times the share, as its outliers are only a guess.
TRIM_MARGIN = 1.25


def require_enough_rows(n: int, k: int) -> None:
    if n < k:
        raise ValueError(f"n_samples={n} should be >= n_clusters={k}.")


def require_directions(weighed: bool) -> None:
    """`weighed` says whether any weight is left once zero rows are set aside."""
    if not weighed:
        raise ValueError("Every row of X that has weight is zero, so none has a direction")


def inlier_weights(rows: PreparedRows, k: int, rng: np.random.Generator) -> np.ndarray | None:
    """With `trim`, returns weights that are 0 for the rows farthest from a few random ones."""
    trim = rows.options.trim
    if not trim:
        return None
    rough = rows.partition(rows.take(random_rows(rows, k, rng)), trim=0)
    # A random row that gathers little weight may be an outlier itself.
    centres = rough.centres[rough.weights() >= rough.weights().mean() / 10]
    del rough
    labels = rows.partition(centres, min(TRIM_MARGIN * trim, (1 + trim) / 2)).report().labels
    return rows.shaping_weights() * (labels >= 0)


def random_rows(
    rows: PreparedRows, k: int, rng: np.random.Generator, weights: np.ndarray | None = None
) -> np.ndarray:
    """Draws k rows by weight. Rows repeat only if too few have any weight."""
    weights = rows.weights if weights is None else weights
    if weights is None:
        return rng.choice(rows.n, k, replace=False)
    # Each row arrives after an exponential time at the rate of its weight, and the first k win.
    found, times = np.empty(0, np.int64), np.empty(0)
    for start in range(0, rows.n, CHUNK):
        positive = start + np.flatnonzero(weights[start : start + CHUNK])
        arrivals = -np.log(weights[positive]) - rng.gumbel(size=len(positive))
        found, times = np.concatenate([found, positive]), np.concatenate([times, arrivals])
        if len(found) > k:
            first = np.argpartition(times, k)[:k]
            found, times = found[first], times[first]
    return np.resize(found[np.argsort(times)], k)


def greedy_rows(
    rows: PreparedRows,
    k: int,
    rng: np.random.Generator,
    trials: int | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> np.ndarray:
    """Chooses k rows by greedy k-means++ (Arthur and Vassilvitskii 2007)."""
    trials = trials or 2 + int(math.log(k))
    weights = inlier_weights(rows, k, rng)
    seeder = rows.seeder(k, weights)
    chosen = np.empty(k, np.int64)
    for step in range(k):
        drawn, total_cost = seeder.draw(rng.random(trials if step else 1))
        if total_cost == 0:  # Every row lies on a seed.
            spare = random_rows(rows, k, rng, weights)
            unused_first = np.argsort(np.isin(spare, chosen[:step]), kind="stable")
            chosen[step:] = spare[unused_first[: k - step]]
            break
        while True:  # The kernel judges a few trials at a time, and the best joins the next few.
            tried, drawn = drawn[: _kernels.MAX_TRIALS], drawn[_kernels.MAX_TRIALS :]
            centres = rows.load(rows.dense(tried))
            best = seeder.best_trial(centres) if step else 0
            if len(drawn) == 0:
                break
            drawn = np.append(tried[best], drawn)
        chosen[step] = tried[best]
        if step < max(1, k - 1):  # The first seed's pass also checks the rows' values.
            seeder.add_seed(centres, best)
        on_step()
    return chosen
