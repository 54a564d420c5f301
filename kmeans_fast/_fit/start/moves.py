"""Merges the clusters that are cheapest to lose, and splits the costliest, under any metric."""

from __future__ import annotations

from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.partition import LocalPartition
from kmeans_fast._backends.cpu.rows import Rows


def cheapest_merges(
    rows: Rows, centres: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns up to `count` merges that can all be made at once, cheapest first.

    Each has a cost, a light cluster that goes, and a heavier one that absorbs it.
    The cost is Ward's. It is exact for Euclidean means, and only a guide for other centres.
    """
    k, as_rows = len(centres), Rows(centres, None, len(centres), rows.options)
    costs, partners = as_rows.matrix.partners(as_rows.load(centres), weights)
    a, ranks = np.argsort(costs, kind="stable"), np.arange(k)
    b = np.where(partners[a] != a, partners[a], (a + 1) % k)
    lighter = (weights[a] < weights[b]) | ((weights[a] == weights[b]) & (a < b))
    light, heavy = np.where(lighter, [a, b], [b, a])
    # A merge waits if a cheaper one uses its light cluster, or removes its heavy one.
    removed, absorbing = np.full((2, k), k)
    np.minimum.at(removed, light, ranks)
    np.minimum.at(absorbing, heavy, ranks)
    free = (removed[light] == ranks) & (absorbing[light] > ranks) & (removed[heavy] > ranks)
    return costs[a][free][:count], light[free][:count], heavy[free][:count]


def absorb(rows: Rows, centres: np.ndarray, weights: np.ndarray, gone: Any, kept: Any) -> None:
    """Makes each kept centre and weight stand for both, in place."""
    np.add.at(weights, kept, weights[gone])
    share = np.fmax(weights[gone] / weights[kept], 0)
    centres[kept] = rows.metric.between(centres[kept], centres[gone], share)


def merge_down(
    rows: Rows, centres: np.ndarray, weights: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns k centres, and the index that each had."""
    centres, weights, indices = centres.copy(), weights.copy(), np.arange(len(centres))
    while len(centres) > k:
        _, gone, kept = cheapest_merges(rows, centres, weights, len(centres) - k)
        absorb(rows, centres, weights, gone, kept)
        centres, weights, indices = (np.delete(a, gone, 0) for a in (centres, weights, indices))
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
