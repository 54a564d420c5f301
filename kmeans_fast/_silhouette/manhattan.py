"""Manhattan silhouettes with no pairs (see csrc/kernels/silhouette/column_sweep.h)."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.progress import Progress
from kmeans_fast._input.arrays import promised_bytes

from .clusters import Clusters
from .widths import own_weight, widths_from

# A sorted column goes to the kernel in pieces of this many values.
PIECE = 2**18
# The kernel carries its state from piece to piece in these lines of the sums. The rows' come next.
BELOW, ABOVE, FIRST_LINE = slice(0, 2), slice(2, 4), 4
# In bytes a row: the codes and the result, beside a copy of one column; and one column's sort.
HELD_BYTES, SORT_BYTES = 12, 16


def sorting_pays(rows: Rows, k: int) -> bool:
    """A sweep takes n k steps a column, and pairs at least n^2 / k cheaper ones."""
    return rows.metric.p == 1 and rows.n >= max(2000, k * max(64, k // 4))


def _spare_bytes(rows: Rows) -> int:
    """What the memory promise leaves for the sums and the sorted columns."""
    return promised_bytes(rows.array) - (HELD_BYTES + rows.dtype.itemsize) * rows.n - 64 * PIECE


def _column(rows: Rows, j: int) -> np.ndarray:
    return np.ascontiguousarray(rows.array[:, j], rows.dtype)


def _orders(rows: Rows, at_once: int) -> Iterator[np.ndarray]:
    """For each column, the rows in ascending order of their values."""

    def sort(j: int) -> np.ndarray:
        order = np.argsort(_column(rows, j))
        return order.astype(np.min_scalar_type(rows.n))

    # NumPy sorts on one thread, without the GIL. Ctrl-C does not wait for a sort to end.
    pool = ThreadPoolExecutor(at_once)
    try:
        for first in range(0, rows.d, at_once):
            yield from pool.map(sort, range(first, min(first + at_once, rows.d)))
    finally:
        pool.shutdown(wait=False)


def _add_column(
    clusters: Clusters, j: int, order: np.ndarray, block: range, sums: np.ndarray, above: list
) -> None:
    """Adds column j's distances to the sums of a block of rows.

    `above` holds what lies above each piece of the column. The first block fills it in.
    """
    rows, starts = clusters.rows, range(0, len(order), PIECE)
    column = _column(rows, j)

    def sweep(start: int, wanted: range) -> None:
        # A piece ends on the first value of the next one, which does not count yet.
        places = order[start : start + PIECE + 1].astype(np.int64)
        values = column.take(places).astype(np.float64, copy=False)
        if scaling := rows.metric.scaling:
            values = (values - scaling.mean[j]) * (1 / scaling.scale[j])
        labels, lines = clusters.codes.take(places), places + (FIRST_LINE - wanted.start)
        if len(wanted) < rows.n:
            lines *= (places >= wanted.start) & (places < wanted.stop)
        labels[PIECE:], lines[PIECE:] = -1, 0
        weights = None if rows.given_weights is None else rows.given_weights.take(places)
        piece = _kernels.Matrix(values[:, None], weights, 1, rows.threads)
        piece.sweep_column(values, labels, lines, sums)

    if not above:
        sums[ABOVE] = 0
        for start in reversed(starts):
            above.insert(0, sums[ABOVE].copy())
            if start:
                sweep(start, range(0))
    sums[BELOW] = 0
    for start, side in zip(starts, above, strict=True):
        sums[ABOVE] = side
        sweep(start, block)


def _widths_of(clusters: Clusters, part: slice, sums: np.ndarray) -> np.ndarray:
    """The silhouettes of some rows, from their summed distances to each cluster."""
    codes, weights = clusters.codes[part], clusters.rows.given_weights
    home = np.arange(len(codes)), codes.clip(0)
    own, neighbour = sums[home], np.full(len(codes), np.inf)
    sums[home] = np.inf
    for j in np.flatnonzero(clusters.weights):
        np.minimum(neighbour, sums[:, j] / clusters.weights[j], out=neighbour)
    itself = own_weight(None if weights is None else weights[part], len(codes))
    return np.where(codes < 0, np.nan, widths_from(own, clusters.weights[codes], itself, neighbour))


def manhattan_silhouettes(clusters: Clusters, progress: Progress) -> np.ndarray:
    """Each sweep of the columns scores as many rows as there is room to keep sums for."""
    rows, width = clusters.rows, clusters.k + -clusters.k % _kernels.PADDING
    n, spare = rows.n, _spare_bytes(rows)
    vars(clusters).pop("order", None)  # A sweep needs the room, and no list of members.
    at_once = min(rows.threads, 1 + spare // (4 * SORT_BYTES * n))
    room, orders = spare - at_once * SORT_BYTES * n, None
    # If one sweep will not do, keeping the orders saves sorting again.
    if 8 * width * n > room and 4 * rows.d * n < 0.8 * spare:
        room, orders = spare - 4 * rows.d * n, list(_orders(rows, at_once))
    sweeps = -(-8 * width * n // room)
    size, step = -(-n // sweeps), PIECE // width + 2048
    progress.begin("silhouettes", rows.d * sweeps)
    widths, sums = np.empty(n), np.empty((FIRST_LINE + size, width))
    above: list[list[np.ndarray]] = [[] for _ in range(rows.d)]
    for first in range(0, n, size):
        block = range(first, min(first + size, n))
        sums.fill(0)
        for j, order in enumerate(orders or _orders(rows, at_once)):
            _add_column(clusters, j, order, block, sums, above[j])
            progress.step()
        for start in block[::step]:
            part = slice(start, min(start + step, block.stop))
            found = sums[FIRST_LINE + start - first : FIRST_LINE + part.stop - first]
            widths[part] = _widths_of(clusters, part, found)
    return widths
