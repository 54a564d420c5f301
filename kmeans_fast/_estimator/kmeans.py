"""The KMeans estimator."""

import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np

from kmeans_fast._backends.cpu.limits.prices import (
    labelled_centres,
    priced_borders,
    priced_centres,
    priced_inertia,
    priced_labels,
    require_in_memory,
)
from kmeans_fast._backends.cpu.nearest import nearest_centres
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._columns.description import Encoded
from kmeans_fast._columns.places import (
    in_degrees,
    on_sphere,
    require_latitude_first,
    start_on_sphere,
)
from kmeans_fast._core import checks, errors
from kmeans_fast._core.limits import refuse_limits
from kmeans_fast._core.metrics import Scaling
from kmeans_fast._core.progress import Progress
from kmeans_fast._core.seam import Options, Prepared, Source
from kmeans_fast._core.text_table import as_paragraph
from kmeans_fast._fit.restarts import Plan, Result, best_fit, prepare, require_finite, result_of
from kmeans_fast._fit.small import small_fit
from kmeans_fast._fit.stream import after_batch
from kmeans_fast._input import (
    as_centres,
    as_matrix,
    column_names,
    library_of,
    locating_bad_values,
    with_two_axes,
)

from .summary import Summary, summary_of
from .tables import Tables, column_attributes, recipe_of_model, with_logs


