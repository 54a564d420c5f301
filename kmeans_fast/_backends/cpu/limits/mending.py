"""Meets limits that are tight for the weights, where shortest paths have left a breach.

That is bin packing, so it is done by local search: two clusters trade a row each, or one gives a
row to the other. If that fails, the rows are packed by weight alone.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.rows import Rows

from .quotas import Quotas

# Each of two clusters offers this many of its rows for a trade.
OFFERS = 48
# A cluster tries to trade with this many nearby ones before it tries the others.
NEIGHBOURS = 6
# Up to this many rounds of trades mend a breach. This many lower the inertia in each step.
ROUNDS, IMPROVING_ROUNDS = 32, 3
# The rows are packed in as many orders as take this many rows in all, but in no more than these.
PACKED_ROWS, MOST_PACKINGS = 2_000, 30


class Market:
    """Trades rows among clusters, and changes the labels in place."""

    def __init__(self, quotas: Quotas, labels: np.ndarray) -> None:
        assert quotas.amounts is not None
        self.quotas, self.amounts, self.labels = quotas, quotas.amounts, labels
        self.loads = quotas.loads(labels)
        order = np.flatnonzero(self.amounts)
        order = order[np.argsort(labels[order], kind="stable")]
        self.members = np.split(order, np.searchsorted(labels[order], range(1, len(self.loads))))

    def offers(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns some rows of a, and what each would add to the cost in b."""
        members = self.members[a]
        if len(members) > OFFERS:
            spread = np.linspace(0, len(members) - 1, OFFERS).astype(int)
            members = members[np.argsort(self.amounts[members], kind="stable")[spread]]
        return members, np.zeros(len(members))

    def partners(self, a: int) -> Iterator[np.ndarray]:
        """Yields groups of clusters for a to trade with, the likeliest first."""
        over = self.loads[a] > self.quotas.most[a]
        room = self.quotas.most - self.loads if over else self.loads - self.quotas.least
        order = np.argsort(-room, kind="stable")
        yield from order[order != a][: 2 * NEIGHBOURS, None]

    def best_trade(self, a: int, b: int) -> tuple[float, int, int, int]:
        """Returns its cost for each unit of breach mended, b, and the rows of a and b or -1.

        Breaches count by their squares, so that a full cluster can take some and pass it on.
        """
        (given, giving), (taken, taking) = self.offers(a, b), self.offers(b, a)
        moved = np.append(self.amounts[given], 0)[:, None] - np.append(self.amounts[taken], 0)
        costs = np.append(giving, 0)[:, None] + np.append(taking, 0)
        breach = self.quotas.breaches(self.loads[a] - moved, a).astype(float) ** 2
        breach += self.quotas.breaches(self.loads[b] + moved, b).astype(float) ** 2
        mended = math.sqrt(breach[-1, -1]) - np.sqrt(breach)
        useful = (mended > 0) | ((mended == 0) & (costs < 0))
        if not useful.any():
            return math.inf, b, -1, -1
        rates = costs / mended.clip(1) if costs.any() else -mended
        i, j = np.unravel_index(np.where(useful, rates, np.inf).argmin(), rates.shape)
        return rates[i, j], b, np.append(given, -1)[i], np.append(taken, -1)[j]

    def trade(self, a: int, partners: np.ndarray) -> bool:
        trades = (self.best_trade(a, b) for b in partners.tolist())
        rate, b, given, taken = min(trades, default=(math.inf, a, -1, -1))
        for row, source, target in (given, a, b), (taken, b, a):
            if row >= 0:
                self.labels[row] = target
                self.loads[[source, target]] += -self.amounts[row], self.amounts[row]
                self.members[source] = self.members[source][self.members[source] != row]
                self.members[target] = np.append(self.members[target], row)
        return rate < math.inf

    def mend(self) -> bool:
        """Returns whether the limits hold."""
        for _ in range(ROUNDS):
            broken = np.flatnonzero(self.quotas.breaches(self.loads)).tolist()
            if not sum(any(self.trade(a, some) for some in self.partners(a)) for a in broken):
                break
        return not self.quotas.breaches(self.loads).any()


