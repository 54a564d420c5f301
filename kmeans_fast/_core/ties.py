"""Finds the farthest rows where many different ones are equally far, as on a lattice."""

from __future__ import annotations

import numpy as np

from .partition import Partition
from .rows import Rows
from .seam import NO_ROWS, Ranked, Source, merge_ranked

# Ties are broken by raising each norm by less than this share of itself.
NUDGE = 2.0**-20


def farthest_with_ties(rows: Source, centres: np.ndarray, count: int, within: float) -> np.ndarray:
    """Up to `count` different rows that lie on no centre, and have a norm of at most `within`.

    `Clustering.farthest` is cheaper, but it gives only one row for each distance. Here rows are
    also told apart by their distance from an arbitrary point near a centre.
    """
    scale = rows.metric.scaling.scale if rows.metric.scaling else 1
    with np.errstate(over="ignore"):
        point = np.nan_to_num(
            centres[:1] + within * scale * np.random.default_rng(0).random(rows.d)
        )
    sizes, parts = zip(*rows.gather(_farthest, centres, point, count, within), strict=True)
    placed = zip(parts, np.cumsum([0, *sizes]), strict=False)
    return merge_ranked((Ranked(p.rows + at, p.values) for p, at in placed), count, True).rows


def _farthest(
    rows: Rows, centres: np.ndarray, point: np.ndarray, count: int, within: float
) -> tuple[int, Ranked]:
    top = NO_ROWS
    for part in rows.spans(rows.n):
        some = rows.select(np.arange(*part.indices(rows.n)), len(centres))
        some.set_aside_zero_rows()
        norms = Partition(some, centres).norms()
        keys = some.matrix.distances(some.load(point), np.zeros(some.n, np.int32))
        usable = (norms > rows.metric.resolution(rows.dtype)) & (norms <= within)
        found = np.flatnonzero(usable & (some.copy_of_weights() > 0))
        with np.errstate(over="ignore"):
            nudged = norms[found] * (1 + NUDGE * np.frexp(keys[found])[0])
        top = top.merge(Ranked(part.start + found, nudged), count, distinct=True)
    return rows.n, top
