"""Searches for the best clusters of rows few enough to pass over many times."""

from __future__ import annotations

import math

import numpy as np

from .._core.partition import Partition
from .._core.rows import Rows
from .._core.trimming import new_partition
from .._lloyd import lloyd
from .._progress import Progress
from .hartigan import search_few_rows
from .swaps import merge_down, rows_to_split_with

MOST_ROUNDS = 30
STEPS_WITH_EXTRAS, STEPS_AFTER_MERGING = 2, 6
# A round that gains less than this share of the objective is a miss.
WORTHWHILE = 3e-4
# The misses with one centre that end a usual search, and a thorough one.
MISSES = 2, 5
# With this little work in a pass, minima are many and rounds cheap, so the search tries harder.
SMALL_WORK, MOST_MISSES = 400_000, 40


def settle(rows: Rows, centres: np.ndarray, steps: int) -> Partition:
    partition = new_partition(rows, centres)
    lloyd(partition, steps)
    return partition


def search(
    rows: Rows,
    centres: np.ndarray,
    rng: np.random.Generator,
    rounds: int,
    progress: Progress,
    thorough: bool,
) -> np.ndarray:
    """Split the costliest clusters, merge the cheapest pairs, and keep what lowers the objective.

    After Fritzke's breathing k-means. Each miss halves the number of centres moved; misses with
    one centre make the choices more random.
    """
    k = len(centres)
    work = max(rows.n * (rows.row_size + 8), rows.d) * k
    small = work <= SMALL_WORK
    rows = rows.in_memory() if small else rows
    if small and (found := search_few_rows(rows, centres, rng)) is not None:
        return found
    patience = min(max(1, 3 * (k - 2) // 2), MOST_MISSES) if small else MISSES[thorough]
    rounds = min(rounds, MOST_ROUNDS + 2 * patience)
    progress.begin("searching", rounds)
    count, misses, best = max(1, k // 5), 0, math.inf
    for done in range(rounds + 1):
        partition = settle(rows, centres, STEPS_AFTER_MERGING)
        found = partition.row_costs()
        objective = float(found.sum())
        if done and not objective < best * (1 - WORTHWHILE):
            misses, count = misses + (count == 1), max(1, count // 2)
        if not done or objective < best:
            best, kept, labels, costs = objective, partition.centres, partition.labels(), found
            # A split gains less than its cluster costs, so here no merge can pay for one.
            cheapest = rows.partners(kept, partition.weights())[0].min()
            apart = cheapest > 4 * np.bincount(labels, costs).max()
        del partition
        if done == rounds or misses == patience or apart or not 0 < best < math.inf:
            break
        boldness = min(1, misses / 2)
        moved = count + (int(rng.integers(4)) if misses > 1 else 0)
        extras = rows.take(rows_to_split_with(labels, costs, moved, rng, boldness))
        partition = settle(rows, np.vstack([kept, extras]), STEPS_WITH_EXTRAS)
        weights = partition.weights() * rng.lognormal(0, boldness / 2, partition.k)
        centres, _ = merge_down(rows, partition.centres, weights, k)
        del partition
        progress.step()
    return kept
