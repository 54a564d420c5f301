"""A whole fit: seed, run Lloyd, and keep the best of the restarts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ._input import as_centres
from ._lloyd import Outcome, ShiftWithinSpread, TotalShift, lloyd
from ._parameters import is_auto
from ._partition import Report
from ._progress import Progress
from ._rows import Rows
from ._start.auto import good_start
from ._start.classical import greedy_rows, inlier_weights, random_rows, require_directions
from ._trimming import new_partition

# With tol="auto", a fit ends once a step takes less than this share off the typical cluster's cost.
TOLERANCE = 1e-5
# After the default start no plateau remains to cross, so the share follows what a step costs: it is
# TOLERANCE at this many centres times columns.
TYPICAL_ROW_COST = 2300


class Plan(NamedTuple):
    """Checked parameters."""

    k: int
    init: str | Callable[..., Any] | Any
    restarts: int
    max_iter: int
    tol: float | None  # None for "auto"


class Result(NamedTuple):
    centres: np.ndarray
    inertia: float
    report: Report
    outcome: Outcome
    filled: int  # clusters that are not empty


def best_fit(rows: Rows, plan: Plan, rng: np.random.Generator, progress: Progress) -> Result:
    require_directions(rows)
    total_shift = None if plan.tol is None else TotalShift(rows, plan.tol)
    searched = is_auto(plan.init)
    dearness = min(max(plan.k * rows.row_size / TYPICAL_ROW_COST, 0.5), 5) if searched else 1
    best = None
    for restart in range(plan.restarts):
        name = f"restart {restart + 1}/{plan.restarts}, " if plan.restarts > 1 else ""
        progress.begin(name + "seeding", plan.k)
        if searched:
            partition = good_start(rows, plan.k, rng, progress)
        else:
            partition = new_partition(rows, starting_centres(rows, plan, rng, progress))
        progress.begin(name + "iterating", plan.max_iter)
        settled = total_shift or ShiftWithinSpread(dearness * TOLERANCE)
        outcome = lloyd(partition, plan.max_iter, settled, progress.step)
        inertia = partition.inertia()
        progress.end(f"{outcome.stop_reason}, inertia {inertia:.6g}")
        if best is None or inertia < best.inertia:
            filled = int(np.count_nonzero(partition.weights()))
            best = Result(partition.centres, inertia, partition.report(), outcome, filled)
        del partition  # Its bounds must go before the next restart's are made.
    assert best is not None
    require_finite(best.inertia)
    return best


def require_finite(inertia: float) -> float:
    if inertia == math.inf:
        raise ValueError("X's values are so far apart that the inertia overflows; scale X down")
    return inertia


def starting_centres(
    rows: Rows, plan: Plan, rng: np.random.Generator, progress: Progress
) -> np.ndarray:
    init = plan.init
    if isinstance(init, str):
        if init == "random":
            return rows.take(random_rows(rows, plan.k, rng, inlier_weights(rows, plan.k, rng)))
        return rows.take(greedy_rows(rows, plan.k, rng, on_step=progress.step))
    if callable(init):  # It gets rows that it cannot change.
        view = rows.array.copy() if rows.sparse else np.broadcast_to(rows.array, rows.array.shape)
        init = init(view, plan.k, random_state=np.random.RandomState(rng.integers(2**32)))
    centres = as_centres(init, "init", rows.dtype)
    for size, wanted, what in zip(
        centres.shape, (plan.k, rows.d), ("clusters", "features of the data"), strict=True
    ):
        if size != wanted:
            raise ValueError(
                f"init: The shape of the initial centers {centres.shape} does not match "
                f"the number of {what} {wanted}."
            )
    return rows.metric.as_centres(centres, "init")
