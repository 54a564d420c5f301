"""Chooses the grids on which per-cluster sums are exact (see csrc/kernels/ledger.h)."""

from __future__ import annotations

import math

import numpy as np

from . import _kernels

# Products of weights and values are scaled to about 2**TOP_EXPONENT: clear of overflow when 2**63
# of them are added, and as far as possible from underflow.
TOP_EXPONENT = 900


def exponent_range(matrix: _kernels.Matrix) -> tuple[int, int]:
    """(top, bottom): every value is under 2**top, and a multiple of 2**bottom."""
    largest, finest = matrix.range()
    if largest == 0:
        return 0, 0
    return math.frexp(largest)[1], math.frexp(finest)[1] - 1


def splitters(top: int, bottom: int, terms: int) -> list[float]:
    """One constant a bin. Adding and subtracting it rounds a value to the bin's grid."""
    bits = 52 - terms.bit_length()
    grids = [top - bits]
    while grids[-1] > max(bottom, -1074):
        grids.append(grids[-1] - 1 - bits)  # What a bin leaves is at most half its grid.
    return [math.ldexp(1.5, max(grid, -1074) + 52) for grid in grids]


def binning_for(
    matrix: _kernels.Matrix,
    shape: tuple[int, int],
    exponents: tuple[int, int],
    weights: np.ndarray | None,
) -> _kernels.Binning:
    n, columns = shape
    top, bottom = exponents
    if weights is None:
        return _kernels.Binning(matrix, columns, splitters(top, bottom, n), 1, 1)
    weight_top, weight_bottom = exponent_range(
        _kernels.Matrix(weights[:, None], None, 2, matrix.threads)
    )
    shift = max(-1000, min(TOP_EXPONENT - max(top, 0) - weight_top, 1000))
    # Each product is two terms. The weight's own column holds the highest power of two in range.
    grids = splitters(top + weight_top + shift, min(bottom, top - 1) + weight_bottom + shift, 2 * n)
    return _kernels.Binning(matrix, columns, grids, math.ldexp(1, shift), math.ldexp(1, top - 1))
