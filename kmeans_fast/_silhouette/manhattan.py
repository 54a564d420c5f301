"""Computes Manhattan silhouettes by sweeping sorted columns, without measuring pairs of rows.

Along a sorted column, the summed distance to a cluster's lower values grows by their weight times
each step. csrc/kernels/silhouette/column_sweep.h has the details.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.progress import Progress
from kmeans_fast._input import promised_bytes

from .clusters import Clusters
from .scoring import from_sums

# A sorted column goes to the kernel in pieces of this many values.
PIECE = 2**18
# The kernel's sums have a column for each cluster. Their first lines carry the totals of the values
# below and above a piece, and then comes a line for each row that is being scored.
BELOW, ABOVE, FIRST_LINE = slice(0, 2), slice(2, 4), 4
# Each row takes this many bytes for its code and its result, and for the sort of one column.
RESULT_BYTES, SORT_BYTES = 12, 16


def sorting_pays(rows: Rows, k: int) -> bool:
    # For each column, a sweep takes n k steps, and pairs take at least n^2 / k cheaper ones.
    return rows.metric.p == 1 and rows.n >= max(2000, k * max(64, k // 4))


def _spare_bytes(rows: Rows) -> int:
    """Returns what the memory promise leaves for the sums and the sorted columns."""
    return promised_bytes(rows.array) - (RESULT_BYTES + rows.dtype.itemsize) * rows.n - 64 * PIECE


def _column(rows: Rows, j: int) -> np.ndarray:
    return np.ascontiguousarray(rows.array[:, j], rows.dtype)


def _argsort_columns(rows: Rows, at_once: int) -> Iterator[np.ndarray]:
    def argsort(j: int) -> np.ndarray:
        return np.argsort(_column(rows, j)).astype(np.min_scalar_type(rows.n))

    # NumPy sorts on one thread, without the GIL. Ctrl-C does not wait for a sort to end.
    pool = ThreadPoolExecutor(at_once)
    try:
        for first in range(0, rows.d, at_once):
            yield from pool.map(argsort, range(first, min(first + at_once, rows.d)))
    finally:
        pool.shutdown(wait=False)


def _add_column(
    clusters: Clusters, j: int, order: np.ndarray, block: range, sums: np.ndarray, above: list
) -> None:
    """Adds the distances along column j, which `order` sorts, to the sums of a block of rows.

    `above` lists the totals of the values above each piece. The first block's call fills it in.
    """
    rows, starts = clusters.rows, range(0, len(order), PIECE)
    column = _column(rows, j)

    def sweep(start: int, scored: range) -> None:
        # A piece ends on the first value of the next one, which does not count yet.
        indices = order[start : start + PIECE + 1].astype(np.int64)
        values = column.take(indices).astype(np.float64, copy=False)
        if scaling := rows.metric.scaling:
            values = (values - scaling.mean[j]) * (1 / scaling.scale[j])
        codes, lines = clusters.codes.take(indices), indices + (FIRST_LINE - scored.start)
        if len(scored) < rows.n:  # Line 0 tells the kernel not to score a row.
            lines *= (indices >= scored.start) & (indices < scored.stop)
        codes[PIECE:], lines[PIECE:] = -1, 0
        weights = None if rows.given_weights is None else rows.given_weights.take(indices)
        piece = _kernels.Matrix(values[:, None], weights, 1, rows.threads)
        piece.sweep_column(values, codes, lines, sums)

    if not above:
        sums[ABOVE] = 0
        for start in reversed(starts):
            above.insert(0, sums[ABOVE].copy())
            if start:
                sweep(start, range(0))
    sums[BELOW] = 0
    for start, totals in zip(starts, above, strict=True):
        sums[ABOVE] = totals
        sweep(start, block)


def _score(clusters: Clusters, first: int, sums: np.ndarray) -> np.ndarray:
    """Scores the rows from `first` on, given their summed distances to each cluster."""
    part, weights = slice(first, first + len(sums)), clusters.rows.given_weights
    codes = clusters.codes[part]
    own_cells = np.arange(len(codes)), codes.clip(0)
    own, nearest = sums[own_cells], np.full(len(codes), np.inf)
    sums[own_cells] = np.inf
    for j in np.flatnonzero(clusters.weights):
        np.minimum(nearest, sums[:, j] / clusters.weights[j], out=nearest)
    weights = None if weights is None else weights[part]
    return np.where(codes < 0, np.nan, from_sums(own, clusters.weights[codes], nearest, weights))


def manhattan_silhouettes(clusters: Clusters, progress: Progress) -> np.ndarray:
    """Scores the rows in blocks, each as large as there is room to keep sums for."""
    del clusters.members  # The sums need the room.
    rows, padded_k = clusters.rows, clusters.k + -clusters.k % _kernels.PADDING
    n, spare = rows.n, _spare_bytes(rows)
    sum_bytes, order_bytes = 8 * padded_k * n, 4 * rows.d * n
    at_once = min(rows.threads, 1 + spare // (4 * SORT_BYTES * n))
    room, orders = spare - at_once * SORT_BYTES * n, None
    # If there must be several blocks, keeping the orders saves sorting again for each.
    if sum_bytes > room and order_bytes < 0.8 * spare:
        room, orders = spare - order_bytes, list(_argsort_columns(rows, at_once))
    n_blocks = math.ceil(sum_bytes / room)
    size, step = math.ceil(n / n_blocks), PIECE // padded_k + 2048
    progress.begin("silhouettes", rows.d * n_blocks)
    scores, sums = np.empty(n), np.empty((FIRST_LINE + size, padded_k))
    above: list[list[np.ndarray]] = [[] for _ in range(rows.d)]
    for first in range(0, n, size):
        block = range(first, min(first + size, n))
        sums.fill(0)
        for j, order in enumerate(orders or _argsort_columns(rows, at_once)):
            _add_column(clusters, j, order, block, sums, above[j])
            progress.step()
        for start in block[::step]:
            part = sums[FIRST_LINE : FIRST_LINE + len(block)][start - first :][:step]
            scores[start : start + len(part)] = _score(clusters, start, part)
    return scores
