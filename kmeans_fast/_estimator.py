"""The KMeans estimator."""

from __future__ import annotations

import inspect
import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np

from . import _errors, _parameters
from ._fit import Plan, best_fit, require_finite
from ._input import as_centres, as_matrix, as_weights, column_names, locating_bad_values
from ._metrics import metric_named
from ._partition import Partition
from ._progress import Progress
from ._rows import Options, Rows, Use
from ._start.classical import require_enough_rows
from ._trimming import labels_within, new_partition


class KMeans:
    """Exact k-means clustering.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "auto", "k-means++", "random", array or callable, default="auto"
        How to start. "auto" searches for the best clusters on samples before Lloyd finishes on all
        the rows. A callable gets ``(X, n_clusters, random_state)`` and returns centres.
    n_init : "auto" or int, default="auto"
        Restarts; the lowest inertia wins. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
    tol : "auto" or float, default="auto"
        "auto" stops when the centres barely move compared with the spread of their own clusters.
        A number is scikit-learn's share of the total variance, and 0 runs to convergence.
    metric : "euclidean", "manhattan", "minkowski" or "cosine", default="euclidean"
    p : float, optional
        The power of the Minkowski metric, at least 1; 2 by default.
    center : "auto" or "mean", default="auto"
        "auto" minimises the metric's own cost. "mean" takes the arithmetic mean under any metric.
    trim : float, default=0
        The share of the weight, farthest first, to leave out of the centres and the inertia.
    tie_break : "random" or "first", default="random"
        A row equally near several centres takes one by a hash of its values, or the lowest index.
    random_state : int, Generator or RandomState, optional
        By default, NumPy's global state supplies the seed.
    n_threads : int, optional
        By default OpenMP's limit, within the CPU quota. Results do not depend on it.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        float32 for float32 input, else float64.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of the untrimmed rows' costs: the distance to the power p (2 for
        "euclidean", 1 for "manhattan"), or 1 - cosine.
    cutoff_ : float
        Rows farther than this from every centre get the label -1. Infinite without `trim`.
    cluster_sizes_, cluster_weights_ : ndarray of shape (n_clusters,)
        The rows in each cluster, and their total weight.
    n_iter_ : int
    stop_reason_ : "converged", "tolerance", "max_iter" or "cycle"
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only after fitting a data frame whose column names are strings.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [10, 0], [10, 2]])
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 1.0], [10.0, 1.0]]
    >>> model.inertia_
    4.0
    """

    cluster_centers_: np.ndarray
    labels_: np.ndarray
    inertia_: float
    cutoff_: float
    cluster_sizes_: np.ndarray
    cluster_weights_: np.ndarray
    n_iter_: int
    stop_reason_: str
    n_features_in_: int
    feature_names_in_: np.ndarray

    _not_fitted_error: ClassVar[type[Exception]] = _errors.NotFittedError
    _convergence_warning: ClassVar[type[Warning]] = _errors.ConvergenceWarning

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
        tie_break: str = "random",
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.p = p
        self.center = center
        self.trim = trim
        self.tie_break = tie_break
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @classmethod
    def from_centers(cls, centers: Any, **params: Any) -> Self:
        """A model that predicts with the given centres. Fitting it starts from them."""
        centres = as_centres(centers, "centers")
        model = cls(**{"n_clusters": len(centres), "init": centres.copy(), **params})
        if model._plan().k != len(centres):
            raise ValueError(f"n_clusters={model.n_clusters}, but there are {len(centres)} centers")
        model._options().metric.as_centres(centres.copy(), "centers")
        model._become(centres, column_names(centers), cutoff_=math.inf)
        return model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. A row of weight w counts as w copies; y is ignored."""
        plan = self._plan()
        rng = _parameters.generator(self.random_state)
        array = as_matrix(X)
        require_enough_rows(array.shape[0], plan.k)
        with locating_bad_values(array, X), Progress(bool(self.verbose)) as progress:
            rows = self._rows(array, sample_weight, plan.k, use="fit")
            result = best_fit(rows, plan, rng, progress)
        if (filled := result.filled) < plan.k:
            warnings.warn(
                f"Number of distinct clusters ({filled}) found smaller than n_clusters ({plan.k}). "
                "Possibly due to duplicate points in X.",
                self._convergence_warning,
                stacklevel=2,
            )
        self._become(
            result.centres,
            column_names(X),
            labels_=result.report.labels,
            cutoff_=result.report.cutoff,
            inertia_=result.inertia,
            cluster_sizes_=result.report.sizes,
            cluster_weights_=result.report.weights,
            n_iter_=result.outcome.n_iter,
            stop_reason_=result.outcome.stop_reason,
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The index of each row's nearest centre, or -1 for a row beyond `cutoff_`."""
        rows, centres = self._rows_to_measure(X)
        with locating_bad_values(rows.array, X, centres):
            return labels_within(Partition(rows, centres), getattr(self, "cutoff_", math.inf))

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each centre."""
        rows, centres = self._rows_to_measure(X)
        with locating_bad_values(rows.array, X, centres):
            return rows.transform(centres)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X, less its own farthest `trim`, so that higher is better."""
        rows, centres = self._rows_to_measure(X, sample_weight)
        with locating_bad_values(rows.array, X, centres):
            rows.set_aside_zero_rows()
            return -require_finite(new_partition(rows, centres).inertia())

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return the distance from each row to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
        for name in params.keys() - self._defaults().keys():
            valid = ", ".join(self._defaults())
            raise ValueError(f"Invalid parameter {name!r} for KMeans. Valid parameters: {valid}.")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        changed = [
            f"{name}="
            + (f"<array {value.shape}>" if hasattr(value, "shape") and value.shape else repr(value))
            for name, value in self.get_params().items()
            if repr(value) != repr(self._defaults()[name])
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type="clusterer",
            input_tags=InputTags(sparse=self.metric in ("euclidean", "cosine")),
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=["float64", "float32"]),
        )

    def _plan(self) -> Plan:
        init, n_init, tol = self.init, self.n_init, self.tol
        named = isinstance(init, str)
        if named or init is None:
            _parameters.choice("init", init, "auto", "k-means++", "random")
        if _parameters.is_auto(n_init):
            restarts = 10 if (init == "random" if named else callable(init)) else 1
        else:
            restarts = _parameters.integer("n_init", n_init, alternative='"auto" or ')
        if restarts > 1 and not named and not callable(init):
            warnings.warn(
                "Explicit initial center position passed: performing only one init in KMeans "
                f"instead of n_init={restarts}.",
                RuntimeWarning,
                stacklevel=3,
            )
            restarts = 1
        if not isinstance(self.verbose, bool | np.bool_):
            _parameters.integer("verbose", self.verbose, 0, "a bool or ")
        return Plan(
            _parameters.integer("n_clusters", self.n_clusters),
            init,
            restarts,
            _parameters.integer("max_iter", self.max_iter),
            None
            if _parameters.is_auto(tol)
            else _parameters.real("tol", tol, 0, alternative='"auto" or '),
        )

    def _options(self) -> Options:
        return Options(
            metric_named(self.metric, self.p, self.center),
            _parameters.real("trim", self.trim, 0, below=1),
            _parameters.choice("tie_break", self.tie_break, "random", "first") == "random",
            _parameters.thread_limit(self.n_threads),
        )

    def _rows(self, array: Any, sample_weight: Any, k: int, use: Use) -> Rows:
        weights = as_weights(sample_weight, array.shape[0])
        return Rows(array, weights, k, self._options(), use=use)

    def _rows_to_measure(self, X: Any, sample_weight: Any = None) -> tuple[Rows, np.ndarray]:
        if not hasattr(self, "cluster_centers_"):
            raise self._not_fitted_error(
                "This KMeans instance is not fitted yet. Call 'fit' first."
            )
        # Users may have replaced the centres, and the kernels trust their shape.
        centres = as_matrix(self.cluster_centers_, "cluster_centers_", sparse=False)
        array = as_matrix(X)
        self._check_names(X)
        if array.shape[1] != centres.shape[1]:
            raise ValueError(
                f"X has {array.shape[1]} features, but KMeans is expecting {centres.shape[1]} "
                "features as input."
            )
        return self._rows(array, sample_weight, len(centres), use="measure"), centres

    def _check_names(self, X: Any) -> None:
        names, fitted = column_names(X), getattr(self, "feature_names_in_", None)
        if names is None or fitted is None or np.array_equal(names, fitted):
            return
        problems = {
            "Missing": sorted(set(fitted) - set(names)),
            "Unseen at fit time": sorted(set(names) - set(fitted)),
        }
        if not any(problems.values()):
            moved = [got for got, wanted in zip(names, fitted, strict=False) if got != wanted]
            problems = {"Out of order": moved or list(names)}
        details = " ".join(f"{kind}: {found[:10]}." for kind, found in problems.items() if found)
        raise ValueError(f"X's columns must match those passed to fit. {details}")

    def _become(self, centres: np.ndarray, names: np.ndarray | None, **fitted: Any) -> None:
        """Replace everything fitted in one step, so that Ctrl-C leaves no mixture."""
        state = {key: value for key, value in vars(self).items() if not key.endswith("_")}
        state.update(fitted, cluster_centers_=centres, n_features_in_=centres.shape[1])
        if names is not None:
            state["feature_names_in_"] = names
        self.__dict__ = state

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}
