"""Compiles the kernels in csrc/cuda with NVRTC, which needs no GPU and keeps a cache of its own.

CuPy's own compiler flushes denormals to zero, and cannot target Hopper's matrix instructions.
"""

from __future__ import annotations

from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import nvrtc

MAIN = "kernels.cu"
# Up to this many columns, one thread reads a row. Beyond it, eight do.
NARROW = 6


class Variant(NamedTuple):
    """These are the values of the macros in kernels.cu."""

    value: str
    team: int
    changed: bool


def variant_for(dtype: np.dtype, d: int, changed: bool) -> Variant:
    names = {"bool": "uint8_t", "float16": "float16", "float32": "float", "float64": "double"}
    return Variant(names.get(dtype.name, f"{dtype.name}_t"), 1 if d <= NARROW else 8, changed)


def sources() -> dict[str, bytes]:
    folder = resources.files("kmeans_fast._backends.cuda") / "source"
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def _output(program: Any, size_of: Any, fetch: Any) -> bytes:
    output = bytearray(size_of(program)[1])
    fetch(program, output)
    return bytes(output)


def compile_kernels(variant: Variant, architecture: str) -> tuple[bytes, str]:
    """Returns the code for an architecture such as "sm_80", and the compiler's warnings."""
    files = sources()
    names = [name.encode() for name in files]
    _, program = nvrtc.nvrtcCreateProgram(
        files[MAIN], b"kmeans_fast.cu", len(files), list(files.values()), names
    )
    # Contraction would give other bits than the CPU's.
    options = [f"-arch={architecture}", "-std=c++17", "--fmad=false", "--device-int128"]
    options += [f"-DKF_VALUE={variant.value}", f"-DKF_TEAM={variant.team}"]
    options += [f"-DKF_CHANGED={variant.changed:d}"]
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise RuntimeError(f"NVRTC could not compile for {architecture}: {log[:-1].decode()}")
        return _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), log[:-1].decode()
    finally:
        nvrtc.nvrtcDestroyProgram(program)
