"""Chooses the grids on which per-cluster sums are exact (see csrc/kernels/update/records.h)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kmeans_fast import _kernels

# Products of weights and values are scaled to about 2**TOP_EXPONENT: clear of overflow when 2**63
# of them are added, and as far as possible from underflow.
TOP_EXPONENT = 900


class Range(NamedTuple):
    """This holds the largest magnitude among some values, and at most their lowest set bit."""

    largest: float
    finest: float

    def merge(self, other: Range) -> Range:
        return Range(max(self.largest, other.largest), min(self.finest, other.finest))

    def exponents(self) -> tuple[int, int]:
        """Returns (top, bottom): every value is under 2**top, and a multiple of 2**bottom."""
        if self.largest == 0:
            return 0, 0
        # If the caller flushes subnormal numbers to zero, a subnormal bit reads as 0 here.
        return math.frexp(self.largest)[1], math.frexp(self.finest)[1] - 1 if self.finest else -1074


ONES = Range(1.0, 0.5)


def range_of_weights(weights: np.ndarray | None, threads: int) -> Range | None:
    if weights is None:
        return None
    return Range(*_kernels.Matrix(weights[:, None], None, 2, threads).range())


class Survey(NamedTuple):
    """The grids depend on this alone, so parts of the rows that share it have sums that add."""

    n: int
    values: Range
    weights: Range | None

    def merge(self, other: Survey) -> Survey:
        weighted = self.weights or other.weights
        weights = (self.weights or ONES).merge(other.weights or ONES) if weighted else None
        return Survey(self.n + other.n, self.values.merge(other.values), weights)

    @property
    def weighted(self) -> bool:
        """Only weighted sums are scaled against overflow, so huge values need weights."""
        return self.weights is not None or self.values.largest >= 2.0**TOP_EXPONENT


def splitters(top: int, bottom: int, terms: int) -> list[float]:
    """Returns a constant for each bin. Adding and subtracting it rounds a value to its grid."""
    bits = 52 - terms.bit_length()
    grids = [top - bits]
    while grids[-1] > max(bottom, -1074):
        grids.append(grids[-1] - 1 - bits)  # What a bin leaves is at most half its grid.
    return [math.ldexp(1.5, max(grid, -1074) + 52) for grid in grids]


def binning_for(matrix: _kernels.Matrix, columns: int, survey: Survey) -> _kernels.Binning:
    """`columns` is all of the matrix's, or 0 to sum the weights alone."""
    top, bottom = survey.values.exponents() if columns else (1, 0)
    if not survey.weighted:
        return _kernels.Binning(matrix, columns, splitters(top, bottom, survey.n), 1, 1)
    weight_top, weight_bottom = (survey.weights or ONES).exponents()
    shift = max(-1000, min(TOP_EXPONENT - max(top, 0) - weight_top, 1000))
    # Each product is two terms. The weight's own column holds the highest power of two in range.
    lowest = min(bottom, top - 1) + weight_bottom + shift
    grids = splitters(top + weight_top + shift, lowest, 2 * survey.n)
    return _kernels.Binning(matrix, columns, grids, math.ldexp(1, shift), math.ldexp(1, top - 1))
