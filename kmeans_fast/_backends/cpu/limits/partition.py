"""A partition that keeps every cluster within its limits, by a price for each centre."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.partition import CpuPartition
from kmeans_fast._backends.cpu.paths import Path
from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import Report

from .mending import improved, mended, packed
from .quotas import Quotas

# Prices that are far off are first found for a sample, which has one row in this many. It must
# have this many rows a centre, and in all.
THINNING, LEAST_ROWS_A_CENTRE, LEAST_SAMPLE = 6, 8, 256
# A sample's prices misplace about n * sqrt(k / size) rows. Prices are far off if they need this
# many times as many shortest paths. The second number is for weights, where a path moves less.
FAR_OFF = 1, 4
# Once trades have failed this often to mend a breach, they only improve the last labels.
FAILED_MENDINGS = 2


def sample_of(rows: PreparedRows, places: np.ndarray, k: int) -> PreparedRows:
    """Draws rows by their given weights, one from each of several runs of equal weight.

    `places` says how far into each run its row lies, from 0 up to 1.
    """
    shares = (np.arange(len(places)) + 1 - places) / len(places)
    if rows.given_weights is None:
        drawn = np.ceil(shares * rows.n).astype(np.int64) - 1
    else:
        passed = np.cumsum(rows.given_weights)
        drawn = np.searchsorted(passed, shares * passed[-1])
    return Rows(rows.part(drawn), None, k, rows.options).prepared("step", rows.surveyed.values)


class Priced(Path):
    """Each row takes the least cost plus price, and the prices move until the limits hold.

    `prices` are a guess, in the form that the kernel takes. Unless `thorough`, they are left where
    rows on the borders tie.
    """

    def __init__(self, quotas: Quotas, prices: np.ndarray, thorough: bool) -> None:
        self.quotas, self.prices, self.thorough = quotas, prices.copy(), thorough
        self.given: np.ndarray | None = None  # If set, these labels are the next answer.
        self._mendings_left = FAILED_MENDINGS

    def assign(self, with_costs: bool) -> None:
        labels, self.given = self.given, None
        if labels is None:
            labels = self.ledger.labels.copy()
            within = self._balance(self.rows, self.quotas, labels, self.thorough)
            if self.quotas.amounts is not None:
                labels = self._best_with_weights(labels, within)
        self.ledger.follow(labels)

    def _balance(self, rows: PreparedRows, quotas: Quotas, labels: np.ndarray, last: bool) -> bool:
        """Overwrites the labels and the prices, and returns whether the limits hold."""
        k, size = len(quotas.least), rows.n // THINNING

        def attempt(patience: float) -> bool | None:
            given = quotas.amounts, quotas.least, quotas.most, self.prices, labels
            return _kernels.balance(rows.matrix, self.centres, *given, patience, last)

        if size >= max(LEAST_ROWS_A_CENTRE * k, LEAST_SAMPLE):
            patience = FAR_OFF[quotas.amounts is not None] * rows.n * math.sqrt(k / size)
            guessed = labels[0] >= 0 or self.prices.any()
            within = attempt(patience) if guessed else None
            if within is not None:
                return within
            self.prices[:] = 0  # Prices that are far off are often further than none.
            sample = sample_of(rows, np.random.default_rng(0).random(size), k)
            self._balance(sample, quotas.for_sample(size), np.full(size, -1, np.int32), False)
            labels[0] = -1
        return bool(attempt(math.inf))

    def _best_with_weights(self, labels: np.ndarray, within: bool) -> np.ndarray:
        """Whole rows can only come near the optimum, so the last labels may still be better."""
        rows, centres, last = self.rows, self.centres, self.ledger.labels
        found = labels if within else None
        if found is None and self._mendings_left:
            found = mended(rows, centres, self.quotas, labels)
            self._mendings_left -= found is None
        if last[0] < 0:
            return packed(rows, centres, self.quotas) if found is None else found
        last = np.where(self.quotas.amounts == 0, labels, last)
        if found is None:
            return improved(rows, centres, self.quotas, last)
        return min(last, found, key=lambda given: rows.matrix.costs(centres, given).sum())


class LimitedPartition(CpuPartition):
    """`prices` are those of a partition with much the same centres, and `labels` its labels."""

    path: Priced

    def __init__(
        self,
        rows: PreparedRows,
        centres: np.ndarray,
        quotas: Quotas,
        prices: np.ndarray | None = None,
        thorough: bool = True,
        labels: np.ndarray | None = None,
    ) -> None:
        path = Priced(quotas, np.zeros(len(centres) + 1) if prices is None else prices, thorough)
        path.given = labels
        super().__init__(rows, centres, path=path)

    def relocated(self) -> np.ndarray:
        """Every centre is computed again, because the search moves centres off their clusters."""
        self.totals()[:, _kernels.TRAFFIC_FIELD] = 1
        return super().relocated()

    def kept(self) -> Callable[[], LimitedPartition]:
        """Where rows tie or have weights, the centres alone would not give these labels again."""
        rows, centres, quotas, prices = self.rows, self.centres, self.path.quotas, self.path.prices
        labels = self.labels()
        return lambda: LimitedPartition(rows, centres, quotas, prices, labels=labels)

    def report(self) -> Report:
        return super().report()._replace(prices=self.rows.metric.cost(self.path.prices[:-1]))
