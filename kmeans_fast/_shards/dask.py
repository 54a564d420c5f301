"""Reads a Dask array or DataFrame on the current scheduler, a chunk to a shard."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.base import compute, get_scheduler, persist
from dask.delayed import delayed

from .._core.metrics import Metric
from .._core.seam import Options
from .._core.trimming import labels_within
from .._input import as_matrix, as_numbers, column_names, library_of, one_a_row, result_dtype
from .shard import Setting, Shard
from .shards import Shards

SAMPLE_BYTES = 2**29
# Totals are added on the workers, this many at a time.
FAN_IN = 16


def _on_cluster() -> bool:
    """Local schedulers would hold whatever is persisted in this process."""
    scheduler = getattr(get_scheduler(), "__self__", None)
    return library_of(scheduler) == "distributed"


def _call(shard: Shard, work: tuple[Any, ...], *own: Any) -> Any:
    call, *args = work
    return call(shard, *args, *own)


def _add(*totals: np.ndarray) -> np.ndarray:
    return functools.reduce(np.add, totals)


def _map_block(block: Any, first: int, work: tuple[Any, ...]) -> np.ndarray:
    like, setting, task, args = work
    if len(block) == 0:
        return np.empty((0, *like.shape), like.dtype)
    return Shard(block, None, first).run(setting, task, args)


def _opaque(value: Any) -> Any:
    """One copy in the graph for all the tasks, which Dask neither walks nor hashes."""
    return delayed(value, traverse=False, pure=False)


class DaskShards(Shards):
    kind, sample_bytes = "Dask input", SAMPLE_BYTES

    def __init__(self, X: Any, weights: Any, k: int, options: Options) -> None:
        if X.ndim != 2 or math.isnan(X.shape[1]):
            raise ValueError(
                f"X must be 2-D with a known number of columns, but has shape {X.shape}"
            )
        if isinstance(X, da.Array):
            X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
            blocks, self._sizes = X.to_delayed().ravel().tolist(), X.chunks[0]
            dtype = X.dtype
        else:
            blocks, self._sizes = X.to_delayed(), (math.nan,) * X.npartitions
            dtype = as_numbers(X.head(0, compute=False)._meta, "X").dtype
        example = np.zeros((1, X.shape[1]), dtype)
        self.array, self.d, self.dtype = X, X.shape[1], result_dtype(as_matrix(example))
        self._blocks = [delayed(as_numbers, pure=False)(block, "X") for block in blocks]
        self._weights = weights
        self._placed: dict[str, Any] = {}  # shared with the prepared copy
        self._describe(k, options, column_names(X))

    def _describe(self, k: int, options: Options, names: np.ndarray | None) -> None:
        super()._describe(k, options, names)
        # Dask already runs a task on every core.
        on_workers = options._replace(n_threads=options.n_threads or 1)
        self.setting = Setting(k, on_workers, names, kept_rows=math.inf if _on_cluster() else 0)

    def _place(self) -> dict[str, Any]:
        """Makes the shards, once something needs more than a lazy result."""
        if self._placed:
            return self._placed
        keep = persist if _on_cluster() else lambda *values: values
        blocks, sizes = keep(*self._blocks), self._sizes
        if math.isnan(sum(sizes)):
            sizes = compute(*map(delayed(len), blocks))
        as_matrix(np.broadcast_to(0.0, (sum(sizes), self.d)))
        filled = np.flatnonzero(sizes).tolist()
        starts = np.cumsum([0, *(sizes[i] for i in filled)])
        weights = [None] * len(filled)
        if self._weights is not None:
            weights = self._aligned(self._weights, starts, "sample_weight")
        shards = [
            delayed(Shard, pure=False)(blocks[i], weight, first)
            for i, weight, first in zip(filled, weights, starts.tolist(), strict=False)
        ]
        self._placed.update(starts=starts, shards=keep(*shards), sizes=sizes)
        return self._placed

    @staticmethod
    def _aligned(values: Any, starts: np.ndarray, name: str) -> list[Any]:
        if hasattr(values, "to_dask_array"):
            values = values.to_dask_array(lengths=True)
        elif isinstance(values, da.Array) and math.isnan(sum(values.shape)):
            values = values.copy().compute_chunk_sizes()
        values = one_a_row(values, int(starts[-1]), name)
        chunks = (tuple(np.diff(starts).tolist()),)
        if isinstance(values, da.Array):
            return values.rechunk(chunks).to_delayed().tolist()
        return [_opaque(part) for part in np.split(values, starts[1:-1])]

    @property
    def n(self) -> int:  # type: ignore[override]
        return int(self.starts[-1])

    @property
    def starts(self) -> np.ndarray:
        return self._place()["starts"]

    def require_supported(self) -> None:
        super().require_supported()
        if not self.metric.averages:
            raise ValueError(
                f"metric={self.metric.name!r} with center='auto' is not supported with Dask input. "
                "Use center='mean', or the Euclidean or cosine metric."
            )

    def prepared(self, metric: Metric) -> Self:
        self._place()
        return super().prepared(metric)

    def _tasks(self, call: Any, args: Any, own: dict[int, Any] | None = None) -> list[Any]:
        shards, work = self._place()["shards"], _opaque((call, self.setting, *args))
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
        return dict(enumerate(self._aligned(along, self.starts, "labels")))

    def map_rows(self, like: np.ndarray, task: Callable[..., np.ndarray], *args: Any) -> da.Array:
        """Lazy, and built on X itself, so that it holds nothing on the workers."""
        sizes = self._placed.get("sizes", self._sizes)
        # Where the sizes are unknown, errors count rows within their chunk.
        firsts = np.nan_to_num(np.cumsum([0, *sizes])).astype(np.int64).tolist()
        work, meta = _opaque((like, self.setting, task, args)), like[None][:0]
        parts = [
            da.from_delayed(
                delayed(_map_block, pure=False)(block, first, work), (size, *like.shape), meta=meta
            )
            for block, first, size in zip(self._blocks, firsts, sizes, strict=False)
        ]
        return da.concatenate(parts, allow_unknown_chunksizes=True)

    def labels(self, centres: np.ndarray) -> da.Array:
        return self.map_rows(np.zeros((), np.int32), labels_within, centres.copy(), math.inf)
