"""The Lloyd loop: assign, relocate, and stop at the right time."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ._metrics import EUCLIDEAN
from ._partition import Partition
from ._rows import Rows


class Tolerance(Protocol):
    def __call__(self, partition: Partition, before: np.ndarray, shifts: np.ndarray) -> bool:
        """Whether centres that just moved from `before`, by `shifts`, are near their end."""


class Outcome(NamedTuple):
    n_iter: int
    stop_reason: str


def lloyd(
    partition: Partition,
    max_iter: int,
    settled: Tolerance | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> Outcome:
    """Improve a partition in place."""
    fill_empty_clusters(partition)
    landmark = partition.centres
    for iteration in range(1, max_iter + 1):
        before, centres = partition.centres, partition.relocated()
        if same(centres, before):
            return Outcome(iteration, "converged")
        shifts = partition.assign(centres)
        reseeded = fill_empty_clusters(partition)
        on_step()
        if settled and not reseeded and settled(partition, before, shifts):
            return Outcome(iteration, "tolerance")
        # Brent's method: any cycle comes back to a landmark set at doubling intervals.
        if same(partition.centres, landmark):
            return Outcome(iteration, "cycle")
        if iteration & (iteration - 1) == 0:
            landmark = partition.centres
    return Outcome(max_iter, "max_iter")


def same(a: np.ndarray, b: np.ndarray) -> bool:
    return a[0].tobytes() == b[0].tobytes() and not (a != b).any()


def fill_empty_clusters(partition: Partition) -> bool:
    """Move the centres of empty clusters onto the farthest rows. Returns whether any moved.

    A centre on a row that no other centre lies on keeps that row, so this ends within k rounds.
    """
    reseeded = False
    while not (weights := partition.weights()).all():
        empty = np.flatnonzero(weights == 0)
        farthest = partition.farthest(len(empty))
        if len(farthest) == 0:
            break
        centres = partition.centres.copy()
        centres[empty[: len(farthest)]] = partition.rows.take(farthest)
        partition.assign(centres)
        reseeded = True
    return reseeded


class TotalShift:
    """scikit-learn's rule: the squared shifts sum to less than a share of the mean variance."""

    def __init__(self, rows: Rows, share: float) -> None:
        self.limit = share * mean_variance(rows) if share else 0.0

    def __call__(self, partition: Partition, before: np.ndarray, shifts: np.ndarray) -> bool:
        if self.limit == 0:
            return False
        with np.errstate(over="ignore"):
            moves = shifts if partition.rows.metric.p == 2 else partition.centres - before
            return float(np.square(moves).sum()) < self.limit


def mean_variance(rows: Rows) -> float:
    """Over the columns; under the cosine, of the unit rows about their mean direction."""
    if rows.metric.p != 2:
        options = rows.options._replace(metric=EUCLIDEAN)
        rows = Rows(rows.array, rows.weights, 1, options, use="fit")
    first = 0 if rows.weights is None else rows.weights.argmax()
    whole = Partition(rows, rows.take(np.array([first])))
    whole.assign(whole.relocated())
    return float(whole.costs()[0] / whole.weights()[0] / rows.d)


class ShiftWithinSpread:
    """Compares each centre's shift with its own cluster's spread, so outliers affect only theirs.

    Spreads take a full pass, so they are measured only when the last ones suggest stopping.
    """

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self.spreads: np.ndarray | None = None
        self.measured_weights = np.empty(0)

    def __call__(self, partition: Partition, before: np.ndarray, shifts: np.ndarray) -> bool:
        weights = partition.weights()
        with np.errstate(all="ignore"):
            moves = shifts * shifts
            if self.spreads is not None:
                # A cluster that has since grown may be far wider than it was.
                known = weights * (shifts > 0) * (weights <= 2 * self.measured_weights)
                if self._share(moves, known) > self.tolerance / 2 * weights.sum():
                    return False
            self.spreads = (partition.costs() / weights) ** (2 / partition.rows.metric.p)
            self.measured_weights = weights
            return self._share(moves, weights * (shifts > 0)) <= self.tolerance * weights.sum()

    def _share(self, moves: np.ndarray, weights: np.ndarray) -> float:
        # fmin counts 0 / 0, from underflow, as a full step.
        return float((np.fmin(moves / self.spreads, 1) * weights).sum())
