"""Drop-ins for scikit-learn, and one call that swaps them in. Needs the `sklearn` extra."""

from ._estimators import KMeans, MiniBatchKMeans
from ._functions import k_means, silhouette_samples, silhouette_score
from ._patch import patch_sklearn, unpatch_sklearn

__all__ = [
    "KMeans",
    "MiniBatchKMeans",
    "k_means",
    "patch_sklearn",
    "silhouette_samples",
    "silhouette_score",
    "unpatch_sklearn",
]
