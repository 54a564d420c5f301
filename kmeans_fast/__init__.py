"""Fast, exact k-means."""

from kmeans_fast._choose.elbow import find_elbow
from kmeans_fast._choose.sweep import KChoice, choose_k
from kmeans_fast._core.errors import (
    ConvergenceWarning,
    FileFormatError,
    NotFittedError,
)
from kmeans_fast._core.machine import info
from kmeans_fast._estimator import KMeans, load
from kmeans_fast._estimator.many import fit_many, load_many
from kmeans_fast._estimator.plusplus import kmeans_plusplus
from kmeans_fast._kernels import VERSION as __version__
from kmeans_fast._silhouette.estimate import SilhouetteEstimate, estimate_silhouette
from kmeans_fast._silhouette.exact import silhouette_samples, silhouette_score

__all__ = [
    "ConvergenceWarning",
    "FileFormatError",
    "KChoice",
    "KMeans",
    "NotFittedError",
    "SilhouetteEstimate",
    "__version__",
    "choose_k",
    "estimate_silhouette",
    "find_elbow",
    "fit_many",
    "info",
    "kmeans_plusplus",
    "load",
    "load_many",
    "silhouette_samples",
    "silhouette_score",
]
