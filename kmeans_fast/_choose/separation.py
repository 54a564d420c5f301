"""Tells real clusters from cuts through one population, whatever that population's shape.

Between real clusters the rows thin out. In one population they do not, however skewed it is: from
any cluster, a chain of neighbours leads to the densest one with no valley on the way.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import Source
from kmeans_fast._fit.start.search import search
from kmeans_fast._silhouette.labelled import LabelledRows

# The test draws this many rows from each cluster, or fewer if they would exceed this many values.
CLUSTER_ROWS, MOST_VALUES, LEAST_CLUSTER_ROWS = 2000, 2**22, 40
# Each cluster is compared with this many neighbours. One with fewer rows than this is passed over.
NEIGHBOURS, LEAST_ROWS = 8, 3
# In a valley the density is under this share of that on either side.
DEPTH = 0.9
# Clusters that are not neighbours count as if a valley of this many standard errors lay between.
DISTANT = 100.0
# The search that clusters each half of the sample may do this much work.
SEARCH_WORK = 1e7
# A column with fewer distinct values than this holds categories, and its gaps are real.
GRID_VALUES = 5
# Columns are skewed if the size of their skewness, averaged by their variance, exceeds this.
SKEWNESS, SKEW_ROWS = 0.5, 4000


def separation(labelled: LabelledRows, rng: np.random.Generator) -> float:
    """Returns the depth, in standard errors, of a valley that cuts some clusters off from the rest.

    In many columns, any clustering seems to have valleys among the rows that it was fitted to. So
    each half of a sample is clustered anew, and judged by the other half. The result is NaN if
    there are too few rows for that.
    """
    source, present = labelled.rows, np.flatnonzero(labelled.sizes)
    k = len(present)
    affordable = MOST_VALUES // (k * (source.row_size + k))
    clusters = present.repeat(min(max(affordable, LEAST_CLUSTER_ROWS), CLUSTER_ROWS))
    draws = labelled.draw(clusters, rng)
    drawn, first, times = np.unique(draws, return_index=True, return_counts=True)
    sample = _off_grid(source.select(drawn), rng)
    weights = times * (labelled.weights / labelled.weights.max())[clusters[first]]
    options = source.options._replace(metric=source.metric._replace(p=2, plain_mean=False), trim=0)
    order = np.lexsort([rng.random(len(drawn)), clusters[first]])
    halves = [
        Rows(sample[half], weights[half], k, options).prepared("step")
        for half in (order[::2], order[1::2])
    ]
    if min(half.n for half in halves) < LEAST_ROWS * k:
        return math.nan
    with np.errstate(all="ignore"):
        scores = [
            _deepest_cut(judge, search(fitted, k, SEARCH_WORK, rng)[0])
            for fitted, judge in (halves, halves[::-1])
        ]
    return sum(scores) / math.sqrt(2)


def _off_grid(rows: Rows, rng: np.random.Generator) -> Any:
    """Spreads each dense column by its least step, so that rounded values show no false valleys."""
    if not isinstance(rows.array, np.ndarray):
        return rows.array
    X = rows.array.astype(rows.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = np.diff(np.sort(X, axis=0), axis=0)
        steps = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
        steps[np.count_nonzero(gaps, axis=0) + 1 < GRID_VALUES] = 0
        return np.nan_to_num(X + steps * (rng.random(X.shape, X.dtype) - 0.5))


def _deepest_cut(rows: Rows, centres: np.ndarray) -> float:
    """Returns the depth of the weakest valley along the best cut of the clusters in two sets."""
    assert rows.weights is not None
    loaded, double = rows.load(centres), np.dtype(np.float64)
    between = rows.matrix_of(centres).transform(loaded, double)
    squares = np.asfortranarray(rows.matrix.transform(loaded, double) / between.max()) ** 2
    between, labels = (between / between.max()) ** 2, squares.argmin(axis=1)
    own = squares.min(axis=1)
    kept = np.flatnonzero(np.bincount(labels, rows.weights > 0) >= LEAST_ROWS)
    scores = np.full((len(centres), len(centres)), DISTANT)
    near = {(a, b) for a in kept for b in kept[np.argsort(between[a, kept])[1 : NEIGHBOURS + 1]]}
    for a, b in {(min(pair), max(pair)) for pair in near}:
        if (between[a, kept] + between[b, kept] < 0.99 * between[a, b]).any():
            continue  # Another cluster lies between them.
        # Rows are placed along the line from a, at 0, to b, at 1. Those of other clusters count if
        # they are nearer to it than to their centres, or the clusters' corners would make a valley.
        places = (squares[:, a] - squares[:, b]) / (2 * between[a, b]) + 0.5
        along = (squares[:, a] - places**2 * between[a, b] < own) & (abs(places - 0.5) < 0.5)
        along |= (labels == a) | (labels == b)
        ends = [places[labels == end] for end in (a, b)]
        scores[a, b] = scores[b, a] = _valley(places[along], rows.weights[along], *ends)
    # Prim's algorithm joins the clusters by their shallowest valleys. The deepest is the answer.
    depths, unjoined, crossed = np.full(len(centres), np.inf), kept, []
    while len(unjoined) > 1:
        depths, unjoined = np.fmin(depths, scores[unjoined[0]]), unjoined[1:]
        unjoined = unjoined[np.argsort(depths[unjoined])]
        crossed.append(depths[unjoined[0]])
    return max(crossed, default=0.0)


def _valley(places: np.ndarray, weights: np.ndarray, left: np.ndarray, right: np.ndarray) -> float:
    """Returns by how many standard errors rows are sparser between two clusters than in them."""
    low, high = np.median(left), np.median(right)
    places = (places - low) / (high - low)
    # Tight clusters get narrow windows, so that even a few rows can show a wide gap.
    a, b = (np.clip(1.5 * end.std() / (high - low), 0.1, 0.25) for end in (left, right))
    between = weights[(places > a) & (places < 1 - b)]
    scores = []
    for middle, reach in ((0, a), (1, b)):
        inside, ratio = weights[abs(places - middle) <= reach], DEPTH * (1 - a - b) / (2 * reach)
        variance = ratio * (inside @ inside + between @ between)
        scores.append((ratio * inside.sum() - between.sum()) / math.sqrt(variance or math.inf))
    return min(scores)


def is_skewed(source: Source, rng: np.random.Generator) -> bool:
    count = min(source.n, SKEW_ROWS, MOST_VALUES // source.d + 8)
    sample = source.select(np.sort(rng.choice(source.n, count, replace=False)))
    X = sample.dense(np.arange(count)).astype(np.float64)
    X = source.metric.scaling.apply(X) if source.metric.scaling else X
    with np.errstate(all="ignore"):
        X -= X.mean(axis=0)
        X /= abs(X).max()
        variances = (X**2).mean(axis=0)
        weighted_skewness = np.nansum(abs((X**3).mean(axis=0)) / variances**0.5)
        return bool(weighted_skewness > SKEWNESS * variances.sum())
