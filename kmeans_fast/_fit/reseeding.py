"""Gives each empty cluster one of the rows that lie farthest from their centres."""

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import NO_ROWS, Partition, Ranked, Source, merge_parts

# Ties are broken by raising each norm by less than this share of itself.
NUDGE = 2.0**-20


def fill_empty_clusters(partition: Partition, reseeded: np.ndarray) -> bool:
    """Moves the centres of empty clusters, marks those clusters, and returns whether any moved.

    A centre on a row that no other centre lies on keeps that row, so k rounds are enough. Only
    where trimming leaves too few rows for the clusters can they pass with some still empty.
    """
    moved = False
    for _ in range(partition.k):
        if len(empty := np.flatnonzero(partition.weights() == 0)) == 0:
            break
        farthest, norms = partition.farthest(len(empty))
        if len(farthest) == 0:
            break
        if moved and len(farthest) < len(empty):  # Ties would make this take very many rounds.
            tied = farthest_with_ties(partition.rows, partition.centres, len(empty), norms[0])
            farthest = max(farthest, tied, key=len)
        centres = partition.centres.copy()
        centres[empty[: len(farthest)]] = partition.rows.take(farthest)
        partition.assign(centres)
        reseeded[empty[: len(farthest)]] = moved = True
    return moved


def farthest_with_ties(rows: Source, centres: np.ndarray, count: int, within: float) -> np.ndarray:
    """Finds up to `count` different rows that lie on no centre, with a norm of at most `within`.

    `Partition.farthest` is cheaper, but it gives only one row for each distance. Here rows are
    also told apart by their distance from an arbitrary point near a centre.
    """
    with np.errstate(over="ignore"):
        offset = within * rows.metric.scale * np.random.default_rng(0).random(rows.d)
        point = np.nan_to_num(centres[:1] + offset)
    sizes, parts = zip(*rows.gather(_farthest, centres, point, count, within), strict=True)
    return merge_parts(parts, np.cumsum([0, *sizes]), count, distinct=True).rows


def _farthest(
    rows: Rows, centres: np.ndarray, point: np.ndarray, count: int, within: float
) -> tuple[int, Ranked]:
    top = NO_ROWS
    for part in rows.spans(rows.n):
        some = rows.select(np.arange(*part.indices(rows.n)), len(centres)).prepared("label")
        norms = some.partition(centres, trim=0).norms()
        keys = some.matrix.distances(some.load(point), np.zeros(some.n, np.int32))
        usable = (norms > rows.metric.resolution(rows.dtype)) & (norms <= within)
        found = np.flatnonzero(usable & (some.shaping_weights() > 0))
        with np.errstate(over="ignore"):
            nudged = norms[found] * (1 + NUDGE * np.frexp(keys[found])[0])
        top = top.merge(Ranked(part.start + found, nudged), count, distinct=True)
    return rows.n, top
