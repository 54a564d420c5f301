"""Finds the rows that lie nearest to each cluster's centre."""

from __future__ import annotations

from typing import Any

import numpy as np

from kmeans_fast._columns.frames import frame_names, wrapped
from kmeans_fast._core.text_table import TextTable
from kmeans_fast._input import as_numbers, library_of

ADDED = ("cluster", "distance")


def _nearest_rows(model: Any, X: Any, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the numbers of the typical rows, with their clusters and distances."""
    labels, distances = (as_numbers(found, "X")[:, 0] for found in model._own_centres(X))
    # The n nearest among some of a cluster's rows rule out most of the others, and spare the sort.
    limits = np.full(len(model.cluster_centers_), model.cutoff_)
    rows = np.arange(0, len(labels), 64)
    for last in (False, True):
        rows = rows[np.lexsort((distances[rows], labels[rows]))]
        ranks = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
        if not last:
            np.minimum.at(limits, labels[nth := rows[ranks == n - 1]], distances[nth])
            rows = np.flatnonzero(distances <= limits[labels])
    rows = rows[ranks < n]
    return rows, labels[rows], distances[rows]


def typical_rows(model: Any, X: Any, n: int) -> Any:
    if (names := frame_names(X)) is None:
        rows, labels, distances = _nearest_rows(model, X, n)
        return TextTable({"cluster": labels, "row": rows, "distance": distances})  # type: ignore[dict-item]
    if library_of(X) == "dask":

        def candidates(part: Any) -> Any:
            return part.iloc[_nearest_rows(model, part, n)[0]] if len(part) else part

        X = X.map_partitions(candidates, meta=X._meta).compute()
    import narwhals.stable.v2 as narwhals

    rows, *results = _nearest_rows(model, X, n)
    frame = wrapped(X)[rows.tolist()]
    for name, values in zip(ADDED, results, strict=True):
        while name in names:
            name += "_1"
        frame = frame.with_columns(narwhals.new_series(name, values, backend=frame.implementation))
    return frame.to_native()
