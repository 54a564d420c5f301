"""The instruction set, the threads and the memory to use."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any

from . import _kernels

# Steps of work that a thread needs to repay waking it: about 30 microseconds.
WORK_PER_THREAD = 400_000


def _obey_forced_instruction_set() -> None:
    name = os.environ.get("KMEANS_FAST_ISA", "").lower()
    if not name:
        return
    if name not in _kernels.instruction_sets():
        choices = ", ".join(_kernels.instruction_sets())
        raise ImportError(f"KMEANS_FAST_ISA is {name!r}, but this CPU runs only: {choices}")
    _kernels.use(name)


_obey_forced_instruction_set()


@functools.cache
def _cpu_quota() -> int:
    import joblib

    return joblib.cpu_count()


def default_threads() -> int:
    """OpenMP's limit, which threadpoolctl can change; else as many as the CPU quota allows."""
    limit = _kernels.openmp_threads()
    if limit <= 1 or os.environ.get("OMP_NUM_THREADS"):
        return max(limit, 1)
    return min(limit, _cpu_quota())


def threads_for(work: int, n_threads: int | None) -> int:
    """How many threads to give a pass of about `work` steps."""
    useful = work // WORK_PER_THREAD
    if useful <= 1 or not _kernels.openmp_threads():
        return 1
    return min(useful, n_threads or default_threads())


@functools.cache
def memory_limit() -> int:
    """The machine's memory in bytes, or its container's."""
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError), open(f"/sys/fs/cgroup/{name}") as file:
            limit = min(limit, int(file.read()))
    return limit


def info() -> dict[str, Any]:
    """Describe this installation.

    Returns
    -------
    dict
        `version`; `instruction_set`, the kernels in use; `instruction_sets`, all that this CPU
        runs; `openmp`, whether the build has threads; and `threads`, how many a large job gets.
    """
    return {
        "version": _kernels.VERSION,
        "instruction_set": _kernels.build()[0],
        "instruction_sets": _kernels.instruction_sets(),
        "openmp": _kernels.openmp_threads() > 0,
        "threads": default_threads(),
    }
