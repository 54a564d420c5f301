"""Turns labels of any kind into cluster numbers from 0."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._backends.cpu.rows import CHUNK
from kmeans_fast._core.checks import refuse
from kmeans_fast._input.arrays import as_numbers, is_on_gpu, library_of

# Whole-number labels within this range are looked up in a table.
TABLE_SIZE = 2**22


def as_labels(labels: Any, n: int) -> Any:
    """One-dimensional. Dask's stay lazy."""
    if library_of(labels) == "dask":
        return labels
    array = as_numbers(labels, "labels") if is_on_gpu(labels) else np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.shape != (n,):
        raise ValueError(f"labels.shape == {array.shape}, expected {(n,)}: one for each row of X")
    return array


def _small_integers(labels: np.ndarray) -> bool:
    whole = labels.dtype.kind == "i" and len(labels) > 0
    return whole and -1 <= labels.min() <= labels.max() < TABLE_SIZE


def distinct_labels(labels: np.ndarray) -> np.ndarray:
    if _small_integers(labels):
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


class Naming(NamedTuple):
    """Cluster j has the j-th of the sorted names."""

    names: np.ndarray

    @classmethod
    def of(cls, parts: list[np.ndarray], ignored: Any = None) -> Naming:
        names = np.unique(np.concatenate(parts))
        texts = isinstance(names[:1].tolist()[0], str)
        if ignored is not None and (np.ndim(ignored) or isinstance(ignored, str) != texts):
            refuse(
                "ignore_label",
                ignored,
                f"one label, a {'string' if texts else 'number'} as they are",
            )
        return cls(
            names if ignored is None else names[[name != ignored for name in names.tolist()]]
        )

    def codes(self, labels: Any) -> np.ndarray:
        """-1 for a label without a cluster."""
        labels, names = np.asarray(labels), self.names
        codes = np.full(len(labels), -1, np.int32)
        table = None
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


def require_scorable(clusters: int, rows: int) -> None:
    if not 1 < clusters < rows:
        raise ValueError(
            f"Number of labels is {clusters}. Valid values are 2 to n_samples - 1 (inclusive): a "
            f"silhouette needs two clusters, and fewer clusters than its {rows} rows."
        )
