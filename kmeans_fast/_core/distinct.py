"""Finds the distinct rows, where most rows are repeats."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels

# Grouping pays from this many rows, and this many copies of the average distinct one.
LEAST_ROWS, LEAST_COPIES = 2**15, 6
MOST_COLUMNS = 8
GROUPING_BYTES = 24  # a row, at the peak


class Groups(NamedTuple):
    """The distinct rows, in the order in which they first appear."""

    firsts: np.ndarray
    copies: np.ndarray
    places: np.ndarray  # by group: its distinct row
    by_row: np.ndarray  # each row's group


def find_groups(array: np.ndarray, matrix_of: Callable[[Any], _kernels.Matrix]) -> Groups | None:
    n, d = array.shape
    if not LEAST_ROWS <= n < 2**31 or d > MOST_COLUMNS:
        return None
    # Among s rows with c copies each in all, about c s^2 / 2n are repeats: here 8 c.
    sample = array[:: math.isqrt(n) // 4]
    if len(sample) - len(matrix_of(sample).group(2 * len(sample))[1]) < 4 * LEAST_COPIES:
        return None
    by_row, firsts, copies = matrix_of(array).group(n // LEAST_COPIES)
    if len(firsts) == 0:
        return None
    order = np.flatnonzero(copies)
    order = order[np.argsort(firsts[order])]
    places = np.zeros(len(firsts), np.int64)
    places[order] = np.arange(len(order))
    return Groups(firsts[order].astype(np.int64), copies[order], places, by_row)
