"""Decides whether rows stay on the GPU or stream through it."""

from __future__ import annotations

from typing import Any

import cupy

from kmeans_fast._core.seam import Options, Source
from kmeans_fast._input import (
    as_matrix,
    as_weights,
    is_on_gpu,
    library_of,
    promised_bytes,
    require_matrix,
)

from .gpu import gpu_numbered
from .rows import DeviceRows
from .shards import DeviceShards

# A fit may use this share of the GPU's free memory.
USABLE_SHARE = 0.9


def as_cupy(X: Any) -> Any:
    """Returns a CuPy view of X. A bfloat16 tensor is copied, because the kernels cannot read it."""
    if library_of(X) == "torch":
        X = cupy.from_dlpack((X.float() if str(X.dtype) == "torch.bfloat16" else X).detach())
    require_matrix(X)
    return X


def open_on_gpu(
    X: Any, sample_weight: Any, k: int, options: Options, cap: int | None, ordinal: int | None
) -> Source:
    owner = library_of(X)
    if is_on_gpu(X):
        array = as_cupy(X)
        gpu = gpu_numbered(array.device.id if ordinal is None else ordinal)
        options = options._replace(budget=cap and cap // 2)
    else:
        gpu, stored = gpu_numbered(ordinal), owner in ("zarr", "h5py")
        array, owner = X if stored else as_matrix(X), "numpy"
        cap = min(cap or 2**63, int(USABLE_SHARE * gpu.free_bytes()))
        if stored or array.nbytes + promised_bytes(array) > cap:
            return DeviceShards(array, sample_weight, k, options, cap, X, gpu)
    weights = as_weights(sample_weight, len(array))
    return DeviceRows(array, weights, k, options, gpu=gpu, owner=owner)
