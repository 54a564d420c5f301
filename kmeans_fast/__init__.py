"""Fast, exact k-means."""

from ._errors import ConvergenceWarning, NotFittedError
from ._estimator import KMeans
from ._kernels import VERSION as __version__
from ._machine import info
from ._start.classical import kmeans_plusplus

__all__ = [
    "ConvergenceWarning",
    "KMeans",
    "NotFittedError",
    "__version__",
    "info",
    "kmeans_plusplus",
]
