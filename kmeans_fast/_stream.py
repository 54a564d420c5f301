"""Learns from one batch after another: running centres, moved where the stream turns out to be."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._core.partition import Partition
from ._core.rows import Rows
from ._core.trimming import new_partition
from ._start.strays import promising_seeds
from ._start.swaps import absorb, cheapest_merges

# Centres are reviewed this often, and whenever a batch costs this many times what the last did.
REVIEW_EVERY, SURPRISE = 8, 1.25
# A review looks at this many rows a centre, or at least this many.
REVIEW_ROWS, LEAST_REVIEW_ROWS = 16, 1024


class Stream(NamedTuple):
    """By cluster, but for the last two. `learn` changes the arrays in place."""

    centres: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    memory: np.ndarray  # the weight that the centre is the mean of
    credit: np.ndarray  # what a split would have gained by now
    steps: int
    mean_cost: float


def learn(batch: Rows, stream: Stream) -> Partition:
    """Returns the batch under the new centres."""
    partition = new_partition(batch, stream.centres)
    with np.errstate(all="ignore"):
        surprised = partition.inertia() > SURPRISE * stream.mean_cost * partition.weights().sum()
        if partition.k > 1 and (surprised or stream.steps % REVIEW_EVERY == 1):
            rng = np.random.default_rng(stream.steps)
            batches = 1 if surprised else min(stream.steps, REVIEW_EVERY)
            for _ in range(partition.k):
                if not review(partition, stream, batches, rng):
                    break
                batches = 1
        seen = partition.weights()
        stream.memory[:] += seen
        shares = np.nan_to_num(seen / stream.memory)
        partition.assign(batch.metric.between(partition.centres, partition.relocated(), shares))
    return partition


def review(partition: Partition, stream: Stream, batches: int, rng: np.random.Generator) -> bool:
    """Split a cluster wherever that has earned more than the cheapest merge costs.

    A merge's cost grows with all the rows seen, while a batch shows one batch's gain. So gains are
    credited to their cluster until they match it. This batch stands for `batches`.
    """
    rows = partition.rows
    stride = max(1, rows.n // max(LEAST_REVIEW_ROWS, REVIEW_ROWS * partition.k))
    sampled = np.arange(0, rows.n, stride)
    sampled = np.minimum(sampled + rng.integers(stride, size=len(sampled)), rows.n - 1)
    sample, costs = rows.select(sampled, partition.k), partition.row_costs()[sampled]
    centres, labels = partition.centres.copy(), partition.labels()[sampled]
    weights = stream.weights + partition.weights()
    merges = cheapest_merges(sample, centres, weights, partition.k)
    seeds: list[int] = []
    for merge, (seed, gain) in zip(merges, promising_seeds(sample, costs, rng), strict=False):
        # The seed's own cost is no sign of what other rows would gain.
        parent, others = labels[seed], stride * max(0, gain - costs[seed])
        if not costs[seed] + others > merge.cost:
            stream.credit[parent] += batches * others
            if not stream.credit[parent] > merge.cost:
                break
            stream.memory[parent] = 0  # It has been pulled between two clusters for a while.
        stream.credit[parent] = 0
        seeds.append(seed)
    if seeds:
        made = merges[: len(seeds)]
        spare, kept = absorb(sample, centres, weights, made), [merge.kept for merge in made]
        for totals in (stream.sizes, stream.weights, stream.memory):
            np.add.at(totals, kept, totals[spare])
            totals[spare] = 0
        stream.credit[spare] = 0
        centres[spare] = sample.take(np.array(seeds))
        partition.assign(centres)
    return bool(seeds)
