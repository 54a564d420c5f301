"""Gives each batch of a table its clusters and distances."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmeans_fast import KMeans
from kmeans_fast._cli.drift import Drift
from kmeans_fast._cli.errors import DataError
from kmeans_fast._cli.groups import Groups, models_in
from kmeans_fast._columns.description import Encoded

from .columns import Selection
from .gaps import Gaps
from .matrix import numbers_in
from .table import Batch, Table, overlapped


def labels_of(model: KMeans, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's label, and its distance to that centre or else to the nearest."""
    numbers = Encoded(np.asarray(X, np.float64))
    nearest, distances = model._own_centres(numbers)
    return nearest[:, 0] if model.cutoff_ == math.inf else model.predict(numbers), distances[:, 0]


def with_predictions(
    table: Table,
    fitted: KMeans | Groups,
    selection: Selection,
    missing: str | None,
    dropped: Gaps,
    drift: Drift,
) -> Iterator[list[pa.Array]]:
    """Yields all the columns and the two new ones, which are null in rows that are dropped."""
    model = models_in(fitted)[0]
    missing = missing or ("mean" if hasattr(model, "fill_values_") else "error")
    description = model._description() or selection.encoder.description

    def extend(batch: Batch) -> list[pa.Array]:
        picked = batch._replace(columns=[batch.columns[j] for j in selection.read])
        X, weights = numbers_in(selection, picked, missing != "error")
        lacking = dropped.add(X, weights) if missing == "drop" else None
        if lacking is not None:
            X = np.where(lacking[:, None], 1, X)
        X = description.take_logs(X)
        if isinstance(fitted, Groups) and selection.by is not None:
            keys = batch.columns[selection.by]
            labels, distances, lacking = fitted.label(keys, X, labels_of, lacking)
            drift.fitted = fitted.fitted_cost()
        else:
            labels, distances = labels_of(model, X)
        drift.add(distances if lacking is None else distances[~lacking])
        return [*batch.columns, *(pa.array(found, mask=lacking) for found in (labels, distances))]

    yield from overlapped(extend, table.batches(list(range(len(table.names)))))
    drift.require_within_limit()  # The output file has not yet got its name.


def with_labels(table: Table, model: KMeans, X: np.ndarray) -> Iterator[list[pa.Array]]:
    """Acts like `with_predictions`, but takes every row's numbers from X to avoid parsing them."""
    done = 0
    for batch in table.batches(list(range(len(table.names)))):
        part, done = slice(done, done + len(batch.rows)), done + len(batch.rows)
        if done > len(X):
            break
        yield [*batch.columns, *map(pa.array, labels_of(model, X[part]))]
    if done != len(X):
        raise DataError(f"{table.name} changed while it was being clustered")


def relabelled(
    batches: Iterable[list[pa.Array]], labels: np.ndarray, distances: np.ndarray
) -> Iterator[list[pa.Array]]:
    """Replaces the clusters and distances, in order, in the rows that have any."""
    done = 0
    for *own, cluster, distance in batches:
        part = slice(done, done := done + len(cluster) - cluster.null_count)
        pairs = (cluster, labels[part]), (distance, distances[part])
        yield own + [pc.replace_with_mask(old, old.is_valid(), pa.array(new)) for old, new in pairs]


def without_last_label(batches: Iterable[list[pa.Array]]) -> Iterator[list[pa.Array]]:
    for columns, following in itertools.pairwise(itertools.chain(batches, [[]])):
        ends = [pa.concat_arrays([new[:-1], pa.nulls(1, new.type)]) for new in columns[-2:]]
        yield columns if following else columns[:-2] + ends
