"""Computes each column's weighted mean and deviation, with the same bits in any row order."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.rows import Rows, by_column
from kmeans_fast._core import sums
from kmeans_fast._core.metrics import Scaling, is_sparse
from kmeans_fast._core.seam import Source

# A deviation under this share of the distance from the origin to the mean has lost too many digits.
CANCELLED = 2.0**-8
# A column is constant if its range is within this many times its size and its type's epsilon.
ROUNDINGS = 4


class Moments(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray
    low: np.ndarray
    high: np.ndarray
    epsilon: np.ndarray  # This is the precision of the type that each column was computed in.

    def constant(self) -> np.ndarray:
        """Returns whether each column varies only by rounding, if at all."""
        rounding = ROUNDINGS * self.epsilon * np.abs(self.mean)
        return (self.high / 2 - self.low / 2 <= rounding / 2) | (self.deviation <= 1e-300)

    def scaling(self) -> Scaling:
        """A constant column keeps its scale, unless it is large enough for its rounding to show."""
        size = np.where(self.low < self.high, np.abs(self.mean).clip(1), 1)
        return Scaling(self.mean, np.where(self.constant(), size, self.deviation))

    def merge(self, other: Moments, share: float) -> Moments:
        """Returns the moments of both sets of rows. The other has this share of the weight."""
        gap = other.mean / 2 - self.mean / 2
        within = np.hypot(self.deviation * (1 - share) ** 0.5, other.deviation * share**0.5)
        return Moments(
            self.mean + gap * share + gap * share,
            np.hypot(within, gap * (4 * share * (1 - share)) ** 0.5),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            np.maximum(self.epsilon, other.epsilon),
        )


def _epsilon(ends: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Returns each column's machine epsilon.

    A data frame of mixed types comes as float64, so its float32 columns are known by their least
    and greatest values: those are fractions that float32 holds exactly.
    """
    with np.errstate(over="ignore"):
        single = (ends.astype(np.float32) == ends).all(axis=0) & (np.rint(ends) != ends).any(axis=0)
    return np.where(single, np.finfo(np.float32).eps, np.finfo(dtype).eps)


def _bind(rows: Rows, measured: bool) -> tuple[_kernels.Matrix, np.ndarray | None]:
    if measured:
        return rows.matrix, rows.weights
    return rows.bind(rows.array, rows.given_weights), rows.given_weights


def _extents(rows: Rows, measured: bool) -> tuple[np.ndarray, float]:
    matrix, weights = _bind(rows, measured)
    return matrix.extents(), 1 if weights is None else float(weights.max())


def _sums(
    rows: Rows, measured: bool, frame: np.ndarray, splitters: np.ndarray, weight_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the binned moments of the stored values, and the total weight in the same bins."""
    matrix, weights = _bind(rows, measured)
    stored = matrix.moments(frame, splitters, weight_scale)
    if rows.sparse:
        ones = _kernels.Matrix(np.broadcast_to(1.0, (rows.n, 1)), weights, 2, 1)
        return stored, ones.moments(frame, splitters, weight_scale)[0, :, 0]
    stored[0] = stored[0, :, :1].copy()
    return stored, stored[0, :, 0]


def column_moments(rows: Source, measured: bool = False) -> Moments:
    """Returns the moments of the rows as given, or as the metric has `measured` them."""
    extents, heaviest = zip(*rows.gather(_extents, measured), strict=True)
    ends = np.array([np.min(extents, axis=0)[0], np.max(extents, axis=0)[1]])
    with_zero = np.array([np.minimum(ends[0], 0), np.maximum(ends[1], 0)])
    low, high = with_zero if is_sparse(rows.array) else ends
    stretch = np.ldexp(1.0, -np.frexp(high / 2 - low / 2)[1].clip(-1000, 1000))
    splitters = np.array(sums.splitters(0, -200, rows.n)[: _kernels.MOMENT_BINS])
    weight_scale = math.ldexp(1, -max(math.frexp(max(heaviest))[1], -1000))
    origin = np.where(low == high, low, low / 2 + high / 2)
    for _ in range(2):  # If the first pass loses too many digits, a second starts from its mean.
        frame = by_column(rows.d, origin, stretch)
        parts = rows.gather(_sums, measured, frame, splitters, weight_scale)
        stored, total = (np.sum(found, axis=0) for found in zip(*parts, strict=True))
        # The zeros that a sparse matrix leaves out have the rest of the weight.
        unstored, zero = (total[:, None] - stored[0]).sum(axis=0), -origin / 2 * stretch
        zero[unstored == 0] = 0
        first, second = ((stored[i].sum(axis=0) + unstored * zero**i) / total.sum() for i in (1, 2))
        deviation = np.sqrt(np.maximum(second - first**2, 0))
        origin = np.clip(origin + 2 * (first / stretch), low, high)
        if ((deviation >= CANCELLED * np.abs(first)) | (low == high)).all():
            break
    deviation = np.where(low == high, 0, 2 * (deviation / stretch))
    ends = np.where(unstored == 0, ends, with_zero)
    return Moments(origin, deviation, ends[0], ends[1], _epsilon(ends, rows.dtype))
