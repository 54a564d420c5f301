"""Manages one GPU's memory and kernels. Work goes to CuPy's current stream."""

from __future__ import annotations

import functools
import struct
from typing import Any

import cupy
import cupyx
import numpy as np

from . import compiler

# These must match threads.cuh.
THREADS, WARP = 256, 32
# Kernels that loop over their items get up to this many blocks for each multiprocessor.
BLOCKS_A_PROCESSOR = 16
LEAST_CAPABILITY = 80
# Arrays that must be converted on their way to the GPU go this many values at a time.
UPLOAD_VALUES = 2**22
MAX_DYNAMIC_SHARED_SIZE = 8  # This is a value of CUfunction_attribute.


def address(array: Any) -> int:
    """Returns the address of an array on the GPU, or of a pinned one, which kernels also reach."""
    if isinstance(array, np.ndarray):
        return array.__array_interface__["data"][0]
    return 0 if array is None else array.data.ptr


def record(*fields: Any) -> np.ndarray:
    """Packs integers, floats and addresses, 8 bytes each, into a struct to pass by value."""
    layout = "".join("d" if isinstance(field, float) else "q" for field in fields)
    values = [field if isinstance(field, int | float) else address(field) for field in fields]
    return np.frombuffer(struct.pack(layout, *values), f"V{8 * len(fields)}")


class Kernels:
    """Launches the kernels of one variant of csrc/cuda/kernels.cu."""

    def __init__(self, gpu: Gpu, variant: compiler.Variant) -> None:
        self.gpu, self.team, self._module = gpu, variant.team, cupy.cuda.Module()
        self._module.load(compiler.compile_kernels(variant, gpu.architecture)[0])
        self._function = functools.cache(self._module.get_function)
        screen = self._function("screen_rows")
        cupy.cuda.driver.funcSetAttribute(screen.ptr, MAX_DYNAMIC_SHARED_SIZE, gpu.shared_bytes)

    def on_blocks(
        self, name: str, blocks: int, *args: Any, threads: int = THREADS, shared: int = 0
    ) -> None:
        """Starts a kernel. Its arguments are integers, floats, records and arrays on the GPU."""
        with self.gpu.device:
            self._function(name)((blocks,), (threads,), args, shared)

    def on_threads(self, name: str, threads: int, *args: Any) -> None:
        """Starts a kernel that has work for so many threads, and loops if it gets fewer."""
        most = BLOCKS_A_PROCESSOR * self.gpu.processors
        self.on_blocks(name, min(-(-threads // THREADS), most), *args)


class Gpu:
    def __init__(self, ordinal: int) -> None:
        self.device = cupy.cuda.Device(ordinal)
        capability = int(self.device.compute_capability)
        if capability < LEAST_CAPABILITY:
            raise RuntimeError(
                f"GPU {ordinal} has compute capability {capability / 10}, and kmeans_fast needs "
                f"{LEAST_CAPABILITY / 10} or more. Pass device='cpu'."
            )
        self.architecture = f"sm_{capability}" + "a" * (capability == 90)
        attributes = self.device.attributes
        self.processors: int = attributes["MultiProcessorCount"]
        self.shared_bytes: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self._kernels: dict[tuple[np.dtype, bool, bool], Kernels] = {}

    def kernels(self, dtype: np.dtype, d: int, changed: bool) -> Kernels:
        key = dtype, d <= compiler.NARROW, changed
        if key not in self._kernels:
            with self.device:
                self._kernels[key] = Kernels(self, compiler.variant_for(dtype, d, changed))
        return self._kernels[key]

    def free_bytes(self) -> int:
        with self.device:
            return self.device.mem_info[0] + cupy.get_default_memory_pool().free_bytes()

    def wait(self) -> None:
        with self.device:
            cupy.cuda.get_current_stream().synchronize()

    def empty(self, shape: Any, dtype: Any = np.float64) -> Any:
        with self.device:
            return cupy.empty(shape, dtype)

    def filled(self, shape: Any, byte: int, dtype: Any = np.float64) -> Any:
        with self.device:
            array = cupy.empty(shape, dtype)
            array.data.memset_async(byte, array.nbytes)
        return array

    def pinned(self, shape: Any, dtype: Any = np.float64) -> np.ndarray:
        """Returns host memory for kernels. It must outlive them, and a forked child loses it."""
        with self.device:
            return cupyx.empty_pinned(shape, dtype)

    def pinned_copy(self, array: np.ndarray, dtype: Any) -> np.ndarray:
        copy = self.pinned(array.shape, dtype)
        with np.errstate(over="ignore"):
            copy[...] = array
        return copy

    def upload(self, array: Any) -> Any:
        """Returns the array on this GPU. It is copied only if it is elsewhere."""
        with self.device:
            if not isinstance(array, np.ndarray):
                return cupy.asarray(array)
            if array.flags.f_contiguous and not array.flags.c_contiguous:
                return self.upload(array.T).T
            # The GPU's kernels read neither long doubles nor bfloat16.
            dtype = {"g": "f8", "E": "f4"}.get(array.dtype.char) or array.dtype.newbyteorder("=")
            out = cupy.empty(array.shape, dtype)
            step = UPLOAD_VALUES * len(array) // array.size + 1
            with np.errstate(over="ignore"):
                for part in (slice(at, at + step) for at in range(0, len(array), step)):
                    out[part].set(np.ascontiguousarray(array[part], dtype))
            return out


_gpu = functools.cache(Gpu)


def gpu_numbered(ordinal: int | None) -> Gpu:
    """Returns the GPU with this number, or CuPy's current one for None."""
    try:
        return _gpu(cupy.cuda.runtime.getDevice() if ordinal is None else ordinal)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        which = "NVIDIA GPU" + ("" if ordinal is None else f" number {ordinal}")
        raise RuntimeError(f"device='cuda' found no {which}: {error}") from None
