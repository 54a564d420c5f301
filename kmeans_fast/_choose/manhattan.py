"""Manhattan silhouettes with no pairs (see csrc/kernels/silhouette/column_sweep.h)."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .._core.rows import Rows
from .._progress import Progress
from .clusters import Clusters
from .widths import own_weight, widths_from

# The sums of as many clusters as fit this many numbers are kept at once; at least 8.
SUMS = 2**24


def sorting_pays(rows: Rows, k: int) -> bool:
    """A sweep takes n k steps a column, and pairs at least n^2 / k cheaper ones."""
    return rows.metric.p == 1 and rows.n >= max(2000, k * max(64, k // 4))


def _sorted_columns(
    rows: Rows, orders: dict[int, np.ndarray] | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each column's ascending values and their rows. `orders` keeps the latter for next time."""

    def sort(j: int) -> tuple[np.ndarray, np.ndarray]:
        values = np.array(rows.array[:, j], np.float64)
        if scaling := rows.metric.scaling:
            values = (values - scaling.mean[j]) * (1 / scaling.scale[j])
        order = orders[j].astype(np.int64) if orders and j in orders else np.argsort(values)
        if orders is not None and j not in orders:
            orders[j] = order.astype(np.min_scalar_type(rows.n))
        return values[order], order

    # NumPy sorts on one thread, without the GIL.
    at_once = min(rows.threads, 1 + SUMS // rows.n)
    with ThreadPoolExecutor(at_once) as pool:
        for first in range(0, rows.d, at_once):
            yield from list(pool.map(sort, range(first, min(first + at_once, rows.d))))


def manhattan_silhouettes(clusters: Clusters, progress: Progress) -> np.ndarray:
    rows, codes, k = clusters.rows, clusters.codes, clusters.k
    width = 8 * min(-(-k // 8), max(1, SUMS // rows.n // 8))
    own, neighbour = np.zeros(rows.n), np.full(rows.n, np.inf)
    orders: dict[int, np.ndarray] | None = {} if width < k else None
    progress.begin("silhouettes", rows.d * -(-k // width))
    matrix, sums = rows.matrix_of(rows.array, rows.given_weights), np.empty((rows.n, width))
    for first in range(0, k, width):
        sums.fill(0)
        shifted, weights = np.where(codes < 0, -1, codes - first), clusters.weights[first:][:width]
        for values, order in _sorted_columns(rows, orders):
            matrix.sweep_column(values, shifted[order], order, sums)
            progress.step()
        for part in rows.slices(width):
            home = np.flatnonzero((shifted[part] >= 0) & (shifted[part] < width))
            found, places = sums[part, : len(weights)], shifted[part][home]
            own[part][home] = found[home, places]
            found[home, places] = np.inf
            for j in np.flatnonzero(weights):
                np.minimum(neighbour[part], found[:, j] / weights[j], out=neighbour[part])
    del sums, orders
    itself = own_weight(rows.given_weights, rows.n)
    widths = widths_from(own, clusters.weights[codes], itself, neighbour)
    widths[codes < 0] = np.nan
    return widths
