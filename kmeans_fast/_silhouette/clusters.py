"""Labelled rows in memory, and the sums of distances from other rows to each cluster."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.metrics import Metric

# Sums in float32 keep five digits over this many columns, and save time from this many rows.
MOST_FLOAT_COLUMNS, LEAST_FLOAT_ROWS = 16_384, 100


class Pairs(NamedTuple):
    """Of a query row and a cluster, in order of the clusters."""

    clusters: np.ndarray
    queries: np.ndarray


class Census(NamedTuple):
    """By cluster: the rows of positive weight, their weight, and their mean unless it is no use."""

    n: int
    sizes: np.ndarray
    weights: np.ndarray
    means: np.ndarray | None
    shapes: np.ndarray | None = None  # see floors.py


class Clusters:
    """`codes` number the k clusters, with -1 for rows left out. `rows` are ready for a step."""

    def __init__(self, rows: PreparedRows, codes: np.ndarray, k: int) -> None:
        self.rows, self.codes, self.k = rows, codes, k
        self._everyone = np.ones(k, bool)
        self._matrix = rows.matrix_of(rows.array, rows.given_weights)
        self.order, self.starts = self._matrix.members(codes, self._everyone)
        self.sizes = np.diff(self.starts)
        self.weights = self._total_weights(self.order)

    @functools.cached_property
    def order(self) -> np.ndarray:
        """The members, cluster by cluster. They are listed again if they were dropped."""
        return self._matrix.members(self.codes, self._everyone)[0]

    def _total_weights(self, some: np.ndarray) -> np.ndarray:
        given = self.rows.given_weights
        if given is None and some is self.order:
            return self.sizes.astype(np.float64)
        weights = np.ones(len(some)) if given is None else given[some]
        return np.bincount(self.codes[some], weights, self.k)

    def census(self, with_means: bool) -> Census:
        return Census(self.rows.n, self.sizes, self.weights, self.means() if with_means else None)

    def means(self) -> np.ndarray:
        """In the input's units, whatever the metric's own centre is."""
        rows = self.rows
        if rows.metric.p != 2 or rows.metric.cosine:
            options = rows.options._replace(metric=Metric())
            rows = Rows(rows.array, rows.given_weights, self.k, options).prepared("step")
        means = np.zeros((self.k, rows.d))
        rows.relocate(means, self.codes)
        return means

    def draw(self, clusters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The row at each share of the way through a cluster's weight."""
        first, size = self.starts[clusters], self.sizes[clusters]
        if self.rows.given_weights is None:
            return self.order[first + np.minimum((shares * size).astype(np.int64), size - 1)]
        # Each cluster's shares add up to 1, so that a light cluster is not lost in a heavy one.
        passed = np.repeat(1 / np.where(self.sizes, self.weights, 1), self.sizes)
        passed = np.cumsum(passed * self.rows.given_weights[self.order])
        places = np.searchsorted(passed, passed[first + size - 1] - 1 + shares)
        return self.order[places.clip(first, first + size - 1)]

    def distance_sums(
        self, queries: Any, pairs: Pairs, means: np.ndarray | None = None
    ) -> np.ndarray:
        """For each pair, the weighted sum of the query's distances to the cluster's rows.

        With the clusters' `means`, five digits will do: rows are rounded to float32 about them.
        """
        if self.rows.metric.cosine:
            return self._cosine_sums(queries)[pairs.queries, pairs.clusters]
        starts = np.searchsorted(pairs.clusters, np.arange(self.k + 1))
        asked, matrix = pairs.queries.astype(np.int32), self.rows.matrix_of(queries)
        floats, least_safe = self._precision(means is not None)
        origins = self.rows.load(means) if floats and means is not None else None
        listed = self.order, self.starts
        return self._matrix.distance_sums(
            listed, matrix, asked, starts, floats, origins, least_safe
        )

    def _precision(self, rough: bool) -> tuple[bool, float]:
        """Whether float32 will do, and the least mean distance that cannot have underflowed."""
        rows, p = self.rows, self.rows.metric.p
        top, bottom = rows.surveyed.values.exponents()
        if rows.metric.scaling:  # A difference is 0, or at least a rounding of a typical value.
            top, bottom = 0, -200
        if p == 2 and rows.given_weights is None and rows.d <= MOST_FLOAT_COLUMNS and top <= 50:
            if bottom >= -62 and (
                rough or (rows.dtype == np.float32 and rows.n >= LEAST_FLOAT_ROWS)
            ):
                return True, 0.0
            if rough and top >= -10:
                return True, 2.0**-40
        return False, 0.0 if p * bottom > -1000 else math.ldexp(1, 40 - int(1000 / p))

    @functools.cached_property
    def _directions(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's mean direction, and its rows' mean distance from that."""
        rows = self.rows
        if rows.metric.plain_mean:
            options = rows.options._replace(metric=rows.metric._replace(plain_mean=False))
            rows = Rows(rows.array, rows.given_weights, self.k, options).prepared("step")
        # Where rows cancel, any direction serves.
        centres = np.ones((self.k, rows.d))
        if scaling := rows.metric.scaling:
            centres = scaling.undo(centres)
        rows.relocate(centres, self.codes)
        idle = self._total_weights(rows.zero_rows[self.codes[rows.zero_rows] >= 0])
        costs = rows.metric.cost(rows.matrix.costs(rows.load(centres), self.codes)) + idle
        return centres, costs / np.where(self.sizes, self.weights, 1)

    def _cosine_sums(self, queries: Any) -> np.ndarray:
        """No pairs: the mean of 1 - cos is 1 - |m| cos(x, m), for the mean m of the unit rows."""
        centres, spread = self._directions
        asked = Rows(queries, None, self.k, self.rows.options)
        means = asked.transform(centres, np.dtype(np.float64))
        means *= 1 - spread
        means += spread
        means[means < 1e-28] = 0  # Parallel rows differ by the rounding of their lengths.
        return means * self.weights
