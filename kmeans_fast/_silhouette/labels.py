"""Turns labels of any kind, or a fitted model, into codes that number the clusters from 0."""

from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import CHUNK
from kmeans_fast._columns.description import Encoded
from kmeans_fast._columns.places import on_sphere
from kmeans_fast._core import checks
from kmeans_fast._core.metrics import Scaling, metric_named
from kmeans_fast._core.seam import Options
from kmeans_fast._input import as_numbers, is_on_gpu, library_of

# Integer labels within this range are looked up in a table.
TABLE_SIZE = 2**22
SYNONYMS = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}


def is_model(labels: Any) -> bool:
    return hasattr(labels, "n_clusters") and hasattr(labels, "predict")


def scaling_of(model: Any) -> Scaling | None:
    return Scaling(model.mean_, model.scale_) if hasattr(model, "scale_") else None


def as_clustered(X: Any, labels: Any) -> Encoded:
    """Returns X as the numbers that a model of ours measures, or as it is for other labels."""
    return labels._encoded(X, filled=True) if hasattr(labels, "_encoded") else Encoded(X, source=X)


def labels_and_options(
    X: Any, labels: Any, metric: Any, p: Any, ignore_label: Any, n_threads: Any
) -> tuple[Any, Any, Any, Options]:
    """Returns X as numbers, its labels, the label to ignore, and how to measure it.

    A model prepares X, labels it and lends its scaling. Unless the caller names others, it lends
    its metric too, and the rows that it trims are ignored.
    """
    scaling = None
    if is_model(labels):
        model, table = labels, as_clustered(X, labels)
        X, labels = table.matrix, model.predict(table if table.description else X)
        scaling, ignore_label = scaling_of(model), -1 if ignore_label is None else ignore_label
        if metric is None:
            metric, p = getattr(model, "metric", None), getattr(model, "p", p) if p is None else p
    name = SYNONYMS.get(metric, metric) if isinstance(metric, str) else metric
    if isinstance(name, str) and name == "haversine":  # The chords stand for the arcs.
        X, name, scaling = on_sphere(X), "euclidean", None
    measure = metric_named("euclidean" if name is None else name, p)._replace(scaling=scaling)
    return X, labels, ignore_label, Options(measure, n_threads=checks.thread_limit(n_threads))


def as_labels(labels: Any, n: int) -> Any:
    """Returns an array of n labels. A Dask array stays lazy."""
    if library_of(labels) == "dask":
        return labels
    array = as_numbers(labels, "labels") if is_on_gpu(labels) else np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.shape != (n,):
        raise ValueError(f"labels.shape == {array.shape}, expected {(n,)}: one for each row of X")
    return array


def _small_integers(labels: np.ndarray) -> bool:
    integers = labels.dtype.kind == "i" and len(labels) > 0
    return integers and -1 <= labels.min() <= labels.max() < TABLE_SIZE


def distinct_labels(labels: np.ndarray) -> np.ndarray:
    """Returns what `np.unique` does, but sooner for small integers, and refuses missing labels."""
    if _small_integers(labels):
        # The last entry of `seen` stands for the label -1.
        seen, least = np.zeros(int(labels.max()) + 2, bool), labels.min()
        for start in range(0, len(labels), step := 16_384):
            seen[labels[start : start + step]] = True
            if seen[:-1].all() and seen[-1] == (least < 0):
                break
        return np.append(-1, np.flatnonzero(seen[:-1])) if least < 0 else np.flatnonzero(seen)
    try:
        names = np.unique(labels)
        missing = bool((names != names).any())
    except TypeError:
        raise ValueError("labels must be of one kind, with none missing") from None
    if missing:
        raise ValueError(f"labels has NaN at row {int(np.argmax(labels != labels))}")
    return names


def cluster_names(distinct: list[np.ndarray], ignored: Any) -> np.ndarray:
    """Merges the distinct labels of some parts of the rows. Cluster j has the j-th name."""
    names = np.unique(np.concatenate(distinct))
    if ignored is None:
        return names
    are_text = isinstance(names.item(0), str)
    if np.ndim(ignored) or isinstance(ignored, str) != are_text:
        kind = "string" if are_text else "number"
        checks.refuse("ignore_label", ignored, f"one label, a {kind} as they are")
    return names[[name != ignored for name in names.tolist()]]


def codes_of(labels: Any, names: np.ndarray) -> np.ndarray:
    """Returns each label's index among the sorted names, or -1 if it is not there."""
    labels = np.asarray(labels)
    codes, table = np.full(len(labels), -1, np.int32), None
    if _small_integers(labels) and _small_integers(names):
        table = np.full(max(int(labels.max()), int(names[-1])) + 2, -1, np.int32)
        table[names] = np.arange(len(names))
    for start in range(0, len(labels) if len(names) else 0, CHUNK):
        part, out = labels[start : start + CHUNK], codes[start : start + CHUNK]
        if table is None:
            places = np.searchsorted(names, part).clip(max=len(names) - 1)
            out[:] = np.where(names[places] == part, places, -1)
        else:
            table.take(part, out=out, mode="wrap")
    return codes


def encode(labels: np.ndarray, ignored: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Returns the clusters' names and the rows' codes."""
    names = cluster_names([distinct_labels(labels)], ignored)
    return names, codes_of(labels, names)


def require_scorable(clusters: int, rows: int) -> None:
    if not 1 < clusters < rows:
        raise ValueError(
            f"Number of labels is {clusters}. Valid values are 2 to n_samples - 1 (inclusive): a "
            f"silhouette needs two clusters, and fewer clusters than its {rows} rows."
        )
