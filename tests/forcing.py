"""Forces an instruction set, a path, threads or Ctrl-C on whatever runs inside."""

import signal
import sys
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

from kmeans_fast import _kernels
from kmeans_fast._backends import sources
from kmeans_fast._backends.cpu import paths, planning
from kmeans_fast._core import machine
from kmeans_fast._estimator import parameters
from kmeans_fast._input import library_of

INSTRUCTION_SETS = _kernels.instruction_sets()


@contextmanager
def instruction_set(name):
    before = _kernels.build()[0]
    _kernels.use(name)
    try:
        yield
    finally:
        _kernels.use(before)


@contextmanager
def ctrl_c_after(seconds):
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def every_path(d, p=2):
    """For the instruction set in use."""
    _, lanes, panel, _ = _kernels.build()
    found = [paths.Plain()] + [paths.Boxes()] * (d <= 8)
    found += [paths.Bundles(cached=kept, bounded=kept) for kept in (True, False)] * (p == 2)
    for precision in ["float32", "int16", "int8"] if p == 2 else ["float32"]:
        found += [
            paths.Tiles(precision, True, lanes, True),
            paths.Tiles(precision, 0.5, panel, True),
            paths.Tiles(precision, True, 3 * panel, True),
            paths.Tiles(precision, False, 2 * panel, False),
        ]
    return found


@contextmanager
def path(chosen):
    """Gives every partition a copy of the chosen path, which then never proves too coarse.

    Yields the list of those copies.
    """
    copies = []

    def choose(*_):
        copies.append(replace(chosen))
        return copies[-1]

    with mock.patch.object(planning, "choose_path", choose):
        yield copies
    assert copies


def tile_counts(used):
    """Returns what the kernels counted for a `paths.Tiles` that has run."""
    (tiles,) = (value for value in vars(used).values() if isinstance(value, _kernels.Tiles))
    return tiles.counts()


def gpu():
    """Estimators that are left to choose take the GPU, for whatever it supports."""

    def open_rows(X, sample_weight, k, options, cap, device):
        fits = options.metric.p == 2 and not options.trim and library_of(X) not in ("scipy", "dask")
        device = "cuda" if fits and device == "auto" else device
        return sources.open_rows(X, sample_weight, k, options, cap, device)

    return mock.patch.object(parameters, "open_rows", open_rows)


@contextmanager
def threads_on_small_jobs():
    """Gives threads to any job, even on one core. Fails if no job got more than one."""
    threads_for, given = machine.threads_for, [1]

    def spy(work, n_threads):
        given.append(threads_for(work, n_threads or 2))
        return given[-1]

    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(machine, "WORK_PER_THREAD", 1))
        for name, module in list(sys.modules.items()):
            if name.startswith("kmeans_fast.") and vars(module).get("threads_for") is threads_for:
                patches.enter_context(mock.patch.object(module, "threads_for", spy))
        yield
    assert max(given) > 1


@contextmanager
def called(owner, name):
    """Fails unless this function is called inside. Yields the mock that records the calls."""
    with mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)) as spy:
        yield spy
    assert spy.called, f"{name} was never called"
