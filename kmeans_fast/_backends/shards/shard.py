"""A shard holds one run of consecutive rows, and runs tasks on them."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.partition import LocalPartition
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import Options
from kmeans_fast._core.sums import Survey
from kmeans_fast._input import as_matrix, as_weights, require_finite_values


class Setting(NamedTuple):
    """All the shards of a source are read with these values."""

    k: int
    options: Options
    names: np.ndarray | None  # Error messages call the columns by these names.
    make_rows: Callable[..., Rows] = Rows  # This puts a shard on the device that computes on it.
    survey: Survey | None = None
    # Shards within the first `kept_rows` rows keep their partitions between passes, and their
    # caches may take `cache_bytes` for each row.
    cache_bytes: float | None = None
    kept_rows: float = 0


class Shard:
    """Holds the rows `data[span]`, the first of which is row number `first` of the source.

    Every answer depends on the task's arguments alone. What the shard keeps is only a cache, so
    it may be lost, and a task may run twice.
    """

    def __init__(
        self, data: Any, weights: Any, first: int, labels: Any = None, span: slice = slice(None)
    ) -> None:
        self.data, self.weights, self.first, self.span = data, weights, first, span
        self.given_labels = labels  # Dask keeps or loses these together with the rows.
        self._label_buffer: np.ndarray | None = None  # Partitions write their labels here.
        self._lock = threading.Lock()
        self._partition: LocalPartition | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.data, self.weights, self.first, self.given_labels, self.span)

    def __sizeof__(self) -> int:
        """Tells Dask that moving a shard is expensive."""
        return int(self.data.nbytes)

    def rows(self, setting: Setting, kept: bool = False) -> Rows:
        """Reads the shard. Rows that will be `kept` between passes get a share of the memory."""
        array, weights, options = as_matrix(self.data[self.span]), None, setting.options
        if self.weights is not None:
            weights = as_weights(self.weights[self.span], len(array), self.first)
        if kept and setting.cache_bytes is not None:
            options = options._replace(budget=int(setting.cache_bytes * len(array)))
        return setting.make_rows(array, weights, setting.k, options)

    def run(self, setting: Setting, task: Callable[..., Any], args: Any, *extra: Any) -> Any:
        """Returns `task(rows, *extra, *args)`, where `extra` is meant for this shard alone."""
        rows = self.rows(setting)
        try:
            return task(rows, *extra, *args)
        except _kernels.NotFinite:
            filled = setting.options.fill is not None
            require_finite_values(rows.array, "X", setting.names, self.first, filled)
            raise

    def map(self, setting: Setting, like: np.ndarray, task: Callable[..., Any], args: Any) -> Any:
        """Returns the task's result as one array, even if it has named fields."""
        found = self.run(setting, task, args)
        if not (names := like.dtype.names):
            return found
        joined = np.empty(len(found[names[0]]), like.dtype)
        for name in names:
            joined[name] = found[name]
        return joined

    def ask(
        self, setting: Setting, centres: np.ndarray, task: Callable[..., Any], fresh: bool = False
    ) -> Any:
        """Returns `task(partition)`. `fresh` says that the last centres are of no use."""
        kept = (self.span.stop or 0) < setting.kept_rows
        with self._lock:
            # The cache is emptied first, so that an interruption cannot leave it half updated.
            partition, self._partition = self._partition, None
            if partition is None:
                rows = self.rows(setting, kept).prepared("fit" if kept else "step", setting.survey)
                partition = rows.partition(centres, labels=self._label_buffer)
            elif fresh or partition.k != len(centres):
                rows = partition.rows
                del partition
                partition = rows.partition(centres, labels=self._label_buffer)
            elif not np.array_equal(partition.centres, centres):
                partition.assign(centres)
            answer = task(partition)
            if kept:
                self._partition = partition
            elif self._label_buffer is not None:
                partition.labels()  # Some paths fill the buffer only when they are asked.
            return answer

    def swap_label_buffer(self, buffer: np.ndarray) -> None:
        """Leaves the last centres' labels in the old buffer, and drops the partition."""
        if self._partition is not None:
            self._partition.labels()
        self._partition, self._label_buffer = None, buffer
