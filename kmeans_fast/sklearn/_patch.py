"""Swaps the drop-ins into scikit-learn, and out again."""

import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np

from kmeans_fast._estimator.plusplus import kmeans_plusplus

from . import _estimators
from ._functions import k_means, silhouette_samples, silhouette_score


@dataclass(eq=False, repr=False, kw_only=True)
class KMeans(_estimators.KMeans):
    """The drop-in, with two habits of the original that code written for it may rely on.

    A tie goes to the lowest index. If X has too few distinct rows, a spare centre repeats the one
    before it, and that is how `KBinsDiscretizer` knows to drop a bin.
    """

    tie_break: str = "first"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        sizes = super().fit(X, y, sample_weight).cluster_sizes_
        if not sizes.all() and self._prices() is None:
            repeated = np.maximum.accumulate(np.arange(len(sizes)) * (sizes > 0))
            self.cluster_centers_ = self.cluster_centers_[repeated]
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class MiniBatchKMeans(_estimators.MiniBatchKMeans):
    """The drop-in, but a tie goes to the lowest index."""

    tie_break: str = "first"


# The two private modules, those of SpectralClustering and the mixtures, keep their own references.
# The modules that define the originals are left alone, so pickles of those still load.
REPLACEMENTS: dict[str, list[Any]] = {
    "sklearn.cluster": [KMeans, MiniBatchKMeans, k_means, kmeans_plusplus],
    "sklearn.cluster._spectral": [k_means],
    "sklearn.mixture._base": [kmeans_plusplus],
    "sklearn.metrics": [silhouette_samples, silhouette_score],
    "sklearn.metrics.cluster": [silhouette_samples, silhouette_score],
}
_originals: dict[tuple[ModuleType, str], Any] = {}


def patch_sklearn() -> None:
    """Make scikit-learn's k-means and silhouettes ours, in this process.

    Call it before other imports, because a name that is already imported keeps its old meaning.

    Examples
    --------
    >>> patch_sklearn()
    >>> from sklearn.cluster import KMeans
    >>> KMeans(2).fit([[0], [2], [10]]).stop_reason_
    'converged'
    >>> unpatch_sklearn()
    """
    # They are all imported first, or one would take a replacement for its original.
    modules = {importlib.import_module(name): ours for name, ours in REPLACEMENTS.items()}
    for module, replacements in modules.items():
        for ours in replacements:
            _originals.setdefault((module, ours.__name__), getattr(module, ours.__name__))
            setattr(module, ours.__name__, ours)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Models that were made meanwhile go on working."""
    while _originals:
        (module, name), original = _originals.popitem()
        setattr(module, name, original)
