"""Builds lazy results that have an entry for each row of a Dask array or DataFrame."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from kmeans_fast._input import as_numbers, with_header

from .shard import Setting, Shard


def map_lazily(X: Any, setting: Setting, like: np.ndarray, task: Any, args: Any) -> Any:
    """Returns the lazy result of a task that gives an entry `like` for each row."""

    def work(chunk: Any, first: int) -> np.ndarray:
        rows = as_numbers(chunk, "X")
        if len(rows) == 0:
            return like[None][:0]
        return Shard(rows, None, first).map(setting, like, task, args)

    return _map_array(X, like, work) if isinstance(X, da.Array) else _map_frame(X, like, work)


def _map_array(X: Any, like: np.ndarray, work: Callable[..., np.ndarray]) -> Any:
    def on_chunk(chunk: Any, block_info: Any) -> np.ndarray:
        # Where the sizes are unknown, errors count rows within their chunk.
        first = np.nan_to_num(block_info[0]["array-location"][0][0])
        return work(chunk, int(first))

    chunks, dropped = (X.chunks[0], *like.shape), [] if like.ndim else [1]
    return X.map_blocks(on_chunk, chunks=chunks, drop_axis=dropped, meta=like[None][:0])


def _map_frame(X: Any, like: np.ndarray, work: Callable[..., np.ndarray]) -> Any:
    """Returns a Dask Series or DataFrame with X's index, or one for each field of `like`.

    A shuffle may order a partition's rows anew on each compute. Dask keeps columns together only
    while they are parts of one query, and an array would not be a part of X's query.
    """

    def on_partition(frame: Any) -> Any:
        return _as_pandas(work(frame, 0), frame.index)

    found = X.map_partitions(on_partition, meta=_as_pandas(like[None][:0], with_header(X).index))
    if not like.dtype.names:
        return found
    return {name: found[[c for c in found if c.startswith(name)]] for name in like.dtype.names}


def _as_pandas(values: np.ndarray, index: Any) -> Any:
    import pandas as pd

    if names := values.dtype.names:
        fields = [_as_pandas(values[name], index).add_prefix(f"{name}_") for name in names]
        return pd.concat(fields, axis=1)
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index)
