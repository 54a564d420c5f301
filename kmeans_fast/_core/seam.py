"""What the algorithms may ask of rows and of their clusters, wherever the rows are kept."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .metrics import EUCLIDEAN, Metric
from .sums import Survey

if TYPE_CHECKING:
    from .rows import Rows


class Options(NamedTuple):
    """How rows are measured."""

    metric: Metric = EUCLIDEAN
    trim: float = 0.0
    random_ties: bool = True
    n_threads: int | None = None
    budget: int | None = None  # bytes for packed rows and bounds, if fewer than promised
    fill: np.ndarray | None = None  # what NaN is read as, by column


class Source(ABC):
    """Rows in memory, on a GPU, on disk or on Dask's workers."""

    array: Any
    n: int
    d: int
    row_size: int  # values stored in a typical row
    dtype: np.dtype  # of centres
    options: Options
    metric: Metric
    surveyed: Survey  # once prepared

    def require_supported(self) -> None:  # noqa: B027
        """Refuses, before any work, a fit that cannot be done where these rows are."""

    @abstractmethod
    def prepared(self, metric: Metric) -> Source:
        """The same rows, checked and ready for many passes under a metric. These are spent."""

    @abstractmethod
    def gather(self, task: Callable[..., Any], *args: Any, along: Any = None) -> list[Any]:
        """`task(rows, *args)` for each consecutive part of the rows, in order.

        `along` has an entry a row. Each part's entries come as the task's second argument.
        """

    @abstractmethod
    def map_rows(self, like: np.ndarray, task: Callable[..., np.ndarray], *args: Any) -> Any:
        """The same for a task that gives an entry `like` for each row, joined into one array."""

    def drop_caches(self) -> None:  # noqa: B027
        """Frees whatever is kept only to speed up later passes."""

    def handed_over(self, array: Any) -> Any:
        """A result with an entry a row, as the kind of array that the rows came in."""
        return array

    @abstractmethod
    def select(self, indices: np.ndarray, k: int = 1) -> Rows:
        """A copy in memory of some rows, with their weights."""

    @abstractmethod
    def take(self, indices: np.ndarray) -> np.ndarray:
        """Some rows, as centres."""


class Ranked(NamedTuple):
    """Some rows, by descending value."""

    rows: np.ndarray
    values: np.ndarray

    def merge(self, later: Ranked, count: int, distinct: bool) -> Ranked:
        """The top `count` of both. Among equal values the earlier rows lead, or alone stay."""
        rows, values = np.append(self.rows, later.rows), np.append(self.values, later.values)
        if distinct:
            order = np.unique(-values, return_index=True)[1]
        else:
            order = np.argsort(-values, kind="stable")
        return Ranked(rows[order[:count]], values[order[:count]])

    def threshold(self, count: int, floor: float) -> float:
        """What a later row must exceed to get in."""
        return self.values[-1] if len(self.values) == count else floor


NO_ROWS = Ranked(np.empty(0, np.int64), np.empty(0))


def merge_ranked(parts: Iterable[Ranked], count: int, distinct: bool) -> Ranked:
    top = NO_ROWS
    for part in parts:
        top = top.merge(part, count, distinct)
    return top


class Report(NamedTuple):
    """A clustering as users see it."""

    labels: Any
    sizes: np.ndarray
    weights: np.ndarray
    cutoff: float


class Clustering(ABC):
    """Rows split among k centres. Making a new one of the same rows ends this one."""

    rows: Source
    centres: np.ndarray
    k: int
    cutoff = math.inf  # Rows farther than this shape no centre.

    @abstractmethod
    def assign(self, centres: np.ndarray) -> np.ndarray:
        """Move every row to the nearest of new centres. Returns how far each centre moved."""

    @abstractmethod
    def weights(self) -> np.ndarray:
        """The weight that shapes each centre."""

    @abstractmethod
    def idle_weights(self) -> np.ndarray:
        """Under the cosine, each cluster's weight in rows without a direction."""

    @abstractmethod
    def relocated(self) -> np.ndarray:
        """The best centres for the present clusters. Only those with new members are redone."""

    @abstractmethod
    def overall_mean(self) -> np.ndarray | None:
        """The weighted mean of all the rows, if it can be had as the centres are."""

    @abstractmethod
    def costs(self) -> np.ndarray:
        """Each cluster's weighted sum of norms to the power p. Takes a full pass."""

    @abstractmethod
    def farthest(self, count: int) -> Ranked:
        """Up to `count` distinct rows of positive weight that lie on no centre, by their norms."""

    @abstractmethod
    def costliest(self, count: int) -> Ranked:
        """Up to `count` rows that are no outliers, by cost times weight."""

    @abstractmethod
    def report(self) -> Report:
        """The last thing to ask for."""

    def inertia(self) -> float:
        """Correctly rounded, so that it does not depend on how the clusters are numbered."""
        metric = self.rows.metric
        try:
            inertia = metric.cost(math.fsum(self.costs().tolist()))
        except OverflowError:
            return math.inf
        return inertia + math.fsum(self.idle_weights().tolist()) if metric.cosine else inertia
