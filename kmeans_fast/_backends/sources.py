"""Decides how rows are read: in place, on a GPU, or in shards from disk or on Dask's workers."""

from typing import Any

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._backends.shards.disk import DiskShards
from kmeans_fast._core.machine import memory_limit
from kmeans_fast._core.metrics import is_sparse
from kmeans_fast._core.seam import Options, Source
from kmeans_fast._input import (
    BYTES_A_ROW,
    as_matrix,
    as_weights,
    is_mapped,
    is_on_gpu,
    library_of,
    promised_bytes,
)


def open_rows(
    X: Any,
    sample_weight: Any,
    k: int,
    options: Options,
    max_memory: int | None = None,
    device: str = "cpu",
) -> Source:
    """Returns a view of X, with the back end that suits it."""
    library = library_of(X)
    if device != "cpu" and (device != "auto" or is_on_gpu(X)):
        return _open_on_gpu(X, sample_weight, k, options, max_memory, device)
    if library == "dask":
        from kmeans_fast._backends.shards.dask import DaskShards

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
        # Shards take neither sparse rows nor trimming, but those can still give up their caches.
        if is_sparse(array):
            spare -= 8 * array.nnz + 32 * k * array.shape[1]
            if spare < 0:
                least = max_memory - spare
                raise ValueError(f"Sparse X needs max_memory of at least {least:,} bytes.")
        elif spare < 0 or not options.trim:
            return DiskShards(array, sample_weight, k, options, max_memory, X)
        options = options._replace(budget=spare // 2)
    return Rows(array, as_weights(sample_weight, array.shape[0]), k, options)


def _open_on_gpu(
    X: Any, sample_weight: Any, k: int, options: Options, cap: int | None, device: str
) -> Source:
    refused = {"scipy": "Sparse X", "dask": "Dask input"}.get(library_of(X))
    if refused or options.metric.p != 2:
        refused = refused or f"metric={options.metric.name!r}"
        raise ValueError(f"{refused} is not supported on the GPU. Pass device='cpu'.")
    try:
        from kmeans_fast._backends.cuda.source import open_on_gpu
    except ImportError as error:
        raise ImportError(
            f"The GPU needs an NVIDIA driver and kmeans_fast's `cuda` extra: {error}"
        ) from error
    number = device.partition(":")[2]
    return open_on_gpu(X, sample_weight, k, options, cap, int(number) if number else None)