class KMeans(Tables):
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

    cluster_centers_: np.ndarray
    labels_: Any
    inertia_: float
    cutoff_: float
    center_prices_: np.ndarray
    sphere_centers_: np.ndarray
    cluster_sizes_: np.ndarray
    cluster_weights_: np.ndarray
    overall_mean_: np.ndarray
    mean_: np.ndarray
    scale_: np.ndarray
    fill_values_: np.ndarray
    center_shifts_: np.ndarray
    reseeded_: np.ndarray
    n_iter_: int
    stop_reason_: str
    n_features_in_: int
    feature_names_in_: np.ndarray

    _not_fitted_error: ClassVar[type[Exception]] = errors.NotFittedError
    _convergence_warning: ClassVar[type[Warning]] = errors.ConvergenceWarning

    @property
    def breaks_(self) -> np.ndarray:
        """The borders between the clusters of one column, if they are numbered from low to high."""
        centres, description = self._centres(), self._description()
        low, high = centres[:-1, 0].astype(np.float64), centres[1:, 0].astype(np.float64)
        if centres.shape[1] != 1 or self.metric == "cosine" or (high < low).any():
            raise AttributeError("breaks_ needs one column, and centres that go from low to high.")
        halfway = low / 2 + high / 2
        if (prices := self._prices()) is not None:
            halfway = priced_borders(low, high, np.diff(prices), self._measure()[1].metric)
        # A centre that repeats the one before it takes no rows.
        halfway = np.where(low < high, halfway, np.inf)
        breaks = np.minimum.accumulate(halfway[::-1])[::-1]
        return description.in_input_units(breaks[:, None])[:, 0] if description else breaks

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

    def _require(self, attribute: str) -> None:
        if not hasattr(self, attribute):
            raise self._not_fitted_error(
                "This KMeans instance is not fitted yet. Call 'fit' first."
            )

    def _centres(self) -> np.ndarray:
        """Returns the centres as the kernels get rows: with logarithms, or on the unit sphere."""
        self._require("cluster_centers_")
        # Users may have replaced them, and the kernels trust their shape.
        centres = as_matrix(self.cluster_centers_, "cluster_centers_", sparse=False)
        if self.metric == "haversine":  # Converting the degrees again would round them.
            points = vars(self).get("sphere_centers_")
            unchanged = points is not None and np.allclose(in_degrees(points), centres, 0, 1e-12)
            return self.sphere_centers_ if unchanged else on_sphere(centres, "cluster_centers_")
        if (exact := vars(self).get("log_centers_")) is None:
            return centres
        # Taking the logarithms again would round them.
        unchanged = np.array_equal(self.columns_.in_input_units(exact), centres)
        return exact if unchanged else with_logs(centres, self.columns_)

    def _prices(self) -> np.ndarray | None:
        """Returns the centres' prices, unless there are none or they are all the same."""
        if not hasattr(self, "center_prices_"):
            return None
        prices = np.asarray(self.center_prices_, np.float64)
        if prices.shape != (len(self._centres()),) or not np.isfinite(prices).all():
            raise ValueError("center_prices_ must hold one finite number for each centre")
        return prices if np.ptp(prices) else None

    def _scaling(self) -> Scaling | None:
        return Scaling(self.mean_, self.scale_) if hasattr(self, "scale_") else None

    def _measure(self, filled: bool = True) -> tuple[np.ndarray, Options]:
        """Returns the centres, and how the fitted model measures rows against them."""
        centres, options, scaling = self._centres(), self._options(), self._scaling()
        if self.standardize and scaling is None:
            raise self._not_fitted_error(
                "standardize=True needs the columns' means and scales, but this model has only "
                "centres. Call 'fit', or set standardize=False to measure in X's own units."
            )
        if scaling or hasattr(self, "fill_values_"):
            metric, fill = options.metric._replace(scaling=scaling), vars(self).get("fill_values_")
            options = options._replace(metric=metric, fill=fill if filled else None)
        return centres, options

    def _open(
        self, table: Encoded, sample_weight: Any = None, filled: bool = True
    ) -> tuple[Source, np.ndarray]:
        """Returns the rows as the fitted model measures them, and the model's centres."""
        centres, options = self._measure(filled)
        X = with_two_axes(table.matrix)
        self._check_columns(None if table.description else table.source, X.shape[1])
        return self._opener()(X, sample_weight, len(centres), options), centres

    def _map_rows(
        self,
        X: Any,
        like: Callable[[Source, int], np.ndarray],
        task: Callable[..., Any],
        *args: Any,
    ) -> tuple[Source, Any]:
        rows, centres = self._open(table := self._encoded(X))
        with locating_bad_values(rows.array, table.source, rows.options.fill is not None, centres):
            return rows, rows.map_rows(like(rows, len(centres)), task, centres, *args)

    def _ranked(self, X: Any, n: int, task: Callable[..., Any], *args: Any) -> tuple[Any, Any]:
        """Runs a task that gives n indices of centres and n distances for each row."""

        def entry(rows: Source, k: int) -> np.ndarray:
            fields = [("indices", np.int32, (n,)), ("distances", rows.dtype, (n,))]
            return np.empty((), np.dtype(fields, align=True))

        rows, found = self._map_rows(X, entry, task, *args)
        return rows.handed_over(found["indices"]), rows.handed_over(found["distances"])

    def _own_centres(self, X: Any, labels: np.ndarray | None = None) -> tuple[Any, Any]:
        """Acts like `nearest`, but follows the prices, or any `labels` of rows in memory."""
        if labels is not None:
            return self._ranked(X, 1, labelled_centres, labels)
        prices = self._prices()
        return self.nearest(X) if prices is None else self._ranked(X, 1, priced_centres, prices)

    def _check_columns(self, X: Any, width: int) -> None:
        """X is None if its columns have been found by name."""
        if X is not None:
            self._check_names(X)
        if width != (wanted := np.shape(self.cluster_centers_)[1]):
            raise ValueError(
                f"X has {width} features, but KMeans is expecting {wanted} features as input."
            )

    def _adopt(self, result: Result, rows: Source, table: Encoded, earlier: Any = None) -> None:
        """`earlier` holds the centres of a model that the fit started from."""
        centres, inertia, outcome = result.best
        report, scaling = result.report, rows.metric.scaling
        shifts = None
        if earlier is not None:
            loaded = Rows(centres, None, 1, rows.options).load(earlier)
            loaded.update(centres)
            shifts = rows.metric.distances(loaded.shifts())
        self._become(
            cluster_centers_=centres.copy(),  # Those from a GPU are in pinned memory.
            labels_=report.labels,
            cutoff_=report.cutoff,
            center_prices_=report.prices,
            inertia_=inertia,
            cluster_sizes_=report.sizes,
            cluster_weights_=report.weights,
            overall_mean_=result.overall_mean,
            mean_=scaling and scaling.mean.copy(),
            scale_=scaling and scaling.scale.copy(),
            center_shifts_=shifts,
            reseeded_=None if shifts is None else outcome.reseeded,
            n_iter_=outcome.n_iter,
            stop_reason_=outcome.stop_reason,
            **column_attributes(table, rows, report.labels, len(centres)),
        )

    def _fitted(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _become(self, **fitted: Any) -> None:
        """Replaces everything fitted in one step, so that Ctrl-C leaves no mixture.

        The centres come as `_centres` gives them, and `cluster_centers_` is made in X's units.
        """
        if self.metric == "haversine" and (points := fitted["cluster_centers_"]).shape[1] == 3:
            mean = fitted["overall_mean_"]
            fitted |= {"sphere_centers_": points, "cluster_centers_": in_degrees(points)}
            fitted |= {"sphere_mean_": mean, "overall_mean_": in_degrees(mean)}
        state = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        centres, description = fitted["cluster_centers_"], fitted.get("columns_")
        width = len(description.columns) if description else centres.shape[1]
        state |= {"cutoff_": math.inf, "n_features_in_": width}
        if description and description.logs:
            fitted |= {
                "log_centers_": centres,
                "cluster_centers_": description.in_input_units(centres),
            }
        self.__dict__ = state | {name: v for name, v in fitted.items() if v is not None}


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
