"""Fast, exact k-means."""

from ._choose.elbow import find_elbow
from ._choose.estimate import SilhouetteEstimate, estimate_silhouette
from ._choose.silhouette import silhouette_samples, silhouette_score
from ._choose.sweep import KChoice, choose_k
from ._errors import ConvergenceWarning, FileFormatError, IdentifierWarning, NotFittedError
from ._estimator import KMeans, load
from ._kernels import VERSION as __version__
from ._machine import info
from ._start.classical import kmeans_plusplus

__all__ = [
    "ConvergenceWarning",
    "FileFormatError",
    "IdentifierWarning",
    "KChoice",
    "KMeans",
    "NotFittedError",
    "SilhouetteEstimate",
    "__version__",
    "choose_k",
    "estimate_silhouette",
    "find_elbow",
    "info",
    "kmeans_plusplus",
    "load",
    "silhouette_samples",
    "silhouette_score",
]
