"""The instruction set, the threads and the memory to use."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kmeans_fast import _kernels

from .checks import MAX_THREADS
from .system import physical_memory

# A thread needs this many steps of work, about 30 microseconds, to repay waking it.
WORK_PER_THREAD = 400_000
# Linux lists the cgroups of this process in the first, and keeps their settings in the second.
OWN_CGROUPS, CGROUP_FOLDER = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _obey_forced_instruction_set() -> None:
    name = os.environ.get("KMEANS_FAST_ISA", "").lower()
    if not name:
        return
    if name not in _kernels.instruction_sets():
        choices = ", ".join(_kernels.instruction_sets())
        raise ImportError(f"KMEANS_FAST_ISA is {name!r}, but this CPU runs only: {choices}")
    _kernels.use(name)


_obey_forced_instruction_set()


def _cgroup_settings(controller: str, *names: str) -> Iterator[list[int]]:
    """Yields the numbers in the named files, for each cgroup around this process that sets them."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        # Version 1 has a tree for each controller. Version 2 has one tree, and names none.
        if not controllers or controller in controllers.split(","):
            tree, own = CGROUP_FOLDER / (controllers and controller), Path(path.lstrip("/"))
            for group in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):
                    text = " ".join((tree / group / name).read_text() for name in names)
                    yield [int(word) for word in text.split()]


@functools.cache
def _cpu_quota() -> int:
    quotas = [
        *_cgroup_settings("cpu", "cpu.max"),
        *_cgroup_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    cpus = [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    return min([_kernels.openmp_cpus() or os.cpu_count() or 1, *cpus])


def default_threads() -> int:
    """Returns OpenMP's limit, which threadpoolctl can change, within the CPU quota."""
    limit, asked = _kernels.openmp_threads(), os.environ.get("OMP_NUM_THREADS", "")
    # A build without OpenMP obeys the variable too, as joblib and Dask set it in their workers.
    if asked and (limit := limit or _leading_number(asked)):
        return min(limit, MAX_THREADS)
    return min(limit or MAX_THREADS, _cpu_quota(), MAX_THREADS)


def _leading_number(text: str) -> int:
    first = text.partition(",")[0].strip()
    return int(first) if first.isdecimal() else 0


def threads_for(work: int, n_threads: int | None) -> int:
    """Says how many threads to give a pass of about `work` steps."""
    useful = work // WORK_PER_THREAD
    if useful <= 1:
        return 1
    return min(useful, n_threads or default_threads())


@functools.cache
def memory_limit() -> int:
    """Returns the machine's memory in bytes, or less if a cgroup around this process says so."""
    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    limits = [limit for name in names for (limit,) in _cgroup_settings("memory", name)]
    return min([physical_memory(), *limits])


def info() -> dict[str, Any]:
    """Describe this installation.

    Returns
    -------
    dict
        `version`; `instruction_set`, the kernels in use; `instruction_sets`, all that this CPU
        runs; `openmp`, whether the threads are OpenMP's; and `threads`, how many a large job gets.
    """
    return {
        "version": _kernels.VERSION,
        "instruction_set": _kernels.build()[0],
        "instruction_sets": _kernels.instruction_sets(),
        "openmp": _kernels.openmp_threads() > 0,
        "threads": default_threads(),
    }
