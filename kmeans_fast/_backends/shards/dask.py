"""Reads a Dask array or DataFrame on the current scheduler, with one shard for each chunk."""

import functools
import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import Options
from kmeans_fast._input import as_matrix, as_numbers, column_names, result_dtype, with_header

from .lazy import map_lazily
from .placement import Placement, current_client, opaque
from .shard import Setting, Shard
from .shards import Shards

SAMPLE_BYTES = 2**29
# Totals are added on the workers, this many at a time.
FAN_IN = 16
LABEL = np.zeros((), np.int32)


def _call(shard: Shard, work: tuple[Any, ...], *extra: Any) -> Any:
    call, *args = work
    return call(shard, *args, *extra)


def _add(*totals: np.ndarray) -> np.ndarray:
    return functools.reduce(np.add, totals)


class DaskShards(Shards):
    kind, sample_bytes = "Dask input", SAMPLE_BYTES

    def __init__(self, X: Any, weights: Any, k: int, options: Options) -> None:
        if X.ndim != 2 or math.isnan(X.shape[1]):
            raise ValueError(
                f"X must be 2-D with a known number of columns, but has shape {X.shape}"
            )
        if isinstance(X, da.Array):
            X, dtype = X if X.numblocks[1] == 1 else X.rechunk({1: -1}), X.dtype
        else:
            dtype = as_numbers(with_header(X), "X").dtype
        example = np.zeros((1, X.shape[1]), dtype)
        # Dask already runs a task on every core.
        on_workers = options._replace(n_threads=options.n_threads or 1)
        kept_rows = math.inf if current_client() else 0
        setting = Setting(k, on_workers, column_names(X), kept_rows=kept_rows)
        super().__init__(X, result_dtype(as_matrix(example)), options, setting)
        self._placement = Placement(X, weights)  # Copies of this source share it.
        self._last_labels: tuple[Any, Any] = None, None  # This holds labels and their centres.

    @property
    def n(self) -> int:  # type: ignore[override]
        return int(self.starts[-1])

    @property
    def starts(self) -> np.ndarray:  # type: ignore[override]
        return self._placement.placed().starts

    def require_supported(self) -> None:
        super().require_supported()
        if not self.metric.averages:
            raise ValueError(
                f"metric={self.metric.name!r} with center='auto' is not supported with Dask input. "
                "Use center='mean', or the Euclidean or cosine metric."
            )

    def drop_caches(self) -> None:
        """Frees the workers' memory and the temporary files, until the rows are next needed."""
        self._placement.release()

    def _tasks(self, call: Any, args: Any, extras: Any = None) -> list[Any]:
        shards, work = self._placement.placed().shards, opaque((call, self.setting, *args))
        run = delayed(_call, pure=False)
        if extras is None:
            return [run(shard, work) for shard in shards]
        return [run(shards[i], work, extra) for i, extra in extras.items()]

    def each(self, call: Callable[..., Any], *args: Any, extras: Any = None) -> list[Any]:
        return list(compute(*self._tasks(call, args, extras), optimize_graph=False))

    def total(self, call: Callable[..., np.ndarray], *args: Any) -> np.ndarray:
        tasks, add = self._tasks(call, args), delayed(_add, pure=False)
        while len(tasks) > FAN_IN:
            tasks = [add(*tasks[at : at + FAN_IN]) for at in range(0, len(tasks), FAN_IN)]
        return _add(*compute(*tasks, optimize_graph=False))

    def split(self, values: Any) -> list[Any]:
        labels, centres = self._last_labels
        if values is labels:  # The shards can give these without computing X again.
            return self._tasks(Shard.run, (Rows.labels, (centres,)))
        return self._placement.split(values)

    def map_rows(self, like: np.ndarray, task: Callable[..., np.ndarray], *args: Any) -> Any:
        """The result is lazy and built on X itself, so it holds nothing on the workers."""
        return map_lazily(self.array, self.setting, like, task, args)

    def labels(self, centres: np.ndarray) -> Any:
        centres = centres.copy()
        self._last_labels = self.map_rows(LABEL, Rows.labels, centres), centres
        return self._last_labels[0]
