"""Learns from one batch after another: it keeps running centres, and moves spare ones."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._backends.cpu.partition import LocalPartition
from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._backends.moments import Moments, column_moments
from kmeans_fast._core.metrics import Scaling
from kmeans_fast._fit.start.moves import absorb, cheapest_merges

from .restarts import require_finite

# Centres are reviewed every few batches, less often as the stream grows, and whenever a batch costs
# this many times what recent ones did.
REVIEW_EVERY, SURPRISE = (8, 64), 1.3
# A centre weighs the t-th batch by about t to this power.
FORGETTING = 1
# A review looks at this many rows a centre, or at least this many.
REVIEW_ROWS, LEAST_REVIEW_ROWS = 16, 1024
# A review tries this many rows for each new centre.
TRIALS = 16


class Stream(NamedTuple):
    """The arrays have an entry for each cluster, and `learn` changes them in place."""

    centres: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    memory: np.ndarray  # Each centre is the mean of this much weight.
    credit: np.ndarray  # A split would have gained this much by now.
    steps: int
    mean_cost: float


def after_batch(batch: Rows, centres: np.ndarray, fitted: dict[str, Any]) -> dict[str, Any]:
    """Returns a model's fitted attributes, once it has learnt from one more batch."""
    k, trim = len(centres), batch.options.trim
    if 0 < trim * batch.n < 1 - 1e-9:
        raise ValueError(
            f"With trim={trim:g} a batch needs {math.ceil(1 / trim)} rows, but has {batch.n}."
        )
    weights = np.array(fitted.get("cluster_weights_", np.zeros(k)))
    sizes = np.array(fitted.get("cluster_sizes_", np.zeros(k, np.int64)))
    state, past = np.array(fitted.get("stream_state_", [weights, np.zeros(k)])), weights.sum()
    cost = fitted.get("mean_cost_", fitted.get("inertia_", 0) / past if past else 0)
    steps = fitted.get("n_steps_", 1)
    if scaling := batch.metric.scaling:
        scaling = followed(scaling, past / (1 - trim), centres, batch)
        if "columns_" in fitted:
            scaling = fitted["columns_"].sparing_categories(scaling)
        # Gains that were credited in a column's old units have shrunk as its scale has grown.
        state[1] *= min(1, (fitted["scale_"] / scaling.scale).min()) ** 2
        batch = batch.under(batch.metric._replace(scaling=scaling))
        fitted = fitted | {"mean_": scaling.mean, "scale_": scaling.scale}
    batch = batch.prepared("fit" if trim else "step")
    start = np.array(centres, order="C")
    partition = learn(batch, Stream(start, sizes, weights, state[0], state[1], steps, cost))
    inertia, mean = require_finite(partition.inertia()), partition.overall_mean()
    mean = column_moments(batch).mean if mean is None else mean
    labels, new_sizes, new_weights, cutoff, _ = partition.report()
    seen, before = new_weights.sum(), fitted.get("overall_mean_", mean)
    if trim and fitted["cutoff_"] < math.inf:
        cutoff += (fitted["cutoff_"] - cutoff) * past / (past + (1 + FORGETTING) * seen)
        labels = batch.labels(partition.centres, cutoff)
    return fitted | {
        "cluster_centers_": partition.centres,
        "labels_": labels,
        "inertia_": inertia,
        "cutoff_": float(cutoff),
        "cluster_sizes_": sizes + new_sizes,
        "cluster_weights_": weights + new_weights,
        "overall_mean_": before + (mean - before) * (seen / (past + seen)),
        "n_steps_": steps + 1,
        "mean_cost_": float(0.25 * inertia / seen + 0.75 * cost),
        "stream_state_": state,
        "center_shifts_": None,
        "reseeded_": None,
    }


