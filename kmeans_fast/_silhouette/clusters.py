"""Groups rows in memory by cluster, and sums the distances from other rows to each cluster."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.metrics import Metric

# Sums in float32 keep five digits over this many columns, and save time from this many rows.
MOST_FLOAT_COLUMNS, LEAST_FLOAT_ROWS = 16_384, 100


class ClusterStats(NamedTuple):
    """Describes each cluster of n rows. Only the lower bounds need the means and the moments."""

    n: int
    sizes: np.ndarray  # Only rows of positive weight are counted.
    weights: np.ndarray
    means: np.ndarray | None
    moments: np.ndarray | None = None


class Clusters:
    """Holds rows and their `codes`, which number the k clusters and are -1 for ignored rows."""

    def __init__(self, rows: PreparedRows, codes: np.ndarray, k: int) -> None:
        self.rows, self.codes, self.k = rows, codes, k
        self._matrix = rows.matrix_of(rows.array, rows.given_weights)
        # The rows of cluster j are `members[starts[j] : starts[j + 1]]`.
        self.members, self.starts = self._matrix.members(codes, np.ones(k, bool))
        self.sizes = np.diff(self.starts)
        self.weights = self.sizes.astype(np.float64)
        if rows.given_weights is not None:
            self.weights = self._weights_among(self.members)

    def _weights_among(self, indices: np.ndarray) -> np.ndarray:
        given = self.rows.given_weights
        return np.bincount(self.codes[indices], None if given is None else given[indices], self.k)

    def _under(self, metric: Metric) -> PreparedRows:
        options = self.rows.options._replace(metric=metric)
        return Rows(self.rows.array, self.rows.given_weights, self.k, options).prepared("step")

    def stats(self, with_means: bool) -> ClusterStats:
        means = self.means() if with_means else None
        return ClusterStats(self.rows.n, self.sizes, self.weights, means)

    def means(self) -> np.ndarray:
        """Returns the arithmetic means in the input's units. The cosine has no use for them."""
        rows = self.rows if self.rows.metric.p == 2 else self._under(Metric())
        means = np.zeros((self.k, rows.d))
        rows.relocate(means, self.codes)
        return means

    def draw(self, clusters: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
        """Returns the row at each quantile of a cluster's weight, or any row if it is empty."""
        if not len(self.members):
            return np.zeros(len(clusters), np.int64)
        first, last = self.starts[clusters], self.starts[clusters + 1] - 1
        if self.rows.given_weights is None:
            places = first + (quantiles * self.sizes[clusters]).astype(np.int64)
        else:
            # Each cluster's weights are scaled to a sum of 1, so that a light one is not lost.
            cumulative = np.repeat(1 / np.where(self.sizes, self.weights, 1), self.sizes)
            cumulative = np.cumsum(cumulative * self.rows.given_weights[self.members])
            places = np.searchsorted(cumulative, cumulative[last] - 1 + quantiles)
        return self.members[places.clip(first, last)]

    def distance_sums(
        self, queries: Any, which: np.ndarray, clusters: np.ndarray, means: np.ndarray | None = None
    ) -> np.ndarray:
        """Sums the weighted distances from each `queries[which[i]]` to the rows of `clusters[i]`.

        `clusters` must be sorted. Pass the clusters' `means` if five digits will do: the rows may
        then be rounded to float32 about them.
        """
        if self.rows.metric.cosine:
            return self._cosine_sums(queries)[which, clusters]
        starts = np.searchsorted(clusters, np.arange(self.k + 1))
        in_float32, least_safe = self._precision(rough=means is not None)
        origins = self.rows.load(means) if in_float32 and means is not None else None
        members, matrix = (self.members, self.starts), self.rows.matrix_of(queries)
        return self._matrix.distance_sums(
            members, matrix, which.astype(np.int32), starts, in_float32, origins, least_safe
        )

    def _precision(self, rough: bool) -> tuple[bool, float]:
        """Returns whether float32 will do, and the least mean distance that cannot underflow."""
        rows, p = self.rows, self.rows.metric.p
        top, bottom = rows.surveyed.values.exponents()
        if rows.metric.scaling:  # A difference is 0, or at least a rounding of a typical value.
            top, bottom = 0, -200
        if p == 2 and rows.given_weights is None and rows.d <= MOST_FLOAT_COLUMNS and top <= 50:
            given_in_float32 = rows.dtype == np.float32 and rows.n >= LEAST_FLOAT_ROWS
            if bottom >= -62 and (rough or given_in_float32):
                return True, 0.0
            if rough and top >= -10:
                return True, 2.0**-40
        return False, 0.0 if p * bottom > -1000 else math.ldexp(1, 40 - int(1000 / p))

    @functools.cached_property
    def _directions(self) -> tuple[np.ndarray, np.ndarray]:
        """Holds each cluster's mean direction, and its rows' mean distance from that."""
        rows = self.rows
        if rows.metric.plain_mean:
            rows = self._under(rows.metric._replace(plain_mean=False))
        # Where rows cancel, any direction serves.
        centres = np.ones((self.k, rows.d))
        if scaling := rows.metric.scaling:
            centres = scaling.undo(centres)
        rows.relocate(centres, self.codes)
        costs = rows.metric.cost(rows.matrix.costs(rows.load(centres), self.codes))
        costs = costs + self._weights_among(rows.zero_rows[self.codes[rows.zero_rows] >= 0])
        return centres, costs / np.where(self.sizes, self.weights, 1)

    def _cosine_sums(self, queries: Any) -> np.ndarray:
        """Uses that the mean of 1 - cos is 1 - |m| cos(x, m), where m is the mean unit row."""
        centres, spread = self._directions
        means = Rows(queries, None, self.k, self.rows.options).transform(centres, centres.dtype)
        means *= 1 - spread
        means += spread
        means[means < 1e-28] = 0  # Parallel rows differ by the rounding of their lengths.
        return means * self.weights
