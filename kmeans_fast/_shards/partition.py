"""Shards split among centres. Only centres go out, and only totals come back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _kernels
from .._core.partition import Partition
from .._core.rows import layout_of
from .._core.seam import Clustering, Ranked, Report, merge_ranked
from .disk import DiskShards
from .shard import Shard
from .shards import Shards
from .spill import Spill


def _totals(partition: Partition, with_costs: bool) -> np.ndarray:
    """By cluster: the exact sums, the idle weight, and the cost or NaN."""
    # Rows that are not kept would have to be read and assigned again for their costs.
    measured = with_costs or not partition.rows.repeated
    costs = partition.costs() if measured else np.full(partition.k, np.nan)
    return np.column_stack([partition.totals(), partition.idle_weights(), costs])


def _farthest(partition: Partition, count: int) -> Ranked:
    return partition.farthest(count)


def _costliest(partition: Partition, count: int) -> Ranked:
    with np.errstate(all="ignore"):
        return partition.costliest(count)


class ShardedPartition(Clustering):
    rows: Shards

    def __init__(self, rows: Shards, centres: np.ndarray) -> None:
        self.rows, self.centres, self.k = rows, centres, len(centres)
        self._layout = layout_of(rows, self.k)
        self._loaded = self._layout.load(centres)
        self._spill = None
        if not rows.metric.averages:
            assert isinstance(rows, DiskShards)
            self._spill = Spill(rows)
        self._add_up(fresh=True)

    def _add_up(self, fresh: bool = False, with_costs: bool = False) -> None:
        found = self.rows.total(Shard.ask, self.centres, fresh, _totals, (with_costs,))
        self._ledger = self._layout.ledger(self.k, found[:, :-2])
        self._idle, self._costs = found[:, -2], found[:, -1]

    def _ranked(self, task: Callable[..., Any], count: int, distinct: bool) -> Ranked:
        parts = self.rows.each(Shard.ask, self.centres, False, task, (count,))
        placed = zip(parts, self.rows.starts, strict=False)
        return merge_ranked((Ranked(p.rows + at, p.values) for p, at in placed), count, distinct)

    def assign(self, centres: np.ndarray) -> np.ndarray:
        self.centres = centres
        self._loaded.update(centres)
        self._add_up()
        return self._loaded.shifts()

    def weights(self) -> np.ndarray:
        return self._ledger.weights()

    def idle_weights(self) -> np.ndarray:
        return self._idle

    def relocated(self) -> np.ndarray:
        if self._spill:
            return self._spill.relocated(self.centres)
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
        return self._ranked(_farthest, count, distinct=True)

    def costliest(self, count: int) -> Ranked:
        return self._ranked(_costliest, count, distinct=False)

    def report(self) -> Report:
        self._spill = None
        sizes = self._ledger.totals[:, _kernels.ROWS_FIELD].astype(np.int64)
        labels = self.rows.labels(self.centres)
        return Report(labels, sizes, self.weights() + self._idle, self.cutoff)
