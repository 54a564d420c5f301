"""Finds the small, distant clusters that samples miss."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from .._core.rows import Rows
from .._core.seam import Clustering
from .swaps import absorb, cheapest_merges

# The costliest rows to look among, and the centres tried for each new cluster.
STRAYS, TRIALS = 1024, 16
# Each look takes a pass over all the rows.
MOST_LOOKS = 8


def promising_seeds(
    rows: Rows, costs: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[int, float]]:
    """Rows that would lower the costs most as new centres, each with its gain after the others."""
    weights = 1 if rows.given_weights is None else rows.given_weights[:, None]
    while 0 < (total := costs.sum()) < math.inf:
        passed = np.cumsum(costs / total)
        trials = np.searchsorted(passed, (1 - rng.random(TRIALS)) * passed[-1])
        norms = rows.matrix.transform(rows.load(rows.dense(trials)), np.dtype(np.float64))
        after = np.fmin(weights * norms**rows.metric.p, costs[:, None])
        remaining = after.sum(axis=0)
        best = remaining.argmin()
        yield int(trials[best]), total - remaining[best]
        costs = after[:, best]


def adopt_strays(partition: Clustering, rng: np.random.Generator) -> None:
    """Give centres to far rows, where that gains more than merging two clusters costs."""
    for _ in range(MOST_LOOKS):
        far, costs = partition.costliest(STRAYS)
        if len(far) == 0:
            return
        strays = partition.rows.select(far, partition.k)
        centres, weights = partition.centres.copy(), partition.weights()
        merges = cheapest_merges(strays, centres, weights, partition.k)
        seeds: list[int] = []
        for merge, (seed, gain) in zip(merges, promising_seeds(strays, costs, rng), strict=False):
            if not gain > merge.cost:
                break
            seeds.append(seed)
        if not seeds:
            return
        spare = absorb(strays, centres, weights, merges[: len(seeds)])
        centres[spare] = strays.take(np.array(seeds))
        partition.assign(centres)
