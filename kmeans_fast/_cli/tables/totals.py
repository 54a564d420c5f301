"""Recognises a last row that sums the others, as spreadsheets have."""

from __future__ import annotations

import numpy as np

# A row counts as totals below at least this many.
LEAST_SUMMED = 5


class Totals:
    def __init__(self, places: list[int]) -> None:
        """`places` are the matrix's columns that could have been summed."""
        self._places, self._last_kept = places, False
        self._sums, self._last = np.zeros(len(places)), np.zeros(len(places))

    def add(self, X: np.ndarray, last_kept: bool) -> None:
        self._last_kept = last_kept
        X = X[:, self._places] if len(self._places) < X.shape[1] else X
        if np.isnan(sums := X.sum(axis=0)).any():
            sums = np.nansum(X, axis=0)
        self._sums, self._last = self._sums + sums, X[-1]

    def end(self, kept: np.ndarray) -> bool:
        """Returns whether the last of the kept rows sums the others."""
        summed = np.isclose(self._last, self._sums / 2, rtol=1e-5, atol=0)
        if len(kept) <= LEAST_SUMMED or 2 * summed.sum() < len(summed) or not self._last_kept:
            return False
        # In a column about 0, or with one value, a row may equal the rest's sum by chance. In one
        # that doubles from row to row, each does.
        kept = kept[-10_001:, self._places]
        largest = np.fmax.reduce(np.abs(kept[:-1]), axis=0)
        summed &= ~np.isclose(kept[-2], self._last / 2, rtol=1e-5, atol=0)
        return bool((summed & (np.abs(self._last) > 1.5 * largest)).any())
