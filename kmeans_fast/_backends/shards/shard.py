"""One run of consecutive rows, and the tasks that it answers."""

from __future__ import annotations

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
    """What all the shards of a source are read with."""

    k: int
    options: Options
    names: np.ndarray | None  # of the columns, for errors
    make_rows: Callable[..., Rows] = Rows
    survey: Survey | None = None
    # Bytes a row that shards may keep between passes, and how many of the first rows get them.
    allowance: float | None = None
    kept_rows: float = 0


class Shard:
    """Every answer depends on the task's arguments alone. What the shard keeps is only a cache, so
    it may be lost, and a task may run twice.
    """

    def __init__(
        self, data: Any, weights: Any, first: int, which: slice = slice(None), along: Any = None
    ) -> None:
        self.data, self.weights, self.first, self.which = data, weights, first, which
        self.along = along  # a label for each row, so that Dask keeps or loses them with the rows
        self.labels: np.ndarray | None = None  # where to leave them, if anywhere
        self._lock = threading.Lock()
        self._partition: LocalPartition | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.data, self.weights, self.first, self.which, self.along)

    def __sizeof__(self) -> int:
        """Tells Dask that moving a shard is dear."""
        return int(self.data.nbytes)

    def rows(self, setting: Setting, kept: bool = False) -> Rows:
        """Reads the shard. Rows that will be `kept` between passes get a share of the memory."""
        array, weights, options = as_matrix(self.data[self.which]), None, setting.options
        if self.weights is not None:
            weights = as_weights(self.weights[self.which], len(array), self.first)
        if kept and setting.allowance is not None:
            options = options._replace(budget=int(setting.allowance * len(array)))
        return setting.make_rows(array, weights, setting.k, options)

    def keeps(self, setting: Setting) -> bool:
        return (self.which.stop or 0) < setting.kept_rows

    def run(self, setting: Setting, task: Callable[..., Any], args: Any, *along: Any) -> Any:
        """Returns `task(rows, *along, *args)`."""
        rows = self.rows(setting)
        try:
            return task(rows, *along, *args)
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
        self,
        setting: Setting,
        centres: np.ndarray,
        fresh: bool,
        task: Callable[..., Any],
        args: Any,
    ) -> Any:
        """Returns `task(partition, *args)`. `fresh` says that the last centres are of no use."""
        with self._lock:
            # While it is out, an interruption cannot leave it half updated.
            partition, self._partition = self._partition, None
            if partition is None:
                kept = self.keeps(setting)
                rows = self.rows(setting, kept).prepared("fit" if kept else "step", setting.survey)
                partition = rows.partition(centres, labels=self.labels)
            elif fresh or partition.k != len(centres):
                rows = partition.rows
                del partition
                partition = rows.partition(centres, labels=self.labels)
            elif not np.array_equal(partition.centres, centres):
                partition.assign(centres)
            answer = task(partition, *args)
            if self.keeps(setting):
                self._partition = partition
            elif self.labels is not None:
                partition.labels()
            return answer

    def hand_over_labels(self, room: np.ndarray) -> None:
        """Leaves the last centres' labels in the old room, and forgets all else."""
        if self._partition is not None:
            self._partition.labels()
        self._partition, self.labels = None, room
