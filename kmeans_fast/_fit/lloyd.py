"""The Lloyd loop: assign, relocate, and stop at the right time."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.rows import shifts_between
from kmeans_fast._backends.moments import column_moments
from kmeans_fast._core.seam import Partition, Source

from .reseeding import fill_empty_clusters


class Tolerance(Protocol):
    memory: np.ndarray | None  # This is all that it carries from step to step.

    def __call__(self, partition: Partition, before: np.ndarray, shifts: np.ndarray) -> bool:
        """Says whether centres that just moved from `before`, by `shifts`, are near their end."""


class Step(NamedTuple):
    """This is the loop's state as it is about to move the rows from `before` to `centres`."""

    iteration: int
    before: np.ndarray
    centres: np.ndarray
    landmark: np.ndarray
    reseeded: np.ndarray


class Outcome(NamedTuple):
    n_iter: int
    stop_reason: str
    reseeded: np.ndarray  # This says whether each cluster was ever empty.


def lloyd(
    partition: Partition,
    max_iter: int,
    settled: Tolerance | None = None,
    on_step: Callable[[Step], object] | None = None,
    resumed: Step | None = None,
    least_gain: float = 0,
) -> Outcome:
    """Improves a partition in place. To resume a step, pass the partition of its `before`.

    A step is not taken if it would lower the inertia by less than the share `least_gain`.
    """
    if resumed:
        first, landmark, reseeded = resumed.iteration, resumed.landmark, resumed.reseeded.copy()
    else:
        fill_empty_clusters(partition, reseeded := np.zeros(partition.k, bool))
        first, landmark = 1, partition.centres
    for iteration in range(first, max_iter + 1):
        before, centres = partition.centres, partition.relocated()
        if resumed and iteration == first:
            centres = resumed.centres
        if same(centres, before):
            return Outcome(iteration, "converged", reseeded)
        if least_gain and gain_of_moving(partition, centres) < least_gain:
            return Outcome(iteration, "tolerance", reseeded)
        if on_step:
            on_step(Step(iteration, before, centres, landmark, reseeded))
        shifts = partition.assign(centres)
        jumped = fill_empty_clusters(partition, reseeded)
        if settled and not jumped and settled(partition, before, shifts):
            return Outcome(iteration, "tolerance", reseeded)
        # Brent's method: any cycle comes back to a landmark set at doubling intervals.
        if same(partition.centres, landmark):
            return Outcome(iteration, "cycle", reseeded)
        if iteration & (iteration - 1) == 0:
            landmark = partition.centres
    return Outcome(max_iter, "max_iter", reseeded)


def gain_of_moving(partition: Partition, means: np.ndarray) -> float:
    """Returns the share of the squared distances that the centres save by moving to their means."""
    shifts = shifts_between(partition.centres, means, partition.rows.options)
    with np.errstate(all="ignore"):
        return (partition.weights() * shifts**2).sum() / partition.costs().sum()


def same(a: np.ndarray, b: np.ndarray) -> bool:
    """Bytes compare fastest, but large arrays are not worth copying."""
    few = slice(1 + 1024 // a.shape[1])
    return a[few].tobytes() == b[few].tobytes() and not (a != b).any()


class TotalShift:
    """By scikit-learn's rule, the squared shifts must sum to under a share of the mean variance."""

    memory: np.ndarray | None = None

    def __init__(self, rows: Source, share: float) -> None:
        self.limit = 0.0
        if share:
            with np.errstate(over="ignore"):
                self.limit = share * np.square(column_moments(rows, measured=True).deviation).mean()

    def __call__(self, partition: Partition, before: np.ndarray, shifts: np.ndarray) -> bool:
        if self.limit == 0:
            return False
        metric = partition.rows.metric
        with np.errstate(over="ignore"):
            if metric.p != 2:
                shifts = (partition.centres - before) / metric.scale
            return bool(np.square(shifts).sum() < self.limit)


class ShiftWithinSpread:
    """Compares each centre's shift with its own cluster's spread, so outliers affect only theirs.

    Spreads take a full pass, so they are measured only when the last ones suggest stopping. If
    `floored`, no spread counts as less than the median one.
    """

    def __init__(self, tolerance: float, floored: bool = False) -> None:
        self.tolerance, self.floored = tolerance, floored
        self.memory: np.ndarray | None = None  # It holds the last measured spreads and weights.

    def __call__(self, partition: Partition, before: np.ndarray, shifts: np.ndarray) -> bool:
        weights, share = partition.weights(), _kernels.moved_share
        if self.memory is not None and share(shifts, weights, self.memory) > self.tolerance / 2:
            return False
        with np.errstate(all="ignore"):
            spreads = (partition.costs() / weights) ** (2 / partition.rows.metric.p)
        if self.floored:
            spreads = np.fmax(spreads, np.sort(spreads[weights > 0])[(weights > 0).sum() // 2])
        self.memory = np.array([spreads, weights])
        return share(shifts, weights, self.memory) <= self.tolerance
