"""The same estimator on scikit-learn's base classes."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, Self

from sklearn import base, exceptions
from sklearn.utils.validation import validate_data

from kmeans_fast._core import checks
from kmeans_fast._core.errors import ParameterError
from kmeans_fast._estimator import kmeans
from kmeans_fast._fit.restarts import Plan
from kmeans_fast._input import with_header, with_two_axes

from ._held import Held


@dataclass(eq=False, repr=False, kw_only=True)
class KMeans(
    kmeans.KMeans,
    base.ClassNamePrefixFeaturesOutMixin,
    base.TransformerMixin,
    base.ClusterMixin,
    base.BaseEstimator,
):
    """A drop-in for `sklearn.cluster.KMeans`. See `kmeans_fast.KMeans` for the parameters.

    `algorithm` and `copy_x` are accepted and change nothing: every path gives Lloyd's result, and
    X is never written to.
    """

    _not_fitted_error = exceptions.NotFittedError
    _convergence_warning = exceptions.ConvergenceWarning
    _prepares_frames = False
    __repr__ = base.BaseEstimator.__repr__
    _repr_html_ = base.BaseEstimator._repr_html_
    get_metadata_routing = base.BaseEstimator.get_metadata_routing

    copy_x: bool = True
    algorithm: str = "lloyd"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        try:
            checks.choice("algorithm", self.algorithm, "lloyd", "elkan")
            checks.flag("copy_x", self.copy_x)
            return super().fit(X, y, sample_weight)
        except ParameterError as error:
            message = str(error).replace(" must", f" of {type(self).__name__} must", 1)
            raise ParameterError(message) from None

    # set_output wraps only the methods that a class defines itself.
    def transform(self, X: Any) -> Any:
        return super().transform(X)

    def onnx_shape_calculator(self) -> Any:
        """skl2onnx calls this and `onnx_converter` on a model whose class it does not know."""
        from skl2onnx.shape_calculators.k_means import calculate_sklearn_kmeans_output_shapes

        return calculate_sklearn_kmeans_output_shapes

    def onnx_converter(self) -> Any:
        """Return skl2onnx's own converter, which knows only the nearest Euclidean centre."""
        from skl2onnx import update_registered_converter
        from skl2onnx.operator_converters.k_means import convert_sklearn_kmeans

        options = self._measure()[1]
        beyond = {
            f"metric={self.metric!r}": options.metric.p != 2 or options.metric.cosine,
            "standardize": options.metric.scaling,
            "trim": self.cutoff_ < math.inf,
            "size limits": self._prices() is not None,
            "missing values": options.fill is not None,
            "columns=, categorical=, log= or na=": any(
                given is not None for given in (self.columns, self.categorical, self.log, self.na)
            ),
        }
        for option in filter(beyond.get, beyond):
            raise ValueError(f"skl2onnx cannot convert a model with {option}; use its to_onnx().")
        # The converter reads an option, and skl2onnx allows options only to a registered class.
        functions = self.onnx_shape_calculator(), convert_sklearn_kmeans
        update_registered_converter(
            type(self), "FastKMeans", *functions, options={"gemm": [True, False]}
        )
        return convert_sklearn_kmeans

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _check_names(self, X: Any) -> None:
        validate_data(self, with_header(X), reset=False, skip_check_array=True)


@dataclass(eq=False, repr=False, kw_only=True)
class MiniBatchKMeans(KMeans):
    """A drop-in for `sklearn.cluster.MiniBatchKMeans`, which is `KMeans` at low effort.

    `fit` sizes its own samples and batches, and ends with Lloyd's algorithm on all the rows. So
    `init_size` and `reassignment_ratio` change nothing, and `batch_size` is only the unit of
    `n_steps_`. As in scikit-learn, `tol=0` leaves it to another rule to stop the fit: that of
    `tol="auto"`, or none if `max_no_improvement` is None.
    """

    effort: str = "low"
    max_iter: int = 100
    tol: float | str = 0.0
    batch_size: int = 1024
    compute_labels: bool = True
    max_no_improvement: int | None = 10
    init_size: int | None = None
    reassignment_ratio: float = 0.01

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        self.__dict__.pop("_held", None)
        n = int(self.cluster_sizes_.sum())
        self.n_steps_ = self.n_iter_ * n // min(int(self.batch_size), n)
        return self._without_unwanted_labels()

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. The model is not fitted until it has had n_clusters rows."""
        if hasattr(self, "cluster_centers_"):
            return super().partial_fit(X, y, sample_weight)._without_unwanted_labels()
        k, earlier = self._plan().k, vars(self).get("_held")
        if earlier is None and not with_two_axes(X).shape[0] < k:
            super().partial_fit(X, y, sample_weight)
        else:
            batch = Held.of(X, sample_weight)
            held = batch if earlier is None else earlier.followed_by(batch)
            if len(held.weights) < k:
                self._held = held
                return self
            super().partial_fit(held.rows, y, held.weights)
            if self.compute_labels:  # As after any batch, these two describe that batch.
                self.labels_ = self.labels_[-len(batch.weights) :]
                self.inertia_ = (
                    -self.score(batch.rows, y, batch.weights) if batch.weights.any() else 0.0
                )
            if held.names is not None:
                self.feature_names_in_ = held.names
        self.n_steps_ = 1
        return self

    def _without_unwanted_labels(self) -> Self:
        if not self.compute_labels:
            self.__dict__.pop("labels_", None)
        return self

    def _plan(self) -> Plan:
        plan = super()._plan()
        checks.integer("batch_size", self.batch_size)
        checks.flag("compute_labels", self.compute_labels)
        checks.real("reassignment_ratio", self.reassignment_ratio, 0)
        size = plan.k if self.init_size is None else self.init_size
        if checks.integer("init_size", size, 1, "None or ") < plan.k:
            message = f"init_size={size} should be larger than n_clusters={plan.k}; it is not used."
            warnings.warn(message, RuntimeWarning, stacklevel=5)
        if self.max_no_improvement is None:
            return plan
        checks.integer("max_no_improvement", self.max_no_improvement, 0, "None or ")
        return plan._replace(tol=plan.tol or None)
