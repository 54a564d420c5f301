"""Reads a memory map, or a Zarr or HDF5 array, in order and within a cap on memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from kmeans_fast._backends.cpu import planning
from kmeans_fast._core.machine import default_threads
from kmeans_fast._core.metrics import Metric
from kmeans_fast._core.seam import Options
from kmeans_fast._input import column_names, one_a_row, require_matrix, result_dtype

from .shard import Shard
from .shards import Shards
from .spill import Spill

# Shares of the cap: for the shard in hand, and for all that the shards keep between passes. The
# sample and the spill use the second while it is free.
WORKING_SHARE, KEPT_SHARE = 0.1, 0.8
# Beyond these, larger shards save nothing.
MOST_ROWS, MOST_READ_BYTES = 2**21, 2**25
# A pass over a shard that keeps nothing takes up to this much a row.
WORKING_BYTES = 64
# One upper and one lower bound, the least worth keeping.
LEAST_ALLOWANCE = 2 * planning.BOUND_BYTES + 0.01


class DiskShards(Shards):
    _labels: np.ndarray  # once prepared

    def __init__(
        self, array: Any, weights: Any, k: int, options: Options, cap: int, original: Any = None
    ) -> None:
        self._mapped = isinstance(array, np.ndarray)
        self.kind = "rows beyond max_memory" if self._mapped else "Zarr and HDF5 arrays"
        if not self._mapped:
            require_matrix(array)
        self.array, (self.n, self.d), self.dtype = array, array.shape, result_dtype(array)
        self.cap, self.sample_bytes = cap, int(KEPT_SHARE * cap) // 2
        self._describe(k, options, column_names(original))
        if (least := 4 * self._fixed_bytes()) > cap:
            raise ValueError(
                f"max_memory must be at least {least:,} bytes for {k:,} clusters of {self.d:,} "
                f"columns, but is {cap:,}."
            )
        weights = None if weights is None else one_a_row(weights, self.n, "sample_weight")
        self._starts = np.append(np.arange(0, self.n, self._shard_rows()), self.n)
        self.shards = [Shard(array, weights, span.start, span) for span in self.spans()]

    def _fixed_bytes(self) -> int:
        """The sums, and the copies of the centres, that a partition needs whatever its rows."""
        threads = self.options.n_threads or default_threads()
        return self.setting.k * (self.d + 8) * (24 * threads + 16 + 64 * (self.d > 32))

    def _shard_rows(self) -> int:
        read = 0 if self._mapped else self.d * self.array.dtype.itemsize
        size = min(MOST_ROWS, int(WORKING_SHARE * self.cap) // (WORKING_BYTES + 2 * read))
        if self._mapped:
            return max(size, 1024)
        # A chunk is decoded whole, so shards hold whole chunks where the cap allows.
        chunk = (getattr(self.array, "chunks", None) or (1,))[0]
        if chunk * read > KEPT_SHARE * self.cap / 3:
            return max(1, int(KEPT_SHARE * self.cap / 3) // read)
        return max(1, min(size, MOST_READ_BYTES // read) // chunk) * chunk

    def prepared(self) -> Self:
        rows = super().prepared()
        rows._labels = np.empty(self.n, np.int32)
        for shard in self.shards:
            shard.hand_over_labels(rows._labels[shard.which])
        allowance, kept_rows = rows._plan_keeping(self.metric)
        rows.setting = rows.setting._replace(allowance=allowance, kept_rows=kept_rows)
        return rows

    def _plan_keeping(self, metric: Metric) -> tuple[float | None, float]:
        """The `allowance` and `kept_rows` of the setting."""
        if not self._mapped:  # Keeping a shard would keep its rows.
            return None, 0
        overhead = self._fixed_bytes() / self._starts[1] + 8 * self.surveyed.weighted
        overhead += 4 * (metric.averages and metric.measures_other_values)  # a second set of labels
        room = KEPT_SHARE * self.cap * (1 if metric.averages else 0.25)
        allowance = max(room / self.n - overhead, LEAST_ALLOWANCE)
        return allowance, math.ceil(room / (allowance + overhead)) + 1

    @property
    def starts(self) -> np.ndarray:
        return self._starts

    def spans(self) -> Iterator[slice]:
        return map(slice, self._starts[:-1].tolist(), self._starts[1:].tolist())

    def relocator(self) -> Callable[[np.ndarray], np.ndarray]:
        return Spill(self, KEPT_SHARE * self.cap / 8).relocated

    def each(
        self, call: Callable[..., Any], *args: Any, own: dict[int, Any] | None = None
    ) -> list[Any]:
        if own is None:
            return [call(shard, self.setting, *args) for shard in self.shards]
        return [call(self.shards[i], self.setting, *args, last) for i, last in own.items()]

    def total(self, call: Callable[..., np.ndarray], *args: Any) -> np.ndarray:
        return np.asarray(sum(call(shard, self.setting, *args) for shard in self.shards))

    def split(self, along: Any) -> dict[int, Any]:
        return {i: along[span] for i, span in enumerate(self.spans())}

    def map_rows(self, like: np.ndarray, task: Callable[..., np.ndarray], *args: Any) -> Any:
        out = np.empty((self.n, *like.shape), like.dtype)
        for shard in self.shards:
            out[shard.which] = shard.map(self.setting, like, task, args)
        return {name: out[name].copy() for name in like.dtype.names or ()} or out

    def labels(self, centres: np.ndarray) -> np.ndarray:
        """The shards write straight into one array, so the labels are never held twice."""
        labels, self._labels = self._labels, np.empty(self.n, np.int32)
        for shard in self.shards:
            shard.hand_over_labels(self._labels[shard.which])
        return labels
