"""The same estimator on scikit-learn's base classes. Needs the `sklearn` extra."""

from __future__ import annotations

import os
from typing import Any, Self

from sklearn import base, exceptions
from sklearn.utils.validation import validate_data

from . import _estimator, _parameters
from ._errors import ParameterError
from ._input import with_header

__all__ = ["KMeans"]


class KMeans(
    _estimator.KMeans,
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
    __repr__ = base.BaseEstimator.__repr__
    get_metadata_routing = base.BaseEstimator.get_metadata_routing

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float | str = "auto",
        metric: str = "euclidean",
        p: float | None = None,
        center: str = "auto",
        trim: float = 0.0,
        standardize: bool = False,
        tie_break: str = "random",
        random_state: Any = None,
        n_threads: int | None = None,
        max_memory: int | str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: int = 0,
        device: str = "auto",
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        for name, value in list(locals().items()):
            if name != "self":
                setattr(self, name, value)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        try:
            _parameters.choice("algorithm", vars(self)["algorithm"], "lloyd", "elkan")
            _parameters.flag("copy_x", vars(self)["copy_x"])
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