class CostedMarket(Market):
    """Makes the trades that add least to the inertia."""

    def __init__(
        self, rows: Rows, centres: _kernels.Centres, quotas: Quotas, labels: np.ndarray
    ) -> None:
        super().__init__(quotas, labels)
        self.rows, self.centres = rows, centres
        # A trade replaces a cluster's array of members, so an offer stands while that is the same.
        self._offered: dict[tuple[int, int], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def _costs(self, members: np.ndarray, cluster: int) -> np.ndarray:
        norms = [np.empty(0)]
        for part in self.rows.spans(len(members)):
            matrix = self.rows.matrix_of(self.rows.part(members[part]))
            norms += [
                matrix.distances(self.centres, np.full(len(members[part]), cluster, np.int32))
            ]
        return np.concatenate(norms) ** self.rows.metric.p * self.amounts[members]

    def offers(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
        members = self.members[a]
        if (a, b) not in self._offered or self._offered[a, b][0] is not members:
            costs = self._costs(members, b) - self._costs(members, a)
            rates = costs / self.amounts[members]
            last = np.partition(rates, OFFERS - 1)[OFFERS - 1] if len(rates) > OFFERS else np.inf
            cheapest = np.flatnonzero(rates <= last)[:OFFERS]
            self._offered[a, b] = members, members[cheapest], costs[cheapest]
        return self._offered[a, b][1:]

    def neighbours(self, a: int) -> np.ndarray:
        """Returns the clusters that some of a's rows come nearest to preferring."""
        few = self.members[a][:: len(self.members[a]) // OFFERS + 1]
        if len(few) == 0:
            return few
        norms = self.rows.matrix_of(self.rows.part(few)).transform(self.centres, np.dtype(float))
        gaps = (norms - norms[:, [a]]).min(axis=0) / (norms[:, a].max() or 1)
        order = np.argsort(gaps.round(9), kind="stable")  # The last bits depend on the CPU.
        return order[order != a][:NEIGHBOURS]

    def partners(self, a: int) -> Iterator[np.ndarray]:
        yield self.neighbours(a)
        yield from super().partners(a)


def mended(
    rows: Rows, centres: _kernels.Centres, quotas: Quotas, labels: np.ndarray
) -> np.ndarray | None:
    """Changes the labels in place and returns them, unless they still break a limit."""
    if not CostedMarket(rows, centres, quotas, labels).mend():
        return None
    # The trades matter to the inertia only where clusters have few rows.
    return improved(rows, centres, quotas, labels) if rows.n < OFFERS * len(quotas.most) else labels


def improved(
    rows: Rows, centres: _kernels.Centres, quotas: Quotas, labels: np.ndarray
) -> np.ndarray:
    """Changes labels that keep the limits in place, by trades that lower the inertia."""
    market = CostedMarket(rows, centres, quotas, labels)
    for _ in range(IMPROVING_ROUNDS):
        if not sum(market.trade(a, market.neighbours(a)) for a in range(len(market.loads))):
            break
    return labels


def packed(rows: Rows, centres: _kernels.Centres, quotas: Quotas) -> np.ndarray:
    """Returns labels within the limits, or raises an error that gives limits that can be met."""
    market = _packing(quotas)
    if quotas.breaches(market.loads).any():
        raise ValueError(
            "Rows cannot be split, and no way was found to fit their weights within the limits. "
            f"The nearest limits that were met are {_nearest_limits(quotas, market.loads)}."
        )
    return improved(rows, centres, quotas, market.labels)


def _packing(quotas: Quotas) -> Market:
    """Gives the heaviest rows first to the clusters with most room, and then trades.

    The result depends only on the weights and the limits, so a limit that it has met is safe to
    advise. Later tries disturb the order.
    """
    assert quotas.amounts is not None
    amounts, rng, tries = quotas.amounts, np.random.default_rng(0), []
    spare = (quotas.most - quotas.least).astype(float)
    targets = quotas.least + spare * (quotas.total - quotas.least.sum()) / max(spare.sum(), 1)
    for attempt in range(min(1 + PACKED_ROWS // len(amounts), MOST_PACKINGS)):
        order = np.argsort(-amounts * rng.lognormal(0, attempt / 20, len(amounts)), kind="stable")
        labels = np.empty(len(amounts), np.int32)
        fullness = sorted((-target, j) for j, target in enumerate(targets.tolist()))
        for row in order:
            excess, labels[row] = emptiest = fullness[0]
            heapq.heapreplace(fullness, (excess + int(amounts[row]), emptiest[1]))
        if (market := Market(quotas, labels)).mend():
            return market
        tries.append(market)
    return min(tries, key=lambda market: quotas.breaches(market.loads).max())


def _nearest_limits(quotas: Quotas, loads: np.ndarray) -> str:
    """Widens the limits to take in the loads, until a packing for the wider ones meets them."""

    def widened(limits: np.ndarray, outer: np.ufunc) -> np.ndarray:
        return outer(limits, outer.reduce(loads) if np.ptp(limits) == 0 else loads)

    while quotas.breaches(loads).any():
        least, most = widened(quotas.least, np.minimum), widened(quotas.most, np.maximum)
        quotas = quotas._replace(least=least, most=most)
        loads = _packing(quotas).loads

    def shown(limits: np.ndarray) -> str:
        values = [f"{value:.15g}" for value in limits * quotas.unit]
        return values[0] if np.ptp(limits) == 0 else f"[{', '.join(values)}]"

    parts = [f"size_min={shown(quotas.least)}"] * bool(quotas.least.any())
    parts += [f"size_max={shown(quotas.most)}"] * bool((quotas.most < quotas.total).any())
    return " and ".join(parts)
