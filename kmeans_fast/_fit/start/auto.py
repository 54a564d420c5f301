"""The default start: search the rows or a summary of them, and then follow batches."""

from __future__ import annotations

import math

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._core.progress import Progress
from kmeans_fast._core.seam import Partition, Prepared

from .batches import follow_batches
from .search import search
from .summary import draw_by_weight, ready_to_search, summarise

# A sample has this many rows a centre, but between these numbers of values, where each row counts
# as ROW_OVERHEAD more. It never has fewer than FEWEST_ROWS rows a centre.
SAMPLE_ROWS, LEAST_VALUES, MOST_VALUES, ROW_OVERHEAD, FEWEST_ROWS = 200, 1e6, 3e6, 16, 24
# Under a cap on memory, each of those values is allowed this many bytes.
VALUE_BYTES = 16
# The rough centres come from this many rows a centre, and at least this many in all.
ROUGH_ROWS, LEAST_ROUGH_ROWS = 8, 768
# The search's work is WORK times a power of the terms in a Lloyd step, up to a limit. A summary
# gets a share of that, as the noise of its sample soon outweighs what more searching gains.
WORK, WORK_POWER, MOST_WORK, SUMMARY_SHARE = 1600, 0.6, 2.5e8, 0.35
# A search overfits a sample of fewer rows a centre than this. Batches then do better alone, unless
# some row costs this many times the mean.
THIN_SAMPLE, OUTLYING = 64, 20


def default_start(
    rows: Prepared, held: PreparedRows, k: int, rng: np.random.Generator, progress: Progress
) -> Partition:
    """`held` is the rows themselves, or a large sample of them if they are not in memory."""
    if k == 1:
        return rows.partition(held.take(draw_by_weight(held, k, rng)))
    if held is rows and held.distinct:
        distinct = held.distinct[0]
        weighted = ready_to_search(held, distinct.array, distinct.copies, k)
        return rows.partition(default_start(weighted, weighted, k, rng, progress).centres)
    row_work = held.row_size + ROW_OVERHEAD
    values = min(max(SAMPLE_ROWS * k * row_work, LEAST_VALUES), MOST_VALUES)
    values = min(values, (held.options.budget or math.inf) / VALUE_BYTES)
    size = max(int(values / row_work), FEWEST_ROWS * k)
    work = min(WORK * (min(rows.n, 3 * size) * row_work * (k + 64)) ** WORK_POWER, MOST_WORK)
    held.caches.make_room()
    progress.begin("searching", 1)
    if held is rows and rows.n <= 3 * size:
        return rows.partition(search(held.on_host(), k, work, rng, final=True)[0])

    drawn, thin = draw_by_weight(held, size, rng), size < THIN_SAMPLE * k
    few = np.sort(rng.permutation(drawn)[: max(ROUGH_ROWS * k, LEAST_ROUGH_ROWS)])
    centres, _ = search(ready_to_search(held, held.host_part(few), None, k), k, 0, rng)
    if thin:
        centres = follow_batches(held, centres, rng, progress, swapping=True)
    partition = (rows if thin else rows.for_one_pass()).partition(centres)
    costly, costs = partition.costliest(size // 8)
    if thin and not costs.max(initial=0) > OUTLYING * partition.costs().sum() / rows.n:
        return partition
    # Rows that tie for the last place are left to the sample, as not all of them may be listed.
    costly, totals = np.sort(costly[costs > costs.min(initial=math.inf)]), partition.weights()
    del partition
    held.caches.make_room()
    summary = summarise(held, drawn, rows.select(costly) if len(costly) else None, centres, totals)
    centres, apart = search(summary, k, SUMMARY_SHARE * work, rng)
    del summary
    if not apart:  # Otherwise a Lloyd step or two will do.
        centres = follow_batches(held, centres, rng, progress, swapping=False)
    return rows.partition(centres)
