"""A whole fit: prepare the rows, start, run Lloyd, and keep the best of the restarts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ._core.metrics import Scaling
from ._core.moments import column_moments
from ._core.seam import Clustering, Report, Source
from ._lloyd import Outcome, ShiftWithinSpread, Step, Tolerance, TotalShift, lloyd
from ._parameters import is_auto
from ._progress import Progress
from ._sources import partition_of
from ._start.classical import require_directions, require_enough_rows
from ._start.start import start

# With tol="auto", a fit ends once a step takes less than this share off the typical cluster's cost.
TOLERANCE = 1e-5
# The default start leaves no plateau to cross, so its fits may stop at this share.
TOLERANCE_AFTER_SEARCH = 4e-5


class Plan(NamedTuple):
    """Checked parameters."""

    k: int
    init: str | Callable[..., Any] | Any
    restarts: int
    max_iter: int
    tol: float | None  # None for "auto"


class Best(NamedTuple):
    """A finished restart."""

    centres: np.ndarray
    inertia: float
    outcome: Outcome


class Stage(NamedTuple):
    """All that a fit needs to go on from, but for the random state."""

    restart: int
    step: Step
    memory: np.ndarray | None
    best: Best | None


class Result(NamedTuple):
    best: Best
    report: Report
    overall_mean: np.ndarray
    filled: int  # clusters that are not empty


def prepare(rows: Source, k: int, standardize: bool, scaling: Scaling | None = None) -> Source:
    """A given `scaling` stands, whether or not it is asked for."""
    rows.require_supported()
    require_enough_rows(rows.n, k)
    if standardize and scaling is None:
        scaling = column_moments(rows).scaling()
    rows = rows.prepared(rows.metric._replace(scaling=scaling))
    require_directions(rows.surveyed.weights is None or rows.surveyed.weights.largest > 0)
    return rows


def best_fit(
    rows: Source,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress,
    resumed: Stage | None = None,
    on_stage: Callable[[Stage], object] | None = None,
) -> tuple[Best, Clustering]:
    def on_step(restart: int, step: Step) -> None:
        progress.step()
        if on_stage:
            on_stage(Stage(restart, step, settled.memory, best))

    settled = tolerance(rows, plan)
    best = resumed.best if resumed else None
    for restart in range(resumed.restart if resumed else 0, plan.restarts):
        name = f"restart {restart + 1}/{plan.restarts}, " if plan.restarts > 1 else ""
        partition = None  # The last restart's bounds must go before this one's are made.
        if resumed:
            partition, settled.memory = partition_of(rows, resumed.step.before), resumed.memory
        else:
            progress.begin(name + "seeding", plan.k)
            partition, settled.memory = start(rows, plan.k, plan.init, rng, progress), None
        progress.begin(name + "iterating", plan.max_iter)
        step, resumed = resumed.step if resumed else None, None
        outcome = lloyd(partition, plan.max_iter, settled, partial(on_step, restart), step)
        inertia = partition.inertia()
        progress.end(f"{outcome.stop_reason}, inertia {inertia:.6g}")
        if best is None or inertia < best.inertia:
            best = Best(partition.centres, inertia, outcome)
    assert best is not None
    require_finite(best.inertia)
    if partition is None or partition.centres is not best.centres:
        partition = None
        partition = partition_of(rows, best.centres)
    return best, partition


def result_of(best: Best, partition: Clustering, mean: np.ndarray | None = None) -> Result:
    """`mean` is that of all the rows, if known."""
    if mean is None:
        mean = partition.overall_mean()
    if mean is None:
        mean = column_moments(partition.rows).mean
    filled = int(np.count_nonzero(partition.weights()))
    return Result(best, partition.report(), mean, filled)


def tolerance(rows: Source, plan: Plan) -> Tolerance:
    if plan.tol is not None:
        return TotalShift(rows, plan.tol)
    return ShiftWithinSpread(TOLERANCE_AFTER_SEARCH if is_auto(plan.init) else TOLERANCE)


def require_finite(inertia: float) -> float:
    if inertia == math.inf:
        raise ValueError("X's values are so far apart that the inertia overflows; scale X down")
    return inertia
