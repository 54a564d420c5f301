"""Carries centres over to many rows, a batch at a time."""

from __future__ import annotations

import math

import numpy as np

from .._core.partition import Partition
from .._core.rows import Rows
from .._core.trimming import new_partition
from .._core.whole import whole_partition
from .._progress import Progress
from .swaps import merge_down, rows_to_split_with

# Batches cover the rows this many times, or this many rows a centre if that is fewer.
EPOCHS, ENOUGH_ROWS = 4, 28_000
# Rows a centre in a batch. Smaller batches spend their time on the centres, or in Python.
BATCH_ROWS, LEAST_BATCH = 16, 4096
LEAST_BATCHES, MOST_BATCHES = 8, 150
FIRST_STEP, LAST_STEP = 0.7, 0.25
# Every few batches, a share of the clusters is split. The share falls to 0 before the end.
SPLIT_EVERY, SPLIT_SHARE, SPLIT_UNTIL = 2, 0.35, 0.8


def follow_batches(
    rows: Rows, centres: np.ndarray, rng: np.random.Generator, progress: Progress
) -> np.ndarray:
    """Step towards each batch's centres, less and less, while splitting and merging clusters.

    The batches' noise shakes centres out of shallow minima. No move is checked: a poor split is the
    cheapest merge at the next turn.
    """
    k = len(centres)
    total = min(EPOCHS * rows.n, ENOUGH_ROWS * k)
    size = max(BATCH_ROWS * k, LEAST_BATCH, total // MOST_BATCHES)
    # A batch is every stride-th row, which needs no copy. A prime stride defeats periodic data.
    stride = next(s for s in range(max(2, rows.n // size), 0, -1) if is_prime(s))
    offsets = np.resize(rng.permutation(stride), max(LEAST_BATCHES, total * stride // rows.n))
    progress.begin("following batches", len(offsets))
    seen = np.zeros(k)  # weight so far, fading with each step
    for done, offset in enumerate(offsets.tolist()):
        share_done, which = done / len(offsets), slice(offset, None, stride)
        given = None if rows.weights is None else rows.weights[which].copy()
        if given is not None and not given.any():
            continue
        batch = new_partition(rows.subset(which, given, k, use="step"), centres)
        weights = batch.weights()
        seen = seen * (1 - FIRST_STEP + (FIRST_STEP - LAST_STEP) * share_done) + weights
        centres = rows.metric.between(centres, batch.relocated(), np.fmax(weights / seen, 0))
        if done % SPLIT_EVERY == 0:
            if len(centres) > k:
                centres, stayed = merge_down(rows, centres, seen, k)
                seen = seen[stayed]
            count = math.ceil(SPLIT_SHARE * k * (1 - share_done / SPLIT_UNTIL))
            if count > 0:
                centres, seen = split(batch, centres, seen, count, rng)
        progress.step()
    return merge_down(rows, centres, seen, k)[0]


def is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def split(
    batch: Partition, centres: np.ndarray, seen: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Add a centre just beside each of the costliest."""
    chosen = rows_to_split_with(batch.labels(), batch.row_costs(), count, rng, 0.15)
    if len(chosen) == 0:
        return centres, seen
    rows, towards = batch.rows, batch.rows.take(chosen)
    parents = whole_partition(rows.select(chosen, len(centres)), centres).labels()
    extras = rows.metric.between(centres[parents], towards, np.full(len(chosen), 0.05))
    seen = np.append(seen, seen[parents] / 2)
    seen[parents] /= 2
    return np.vstack([centres, extras]), seen
