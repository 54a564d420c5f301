"""Gives each batch of a table its clusters and distances."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ... import KMeans
from ..errors import DataError
from .matrix import numbers_in
from .table import BATCH_VALUES, Batch, Table, overlapped

Labels = tuple[np.ndarray, np.ndarray]


def labels_of(model: KMeans, X: np.ndarray) -> Labels:
    """And distances."""
    labels, distances = np.empty(len(X), np.int32), np.empty(len(X))
    for start in range(0, len(X), size := 4 * BATCH_VALUES // X.shape[1] + 1):
        part = np.asarray(X[start : start + size], np.float64)
        nearest, reach = model.nearest(part)
        labels[start : start + size] = (
            nearest[:, 0] if model.cutoff_ == math.inf else model.predict(part)
        )
        distances[start : start + size] = reach[:, 0]
    return labels, distances


def with_predictions(
    table: Table, model: KMeans, used: list[int], missing: str
) -> Iterator[list[pa.Array]]:
    """All the columns and the two new ones, which are null in rows that are dropped."""

    def extend(batch: Batch) -> list[pa.Array]:
        picked = batch._replace(columns=[batch.columns[j] for j in used])
        X = numbers_in(table, picked, used, missing != "error")
        lacking = np.isnan(X).any(axis=1) if missing == "drop" else None
        if lacking is not None:
            X[lacking] = 1
        return [*batch.columns, *(pa.array(found, mask=lacking) for found in labels_of(model, X))]

    return overlapped(extend, table.batches(list(range(len(table.names)))))


def with_labels(table: Table, known: Labels) -> Iterator[list[pa.Array]]:
    """The same for labels already found, which spares reading the numbers again."""
    done = 0
    for batch in table.batches(list(range(len(table.names)))):
        part, done = slice(done, done + len(batch.rows)), done + len(batch.rows)
        if done > len(known[0]):
            break
        yield [*batch.columns, *(pa.array(found[part]) for found in known)]
    if done != len(known[0]):
        raise DataError(f"{table.name} changed while it was being clustered")
