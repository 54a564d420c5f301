"""The estimator's parameters: scikit-learn's protocol for them, and their checks."""

import functools
import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from kmeans_fast._backends.sources import open_rows
from kmeans_fast._columns.choices import Choices, checked_choices
from kmeans_fast._columns.places import on_sphere
from kmeans_fast._core import checks
from kmeans_fast._core.limits import SizeLimits, refuse_limits, size_limits
from kmeans_fast._core.metrics import metric_named, refuse_on_sphere
from kmeans_fast._core.seam import Options, Source
from kmeans_fast._fit.restarts import Plan
from kmeans_fast._input import as_centres


@dataclass(eq=False, repr=False)
class Parameters:
    """As scikit-learn requires, the constructor only stores its arguments. Methods check them."""

    n_clusters: int = 8
    _: KW_ONLY
    init: Any = "auto"
    effort: str = "auto"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float | str = "auto"
    metric: str = "euclidean"
    p: float | None = None
    center: str = "auto"
    trim: float = 0.0
    size_min: Any = None
    size_max: Any = None
    standardize: bool = False
    columns: Sequence[str] | None = None
    categorical: Sequence[str] | str | None = None
    log: Sequence[str] | str | None = None
    missing: str = "error"
    na: Sequence[str | float] | None = None
    tie_break: str = "random"
    random_state: Any = None
    n_threads: int | None = None
    max_memory: int | str | None = None
    checkpoint: str | os.PathLike[str] | None = None
    verbose: int = 0
    device: str = "auto"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
        for name in params.keys() - self._defaults().keys():
            valid = ", ".join(self._defaults())
            raise ValueError(f"Invalid parameter {name!r} for KMeans. Valid parameters: {valid}.")
        vars(self).update(params)
        return self

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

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

    def get_metadata_routing(self) -> Any:
        """Tells scikit-learn's metadata routing to pass on any `sample_weight` that it is given."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method in (request.fit, request.partial_fit, request.score):
            method.add_request(param="sample_weight", alias=True)
        return request

    def __sklearn_clone__(self) -> Self:
        """A model given as `init` stays fitted."""
        from sklearn.base import BaseEstimator

        twin = BaseEstimator.__sklearn_clone__(self)
        if isinstance(self.init, Parameters):
            twin.init = self.init
        return twin

    def _starting_point(self) -> Any:
        """Returns `init`, or its centres if it is a model."""
        if not isinstance(self.init, Parameters):
            return self.init
        if not hasattr(self.init, "cluster_centers_"):
            checks.refuse("init", self.init, "fitted, if it is a model")
        return self.init.cluster_centers_

    def _plan(self) -> Plan:
        init, n_init, tol = self._starting_point(), self.n_init, self.tol
        named = isinstance(init, str)
        if named or init is None:
            checks.choice("init", init, "auto", "k-means++", "random")
        if checks.is_auto(n_init):
            restarts = 10 if (init == "random" if named else callable(init)) else 1
        else:
            restarts = checks.integer("n_init", n_init, alternative='"auto" or ')
        if restarts > 1 and not named and not callable(init):
            warnings.warn(
                "Explicit initial center position passed: performing only one init in KMeans "
                f"instead of n_init={restarts}.",
                RuntimeWarning,
                stacklevel=3,
            )
            restarts = 1
        if not isinstance(self.verbose, bool | np.bool_):
            checks.integer("verbose", self.verbose, 0, "a bool or ")
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            checks.refuse("checkpoint", self.checkpoint, "None or a path")
        checks.flag("standardize", self.standardize)
        return Plan(
            k := checks.integer("n_clusters", self.n_clusters),
            init,
            restarts,
            checks.integer("max_iter", self.max_iter),
            None if checks.is_auto(tol) else checks.real("tol", tol, 0, alternative='"auto" or '),
            checks.choice("effort", self.effort, "auto", "low", "high"),
            self._limits(k),
        )

    def _limits(self, k: int) -> SizeLimits | None:
        limits = size_limits(self.size_min, self.size_max, k)
        if limits and (self.trim or self.checkpoint is not None):
            refuse_limits("trim" if self.trim else "checkpoint")
        return limits

    def _options(self) -> Options:
        metric = metric_named(self.metric, self.p, self.center)
        if metric.haversine:
            given = {
                "standardize=True": self.standardize,
                "log=": self.log is not None,
                "categorical=": self.categorical is not None
                and not checks.is_auto(self.categorical),
                "missing='mean'": self.missing == "mean",
                "a GPU": checks.device(self.device).startswith("cuda"),
            }
            for other in filter(given.get, given):
                refuse_on_sphere(other)
        return Options(
            metric,
            checks.real("trim", self.trim, 0, below=1),
            checks.choice("tie_break", self.tie_break, "random", "first") == "random",
            checks.thread_limit(self.n_threads),
        )

    def _choices(self) -> Choices:
        return checked_choices(self.columns, self.categorical, self.log, self.missing, self.na)

    def _cap(self) -> int | None:
        return checks.byte_count("max_memory", self.max_memory)

    def _opener(self) -> Callable[[Any, Any, int, Options], Source]:
        """Returns `open_rows` for this model's cap on memory and its device."""
        cap, device = self._cap(), checks.device(self.device)
        opened = functools.partial(open_rows, max_memory=cap, device=device)
        if self.metric == "haversine":
            return lambda X, *others: opened(on_sphere(X, cap=cap), *others)
        return opened

    def _storable_params(self) -> dict[str, Any]:
        """Code, generators, paths and devices have no place in a file."""
        params = {name: getattr(self, name) for name in Parameters._defaults()}
        init = self._starting_point()
        if not isinstance(init, str):
            params["init"] = "auto" if callable(init) else as_centres(init, "init")
        if not checks.is_integer(self.random_state):
            params["random_state"] = None
        for name in ("size_min", "size_max"):  # JSON has no infinity.
            if params[name] is not None:
                params[name] = np.nan_to_num(params[name]).tolist()
        for name in ("columns", "categorical", "log", "na"):
            if isinstance(params[name], Iterable) and not isinstance(params[name], str):
                params[name] = list(params[name])
        del params["checkpoint"], params["device"]
        return params

    def _require_sound_params(self) -> None:
        with warnings.catch_warnings(action="ignore"):
            self._plan()
        self._options()
        self._choices()
        self._cap()
        if checks.is_integer(self.random_state):
            checks.generator(self.random_state)
