"""The columns' weighted means and standard deviations, with the same bits in any row order."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .. import _kernels
from . import sums
from .metrics import Scaling
from .rows import Rows, by_column
from .seam import Source

# A deviation under this share of the distance from the origin to the mean has lost too many digits.
CANCELLED = 2.0**-8


class Moments(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray

    def scaling(self) -> Scaling:
        """A constant column keeps its scale."""
        return Scaling(self.mean, np.where(self.deviation > 1e-300, self.deviation, 1))


def _matrix(rows: Rows, measured: bool) -> _kernels.Matrix:
    return rows.matrix if measured else rows.given_matrix()


def _extents(rows: Rows, measured: bool) -> tuple[np.ndarray, float]:
    extents = _matrix(rows, measured).extents()
    if rows.sparse:
        extents = np.array([np.minimum(extents[0], 0), np.maximum(extents[1], 0)])
    weights = rows.weights if measured else rows.given_weights
    return extents, 1 if weights is None else float(weights.max())


def _sums(
    rows: Rows, measured: bool, frame: np.ndarray, splitters: np.ndarray, weight_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Over the stored values; and in the same bins, the whole weight."""
    stored = _matrix(rows, measured).moments(frame, splitters, weight_scale)
    if rows.sparse:
        ones = np.broadcast_to(1.0, (rows.n, 1))
        column = _kernels.Matrix(ones, rows.weights if measured else rows.given_weights, 2, 1)
        return stored, column.moments(frame, splitters, weight_scale)[0, :, 0]
    stored[0] = stored[0, :, :1].copy()
    return stored, stored[0, :, 0]


def column_moments(rows: Source, measured: bool = False) -> Moments:
    """Of the rows as given, or as the metric has `measured` them."""
    extents, heaviest = zip(*rows.gather(_extents, measured), strict=True)
    low, high = np.min(extents, axis=0)[0], np.max(extents, axis=0)[1]
    stretch = np.ldexp(1.0, -np.frexp(high / 2 - low / 2)[1].clip(-1000, 1000))
    splitters = np.array(sums.splitters(0, -200, rows.n)[: _kernels.MOMENT_BINS])
    weight_scale = math.ldexp(1, -max(math.frexp(max(heaviest))[1], -1000))
    origin = np.where(low == high, low, low / 2 + high / 2)
    for _ in range(2):
        frame = by_column(rows.d, origin, stretch)
        parts = rows.gather(_sums, measured, frame, splitters, weight_scale)
        stored, whole = (np.sum(found, axis=0) for found in zip(*parts, strict=True))
        unstored, zero = (whole[:, None] - stored[0]).sum(axis=0), -origin / 2 * stretch
        zero[unstored == 0] = 0
        first, second = ((stored[i].sum(axis=0) + unstored * zero**i) / whole.sum() for i in (1, 2))
        deviation = np.sqrt(np.maximum(second - first**2, 0))
        origin = np.clip(origin + 2 * (first / stretch), low, high)
        if ((deviation >= CANCELLED * np.abs(first)) | (low == high)).all():
            break
    return Moments(origin, np.where(low == high, 0, 2 * (deviation / stretch)))
