"""The silhouette with a confidence interval, from a sample of rows scored against all the rows."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._backends.sources import open_rows
from kmeans_fast._core import checks
from kmeans_fast._core.progress import Progress
from kmeans_fast._input.arrays import locating_bad_values

from .exact import all_silhouettes, mean_of
from .fitted import labels_and_options
from .labels import as_labels, require_scorable
from .manhattan import sorting_pays
from .population import Population

# A little over the normal quantile of 1.96, as the sample's own variance says when to stop.
QUANTILE = 2.0
# The first round has this many rows for each unit of 1 / precision, and this many in each cluster.
FIRST_ROWS, CLUSTER_ROWS = 3, 2
# All the rows are scored when that takes under this many (row, row, column) steps.
CHEAP = 3e8


class SilhouetteEstimate(NamedTuple):
    """A score, and a 95% interval for the exact one."""

    score: float
    low: float
    high: float
    negative_share: float  # of the weight, with a silhouette under 0
    n_scored: int  # rows
    exact: bool  # whether all were scored


def _exactly(population: Population, progress: Progress) -> SilhouetteEstimate:
    assert population.held is not None
    widths, weights = all_silhouettes(population.held, progress), population.held.rows.given_weights
    score, negative = mean_of(widths, weights), mean_of(np.heaviside(-widths, 0), weights)
    return SilhouetteEstimate(score, score, score, negative, int(population.sizes.sum()), True)


class Estimator:
    """Samples each cluster by weight, with replacement, and more as more precision is asked for."""

    def __init__(self, population: Population, rng: np.random.Generator) -> None:
        require_scorable(int(np.count_nonzero(population.sizes)), int(population.sizes.sum()))
        self.population, self.rng = population, rng
        self.present = np.flatnonzero(population.sizes)
        self.shares = population.weights[self.present] / population.weights.sum()
        # By cluster: the rows drawn, and the sums of their widths, squares and negative signs.
        self.tallies = np.zeros((4, len(self.present)))

    def estimate(
        self, precision: float, progress: Progress, like: SilhouetteEstimate | None = None
    ) -> SilhouetteEstimate:
        """An estimate of a `like` clustering tells how many rows to start with."""
        size = FIRST_ROWS / precision
        if like and not like.exact:
            size = max(size, 1.1 * like.n_scored * ((like.high - like.low) / 2 / precision) ** 2)
        wanted = np.maximum(CLUSTER_ROWS, size * self.shares)
        while True:
            more = np.maximum(np.ceil(wanted - self.tallies[0]), 0).astype(np.int64)
            if self._exact_is_cheaper(self.tallies[0].sum() + more.sum()):
                return _exactly(self.population, progress)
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

    def _exact_is_cheaper(self, sampled: float) -> bool:
        if self.population.held is None:
            return False
        rows, k = self.population.held.rows, self.population.k
        if rows.metric.cosine:
            return 8 * rows.n * (rows.row_size + 8) * k <= CHEAP or 2 * sampled >= rows.n
        if sorting_pays(rows, k) and sampled >= 3000 + 30 * k:
            return True
        slowness = 1 if rows.metric.p in (1, 2) else 10
        return slowness * rows.n**2 * (rows.row_size + 8) <= CHEAP or 2 * sampled >= rows.n

    def _score(self, counts: np.ndarray, progress: Progress) -> None:
        if not counts.any():
            return
        progress.begin("sampling silhouettes", int(counts.sum()))
        strata = np.repeat(np.arange(len(counts)), counts)
        drawn = self.population.draw(self.present[strata], self.rng)
        _, first, again = np.unique(drawn, return_index=True, return_inverse=True)
        widths = self.population.silhouettes(drawn[first], self.present[strata[first]])[again]
        for tally, terms in zip(self.tallies, (None, widths, widths**2, widths < 0), strict=True):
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
    """The mean silhouette, with a 95% interval.

    Rows are drawn from every cluster, and each is scored exactly against all of X. So the time
    grows with the rows, not with their square. Small inputs are scored whole.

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
    labels, ignore_label, options = labels_and_options(
        X, labels, metric, p, ignore_label, n_threads
    )
    rows = open_rows(X, sample_weight, 8, options, cap)
    labels = as_labels(labels, rows.n)
    with locating_bad_values(rows.array, X), Progress(bool(verbose)) as progress:
        # A silhouette does not depend on the centre rule, and every source supports means.
        ready = rows.under(rows.metric._replace(plain_mean=rows.metric.p != 2)).prepared()
        return Estimator(Population(ready, labels, ignore_label), rng).estimate(precision, progress)
