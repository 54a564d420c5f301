"""The same estimator on scikit-learn's base classes. Needs the `sklearn` extra."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn import base, exceptions
from sklearn.utils.validation import validate_data

from kmeans_fast._core import checks
from kmeans_fast._core.errors import ParameterError
from kmeans_fast._estimator import kmeans
from kmeans_fast._input import with_header

__all__ = ["KMeans"]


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
            raise ParameterError(str(error).replace(" must", " of KMeans must", 1)) from None

    # set_output wraps only the methods that a class defines itself.
    def transform(self, X: Any) -> Any:
        return super().transform(X)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _check_names(self, X: Any) -> None:
        validate_data(self, with_header(X), reset=False, skip_check_array=True)
