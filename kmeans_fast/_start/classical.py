"""The classical ways to choose starting centres."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _kernels, _parameters
from .._core.metrics import metric_named
from .._core.partition import Partition
from .._core.rows import CHUNK, Rows
from .._core.seam import Options
from .._core.trimming import farthest_share
from .._input import as_matrix, as_weights, is_on_gpu, locating_bad_values
from .._sources import open_rows

# Seeding with `trim` sets aside this many times the share, as its outliers are only a guess.
TRIM_MARGIN = 1.25


def require_enough_rows(n: int, k: int) -> None:
    if n < k:
        raise ValueError(f"n_samples={n} should be >= n_clusters={k}.")


def require_directions(weighed: bool) -> None:
    """`weighed` says whether any weight is left once zero rows are set aside."""
    if not weighed:
        raise ValueError("Every row of X that has weight is zero, so none has a direction")


def inlier_weights(rows: Rows, k: int, rng: np.random.Generator) -> np.ndarray | None:
    """With `trim`, the weights less those of the rows farthest from a few random ones."""
    trim = rows.options.trim
    if not trim:
        return None
    rough = Partition(rows, rows.take(random_rows(rows, k, rng)))
    # A random row that gathers little weight may be an outlier itself.
    supported = rough.weights() >= rough.weights().mean() / 10
    if not supported.all():
        centres = rough.centres[supported]
        del rough
        rough = Partition(rows, centres)
    weights = rows.copy_of_weights()
    share = min(TRIM_MARGIN * trim, (1 + trim) / 2)
    weights[farthest_share(rough, share).beyond] = 0
    return weights


def random_rows(
    rows: Rows, k: int, rng: np.random.Generator, weights: np.ndarray | None = None
) -> np.ndarray:
    """k rows drawn by weight without replacement; with it, if too few have any weight."""
    weights = rows.weights if weights is None else weights
    if weights is None:
        return rng.choice(rows.n, k, replace=False)
    # The first k to arrive, when each row's time is exponential at the rate of its weight.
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
    rows: Rows,
    k: int,
    rng: np.random.Generator,
    trials: int | None = None,
    on_step: Callable[[], object] = lambda: None,
    given: np.ndarray | None = None,
) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007).

    `given` centres stand for the first seeds, whose places in the result hold any row.
    """
    trials = trials or 2 + int(math.log(k))
    weights = inlier_weights(rows, k, rng)
    seeder = rows.seeder(k, weights)
    chosen = np.empty(k, np.int64)
    for step in range(k):
        drawn, total_cost = seeder.draw(rng.random(trials if step else 1))
        if total_cost > 0 and given is not None and step < len(given):
            chosen[step], centres = drawn[0], rows.load(given[step : step + 1])
            seeder.add_seed(centres, seeder.best_trial(centres) if step else 0)
            continue
        if total_cost == 0:  # Every row lies on a seed.
            spare = random_rows(rows, k, rng, weights)
            chosen[step:] = spare[np.argsort(np.isin(spare, chosen[:step]), kind="stable")][
                : k - step
            ]
            break
        while True:
            heat, drawn = drawn[: _kernels.MAX_TRIALS], drawn[_kernels.MAX_TRIALS :]
            centres = rows.load(rows.dense(heat))
            best = seeder.best_trial(centres) if step else 0
            if len(drawn) == 0:
                break
            drawn = np.append(heat[best], drawn)
        chosen[step] = heat[best]
        if step < max(1, k - 1):  # The first also checks the rows' values.
            seeder.add_seed(centres, best)
        on_step()
    return chosen


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    metric: str = "euclidean",
    p: float | None = None,
    n_threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose starting centres by greedy k-means++.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), optional
    x_squared_norms
        Accepted for scikit-learn's signature, and not needed.
    random_state : int, Generator or RandomState, optional
    n_local_trials : int, optional
        Rows tried for each centre; 2 + log(n_clusters) by default. 1 is the plain k-means++.
    metric, p, n_threads
        As for `KMeans`. Rows are drawn by the metric's own cost.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        The rows of X that were chosen.

    Examples
    --------
    >>> centers, indices = kmeans_plusplus([[0.0], [0.0], [9.0]], 2, random_state=0)
    >>> sorted(centers.ravel().tolist())
    [0.0, 9.0]
    """
    k = _parameters.integer("n_clusters", n_clusters)
    if n_local_trials is not None:
        n_local_trials = _parameters.integer("n_local_trials", n_local_trials, 1, "None or ")
    options = Options(metric_named(metric, p), n_threads=_parameters.thread_limit(n_threads))
    if is_on_gpu(X) and options.metric.p == 2:
        rows = open_rows(X, sample_weight, k, options, device="auto")
        assert isinstance(rows, Rows)
    else:
        array = as_matrix(X)
        rows = Rows(array, as_weights(sample_weight, array.shape[0]), k, options, use="measure")
    require_enough_rows(rows.n, k)
    if x_squared_norms is not None and len(x_squared_norms) != rows.n:
        raise ValueError(
            f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the length "
            f"of n_samples {rows.n}."
        )
    with locating_bad_values(rows.array, X):
        rows.set_aside_zero_rows()
        require_directions(rows.weights is None or bool(rows.weights.any()))
        indices = greedy_rows(rows, k, _parameters.generator(random_state), n_local_trials)
    return rows.dense(indices), indices
