"""Each row's few nearest centres."""

from __future__ import annotations

import numpy as np

from .partition import Partition
from .rows import Rows

# Up to this many, picking the least again and again beats sorting.
FEW = 64


def entry_type(count: int, dtype: np.dtype) -> np.dtype:
    return np.dtype([("indices", np.int32, (count,)), ("distances", dtype, (count,))], align=True)


def nearest_centres(rows: Rows, centres: np.ndarray, count: int) -> np.ndarray:
    """The first is the row's label. Later ties go to the lowest index."""
    found = np.empty(rows.n, entry_type(count, rows.dtype))
    indices, distances = found["indices"], found["distances"]
    partition = Partition(rows, centres)
    if count == 1:
        indices[:, 0] = partition.labels()
        distances[:, 0] = rows.metric.distances(partition.norms())
    else:
        loaded = rows.load(centres)
        for part in rows.slices(len(centres)):
            norms = rows.matrix_of(rows.part(part)).transform(loaded, np.dtype(np.float64))
            indices[part], picked = _ranked(rows, norms, partition.labels()[part], count)
            # The label is nearest by the arbiter, whose rounding differs.
            np.minimum(picked[:, 0], picked[:, 1], out=picked[:, 0])
            distances[part] = rows.metric.distances(picked)
    distances[rows.zero_rows] = 1
    return found


def _ranked(
    rows: Rows, norms: np.ndarray, labels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    if count <= FEW and norms.shape[1] >= 8:
        ranked = np.empty((len(norms), count), np.int32)
        ranked[:, 0] = labels
        picked = rows.matrix.rank_nearest(norms, ranked)
        if picked.max() == np.inf:
            raise ValueError("X's values are so far apart that distances overflow; scale X down")
        return ranked, picked
    everyone = np.arange(len(norms))
    own, norms[everyone, labels] = norms[everyone, labels], -1
    order = np.argsort(norms, axis=1, kind="stable")[:, :count]
    norms[everyone, labels] = own
    return order, np.take_along_axis(norms, order, axis=1)
