"""Forces an instruction set, a path or threads on whatever runs inside."""

import math
from contextlib import contextmanager
from unittest import mock

from kmeans_fast import _base, _kernels, _machine, _sources
from kmeans_fast._core import paths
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


def every_path(d, p=2):
    """For the instruction set in use."""
    _, lanes, panel, _ = _kernels.build()
    found = [paths.Path("plain")] + [paths.Path("boxes")] * (d <= 8)
    found += [paths.Path("bundles", cached=kept, bounded=kept) for kept in (True, False)] * (p == 2)
    for precision in ["float32", "int16", "int8"] if p == 2 else ["float32"]:
        found += [
            paths.Path("tiles", precision, True, lanes, True),
            paths.Path("tiles", precision, True, 4, True),
            paths.Path("tiles", precision, False, 12, False),
            paths.Path("tiles", precision, 0.5, panel, True),
            paths.Path("tiles", precision, True, 3 * panel, True),
            paths.Path("tiles", precision, False, 2 * panel, False),
        ]
    return found


@contextmanager
def path(chosen):
    """No other path ever takes over."""
    with (
        mock.patch.object(paths, "choose_path", return_value=chosen),
        mock.patch.object(paths, "tiles_path", return_value=chosen),
        mock.patch.object(paths, "lasting_path", return_value=None),
        mock.patch.object(paths, "patience", return_value=math.inf),
    ):
        yield


def gpu():
    """Estimators that are left to choose take the GPU, for whatever it supports."""

    def open_rows(X, sample_weight, k, options, cap, device):
        fits = options.metric.p == 2 and not options.trim and library_of(X) not in ("scipy", "dask")
        device = "cuda" if fits and device == "auto" else device
        return _sources.open_rows(X, sample_weight, k, options, cap, device)

    return mock.patch.object(_base, "open_rows", open_rows)


def threads_on_small_jobs():
    return mock.patch.object(_machine, "WORK_PER_THREAD", 1)
