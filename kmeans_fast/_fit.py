"""A whole fit: seed, run Lloyd, and keep the best of the restarts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ._input import as_centres
from ._lloyd import ShiftWithinSpread, TotalShift, lloyd
from ._progress import Progress
from ._rows import Partition, Rows
from ._seeding import greedy_rows, random_rows


class Plan(NamedTuple):
    """Checked parameters."""

    k: int
    init: str | Callable[..., Any] | Any
    restarts: int
    max_iter: int
    tol: float | None  # None for "auto"


class Result(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float
    sizes: np.ndarray
    weights: np.ndarray
    n_iter: int
    stop_reason: str


def best_fit(rows: Rows, plan: Plan, rng: np.random.Generator, progress: Progress) -> Result:
    shift_limit = plan.tol * rows.mean_variance() if plan.tol else 0.0
    best = None
    for restart in range(plan.restarts):
        name = f"restart {restart + 1}/{plan.restarts}, " if plan.restarts > 1 else ""
        progress.begin(name + "seeding", plan.k)
        partition = Partition(rows, starting_centres(rows, plan, rng, progress))
        progress.begin(name + "iterating", plan.max_iter)
        settled = ShiftWithinSpread() if plan.tol is None else TotalShift(shift_limit)
        outcome = lloyd(partition, plan.max_iter, settled, progress.step)
        inertia = total_cost(partition)
        progress.end(f"{outcome.stop_reason}, inertia {inertia:.6g}")
        if best is None or inertia < best.inertia:
            found = partition.centres, partition.labels(), inertia
            best = Result(*found, partition.sizes(), partition.weights(), *outcome)
        del partition  # Its bounds must go before the next restart's are made.
    assert best is not None
    require_finite(best.inertia)
    return best


def total_cost(partition: Partition) -> float:
    """Correctly rounded, so that it does not depend on how the clusters are numbered."""
    try:
        return math.fsum(partition.costs().tolist())
    except OverflowError:
        return math.inf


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
            return rows.take(random_rows(rows, plan.k, rng))
        return rows.take(greedy_rows(rows, plan.k, rng, on_step=progress.step))
    if callable(init):
        view = rows.array.view()
        view.flags.writeable = False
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
    return centres
