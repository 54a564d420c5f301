"""The default start: grow many wide centres, or search the rows or a summary and follow batches."""

from __future__ import annotations

import math

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._core.progress import Progress
from kmeans_fast._core.seam import Partition, Prepared

from . import growth
from .batches import follow_batches
from .search import ROW_OVERHEAD, search, search_work
from .summary import draw_by_weight, outline_of, ready_to_search, summarise

# A sample has this many rows a centre, but between these numbers of values, where each row counts
# as ROW_OVERHEAD more. It has at least FEWEST_ROWS rows a centre, and LEAST_SAMPLE in all.
SAMPLE_ROWS, LEAST_VALUES, MOST_VALUES = 200, 1e6, 3e6
FEWEST_ROWS, LEAST_SAMPLE = 24, 100
# Under a cap on memory, each of those values is allowed this many bytes.
VALUE_BYTES = 16
# All the rows are searched, unless there are this many times as many as a sample would have.
WORTH_SAMPLING = 3
# The rough centres come from this many rows a centre, and at least this many in all.
ROUGH_ROWS, LEAST_ROUGH_ROWS = 8, 768
# A summary gets this share of the search's work, as the noise of its sample soon outweighs what
# more searching gains.
SUMMARY_SHARE = 0.35
# A search overfits a sample of fewer rows a centre than this. Batches then do better alone, unless
# some row costs this many times the mean.
THIN_SAMPLE, OUTLYING = 64, 20


def default_start(
    rows: Prepared,
    at_hand: PreparedRows,
    k: int,
    effort: str,
    rng: np.random.Generator,
    progress: Progress,
) -> Partition:
    """`at_hand` is the rows themselves, or a large sample of them if they are not in memory."""
    if k == 1:
        return rows.partition(at_hand.take(draw_by_weight(at_hand, k, rng)))
    if at_hand is rows and at_hand.distinct:
        distinct = at_hand.distinct[0]
        weighted = ready_to_search(at_hand, distinct.array, distinct.copies, k)
        return rows.partition(default_start(weighted, weighted, k, effort, rng, progress).centres)
    at_hand.caches.make_room()
    progress.begin("searching", 1)
    grown = growth.suits_growth(at_hand, k, effort) and _grown_start(rows, at_hand, k, effort, rng)
    return grown or _searched_start(rows, at_hand, k, effort, rng, progress)


def _grown_start(
    rows: Prepared, at_hand: PreparedRows, k: int, effort: str, rng: np.random.Generator
) -> Partition | None:
    size = growth.sample_size(at_hand, k, effort)
    if (centres := growth.grow(at_hand, k, size, effort, rng)) is None:
        return None
    partition = rows.partition(centres)
    if (at_hand is rows and rows.n <= size) or not _has_outliers(partition):
        return partition
    size = min(size, max(at_hand.n // 8, _sample_size(at_hand, k)))  # It is a copy.
    outline = outline_of(partition, size // 8)
    del partition
    summary = summarise(at_hand, draw_by_weight(at_hand, size, rng), outline)
    again = growth.grow(summary, k, summary.n, effort, rng)
    del summary, outline
    return rows.partition(centres if again is None else again)


def _searched_start(
    rows: Prepared,
    at_hand: PreparedRows,
    k: int,
    effort: str,
    rng: np.random.Generator,
    progress: Progress,
) -> Partition:
    size = _sample_size(at_hand, k)
    work = search_work(min(at_hand.n, WORTH_SAMPLING * size), at_hand.row_size, k, effort)
    if at_hand is rows and rows.n <= WORTH_SAMPLING * size:
        return rows.partition(search(at_hand.on_host(), k, work, rng, final=True)[0])

    # Rough centres show which rows are costly.
    drawn, thin = draw_by_weight(at_hand, size, rng), size < THIN_SAMPLE * k
    few = np.sort(rng.permutation(drawn)[: max(ROUGH_ROWS * k, LEAST_ROUGH_ROWS)])
    centres, _ = search(ready_to_search(at_hand, at_hand.host_part(few), None, k), k, 0, rng)
    if thin:
        centres = follow_batches(at_hand, centres, effort, rng, progress, swapping=True)
    partition = (rows if thin else rows.for_one_pass()).partition(centres)
    if thin and not _has_outliers(partition):
        return partition

    outline = outline_of(partition, size // 8)
    del partition
    centres, apart = search(summarise(at_hand, drawn, outline), k, SUMMARY_SHARE * work, rng)
    del outline
    if apart:  # A Lloyd step or two will do.
        return rows.partition(centres)
    settled = follow_batches(at_hand, centres, effort, rng, progress, swapping=False)
    if thin:  # Swaps mend what the search overfitted, but they may drop the costly rows' centres.
        swapped = follow_batches(at_hand, centres, effort, rng, progress, swapping=True)
        settled = min(settled, swapped, key=lambda found: rows.partition(found).costs().sum())
    return rows.partition(settled)


def _has_outliers(partition: Partition) -> bool:
    greatest = partition.costliest(1).values.max(initial=0)
    return greatest > OUTLYING * partition.costs().sum() / partition.rows.n


def _sample_size(rows: PreparedRows, k: int) -> int:
    row_work = rows.row_size + ROW_OVERHEAD
    values = min(max(SAMPLE_ROWS * k * row_work, LEAST_VALUES), MOST_VALUES)
    values = min(values, (rows.options.budget or math.inf) / VALUE_BYTES)
    return max(int(values / row_work), FEWEST_ROWS * k, LEAST_SAMPLE)
