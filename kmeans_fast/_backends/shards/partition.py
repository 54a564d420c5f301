"""Splits shards among centres. Only centres go out, and only totals come back."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.partition import LocalPartition
from kmeans_fast._backends.cpu.prepared import layout_of
from kmeans_fast._core.seam import Partition, Ranked, Report, merge_parts

from .shard import Shard

if TYPE_CHECKING:
    from .shards import Shards


def _totals(partition: LocalPartition, with_costs: bool) -> np.ndarray:
    """Returns each cluster's exact sums, its weight in zero rows, and its cost or NaN."""
    # Rows that are not kept would have to be read and assigned again for their costs.
    measured = with_costs or not partition.rows.repeated
    costs = partition.costs() if measured else np.full(partition.k, np.nan)
    return np.column_stack([partition.totals(), partition.zero_row_weights(), costs])


def _ranked(partition: LocalPartition, count: int, by_cost: bool) -> Ranked:
    with np.errstate(all="ignore"):
        return partition.costliest(count) if by_cost else partition.farthest(count)


class ShardedPartition(Partition):
    rows: Shards

    def __init__(self, rows: Shards, centres: np.ndarray) -> None:
        super().__init__(rows, centres)
        self._layout = layout_of(rows, self.k)
        self._loaded = self._layout.load(centres)
        self._relocator = None if rows.metric.averages else rows.relocator()
        self._add_up(fresh=True)

    def _add_up(self, fresh: bool = False, with_costs: bool = False) -> None:
        task = partial(_totals, with_costs=with_costs)
        found = self.rows.total(Shard.ask, self.centres, task, fresh)
        self._ledger = self._layout.ledger(self.k, found[:, :-2])
        self._zero_weights, self._costs = found[:, -2], found[:, -1]

    def _top(self, count: int, by_cost: bool) -> Ranked:
        task = partial(_ranked, count=count, by_cost=by_cost)
        parts = self.rows.each(Shard.ask, self.centres, task)
        return merge_parts(parts, self.rows.starts, count, distinct=not by_cost)

    def assign(self, centres: np.ndarray) -> np.ndarray:
        self.centres = centres
        self._loaded.update(centres)
        self._add_up()
        return self._loaded.shifts()

    def weights(self) -> np.ndarray:
        return self._ledger.weights()

    def zero_row_weights(self) -> np.ndarray:
        return self._zero_weights

    def relocated(self) -> np.ndarray:
        if self._relocator:
            return self._relocator(self.centres)
        centres = self.centres.copy()
        self.rows.metric.place(centres, self._ledger.means)
        return centres

    def overall_mean(self) -> np.ndarray | None:
        return self._layout.overall_mean(self._ledger.totals)

    def costs(self) -> np.ndarray:
        if np.isnan(self._costs).any():
            self._add_up(with_costs=True)
        return self._costs

    def farthest(self, count: int) -> Ranked:
        return self._top(count, by_cost=False)

    def costliest(self, count: int) -> Ranked:
        return self._top(count, by_cost=True)

    def report(self) -> Report:
        self._relocator = None
        sizes = self._ledger.totals[:, _kernels.ROWS_FIELD].astype(np.int64)
        labels = self.rows.labels(self.centres)
        return Report(labels, sizes, self.weights() + self._zero_weights, self.cutoff)
