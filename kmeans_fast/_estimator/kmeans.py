"""The KMeans estimator."""

import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np

from kmeans_fast._backends.cpu.limits.prices import (
    priced_inertia,
    priced_labels,
    require_in_memory,
)
from kmeans_fast._backends.cpu.nearest import nearest_centres
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._columns.description import Encoded
from kmeans_fast._columns.places import (
    on_sphere,
    require_latitude_first,
    start_on_sphere,
)
from kmeans_fast._core import checks, errors
from kmeans_fast._core.limits import refuse_limits
from kmeans_fast._core.progress import Progress
from kmeans_fast._core.seam import Prepared, Source
from kmeans_fast._core.text_table import as_paragraph
from kmeans_fast._fit.restarts import Plan, Result, best_fit, prepare, require_finite, result_of
from kmeans_fast._fit.small import small_fit
from kmeans_fast._fit.stream import after_batch
from kmeans_fast._input import (
    as_centres,
    column_names,
    library_of,
    locating_bad_values,
)

from .fitted import Fitted
from .summary import Summary, summary_of
from .tables import recipe_of_model, with_logs


class KMeans(Fitted):
    """Exact k-means clustering.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "auto", "k-means++", "random", array, callable or fitted KMeans, default="auto"
        How to start. "auto" searches for the best clusters on samples before Lloyd finishes on all
        the rows; in one column it finds the optimum. A callable gets
        ``(X, n_clusters, random_state)`` and returns centres. A model lends its centres and its
        scaling.
    effort : "auto", "low" or "high", default="auto"
        How hard the default start searches. "low" suits indexes and codebooks. "high" may take ten
        times as long as "auto", for a lower inertia.
    n_init : "auto" or int, default="auto"
        Restarts; the lowest inertia wins. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
    tol : "auto" or float, default="auto"
        "auto" stops when the centres barely move compared with the spread of their own clusters.
        A number is scikit-learn's share of the total variance, and 0 runs to convergence.
    metric : "euclidean", "manhattan", "minkowski", "cosine" or "haversine", default="euclidean"
        "haversine" takes latitudes and longitudes in degrees, and gives distances in kilometres.
    p : float, optional
        The power of the Minkowski metric, at least 1; 2 by default.
    center : "auto" or "mean", default="auto"
        "auto" minimises the metric's own cost. "mean" takes the arithmetic mean under any metric.
    trim : float, default=0
        The share of the weight, farthest first, to leave out of the centres and the inertia.
    size_min, size_max : number or array of shape (n_clusters,), optional
        The least and the most rows that a cluster may have, or with `sample_weight` its least and
        greatest total weight. They always hold in `labels_`.
    standardize : bool, default=False
        Whether distances see each column with mean 0 and variance 1. Centres keep X's units.
    columns : list of str, optional
        The columns of a data frame to cluster. Other methods find them by name, and ignore others.
    categorical : list of str or "auto", optional
        Columns of up to 100 categories. "auto" takes the text and booleans that have few values.
    log : list of str or "auto", optional
        Columns whose logarithms are clustered. "auto" takes the very skewed ones.
    missing : "error" or "mean", default="error"
        Whether a missing value stops the fit, or is replaced by its column's mean.
    na : list of numbers and str, optional
        Further values that mark a missing cell, such as -9999. An empty list says there are none.
    tie_break : "random" or "first", default="random"
        A row equally near several centres takes one by a hash of its values, or the lowest index.
    random_state : int, Generator or RandomState, optional
        By default, NumPy's global state supplies the seed.
    n_threads : int, optional
        By default OpenMP's limit, within the CPU quota. Results do not depend on it.
    max_memory : int or str, optional
        A cap on the working memory beyond the labels: bytes, or text such as "2GB".
    checkpoint : path, optional
        A file from which a killed fit resumes. It is removed when the fit ends.
    verbose : int, default=0
        Whether to show a progress bar.
    device : "auto", "cpu", "cuda" or such as "cuda:1", default="auto"
        Where to compute. "auto" is where X is: the GPU for a CuPy array or a CUDA tensor.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        float32 for float32 input, else float64.
    labels_ : ndarray of shape (n_samples,)
        For Dask input it is a lazy array or Series, which a pickle leaves out.
    inertia_ : float
        The weighted sum of the untrimmed rows' costs: the distance to the power p (2 for
        "euclidean", 1 for "manhattan"), 1 - cosine, or for "haversine" the squared chord in km.
    cutoff_ : float
        Rows farther than this from every centre get the label -1. Infinite without `trim`.
    center_prices_ : ndarray of shape (n_clusters,)
        Only under size limits: a row takes the centre where its cost plus this price is least.
    cluster_sizes_, cluster_weights_ : ndarray of shape (n_clusters,)
        The rows in each cluster, and their total weight.
    overall_mean_ : ndarray of shape (n_features,)
    breaks_ : ndarray of shape (n_clusters - 1,)
        Only with one column and ascending centres: the borders between the clusters.
    mean_, scale_ : ndarray of shape (n_features,)
        Only with a scaling: distances see x as (x - mean_) / scale_.
    fill_values_ : ndarray of shape (n_features,)
        If set, what NaN is read as in every method that does not fit.
    center_shifts_, reseeded_ : ndarray of shape (n_clusters,)
        Only after starting from a model: how far each centre moved, and whether it was ever empty.
    n_iter_ : int
    stop_reason_ : "converged", "tolerance", "max_iter" or "cycle"
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only after fitting a data frame whose column names are strings.
    columns_ : Description
        Only after such a fit. Its `features` name the columns of `cluster_centers_`.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [10, 0], [10, 2]])
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 1.0], [10.0, 1.0]]
    >>> model.inertia_
    4.0
    """

    _convergence_warning: ClassVar[type[Warning]] = errors.ConvergenceWarning

    @classmethod
    def from_centers(cls, centers: Any, **params: Any) -> Self:
        """Make a model that predicts with the given centres. Fitting it starts from them.

        With `standardize=True` it must be fitted first, because the scaling comes from the rows.
        """
        centres = as_centres(centers, "centers")
        model = cls(**{"n_clusters": len(centres), "init": centres.copy(), **params})
        if model._plan().k != len(centres):
            raise ValueError(f"n_clusters={model.n_clusters}, but there are {len(centres)} centers")
        metric, names = model._options().metric, column_names(centers)
        if metric.haversine:
            require_latitude_first(names)
            on_sphere(centres, "centers")
        else:
            metric.as_centres(centres.copy(), "centers")
        model._become(cluster_centers_=centres, feature_names_in_=names)
        return model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. A row of weight w counts as w copies; y is ignored."""
        plan = self._plan()
        table, rows = self._learner()(X, sample_weight, plan.k)
        self._fit(table, rows, plan, self._warn_of_empty_clusters)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. The first is a `fit`, and needs at least n_clusters rows.

        `labels_` and `inertia_` are then the batch's. Sizes and weights count all the batches.
        """
        if self._plan().limits or hasattr(self, "center_prices_"):
            refuse_limits("partial_fit")
        # Centres from `from_centers` come without sizes, and without the scaling.
        if not hasattr(self, "cluster_sizes_" if self.standardize else "cluster_centers_"):
            return self.fit(X, sample_weight=sample_weight)
        table = self._encoded(X, filled=self.missing == "mean")
        rows, centres = self._open(table, sample_weight, filled=False)
        if not rows.in_one_part:
            raise ValueError("partial_fit takes batches that are in memory and within max_memory.")
        rows.require_supported()
        with locating_bad_values(rows.array, table.source):
            fitted = self._fitted()
            if "sphere_mean_" in fitted:
                fitted["overall_mean_"] = fitted["sphere_mean_"]
            self._become(**after_batch(cast(Rows, rows), centres, fitted))
        return self

    def predict(self, X: Any) -> Any:
        """Return each row's nearest centre, or -1 for a row beyond `cutoff_`.

        With `center_prices_`, a row takes the centre where its cost plus the price is least.
        """
        task: tuple[Any, Any] = Rows.labels, getattr(self, "cutoff_", math.inf)
        if (prices := self._prices()) is not None:
            task = priced_labels, prices
        rows, labels = self._map_rows(X, lambda rows, k: LABEL, *task)
        return rows.handed_over(labels)

    def transform(self, X: Any) -> Any:
        """Return the distance from each row to each centre."""
        return self._map_rows(X, lambda rows, k: np.empty(k, rows.dtype), _transform)[1]

    def nearest(self, X: Any, n: int = 1) -> tuple[Any, Any]:
        """Return the indices of each row's n nearest centres, and their distances, nearest first.

        Both have shape (n_samples, n). Prices and the cut-off of `trim` play no part.
        """
        n = checks.integer("n", n)
        if n > (k := len(self._centres())):
            checks.refuse("n", n, f"at most the number of clusters, {k}")
        return self._ranked(X, n, nearest_centres, n)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of X, so that higher is better. `trim` applies to X afresh."""
        rows, centres = self._open(table := self._encoded(X), sample_weight)
        if rows.options.trim:
            rows.require_supported()
        with locating_bad_values(rows.array, table.source, rows.options.fill is not None):
            return -require_finite(sum(rows.gather(_inertia, centres, self._prices())))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return the distance from each row to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def summary(self) -> Summary:
        """Return each cluster's size, share and centre, and what sets it apart from all the rows.

        It prints as a table, and `to_frame()` gives a pandas DataFrame.
        """
        self._require("cluster_sizes_")
        return summary_of(self)

    def typical(self, X: Any, n: int = 3) -> Any:
        """Return the n rows of X that are nearest to their centre in each cluster, nearest first.

        A data frame gives a frame of those rows, with `cluster` and `distance` added. An array
        gives a table of `cluster`, `row` and `distance`. Outliers are never typical.
        """
        from .typical import typical_rows

        return typical_rows(self, X, checks.integer("n", n))

    def to_sql(
        self,
        table: str | tuple[str, ...],
        dialect: str = "duckdb",
        *,
        columns: Sequence[str] | None = None,
        names: Sequence[str] = ("cluster", "distance"),
    ) -> str:
        """Return a SELECT of a table's columns, with each row's cluster and distance added.

        This needs the `export` extra.

        Parameters
        ----------
        table : str or tuple of str
            Such as "sales.customers". Use a tuple if a part of the name has a dot in it.
        dialect : "duckdb", "postgres", "sqlite", "bigquery", "databricks" or "snowflake"
        columns : list of str, optional
            The table's names for the model's columns. A model without names needs them: one for
            each column, or one for a column of arrays.
        names : pair of str, default=("cluster", "distance")
            What to call the two new columns.
        """
        from kmeans_fast._export.sql import to_sql

        recipe = recipe_of_model(self, columns)
        if columns is None and self._description() is None:
            raise ValueError("The model's columns have no names, so give columns= or --columns.")
        return to_sql(recipe, table, dialect, names)

    def to_onnx(self) -> Any:
        """Return an `onnx.ModelProto` that gives each row's `cluster` and `distance`.

        It has an input for each column, or the matrix `X` if the columns have no names. This needs
        the `export` extra.
        """
        from kmeans_fast._export.onnx import to_onnx

        return to_onnx(recipe_of_model(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without `labels_`, to a .npz file that `kmeans_fast.load` reads."""
        from kmeans_fast._storage.model import write_model

        self._require("cluster_centers_")
        self._require_sound_params()
        write_model(path, self._storable_params(), self._fitted())

    def _repr_html_(self) -> str:
        fitted = hasattr(self, "cluster_sizes_")
        return as_paragraph(repr(self)) + (self.summary()._repr_html_() if fitted else "")

    def __getstate__(self) -> dict[str, Any]:
        """A lazy Dask result holds the rows that it is computed from, so none is pickled."""
        state = dict(cast(dict, super().__getstate__()))
        if library_of(state.get("labels_")) == "dask":
            del state["labels_"]
        if library_of(self.init) == "dask":
            state["init"] = self.init.compute()
        return state

    def _fit(
        self, table: Encoded, rows: Source, plan: Plan, on_empty: Callable[[int], object]
    ) -> None:
        """If some clusters end up empty, `on_empty` is told how many are not."""
        if plan.limits:
            require_in_memory(rows)
        rng = checks.generator(self.random_state)
        earlier = self.init if isinstance(self.init, KMeans) else None
        if earlier:
            width = 2 if rows.metric.haversine else rows.d
            by_name = table.description and table.description.by_name
            earlier._check_columns(None if by_name else table.source, width)
        lends = earlier and "haversine" not in (self.metric, earlier.metric)
        start = earlier._centres() if earlier and lends else with_logs(plan.init, table.description)
        start = start_on_sphere(start) if rows.metric.haversine else start
        plan = plan._replace(init=start)
        with (
            locating_bad_values(rows.array, table.source),
            Progress(bool(self.verbose)) as progress,
        ):
            plain = progress.silent and self.checkpoint is None and not self.standardize
            if not plain or (result := small_fit(rows, plan, rng)) is None:
                scaling = earlier._scaling() if earlier and lends else None
                rows = prepare(rows, plan.k, self.standardize, scaling, table.description)
                result = self._best_result(rows, plan, rng, progress)
        if result.filled < plan.k:
            on_empty(result.filled)
        self._adopt(result, rows, table, start if earlier else None)

    def _best_result(
        self, rows: Prepared, plan: Plan, rng: "np.random.Generator", progress: Progress
    ) -> Result:
        if self.checkpoint is None:
            return result_of(*best_fit(rows, plan, rng, progress))
        from kmeans_fast._storage.checkpoint import Checkpoint

        saver = Checkpoint(self.checkpoint, rows, plan, rng, self.random_state is not None)
        result = result_of(*best_fit(rows, plan, rng, progress, saver.resume(), saver.save))
        saver.remove()
        return result

    def _warn_of_empty_clusters(self, filled: int) -> None:
        warnings.warn(
            f"Number of distinct clusters ({filled}) found smaller than n_clusters "
            f"({self.n_clusters}). Possibly due to duplicate points in X.",
            self._convergence_warning,
            stacklevel=4,
        )


LABEL = np.zeros((), np.int32)


def _transform(rows: Rows, centres: np.ndarray) -> np.ndarray:
    return rows.transform(centres)


def _inertia(rows: Rows, centres: np.ndarray, prices: np.ndarray | None) -> float:
    if prices is not None:
        return priced_inertia(rows, centres, prices)
    return rows.prepared("cost").partition(centres, costs=True).inertia()


def load(path: str | os.PathLike[str]) -> KMeans:
    """Read a model that `KMeans.save` wrote. Nothing in the file is run.

    Raises
    ------
    FileFormatError
        If the file is damaged, too large, or of a newer format.
    """
    from kmeans_fast._storage.model import read_model

    return read_model(path, restored)


def restored(params: dict[str, Any], fitted: dict[str, Any]) -> KMeans:
    """Checks and builds a model that was read from a file."""
    model = KMeans(**params, checkpoint=None)
    model._require_sound_params()
    model._become(
        **fitted | {"cluster_centers_": fitted.get("log_centers_", fitted["cluster_centers_"])}
    )
    model._centres()
    return model
