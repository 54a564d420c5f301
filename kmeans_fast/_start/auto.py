"""The default start: search on a sample, carry on over batches, then look for what both missed."""

from __future__ import annotations

import numpy as np

from .._core.partition import Partition
from .._core.rows import Rows
from .._core.trimming import new_partition
from .._progress import Progress
from .batches import BATCH_ROWS, follow_batches
from .classical import greedy_rows
from .search import search
from .strays import adopt_strays

# Rows a centre, and the least in all, to seed from and to search on.
SEED_ROWS, LEAST_SEED_ROWS = 8, 768
SEARCH_ROWS, LEAST_SEARCH_ROWS = 100, 8192
# The search gets as many rounds as fit this many (row, centre, column) terms a pass. Where that is
# under FEW_ROUNDS, batches do better.
SEARCH_WORK, FEW_ROUNDS = 3e9, 4
# With few centres times columns, minima differ much in cost, and a longer search on this many rows
# costs little beside the passes over all of them.
CHEAP_ROW, THOROUGH_ROWS = 256, 16_384
# With this many rows a centre, a search that starts warm needs no batches.
AMPLE_ROWS = 400


def good_start(
    rows: Rows, k: int, rng: np.random.Generator, progress: Progress, warm: np.ndarray | None = None
) -> Partition:
    """`warm` holds good centres for fewer clusters, to seed from."""
    thorough = warm is None and k * rows.row_size <= CHEAP_ROW and rows.n >= 8 * THOROUGH_ROWS
    least = THOROUGH_ROWS if thorough else LEAST_SEARCH_ROWS
    sample = sample_of(rows, max(SEARCH_ROWS * k, least), k, rng)
    # A small sample may hold more than its share of outliers, and the rest would become seeds.
    least = LEAST_SEARCH_ROWS if rows.options.trim else LEAST_SEED_ROWS
    few = sample_of(sample, max(SEED_ROWS * k, least), k, rng)
    centres = few.take(greedy_rows(few, k, rng, on_step=progress.step, given=warm))
    if warm is not None:
        centres[: len(warm)] = warm
    if k == 1:
        return new_partition(rows, centres)
    scored = min(k, 64) if rows.d < 4 else k  # Boxes look at only a few centres for each row.
    rounds = SEARCH_WORK / (sample.n * (rows.row_size + 8) * (scored + 16))
    streamed = rows.n >= 4 * BATCH_ROWS * k and (sample is not rows or rounds < FEW_ROUNDS)
    searched = rounds >= FEW_ROUNDS or not streamed
    # Costs may overflow or underflow. The moves then stop, and Lloyd finishes what there is.
    with np.errstate(all="ignore"):
        if searched:
            centres = search(sample, centres, rng, int(max(rounds, FEW_ROUNDS)), progress, thorough)
        if not streamed:
            return new_partition(rows, centres)
        # Warm centres have already been fitted to all the rows.
        ample = searched and warm is not None and sample.n >= AMPLE_ROWS * k
        del sample, few
        if not ample:
            centres = follow_batches(rows, centres, rng, progress)
        adopt_strays(partition := new_partition(rows, centres), rng)
        return partition


def sample_of(rows: Rows, size: int, k: int, rng: np.random.Generator) -> Rows:
    """Rows drawn by weight, or all of them if the copy would be no real saving."""
    if rows.n <= 3 * size:
        return rows
    if rows.weights is None:
        return rows.subset(np.sort(rng.integers(rows.n, size=size)), None, k, use="fit")
    passed = np.cumsum(rows.weights)
    drawn = np.searchsorted(passed, np.sort(1 - rng.random(size)) * passed[-1])
    return rows.subset(drawn, None, k, use="fit")
