"""Forces an instruction set, a path or threads on whatever runs inside."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

from kmeans_fast import _kernels
from kmeans_fast._backends import sources
from kmeans_fast._backends.cpu import paths, planning
from kmeans_fast._core import machine
from kmeans_fast._estimator import parameters
from kmeans_fast._input.arrays import library_of

INSTRUCTION_SETS = _kernels.instruction_sets()


@contextmanager
def instruction_set(name):
    before = _kernels.build()[0]
    _kernels.use(name)
    try:
        yield
    finally:
        _kernels.use(before)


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
    """Gives every partition a copy of the chosen path, which then never proves too coarse."""
    with mock.patch.object(planning, "choose_path", side_effect=lambda *_: replace(chosen)) as used:
        yield
    assert used.called


def gpu():
    """Estimators that are left to choose take the GPU, for whatever it supports."""

    def open_rows(X, sample_weight, k, options, cap, device):
        fits = options.metric.p == 2 and not options.trim and library_of(X) not in ("scipy", "dask")
        device = "cuda" if fits and device == "auto" else device
        return sources.open_rows(X, sample_weight, k, options, cap, device)

    return mock.patch.object(parameters, "open_rows", open_rows)


def threads_on_small_jobs():
    return mock.patch.object(machine, "WORK_PER_THREAD", 1)
