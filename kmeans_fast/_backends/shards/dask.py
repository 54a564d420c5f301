"""Reads a Dask array or DataFrame on the current scheduler, a chunk to a shard."""

from __future__ import annotations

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

from .lazy import map_array, map_frame
from .placement import Placement, current_client, opaque
from .shard import Setting, Shard
from .shards import Shards

SAMPLE_BYTES = 2**29
# Totals are added on the workers, this many at a time.
FAN_IN = 16
LABEL = np.zeros((), np.int32)


def _call(shard: Shard, work: tuple[Any, ...], *own: Any) -> Any:
    call, *args = work
    return call(shard, *args, *own)


def _add(*totals: np.ndarray) -> np.ndarray:
    return functools.reduce(np.add, totals)


def _map_chunk(
    like: np.ndarray, setting: Setting, task: Any, args: Any, chunk: np.ndarray, first: int
) -> np.ndarray:
    return (
        Shard(chunk, None, first).map(setting, like, task, args) if len(chunk) else like[None][:0]
    )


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
        self.array, self.d, self.dtype = X, X.shape[1], result_dtype(as_matrix(example))
        self._placement = Placement(X, weights)  # The prepared copy shares it.
        self._own_labels: tuple[Any, Any] = None, None  # The last `labels`, and their centres.
        self._describe(k, options, column_names(X))

    def _describe(self, k: int, options: Options, names: np.ndarray | None) -> None:
        super()._describe(k, options, names)
        # Dask already runs a task on every core.
        on_workers = options._replace(n_threads=options.n_threads or 1)
        self.setting = Setting(k, on_workers, names, kept_rows=math.inf if current_client() else 0)

    @property
    def n(self) -> int:  # type: ignore[override]
        return int(self.starts[-1])

    @property
    def starts(self) -> np.ndarray:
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

    def _tasks(self, call: Any, args: Any, own: dict[int, Any] | None = None) -> list[Any]:
        shards, work = self._placement.placed().shards, opaque((call, self.setting, *args))
        run = delayed(_call, pure=False)
        if own is None:
            return [run(shard, work) for shard in shards]
        return [run(shards[i], work, last) for i, last in own.items()]

    def each(
        self, call: Callable[..., Any], *args: Any, own: dict[int, Any] | None = None
    ) -> list[Any]:
        return list(compute(*self._tasks(call, args, own), optimize_graph=False))

    def total(self, call: Callable[..., np.ndarray], *args: Any) -> np.ndarray:
        tasks, add = self._tasks(call, args), delayed(_add, pure=False)
        while len(tasks) > FAN_IN:
            tasks = [add(*tasks[at : at + FAN_IN]) for at in range(0, len(tasks), FAN_IN)]
        return _add(*compute(*tasks, optimize_graph=False))

    def split(self, along: Any) -> dict[int, Any]:
        labels, centres = self._own_labels
        if along is labels:  # The shards can give these without computing X again.
            return dict(enumerate(self._tasks(Shard.run, (Rows.labels, (centres,)))))
        return dict(enumerate(self._placement.split(along)))

    def map_rows(self, like: np.ndarray, task: Callable[..., np.ndarray], *args: Any) -> Any:
        """The result is lazy and built on X itself, so it holds nothing on the workers."""
        mapping = map_array if isinstance(self.array, da.Array) else map_frame
        return mapping(
            self.array, like, functools.partial(_map_chunk, like, self.setting, task, args)
        )

    def labels(self, centres: np.ndarray) -> Any:
        centres = centres.copy()
        self._own_labels = self.map_rows(LABEL, Rows.labels, centres), centres
        return self._own_labels[0]
