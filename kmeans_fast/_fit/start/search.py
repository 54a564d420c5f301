"""Searches rows in memory for their best clusters (see csrc/kernels/start/search)."""

from __future__ import annotations

import math

import numpy as np

from kmeans_fast._backends.cpu.partition import LocalPartition
from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._fit.lloyd import lloyd

from .moves import merge_down, split
from .summary import draw_by_weight

# The search's work is WORK times a power of the terms in a Lloyd step, up to a limit. Each row
# counts as ROW_OVERHEAD more values.
WORK, WORK_POWER, MOST_WORK, ROW_OVERHEAD = 1600, 0.6, 2.5e8, 16
WORK_BY_EFFORT = {"low": 0.1, "auto": 1, "high": 8}
# Under other costs than squared distances, the search runs this many times with new weights. Then
# this many rounds of swaps are judged by the true costs, each after this many Lloyd steps.
REWEIGHTINGS, CHECKED_SWAPS, LLOYD_STEPS = 2, 6, 3
# Values from 2 to this power, or below its inverse, are scaled so that their squares stay in range.
SAFE_EXPONENT = 200
# A row this many times heavier than the k-th heaviest pins its centre. More would only cost digits.
HEAVIEST = 2.0**24


def search_work(n: int, row_size: int, k: int, effort: str) -> float:
    """Returns about how many cycles a search of so many rows may take."""
    terms = n * (row_size + ROW_OVERHEAD) * (k + 64)
    return min(WORK * terms**WORK_POWER, MOST_WORK) * WORK_BY_EFFORT[effort]


def search_seed(rng: np.random.Generator) -> int:
    return int(rng.random() * 2**53)


def capped(weights: np.ndarray, k: int) -> np.ndarray:
    cap = HEAVIEST * np.sort(weights)[-k:][0]
    return weights.clip(max=cap) if cap else weights


def search(
    rows: PreparedRows, k: int, work: float, rng: np.random.Generator, final: bool = False
) -> tuple[np.ndarray, bool]:
    """Returns good centres, and whether their clusters lie far apart.

    `work` and `final` are those of kf_search in csrc/kmeans.h.
    """
    top = 0 if rows.metric.cosine or rows.metric.scaling else rows.surveyed.values.exponents()[0]
    scale = math.ldexp(1, min(SAFE_EXPONENT - top, 1000)) if abs(top) > SAFE_EXPONENT else 1

    def by_squares(weights: np.ndarray | None, work: float) -> tuple[np.ndarray, bool]:
        """A cluster that the search leaves empty keeps its present centre."""
        weights = None if weights is None else capped(weights, k)
        matrix, found = rows.matrix_of(rows.array, weights), centres.copy()
        labels, apart = matrix.search(k, int(work), final, scale, search_seed(rng))
        rows.relocate(found, labels)
        return found, apart

    centres = rows.take(draw_by_weight(rows, k, rng))
    if rows.metric.p == 2 and not rows.options.trim:
        return by_squares(rows.weights, work)
    weights = np.zeros(rows.n)
    for _ in range(REWEIGHTINGS):
        weights += weights_for_squares(rows, centres)
        centres = _settled(rows, by_squares(weights, work / REWEIGHTINGS)[0]).centres
    return _swap_by_true_costs(rows, centres, CHECKED_SWAPS if work else 0, rng), False


def _settled(rows: PreparedRows, centres: np.ndarray) -> LocalPartition:
    lloyd(partition := rows.partition(centres), LLOYD_STEPS)
    return partition


def _swap_by_true_costs(
    rows: PreparedRows, centres: np.ndarray, rounds: int, rng: np.random.Generator
) -> np.ndarray:
    """Splits the costliest clusters, merges the cheapest, and keeps whatever lowers the inertia."""
    k, count = len(centres), len(centres) // 5
    for _ in range(rounds):
        best = rows.partition(centres)
        least, more = best.inertia(), split(best, centres, np.ones(k), max(count, 1), 1, rng)[0]
        grown = _settled(rows, more)
        trial = _settled(rows, merge_down(rows, grown.centres, grown.weights(), k)[0])
        centres, count = (
            (trial.centres, count) if trial.inertia() < least else (centres, count // 2)
        )
    return centres


def weights_for_squares(rows: PreparedRows, centres: np.ndarray) -> np.ndarray:
    """Weights under which each row's squared distance from its centre is about its true cost.

    A trimmed row counts as if it lay at the cut-off. So the search still finds a cluster that the
    centres have missed, but gains little by giving an outlier a centre.
    """
    partition = rows.partition(centres)
    norms = partition.norms()
    typical = np.median(norms[norms > 0]) if norms.any() else 1
    cutoff = rows.metric.norms(partition.cutoff)
    # Adding a typical distance keeps a row that lies on its centre from outweighing the others.
    norms = np.hypot(np.fmin(norms / typical, 1e100), 1)
    capped = np.fmin(norms, math.hypot(cutoff / typical, 1))
    logs = rows.metric.p * np.log(capped) - 2 * np.log(norms)
    weights = rows.shaping_weights()
    weights *= np.exp(np.fmin(logs - logs[weights > 0].max(), 0))
    return weights / weights.sum()
