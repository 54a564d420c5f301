"""The public estimator. Pickled models find their class here, so this folder keeps its name."""

from .kmeans import KMeans, load

__all__ = ["KMeans", "load"]
