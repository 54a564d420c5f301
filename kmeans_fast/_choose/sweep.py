"""Fits and scores each k."""

from __future__ import annotations

import copy
import functools
import math
from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._columns.description import Encoded
from kmeans_fast._core import checks
from kmeans_fast._core.errors import ParameterError
from kmeans_fast._core.metrics import EUCLIDEAN
from kmeans_fast._core.progress import Progress
from kmeans_fast._core.seam import Partition, Prepared
from kmeans_fast._core.text_table import TextTable
from kmeans_fast._estimator import KMeans
from kmeans_fast._fit.restarts import Best, Plan, best_fit, prepare, result_of
from kmeans_fast._input import locating_bad_values
from kmeans_fast._silhouette.estimate import Sampler, SilhouetteEstimate, checked_precision
from kmeans_fast._silhouette.labelled import LabelledRows

from .advice import Advice, Scores, advise
from .elbow import checked_k_values
from .separation import is_skewed, separation

# Each value of k takes a whole fit, so a longer list is surely a mistake.
MOST_K_VALUES = 10_000
# A silhouette that trails the best by this much needs less precision.
TRAILING = 0.05
UNDEFINED = SilhouetteEstimate(math.nan, math.nan, math.nan, math.nan, 0, True)


class KChoice(TextTable):
    """Holds what `choose_k` found. It prints as a table, and `to_frame()` gives a DataFrame.

    Attributes
    ----------
    best_k : int
    elbow_k, silhouette_k : int or None
    reason : str
        Why `best_k`, in a sentence.
    notes : list of str
        What may weaken that advice.
    """

    def __init__(
        self, columns: dict[str, Any], advice: Advice, sweep: Sweep, fits: dict[int, Best]
    ) -> None:
        super().__init__(columns, advice.notes)
        self.best_k, self.elbow_k, self.silhouette_k, self.reason = advice[:4]
        self._sweep, self._fits = sweep, fits

    def model(self, k: int | None = None) -> KMeans:
        """Return the model fitted at k, or at `best_k`. This reads X, which must be unchanged."""
        k = self.best_k if k is None else k
        if k not in self._fits:
            raise ValueError(f"k={k!r} was not among the k_values")
        return self._sweep.model(self._fits[k])

    def plot(self, axes: Any = None) -> Any:
        """Draw WSS and the silhouette against k, on a pair of matplotlib axes. Returns them."""
        from kmeans_fast.plot import choice

        return choice(self, axes)

    def _sections(self) -> list[TextTable | str]:
        return [self, "\n".join([self.reason, *self.notes])]


def _squared_distances(rows: Rows, labels: Any, centres: np.ndarray) -> float:
    labels = np.asarray(labels)
    distances = rows.as_distances(rows.matrix.distances(rows.load(centres), labels.clip(0)))
    distances[labels < 0] = 0
    distances *= distances
    if rows.given_weights is not None:
        distances = distances * rows.given_weights
    return float(distances.sum())


class Sweep:
    """Fits and scores one k after another, on the same prepared rows."""

    def __init__(self, rows: Prepared, template: KMeans, table: Encoded) -> None:
        self.rows, self.template, self.table = rows, template, table
        # Silhouettes of places measure the chords between them.
        self.scored = rows.under(EUCLIDEAN).prepared() if rows.metric.haversine else rows
        self.mean: np.ndarray | None = None
        self._last, self._highest = UNDEFINED, -1.0

    def fit(self, plan: Plan, before: Best | None) -> tuple[Best, Partition]:
        """Makes the fit that `KMeans` would, but never ends above the fit with fewer clusters."""
        quiet, rng = Progress(False, logged=False), checks.generator(self.template.random_state)
        best, partition = best_fit(self.rows, plan, rng, quiet)
        if before and best.inertia > before.inertia and not self.rows.metric.plain_mean:
            # Repeated centres start empty and take the farthest rows, so Lloyd can only descend.
            del partition
            start = np.resize(before.centres, (plan.k, self.rows.d))
            return best_fit(self.rows, plan._replace(init=start, restarts=1), rng, quiet)
        return best, partition

    def model(self, best: Best, partition: Partition | None = None) -> KMeans:
        result = result_of(best, partition or self.rows.partition(best.centres), self.mean)
        self.mean = result.overall_mean
        model = KMeans(**self.template.get_params()).set_params(n_clusters=len(best.centres))
        model._adopt(result, self.rows, self.table)
        if partition is None:
            self.rows.drop_caches()
        return model

    def wss(self, model: KMeans) -> float:
        metric = self.rows.metric
        if metric.p == 2 and not metric.cosine:
            return model.inertia_
        parts = self.rows.gather(_squared_distances, model._centres(), along=model.labels_)
        return sum(parts)

    def silhouette(
        self, model: KMeans, precision: float, rng: np.random.Generator
    ) -> SilhouetteEstimate:
        if model.n_clusters == 1:
            return UNDEFINED
        labelled = LabelledRows(self.scored, model.labels_, ignore_label=-1)
        if not 1 < np.count_nonzero(labelled.sizes) < labelled.sizes.sum():
            return UNDEFINED
        sampler, quiet = Sampler(labelled, rng), Progress(False, logged=False)
        # If the last k trailed, this one probably does too. If it does not, more rows are drawn.
        trailing = self._last.high < self._highest - TRAILING
        self._last = sampler.estimate(precision * (1 + trailing), quiet, self._last)
        if not self._last.exact and self._last.high >= self._highest - TRAILING:
            self._last = sampler.estimate(precision, quiet)
        self._highest = max(self._highest, self._last.score)
        return self._last


