"""Carries centres over to many rows, a batch at a time."""

from __future__ import annotations

import math

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._core.progress import Progress

from .moves import merge_down, split
from .summary import row_drawer

# Batches cover the rows this many times, or this many rows a centre if that is fewer.
EPOCHS, ENOUGH_ROWS = 4, 12_000
SHARE_BY_EFFORT = {"low": 0.25, "auto": 1, "high": 6}
# A batch has this many rows a centre. Smaller ones spend their time on the centres, or in Python.
BATCH_ROWS, LEAST_BATCH = 16, 4096
# A batch is a copy. It has at most this many values, or a quarter of the rows.
BATCH_VALUES = 2**22
LEAST_BATCHES, MOST_BATCHES = 8, 150
# The share of the way that a centre moves towards a batch's falls from the first to the last. Each
# row pulls at most as if its cluster had this many, or a small cluster would shrink onto one row.
FIRST_STEP, LAST_STEP, LEAST_MEMORY = 0.7, 0.25, 16
# Every few batches, a share of the clusters is split. The share falls to 0 before the end.
SPLIT_EVERY, SPLIT_SHARE, SPLIT_UNTIL = 2, 0.3, 0.8
# A new centre starts this share of the way from its parent to a row.
SPLIT_STEP = 0.05


def follow_batches(
    rows: PreparedRows,
    centres: np.ndarray,
    effort: str,
    rng: np.random.Generator,
    progress: Progress,
    swapping: bool,
) -> np.ndarray:
    """Steps towards each batch's centres, less and less. The noise escapes shallow minima.

    With `swapping`, clusters are also split and merged. No such move is checked, since a poor split
    is the cheapest merge at the next turn. That is only safe where no few rows carry the cost.
    """
    k = len(centres)
    total = int(min(EPOCHS * rows.n, ENOUGH_ROWS * k) * SHARE_BY_EFFORT[effort])
    size = min(max(BATCH_ROWS * k, LEAST_BATCH, total // MOST_BATCHES), rows.n // 2 + 1)
    size = min(size, max(BATCH_VALUES // rows.row_size, rows.n // 4) + 1)
    # A batch takes one row from each of `size` runs. Each run begins its turns at a random place,
    # so that no order of the rows can show in a batch.
    draw, places, count = row_drawer(rows), rng.random(size), max(LEAST_BATCHES, total // size)
    progress.begin("following batches", count)
    seen = np.zeros(k)  # This is each cluster's weight so far, which fades with every step.
    for done in range(count):
        places += size / rows.n
        places -= places >= 1
        batch = rows.subset(draw(places), None, k).partition(centres)
        weights = batch.weights()
        seen = seen * (1 - FIRST_STEP + (FIRST_STEP - LAST_STEP) * done / count) + weights
        shares = weights / seen.clip(LEAST_MEMORY)
        centres = rows.metric.between(centres, batch.relocated(), shares)
        if swapping and done % SPLIT_EVERY == 0:
            centres, stayed = merge_down(rows, centres, seen.clip(1), k)
            splits = math.ceil(SPLIT_SHARE * k * (1 - done / count / SPLIT_UNTIL))
            centres, seen = split(batch, centres, seen[stayed], splits, SPLIT_STEP, rng)
        del batch
        progress.step()
    return merge_down(rows, centres, seen, k)[0]
