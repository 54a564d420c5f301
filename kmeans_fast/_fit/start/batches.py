"""Carries centres over to many rows, a batch at a time."""

from __future__ import annotations

import math

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._core.progress import Progress

from .moves import merge_down, split

# Batches cover the rows this many times, or this many rows a centre if that is fewer.
EPOCHS, ENOUGH_ROWS = 4, 12_000
# A batch has this many rows a centre. Smaller ones spend their time on the centres, or in Python.
BATCH_ROWS, LEAST_BATCH = 16, 4096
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
    rng: np.random.Generator,
    progress: Progress,
    swapping: bool,
) -> np.ndarray:
    """Steps towards each batch's centres, less and less. The noise escapes shallow minima.

    With `swapping`, clusters are also split and merged. No such move is checked, since a poor split
    is the cheapest merge at the next turn. That is only safe where no few rows carry the cost.
    """
    k = len(centres)
    total = min(EPOCHS * rows.n, ENOUGH_ROWS * k)
    run = min(max(2, rows.n // max(BATCH_ROWS * k, LEAST_BATCH, total // MOST_BATCHES)), rows.n)
    # A batch takes one row from each run. Each run begins its turns at a random row, so that no
    # order of the rows can show in a batch.
    firsts = np.arange(0, rows.n - run + 1, run)
    turns, count = (
        firsts + rng.integers(run, size=len(firsts)),
        max(LEAST_BATCHES, total * run // rows.n),
    )
    progress.begin("following batches", count)
    seen = np.zeros(k)  # This is each cluster's weight so far, which fades with every step.
    for done in range(count):
        turns = np.where(turns == firsts, firsts + run, turns) - 1
        given = None if rows.weights is None else rows.weights[turns]
        if given is not None and not given.any():
            continue
        batch = rows.subset(turns, given, k).partition(centres)
        weights = batch.weights()
        seen = seen * (1 - FIRST_STEP + (FIRST_STEP - LAST_STEP) * done / count) + weights
        a_row = weights.sum() / len(turns)
        shares = np.fmax(weights / seen.clip(LEAST_MEMORY * a_row), 0)
        centres = rows.metric.between(centres, batch.relocated(), shares)
        if swapping and done % SPLIT_EVERY == 0:
            centres, stayed = merge_down(rows, centres, seen.clip(a_row), k)
            splits = math.ceil(SPLIT_SHARE * k * (1 - done / count / SPLIT_UNTIL))
            centres, seen = split(batch, centres, seen[stayed], splits, SPLIT_STEP, rng)
        progress.step()
    return merge_down(rows, centres, seen, k)[0]