def followed(scaling: Scaling, weight: float, centres: np.ndarray, batch: Rows) -> Scaling:
    """Returns the scaling of all the rows so far, from that of the `weight` before this batch."""
    new = column_moments(batch)
    # A model keeps no moments but its scaling. A constant column's scale is no deviation, and such
    # a column is known by that scale together with centres that all agree.
    mean, scale = scaling
    low, high = np.minimum(centres.min(axis=0), mean), np.maximum(centres.max(axis=0), mean)
    old = Moments(mean, scale, low, high, new.epsilon)
    constant = old.constant() & ((scale == 1) | (scale == np.abs(mean)))
    old = old._replace(
        deviation=np.where(constant, 0, scale), high=np.where(constant, high, np.inf)
    )
    added = batch.n if batch.given_weights is None else float(batch.given_weights.sum())
    return old.merge(new, added / (weight + added)).scaling()


def learn(batch: PreparedRows, stream: Stream) -> LocalPartition:
    """Returns the batch under the new centres."""
    partition = batch.partition(stream.centres, costs=True)
    with np.errstate(all="ignore"):
        seen, steps = partition.weights(), stream.steps
        surprised = partition.inertia() > SURPRISE * stream.mean_cost * seen.sum()
        period = min(max(REVIEW_EVERY[0], 1 << steps.bit_length() >> 3), REVIEW_EVERY[1])
        if partition.k > 1 and (surprised or steps % period == 1):
            rng, batches = np.random.default_rng(steps), 1 if surprised else min(steps, period)
            for _ in range(partition.k if surprised else 1):
                if not review(partition, stream, batches, rng):
                    break
            seen = partition.weights()
        if partition.k > 1:  # Early rows were assigned to poor centres, so they count for less.
            stream.memory[seen > 0] *= steps / (steps + FORGETTING)
        stream.memory[:] += seen
        shares = np.fmax(seen / stream.memory, 0)
        partition.assign(batch.metric.between(partition.centres, partition.relocated(), shares))
    return partition


def review(
    partition: LocalPartition, stream: Stream, batches: int, rng: np.random.Generator
) -> bool:
    """Splits a cluster wherever that has earned more than the cheapest merge costs.

    A merge's cost grows with all the rows seen, while a batch shows one batch's gain. So gains are
    credited to their cluster until they match it. This batch stands for `batches`.
    """
    rows = partition.rows
    stride = max(1, rows.n // max(LEAST_REVIEW_ROWS, REVIEW_ROWS * partition.k))
    sampled = np.arange(0, rows.n, stride)
    sampled = np.minimum(sampled + rng.integers(stride, size=len(sampled)), rows.n - 1)
    sample, costs = rows.select(sampled, partition.k), partition.row_costs()[sampled]
    labels, weights = partition.labels()[sampled], stream.weights + partition.weights()
    prices, gone, kept = cheapest_merges(sample, partition.centres, weights, partition.k)
    seeds: list[int] = []
    for price, (seed, gain) in zip(prices, promising_seeds(sample, costs, rng), strict=False):
        # The seed's own cost is no sign of what other rows would gain.
        parent, others = labels[seed], stride * max(0.0, gain - costs[seed])
        # Without a split the centre would move towards these rows, and earn part of the gain. So
        # rows that only drift, as along a column of dates, do not split a young cluster.
        others *= max(0.5, stream.weights[parent] / weights[parent])
        if not costs[seed] + others > price:
            stream.credit[parent] += batches * others
            if not stream.credit[parent] > price:
                break
            stream.memory[parent] = 0  # It has been pulled between two clusters for a while.
        stream.credit[parent] = 0
        seeds.append(seed)
    if seeds:
        spare, kept, centres = gone[: len(seeds)], kept[: len(seeds)], partition.centres.copy()
        absorb(sample, centres, weights, spare, kept)
        for totals in (stream.sizes, stream.weights, stream.memory):
            np.add.at(totals, kept, totals[spare])
            totals[spare] = 0
        stream.credit[spare], centres[spare] = 0, sample.take(np.array(seeds))
        partition.assign(centres)
    return bool(seeds)


def promising_seeds(
    rows: Rows, costs: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[int, float]]:
    """Yields the rows that would lower the costs most as new centres, and what each would gain."""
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
