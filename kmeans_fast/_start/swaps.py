"""The moves that take centres from where they do least good to where they do most."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core.rows import Rows


class Merge(NamedTuple):
    cost: float
    gone: int
    kept: int


def cheapest_merges(
    rows: Rows, centres: np.ndarray, weights: np.ndarray, count: int
) -> list[Merge]:
    """Up to `count` merges that can all be made at once, cheapest first; at least one if k > 1.

    The cost is Ward's: exact for means under the Euclidean metric, and a guide otherwise.
    """
    costs, partners = rows.partners(centres, weights)
    merges: list[Merge] = []
    gone: set[int] = set()
    kept: set[int] = set()
    for a in np.argsort(costs, kind="stable").tolist():
        b = int(partners[a]) if partners[a] != a else (a + 1) % len(centres)
        light, heavy = (a, b) if (weights[a], a) < (weights[b], b) else (b, a)
        if light not in gone and light not in kept and heavy not in gone:
            merges.append(Merge(costs[a], light, heavy))
            gone.add(light)
            kept.add(heavy)
            if len(merges) == count:
                break
    return merges


def absorb(rows: Rows, centres: np.ndarray, weights: np.ndarray, merges: list[Merge]) -> list[int]:
    """Make each kept centre and weight stand for both, in place. Returns the centres now spare."""
    gone, kept = [merge.gone for merge in merges], [merge.kept for merge in merges]
    np.add.at(weights, kept, weights[gone])
    share = np.fmax(weights[gone] / weights[kept], 0)
    centres[kept] = rows.metric.between(centres[kept], centres[gone], share)
    return gone


def merge_down(
    rows: Rows, centres: np.ndarray, weights: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """k centres, and the index that each had."""
    centres, weights, indices = centres.copy(), weights.copy(), np.arange(len(centres))
    while len(centres) > k:
        stays = np.ones(len(centres), bool)
        merges = cheapest_merges(rows, centres, weights, len(centres) - k)
        stays[absorb(rows, centres, weights, merges)] = False
        centres, weights, indices = centres[stays], weights[stays], indices[stays]
    return centres, indices


def rows_to_split_with(
    labels: np.ndarray, costs: np.ndarray, count: int, rng: np.random.Generator, boldness: float
) -> np.ndarray:
    """One row, drawn by cost, from each of the costliest clusters. `boldness` shuffles those."""
    totals = np.bincount(labels, costs)
    totals[np.isinf(totals)] = 0
    costliest = np.argsort(-totals * rng.lognormal(0, boldness, len(totals)))[:count]
    wanted = np.zeros(len(totals), bool)
    wanted[costliest] = totals[costliest] > 0
    members = np.flatnonzero(wanted.take(labels))
    # NumPy sorts narrow integers by radix.
    homes = labels.take(members).astype(np.min_scalar_type(len(totals)))
    members = members.take(np.argsort(homes, kind="stable"))
    # Each cluster's shares add up to 1, so the i-th cluster spans i to i + 1.
    passed = np.cumsum(costs.take(members) / totals.take(labels.take(members)))
    count = int(np.count_nonzero(wanted))
    targets = np.arange(count) + rng.uniform(0.01, 0.99, count)
    return members[np.searchsorted(passed, targets)]
