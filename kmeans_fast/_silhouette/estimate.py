"""Estimates the silhouette from a sample of rows, each of which is scored against all the rows."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._backends.sources import open_rows
from kmeans_fast._core import checks
from kmeans_fast._core.progress import Progress
from kmeans_fast._input import locating_bad_values

from .clusters import Clusters
from .exact import all_silhouettes, mean_of
from .labelled import LabelledRows
from .labels import as_labels, labels_and_options, require_scorable
from .manhattan import sorting_pays

# This is a little over the normal 1.96, because the sample's own variance says when to stop.
QUANTILE = 2.0
# The first round has this many rows for each unit of 1 / precision, and this many in each cluster.
FIRST_ROWS, CLUSTER_ROWS = 3, 2
# All the rows are scored when that takes under this many (row, row, column) steps.
CHEAP = 3e8


class SilhouetteEstimate(NamedTuple):
    """Holds a score, and a 95% interval for the exact one."""

    score: float
    low: float
    high: float
    negative_share: float  # This share of the weight has a silhouette under 0.
    n_scored: int  # This many rows were scored.
    exact: bool  # If so, every row was scored.


def _exactly(clusters: Clusters, progress: Progress) -> SilhouetteEstimate:
    scores, weights = all_silhouettes(clusters, progress), clusters.rows.given_weights
    score, negative = mean_of(scores, weights), mean_of(np.heaviside(-scores, 0), weights)
    return SilhouetteEstimate(score, score, score, negative, int(clusters.sizes.sum()), True)


def _exact_is_cheaper(clusters: Clusters, n_sampled: float) -> bool:
    rows, k = clusters.rows, clusters.k
    if rows.metric.cosine:
        pairs = 8 * rows.n * k
    elif sorting_pays(rows, k) and n_sampled >= 3000 + 30 * k:
        return True
    else:
        pairs = rows.n**2 * (1 if rows.metric.p in (1, 2) else 10)
    return pairs * (rows.row_size + 8) <= CHEAP or 2 * n_sampled >= rows.n


class Sampler:
    """Samples each cluster by weight, with replacement, and more as more precision is asked for."""

    def __init__(self, labelled: LabelledRows, rng: np.random.Generator) -> None:
        require_scorable(int(np.count_nonzero(labelled.sizes)), int(labelled.sizes.sum()))
        self.labelled, self.rng = labelled, rng
        self.present = np.flatnonzero(labelled.sizes)
        self.shares = labelled.weights[self.present] / labelled.weights.sum()
        # Each cluster counts its draws, and sums their scores, squares and negative signs.
        self.tallies = np.zeros((4, len(self.present)))

    def estimate(
        self, precision: float, progress: Progress, similar: SilhouetteEstimate | None = None
    ) -> SilhouetteEstimate:
        """Draws rows until the interval is narrow enough. An exact result must be the last.

        The estimate of a `similar` clustering tells how many rows to start with.
        """
        size, in_memory = FIRST_ROWS / precision, self.labelled.in_memory
        if similar and not similar.exact:
            margin = (similar.high - similar.low) / 2
            size = max(size, 1.1 * similar.n_scored * (margin / precision) ** 2)
        wanted = np.maximum(CLUSTER_ROWS, size * self.shares)
        while True:
            more = np.maximum(np.ceil(wanted - self.tallies[0]), 0).astype(np.int64)
            if in_memory and _exact_is_cheaper(in_memory, self.tallies[0].sum() + more.sum()):
                return _exactly(in_memory, progress)
            self._score(more, progress)
            counts, sums, squares, negatives = self.tallies
            variances = np.maximum(squares - sums**2 / counts, 0) / (counts - 1)
            # The sample may have missed some rare rows far from the rest, so it counts as if it had
            # met one. Pooling guards against a small cluster whose few rows happened to agree.
            variances = (variances * (counts - 1) + self.shares @ variances) / counts
            variance = (self.shares**2 * variances / counts).sum() + 1 / counts.sum() ** 2
            margin = QUANTILE * math.sqrt(variance)
            if margin <= precision:
                score = float(self.shares @ (sums / counts))
                low, high = max(-1.0, score - margin), min(1.0, score + margin)
                negative = float(self.shares @ (negatives / counts))
                return SilhouetteEstimate(score, low, high, negative, int(counts.sum()), False)
            wanted = counts.sum() * 1.05 * (margin / precision) ** 2 * self.shares

    def _score(self, counts: np.ndarray, progress: Progress) -> None:
        if not counts.any():
            return
        progress.begin("sampling silhouettes", int(counts.sum()))
        strata = np.repeat(np.arange(len(counts)), counts)
        drawn = self.labelled.draw(self.present[strata], self.rng)
        _, first, inverse = np.unique(drawn, return_index=True, return_inverse=True)
        scores = self.labelled.silhouettes(drawn[first], self.present[strata[first]])[inverse]
        for tally, terms in zip(self.tallies, (None, scores, scores**2, scores < 0), strict=True):
            tally += np.bincount(strata, terms, len(counts))
        progress.step(len(drawn))


def checked_precision(precision: Any) -> float:
    return checks.real("precision", precision, 1e-4, below=1)


def estimate_silhouette(
    X: Any,
    labels: Any,
    *,
    precision: float = 0.005,
    metric: str | None = None,
    p: float | None = None,
    sample_weight: Any = None,
    ignore_label: Any = None,
    random_state: Any = None,
    n_threads: int | None = None,
    max_memory: int | str | None = None,
    verbose: int = 0,
) -> SilhouetteEstimate:
    """Estimate the mean silhouette, with a 95% interval.

    Rows are drawn from every cluster, and each is scored exactly against all of X. So the time
    grows with the rows, not with their square. Small inputs get the exact score.

    Parameters
    ----------
    X, labels, metric, p, sample_weight, ignore_label, random_state, n_threads, verbose
        As for `silhouette_score`, but X may also be a Zarr, HDF5 or Dask array, and the metric
        may not be "precomputed".
    precision : float, default=0.005
        The most that the interval reaches either side of the score.
    max_memory
        As for `KMeans`.

    Returns
    -------
    SilhouetteEstimate
        With `score`, `low`, `high`, `negative_share`, `n_scored` and `exact`.
    """
    precision, rng = checked_precision(precision), checks.generator(random_state)
    cap = checks.byte_count("max_memory", max_memory)
    X, labels, ignore_label, options = labels_and_options(
        X, labels, metric, p, ignore_label, n_threads
    )
    rows = open_rows(X, sample_weight, 8, options, cap)
    labels = as_labels(labels, rows.n)
    with locating_bad_values(rows.array, X), Progress(bool(verbose)) as progress:
        # A silhouette does not depend on the centre rule, and every source supports means.
        prepared = rows.under(rows.metric._replace(plain_mean=rows.metric.p != 2)).prepared()
        sampler = Sampler(LabelledRows(prepared, labels, ignore_label), rng)
        return sampler.estimate(precision, progress)
