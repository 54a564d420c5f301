"""Counts the rows that lack a value, and finds the columns to blame."""

from __future__ import annotations

import numpy as np

from kmeans_fast._cli.errors import DataError

from .columns import Selection, name_of
from .table import Table

# A message names at most this many columns, and none with under this share of the worst one's gaps.
MOST_BLAMED, LEAST_SHARE = 10, 0.1


class Gaps:
    def __init__(self, table: Table, selection: Selection) -> None:
        self._table, self._columns = table, selection.read
        self._starts = [span.start for _, span in selection.encoder.description.spans]
        self._counts = np.zeros(len(self._columns), np.int64)
        self.rows = self.incomplete = 0

    def add(self, X: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        """Takes a batch's numbers, and returns its mask of incomplete rows if it has any."""
        self.rows += len(X)
        # The rows' sums rule out most of them quickly.
        lacking = np.isnan(np.einsum("ij->i", X) + (0 if weights is None else weights))
        if not len(rows := np.flatnonzero(lacking)):
            return None
        missing = np.isnan(X[rows])
        if len(self._starts) < X.shape[1]:
            missing = np.logical_or.reduceat(missing, self._starts, axis=1)
        if weights is not None:
            missing = np.column_stack([missing, np.isnan(weights[rows])])
        lacking[rows] = missing.any(axis=1)
        self._counts += missing.sum(axis=0)
        self.incomplete += int(lacking.sum())
        return lacking

    def blame(self) -> str:
        worst_first = np.argsort(-self._counts, kind="stable")
        blamed = [
            f"{name_of(self._table, self._columns[at])!r} ({self._counts[at]:,} rows)"
            for at in worst_first[: np.sum(self._counts >= LEAST_SHARE * self._counts.max())]
        ]
        more = f", and {len(blamed) - MOST_BLAMED:,} more" if len(blamed) > MOST_BLAMED else ""
        return f"values missing in {', '.join(blamed[:MOST_BLAMED])}{more}"

    def require_half_complete(self) -> None:
        if 2 * self.incomplete > self.rows:
            raise DataError(
                f"{self._table.name}: --missing drop would drop {self.incomplete:,} of "
                f"{self.rows:,} rows, for {self.blame()}. Leave such columns out with --exclude, "
                "or give --missing mean."
            )