def choose_k(
    X: Any,
    k_values: Any = range(1, 21),
    *,
    sample_weight: Any = None,
    precision: float = 0.015,
    **params: Any,
) -> KChoice:
    """Fit and score each number of clusters, and say which to take.

    Parameters
    ----------
    X, sample_weight
        As for `KMeans.fit`.
    k_values : iterable of int, default=range(1, 21)
        Values above the number of rows are passed over. There may be at most 10,000 values.
    precision : float, default=0.015
        Half the width of each silhouette's 95% interval; up to twice that for a k far behind the
        best. Small inputs get the exact score.
    **params
        Those of `KMeans`, such as `metric`, `standardize`, `trim` and `random_state`.

    Returns
    -------
    KChoice

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(600, 2)) + 10 * np.eye(3, 2).repeat(200, axis=0)
    >>> choice = choose_k(X, range(1, 9), random_state=0)
    >>> choice.best_k, choice.model().cluster_sizes_.tolist()
    (3, [200, 200, 200])
    """
    refused = {"n_clusters", "checkpoint", "size_min", "size_max"}
    for name in refused & {k for k, v in params.items() if v is not None}:
        raise ValueError(f"choose_k does not take {name}: it makes many fits, one for each k")
    template, precision = KMeans().set_params(**params), checked_precision(precision)
    if checks.device(template.device).startswith("cuda"):
        raise ParameterError("choose_k is not supported on the GPU. Pass device='cpu'.")
    if not (isinstance(template.init, str) or callable(template.init)):
        checks.refuse("init", template.init, "a name or a callable in choose_k")
    plan, rng = template._plan(), checks.generator(template.random_state)
    asked = np.unique(checked_k_values(k_values, MOST_K_VALUES))
    on_cpu = copy.copy(template).set_params(device="cpu")
    numbers, rows = on_cpu._learner()(X, sample_weight, int(asked[-1]))
    fits, estimates, wss, smallest = {}, [], [], []
    with (
        locating_bad_values(rows.array, numbers.source),
        Progress(bool(template.verbose)) as progress,
    ):
        rows = prepare(rows, int(asked[0]), template.standardize, None, numbers.description)
        sweep = Sweep(rows, template, numbers)
        ks = np.union1d(1, asked[asked <= rows.n])  # The variance ratio and the elbow need k=1.
        progress.begin("choosing k", len(ks))
        best = None
        for k in ks.tolist():
            best, partition = sweep.fit(plan._replace(k=k), best)
            fits[k], model = best, sweep.model(best, partition)
            del partition
            estimates.append(sweep.silhouette(model, precision, rng))
            sizes = model.cluster_sizes_
            wss.append(sweep.wss(model))
            smallest.append(sizes.min())
            # Weights count as copies, unless they are too light to.
            count = max(model.cluster_weights_.sum(), sizes.sum())
            del model
            progress.step()
    inertia = [fit.inertia for fit in fits.values()]
    columns = {"k": ks, "wss": np.array(wss), "inertia": np.array(inertia)}
    for at, name in enumerate(["silhouette", "low", "high", "negative_share"]):
        columns[name] = np.array([estimate[at] for estimate in estimates])
    with np.errstate(all="ignore"):
        ratio = (wss[0] / columns["wss"] - 1) * (count - ks) / (ks - 1)
    columns["calinski_harabasz"] = np.where(ks > 1, ratio, np.nan)
    columns["smallest"] = np.array(smallest)
    shown, n = np.isin(ks, asked), int(sizes.sum())
    scores = Scores(ks, shown, columns["wss"], columns["silhouette"], columns["smallest"], n)

    @functools.cache
    def valley(k: int) -> float:
        return separation(LabelledRows(sweep.scored, sweep.model(fits[k]).labels_, -1), rng)

    advice = advise(
        scores, valley, lambda: not rows.metric.haversine and is_skewed(sweep.rows, rng)
    )
    sweep.rows.drop_caches()
    table = {name: values[shown] for name, values in columns.items()}
    return KChoice(table, advice, sweep, {k: fits[k] for k in ks[shown].tolist()})
