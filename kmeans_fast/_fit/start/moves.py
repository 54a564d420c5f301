"""Merges the clusters that are cheapest to lose, and splits the costliest, under any metric."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kmeans_fast._backends.cpu.partition import LocalPartition
from kmeans_fast._backends.cpu.rows import Rows


class Merge(NamedTuple):
    cost: float
    gone: int
    kept: int


def cheapest_merges(
    rows: Rows, centres: np.ndarray, weights: np.ndarray, count: int
) -> list[Merge]:
    """Lists up to `count` merges that can all be made at once, cheapest first.

    The cost is Ward's. It is exact for Euclidean means, and only a guide for other centres.
    """
    as_rows = Rows(centres, None, len(centres), rows.options)
    costs, partners = as_rows.matrix.partners(as_rows.load(centres), weights)
    merges: list[Merge] = []
    gone: set[int] = set()
    kept: set[int] = set()
    for a in np.argsort(costs, kind="stable").tolist():
        b = int(partners[a]) if partners[a] != a else (a + 1) % len(centres)
        light, heavy = (a, b) if (weights[a], a) < (weights[b], b) else (b, a)
        if light not in gone and light not in kept and heavy not in gone:
            merges.append(Merge(costs[a], light, heavy))
            gone.add(light)
            kept.add(heavy)
            if len(merges) == count:
                break
    return merges


def absorb(rows: Rows, centres: np.ndarray, weights: np.ndarray, merges: list[Merge]) -> list[int]:
    """Makes each kept centre and weight stand for both, in place. Returns the spare centres."""
    gone, kept = [merge.gone for merge in merges], [merge.kept for merge in merges]
    np.add.at(weights, kept, weights[gone])
    share = np.fmax(weights[gone] / weights[kept], 0)
    centres[kept] = rows.metric.between(centres[kept], centres[gone], share)
    return gone


def merge_down(
    rows: Rows, centres: np.ndarray, weights: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns k centres, and the index that each had."""
    centres, weights, indices = centres.copy(), weights.copy(), np.arange(len(centres))
    while len(centres) > k:
        stays = np.ones(len(centres), bool)
        merges = cheapest_merges(rows, centres, weights, len(centres) - k)
        stays[absorb(rows, centres, weights, merges)] = False
        centres, weights, indices = centres[stays], weights[stays], indices[stays]
    return centres, indices


def split(
    batch: LocalPartition,
    centres: np.ndarray,
    seen: np.ndarray,
    count: int,
    step: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Adds a centre to each of the costliest clusters, a `step` towards a row drawn by its cost.

    Each new centre takes half of its parent's weight in `seen`.
    """
    rows, labels, costs = batch.rows, batch.labels(), batch.row_costs()
    totals = np.bincount(labels, costs, batch.k) * rng.lognormal(0, 0.15, batch.k)
    wanted = np.argsort(-totals)[: max(count, 0)]
    # Each row's key is exponential at the rate of its cost, so the least key is a fair draw.
    keys, least = rng.exponential(size=len(costs)) / costs, np.full(batch.k, np.inf)
    np.fmin.at(least, labels, keys)
    chosen = np.flatnonzero((keys == least[labels]) & (costs > 0) & np.isin(labels, wanted))[:count]
    if len(chosen) == 0:
        return centres, seen
    parents = rows.select(chosen, len(centres)).labels(centres)
    extras = rows.metric.between(centres[parents], rows.take(chosen), np.full(len(chosen), step))
    seen[parents] /= 2
    return np.vstack([centres, extras]), np.append(seen, seen[parents])
