"""Computes the exact silhouette."""

from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core import checks
from kmeans_fast._core.progress import Progress
from kmeans_fast._input import STORED, as_matrix, as_weights, library_of, locating_bad_values

from .bounds import bounds_pay, cluster_moments, moments_pay
from .clusters import Clusters
from .labels import (
    as_labels,
    distinct_labels,
    encode,
    is_model,
    labels_and_options,
    require_scorable,
)
from .manhattan import manhattan_silhouettes, sorting_pays
from .precomputed import from_distances
from .scoring import block_size, silhouettes

# A block of rows makes at most this many pairs with all the rows.
BLOCK_DISTANCES = 2**33


def all_silhouettes(clusters: Clusters, progress: Progress) -> np.ndarray:
    """Scores every row, with NaN for ignored ones. The caller must not use `clusters` again."""
    rows, k = clusters.rows, clusters.k
    if sorting_pays(rows, k):
        return manhattan_silhouettes(clusters, progress)
    stats = clusters.stats(with_means=bounds_pay(rows, k))
    if stats.means is not None and moments_pay(rows, k):
        stats = stats._replace(moments=cluster_moments(clusters, stats.means))
    size = block_size(rows.row_size, k, rows.sparse and not rows.metric.cosine)
    if not (rows.sparse or rows.metric.cosine):
        size = min(size, max(256, BLOCK_DISTANCES // rows.n))
    scores = np.full(rows.n, np.nan)
    progress.begin("silhouettes", len(clusters.members))
    # Rows of one cluster have the same few neighbours, so blocks go cluster by cluster.
    for start in range(0, len(clusters.members), size):
        block = clusters.members[start : start + size]
        queries = rows.select(block, k)
        scores[block] = silhouettes(queries, clusters.codes[block], stats, clusters.distance_sums)
        progress.step(len(block))
    return scores


def _score_rows(
    X: Any,
    labels: Any,
    metric: Any,
    p: Any,
    ignore_label: Any,
    n_threads: Any,
    verbose: Any,
    sample_weight: Any = None,
    sample_size: int | None = None,
    random_state: Any = None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Checks the public functions' arguments, and returns the rows' silhouettes and weights."""
    if sample_size is not None:
        sample_size = checks.integer("sample_size", sample_size, 1, "None or ")
    precomputed = isinstance(metric, str) and metric == "precomputed"
    if precomputed and is_model(labels):
        raise ValueError("A model cannot label precomputed distances; pass its labels_ instead.")
    if library_of(X) in STORED:
        raise ValueError(
            "The exact silhouette needs X in memory or mapped; use estimate_silhouette."
        )
    X, labels, ignore_label, options = labels_and_options(
        X, labels, None if precomputed else metric, p, ignore_label, n_threads
    )
    array = all_rows = as_matrix(X)
    n = array.shape[0]
    if precomputed and array.shape[1] != n:
        raise ValueError(f"A precomputed X must be square, but has shape {array.shape}")
    labels, weights = np.asarray(as_labels(labels, n)), as_weights(sample_weight, n)
    if sample_size:
        drawn = _permutation(n, random_state)[:sample_size]
        array = array[drawn][:, drawn] if precomputed else array[drawn]
        labels, weights = labels[drawn], None if weights is None else weights[drawn]
    names, codes = encode(labels, ignore_label)
    counted = codes >= 0 if weights is None else (codes >= 0) & (weights > 0)
    present = len(names) if weights is None else len(distinct_labels(codes[counted]))
    if sample_size and present < 2:
        raise ValueError(
            f"Number of labels is {present} among the {len(codes)} rows that sample_size drew, and "
            "a silhouette needs two. Use estimate_silhouette, which draws from every cluster."
        )
    require_scorable(present, int(counted.sum()))
    del labels, counted
    if precomputed:
        return from_distances(array, codes, weights, options.n_threads), weights
    with locating_bad_values(all_rows, X), Progress(bool(verbose)) as progress:
        # The work is in pairs of rows, which sets the threads.
        rows = Rows(array, weights, min(n, 2**16), options).prepared("step")
        return all_silhouettes(Clusters(rows, codes, len(names)), progress), weights


def _permutation(n: int, random_state: Any) -> np.ndarray:
    """Shuffles the row numbers. An integer seed gives the order that scikit-learn does."""
    if checks.is_integer(random_state):
        random_state = np.random.RandomState(checks.integer("random_state", random_state, 0))
    if isinstance(random_state, np.random.RandomState):
        return random_state.permutation(n)
    return checks.generator(random_state).permutation(n)


def mean_of(scores: np.ndarray, weights: np.ndarray | None) -> float:
    scored = ~np.isnan(scores)
    return float(np.average(scores[scored], weights=None if weights is None else weights[scored]))


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: str | None = None,
    p: float | None = None,
    ignore_label: Any = None,
    n_threads: int | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> np.ndarray:
    """Compute each row's exact silhouette, (b - a) / max(a, b).

    a is the row's mean distance to the others in its cluster, and b the least mean distance to
    another cluster. A row alone in its cluster scores 0.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Or (n_samples, n_samples) distances, with `metric="precomputed"`.
    labels : array-like of shape (n_samples,), or a fitted KMeans
        Numbers or strings. A model labels X itself: distances then follow its scaling, and the
        rows that it trims are ignored.
    metric : "euclidean", "manhattan", "minkowski", "cosine", "haversine" or "precomputed", optional
        By default the model's, or else "euclidean". "haversine" measures chords through the Earth.
    p : float, optional
        The power of the Minkowski metric.
    ignore_label : optional
        Rows with this label, such as -1 for outliers, belong to no cluster and get NaN.
    n_threads, verbose
        As for `KMeans`. `n_jobs` is scikit-learn's name for `n_threads`.

    Examples
    --------
    >>> silhouette_samples([[0], [2], [10]], [4, 4, 9]).tolist()
    [0.8, 0.75, 0.0]
    """
    return _score_rows(X, labels, metric, p, ignore_label, n_threads or n_jobs, verbose)[0]


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str | None = None,
    p: float | None = None,
    sample_size: int | None = None,
    random_state: Any = None,
    sample_weight: Any = None,
    ignore_label: Any = None,
    n_threads: int | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> float:
    """Compute the mean of `silhouette_samples`, which describes most of the parameters.

    Parameters
    ----------
    sample_size : int, optional
        Score only this many rows, against each other, as scikit-learn does. `estimate_silhouette`
        is usually better: it covers every cluster and says how far off it may be.
    random_state : int, Generator or RandomState, optional
    sample_weight : array-like of shape (n_samples,), optional
        A row of weight w counts as w copies.
    """
    threads = n_threads or n_jobs
    sampling = sample_weight, sample_size, random_state
    return mean_of(*_score_rows(X, labels, metric, p, ignore_label, threads, verbose, *sampling))
