"""Reads a memory map, or a Zarr or HDF5 array, in order and within a cap on memory."""

import itertools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kmeans_fast._backends.cpu import planning
from kmeans_fast._core.machine import default_threads
from kmeans_fast._core.seam import Options
from kmeans_fast._input import column_names, one_a_row, require_matrix, result_dtype

from .shard import Setting, Shard
from .shards import Shards
from .spill import Spill

# The first share of the cap is for the shard in hand, and the second for all that the shards keep
# between passes. The sample and the spill use the second while it is free.
WORKING_SHARE, KEPT_SHARE = 0.1, 0.8
# Beyond these, larger shards save nothing.
MOST_ROWS, MOST_READ_BYTES = 2**21, 2**25
# A pass over a shard that keeps nothing takes up to this much a row.
WORKING_BYTES = 64
# A cache is worth keeping only if it holds one upper and one lower bound for each row.
LEAST_CACHE_BYTES = 2 * planning.BOUND_BYTES + 0.01


class DiskShards(Shards):
    """`cap` is in bytes. `original` is the input that the array came from, for its column names."""

    _labels: np.ndarray  # Only prepared rows have this buffer.

    def __init__(
        self, array: Any, weights: Any, k: int, options: Options, cap: int, original: Any = None
    ) -> None:
        self._mapped = isinstance(array, np.ndarray)
        self.kind = "rows beyond max_memory" if self._mapped else "Zarr and HDF5 arrays"
        if not self._mapped:
            require_matrix(array)
        setting = Setting(k, options, column_names(original))
        super().__init__(array, result_dtype(array), options, setting)
        self.n = array.shape[0]
        self.cap, self.sample_bytes = cap, int(KEPT_SHARE * cap) // 2
        if (least := 4 * self._fixed_bytes()) > cap:
            raise ValueError(
                f"max_memory must be at least {least:,} bytes for {k:,} clusters of {self.d:,} "
                f"columns, but is {cap:,}."
            )
        weights = None if weights is None else one_a_row(weights, self.n, "sample_weight")
        self.starts = np.append(np.arange(0, self.n, self._shard_rows()), self.n)
        spans = itertools.starmap(slice, itertools.pairwise(self.starts.tolist()))
        self.shards = [Shard(array, weights, span.start, span=span) for span in spans]

    def _fixed_bytes(self) -> int:
        """Returns the size of the sums and the copies of the centres that any partition needs."""
        shared = planning.shares_sums(self.setting.k, self.d)
        threads = 1 if shared else self.options.n_threads or default_threads()
        return self.setting.k * (self.d + 8) * (24 * threads + 16 + 64 * (self.d > 32))

    def _shard_rows(self) -> int:
        read_bytes = 0 if self._mapped else self.d * self.array.dtype.itemsize
        size = min(MOST_ROWS, int(WORKING_SHARE * self.cap) // (WORKING_BYTES + 2 * read_bytes))
        if self._mapped:
            return max(size, 1024)
        # A chunk is decoded all at once, so shards hold entire chunks where the cap allows.
        chunk = (getattr(self.array, "chunks", None) or (1,))[0]
        if chunk * read_bytes > KEPT_SHARE * self.cap / 3:
            return max(1, int(KEPT_SHARE * self.cap / 3) // read_bytes)
        return max(1, min(size, MOST_READ_BYTES // read_bytes) // chunk) * chunk

    def prepared(self) -> Self:
        rows = super().prepared()
        rows._labels = rows._new_label_buffer()
        cache_bytes, kept_rows = rows._plan_caches()
        rows.setting = rows.setting._replace(cache_bytes=cache_bytes, kept_rows=kept_rows)
        return rows

    def _new_label_buffer(self) -> np.ndarray:
        """The shards write straight into one array, so the labels are never held twice."""
        labels = np.empty(self.n, np.int32)
        for shard in self.shards:
            shard.swap_label_buffer(labels[shard.span])
        return labels

    def _plan_caches(self) -> tuple[float | None, float]:
        """Returns the `cache_bytes` and `kept_rows` of the setting."""
        if not self._mapped:  # Keeping a shard would keep its rows.
            return None, 0
        metric = self.metric
        overhead = self._fixed_bytes() / self.starts[1] + 8 * self.surveyed.weighted
        if metric.averages and metric.measures_other_values:
            overhead += 4  # The sums need a second set of labels.
        room = KEPT_SHARE * self.cap * (1 if metric.averages else 0.25)
        cache_bytes = max(room / self.n - overhead, LEAST_CACHE_BYTES)
        return cache_bytes, math.ceil(room / (cache_bytes + overhead)) + 1

    def relocator(self) -> Callable[[np.ndarray], np.ndarray]:
        return Spill(self, KEPT_SHARE * self.cap / 8).relocated

    def each(self, call: Callable[..., Any], *args: Any, extras: Any = None) -> list[Any]:
        if extras is None:
            return [call(shard, self.setting, *args) for shard in self.shards]
        return [call(self.shards[i], self.setting, *args, extra) for i, extra in extras.items()]

    def total(self, call: Callable[..., np.ndarray], *args: Any) -> np.ndarray:
        return np.asarray(sum(call(shard, self.setting, *args) for shard in self.shards))

    def split(self, values: Any) -> list[Any]:
        return [values[shard.span] for shard in self.shards]

    def map_rows(self, like: np.ndarray, task: Callable[..., np.ndarray], *args: Any) -> Any:
        out = np.empty((self.n, *like.shape), like.dtype)
        for shard in self.shards:
            out[shard.span] = shard.map(self.setting, like, task, args)
        return {name: out[name].copy() for name in like.dtype.names or ()} or out

    def labels(self, centres: np.ndarray) -> np.ndarray:
        labels, self._labels = self._labels, self._new_label_buffer()
        return labels
