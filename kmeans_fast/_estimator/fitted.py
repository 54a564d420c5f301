"""The part of the estimator that keeps the results of a fit, and measures rows against them."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from kmeans_fast._backends.cpu.limits.prices import (
    labelled_centres,
    priced_borders,
    priced_centres,
)
from kmeans_fast._backends.cpu.nearest import nearest_centres
from kmeans_fast._backends.cpu.rows import shifts_between
from kmeans_fast._columns.description import Encoded
from kmeans_fast._columns.places import (
    in_degrees,
    on_sphere,
)
from kmeans_fast._core import errors
from kmeans_fast._core.metrics import Scaling
from kmeans_fast._core.seam import Options, Source
from kmeans_fast._fit.restarts import Result
from kmeans_fast._input import (
    as_matrix,
    locating_bad_values,
    with_two_axes,
)

from .tables import Tables, column_attributes, with_logs


class Fitted(Tables):
    """Converts between the attributes, which are in X's units, and what the kernels take."""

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
        if (prices := self._prices()) is not None:
            return self._ranked(X, 1, priced_centres, prices)
        return self._ranked(X, 1, nearest_centres, 1)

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
            shifts = rows.metric.distances(shifts_between(earlier, centres, rows.options))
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
