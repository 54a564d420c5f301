"""Each row's few nearest centres."""

from __future__ import annotations

import numpy as np

from .partition import Partition
from .rows import Rows

# Up to this many, picking the least again and again beats sorting.
FEW = 12


def entry_type(count: int, dtype: np.dtype) -> np.dtype:
    return np.dtype([("indices", np.int32, (count,)), ("distances", dtype, (count,))], align=True)


def nearest_centres(rows: Rows, centres: np.ndarray, count: int) -> np.ndarray:
    """The first is the row's label. Later ties go to the lowest index."""
    found = np.empty(rows.n, entry_type(count, rows.dtype))
    indices, distances = found["indices"], found["distances"]
    partition, loaded = Partition(rows, centres), rows.load(centres)
    indices[:, 0], distances[:, 0] = partition.labels(), rows.metric.distances(partition.norms())
    for part in rows.slices(len(centres)) if count > 1 else ():
        norms = rows.matrix_of(rows.part(part)).transform(loaded, np.dtype(np.float64))
        everyone, chosen = np.arange(len(norms)), indices[part]
        if count > FEW:
            norms[everyone, chosen[:, 0]] = -1
            chosen[:] = np.argsort(norms, axis=1, kind="stable")[:, :count]
            reach = np.take_along_axis(norms, chosen[:, 1:], axis=1)
        else:
            reach = np.empty((len(norms), count - 1))
            for rank in range(1, count):
                norms[everyone, chosen[:, rank - 1]] = np.inf
                chosen[:, rank] = norms.argmin(axis=1)
                reach[:, rank - 1] = norms[everyone, chosen[:, rank]]
        distances[part, 1:] = np.maximum(rows.metric.distances(reach), distances[part, :1])
    distances[rows.zero_rows] = 1
    return found
