"""A fit prepares the rows, starts, runs Lloyd, and keeps the best of its restarts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._backends.moments import column_moments
from kmeans_fast._columns.description import Description
from kmeans_fast._core.checks import is_auto
from kmeans_fast._core.limits import SizeLimits
from kmeans_fast._core.metrics import Scaling
from kmeans_fast._core.progress import Progress
from kmeans_fast._core.seam import Partition, Prepared, Report, Source
from kmeans_fast._fit.start.classical import require_directions, require_enough_rows
from kmeans_fast._fit.start.growth import rationed
from kmeans_fast._fit.start.limited import LimitedStart, limited_tolerance
from kmeans_fast._fit.start.named import start

from .lloyd import Outcome, ShiftWithinSpread, Step, Tolerance, TotalShift, lloyd

# With tol="auto", a fit ends once a step takes less than this share off the typical cluster's cost.
TOLERANCE = 1e-5
# The default start leaves no plateau to cross, so its fits may stop at these shares.
TOLERANCE_BY_EFFORT = {"low": 2e-3, "auto": 4e-5, "high": 4e-6}


class Plan(NamedTuple):
    """These are the estimator's parameters, once they have been checked."""

    k: int
    init: Any
    restarts: int
    max_iter: int
    tol: float | None  # None stands for "auto".
    effort: str = "auto"
    limits: SizeLimits | None = None


class Best(NamedTuple):
    """This is the best restart that has finished."""

    centres: np.ndarray
    inertia: float
    outcome: Outcome


class Stage(NamedTuple):
    """This is all that a fit needs in order to resume, except for the random state."""

    restart: int
    step: Step
    memory: np.ndarray | None
    best: Best | None


class Result(NamedTuple):
    best: Best
    report: Report
    overall_mean: np.ndarray
    filled: int  # This many clusters are not empty.


def prepare(
    rows: Source,
    k: int,
    standardize: bool,
    scaling: Scaling | None = None,
    columns: Description | None = None,
) -> Prepared:
    """A given `scaling` is used even without `standardize`."""
    rows.require_supported()
    require_enough_rows(rows.n, k)
    if standardize and scaling is None:
        scaling = column_moments(rows).scaling()
        scaling = columns.sparing_categories(scaling) if columns else scaling
    ready = (rows.under(rows.metric._replace(scaling=scaling)) if scaling else rows).prepared()
    require_directions(ready.surveyed.weights is None or ready.surveyed.weights.largest > 0)
    return ready


def best_fit(
    rows: Prepared,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress,
    resumed: Stage | None = None,
    on_stage: Callable[[Stage], object] | None = None,
) -> tuple[Best, Partition]:
    def on_step(restart: int, step: Step) -> None:
        progress.step()
        if on_stage:
            on_stage(Stage(restart, step, settled.memory, best))

    settled = tolerance(rows, plan)
    gain = 0.0
    if plan.tol is None and is_auto(plan.init) and not plan.limits:
        rows, gain = rationed(rows, plan.k, plan.effort)
    begin = LimitedStart(rows, plan.limits) if plan.limits else start
    best = resumed.best if resumed else None
    remake: Callable[[], Partition] | None = partial(rows.partition, best.centres) if best else None
    for restart in range(resumed.restart if resumed else 0, plan.restarts):
        name = f"restart {restart + 1}/{plan.restarts}, " if plan.restarts > 1 else ""
        partition = None  # The last restart's bounds must go before this one's are made.
        if resumed:
            partition, settled.memory = rows.partition(resumed.step.before), resumed.memory
        else:
            progress.begin(name + "seeding", plan.k)
            partition = begin(rows, plan.k, plan.init, plan.effort, rng, progress)
            settled.memory = None
        progress.begin(name + "iterating", plan.max_iter)
        step, resumed = resumed.step if resumed else None, None
        outcome = lloyd(partition, plan.max_iter, settled, partial(on_step, restart), step, gain)
        inertia = partition.inertia()
        progress.end(f"{outcome.stop_reason}, inertia {inertia:.6g}")
        if best is None or inertia < best.inertia:
            best, remake = Best(partition.centres, inertia, outcome), partition.kept()
    assert best is not None
    assert remake is not None
    require_finite(best.inertia)
    if partition is None or partition.centres is not best.centres:
        partition = None
        partition = remake()
    return best, partition


def result_of(best: Best, partition: Partition, mean: np.ndarray | None = None) -> Result:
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
    if plan.limits and is_auto(plan.init):
        return limited_tolerance(rows.n)
    return ShiftWithinSpread(TOLERANCE_BY_EFFORT[plan.effort] if is_auto(plan.init) else TOLERANCE)


def require_finite(inertia: float) -> float:
    if inertia == math.inf:
        raise ValueError("X's values are so far apart that the inertia overflows; scale X down")
    return inertia
