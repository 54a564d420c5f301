"""What a silhouette takes from a fitted model that is given in place of the labels."""

from __future__ import annotations

from typing import Any

from kmeans_fast._core import checks
from kmeans_fast._core.metrics import Scaling, metric_named
from kmeans_fast._core.seam import Options

SYNONYMS = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}


def is_model(labels: Any) -> bool:
    return hasattr(labels, "n_clusters") and hasattr(labels, "predict")


def scaling_of(model: Any) -> Scaling | None:
    return Scaling(model.mean_, model.scale_) if hasattr(model, "scale_") else None


def labels_and_options(
    X: Any, labels: Any, metric: Any, p: Any, ignore_label: Any, n_threads: Any
) -> tuple[Any, Any, Options]:
    """The labels of X, the label to ignore, and how to measure X.

    A model labels X and lends its scaling. Unless the caller names others, it lends its metric too,
    and the rows that it trims are ignored.
    """
    scaling = None
    if is_model(labels):
        model, labels = labels, labels.predict(X)
        scaling, ignore_label = scaling_of(model), -1 if ignore_label is None else ignore_label
        if metric is None:
            metric, p = getattr(model, "metric", None), getattr(model, "p", p) if p is None else p
    name = SYNONYMS.get(metric, metric) if isinstance(metric, str) else metric
    measure = metric_named("euclidean" if name is None else name, p)._replace(scaling=scaling)
    return labels, ignore_label, Options(measure, n_threads=checks.thread_limit(n_threads))
