"""Finds the small, distant clusters that samples miss."""

from __future__ import annotations

import math

import numpy as np

from .._partition import Partition
from .swaps import absorb, cheapest_merges, row_costs

# The costliest rows to look among, and the centres tried for each new cluster.
STRAYS, STRAY_TRIALS = 1024, 16


def costliest_rows(partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    found, costs = np.empty(0, np.int64), np.empty(0)
    for part in partition.rows.slices():
        more = row_costs(partition, part)
        above = np.flatnonzero(more > (costs[-1] if len(costs) == STRAYS else 0))
        found, costs = np.append(found, part.start + above), np.append(costs, more[above])
        order = np.argsort(-costs, kind="stable")[:STRAYS]
        found, costs = found[order], costs[order]
    return found, costs


def adopt_strays(partition: Partition, rng: np.random.Generator) -> bool:
    """Give centres to far rows, where that gains more than merging two clusters costs.

    Returns whether any centre moved, after which more merges may be possible.
    """
    rows, p = partition.rows, partition.rows.metric.p
    far, costs = costliest_rows(partition)
    weights = 1 if rows.weights is None else rows.weights[far, None]
    centres, cluster_weights = partition.centres.copy(), partition.weights()
    merges = cheapest_merges(rows, centres, cluster_weights, partition.k)
    seeds: list[int] = []
    for merge in merges:
        if not merge.cost < costs.sum() < math.inf:
            break
        trials = far[np.unique(rng.choice(len(far), STRAY_TRIALS, p=costs / costs.sum()))]
        loaded = rows.load(rows.dense(trials))
        norms = rows.matrix_of(rows.part(far)).transform(loaded, np.dtype(np.float64))
        after = np.minimum(weights * norms**p, costs[:, None])
        gains = (costs[:, None] - after).sum(axis=0)
        if not gains.max() > merge.cost:
            break
        seeds.append(trials[gains.argmax()])
        costs = after[:, gains.argmax()]
    if seeds:
        spare = absorb(rows, centres, cluster_weights, merges[: len(seeds)])
        centres[spare] = rows.take(np.array(seeds))
        partition.assign(centres)
    return bool(seeds)
