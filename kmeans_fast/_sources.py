"""Decides how rows are read: in place, in shards from disk, or in shards on Dask's workers."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._core.rows import Rows
from ._core.seam import Clustering, Options, Source
from ._core.trimming import new_partition
from ._input import as_matrix, as_weights, is_mapped, is_sparse, library_of
from ._machine import memory_limit
from ._shards.disk import DiskShards
from ._shards.partition import ShardedPartition
from ._shards.shards import Shards

# What rows in memory may take beside their caches, and the fixed part of the promise.
BYTES_A_ROW, FIXED_BYTES = 48, 64 * 2**20


def open_rows(
    X: Any, sample_weight: Any, k: int, options: Options, max_memory: int | None = None
) -> Source:
    """Rows ready for one pass."""
    library = library_of(X)
    if library == "dask":
        from ._shards.dask import DaskShards

        if max_memory is not None:
            raise ValueError("max_memory does not apply to Dask input; limit the workers' memory.")
        return DaskShards(X, sample_weight, k, options)
    if library in ("zarr", "h5py"):
        return DiskShards(X, sample_weight, k, options, max_memory or memory_limit() // 4)
    array = as_matrix(X)
    if max_memory is None and is_mapped(array) and 2 * array.nbytes > memory_limit():
        max_memory = memory_limit() // 4
    if max_memory is not None and promised_bytes(array) > max_memory:
        spare = max_memory - BYTES_A_ROW * array.shape[0]
        if is_sparse(array):
            spare -= 8 * array.nnz + 32 * k * array.shape[1]
        if is_sparse(array) and spare < 0:
            raise ValueError(f"Sparse X needs max_memory of at least {max_memory - spare:,} bytes.")
        # Shards take neither sparse rows nor trimming, but those can still give up their caches.
        if not (is_sparse(array) or options.trim) or spare < 0:
            return DiskShards(array, sample_weight, k, options, max_memory, X)
        options = options._replace(budget=spare // 2)
    return Rows(array, as_weights(sample_weight, array.shape[0]), k, options, use="measure")


def promised_bytes(array: Any) -> int:
    n, d = array.shape
    values = 2 * array.nnz if is_sparse(array) else n * d
    return values * max(array.dtype.itemsize, 4) // 2 + BYTES_A_ROW * n + FIXED_BYTES


def partition_of(rows: Source, centres: np.ndarray) -> Clustering:
    if isinstance(rows, Rows):
        return new_partition(rows, centres)
    assert isinstance(rows, Shards)
    return ShardedPartition(rows, centres)
