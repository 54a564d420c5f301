"""The seam is all that the algorithms may ask of rows and their clusters, wherever the rows are.

A `Source` is an immutable view of some rows. `Prepared` rows have been checked, own whatever speeds
up passes over them, and make partitions. A `Partition` assigns the rows to centres.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .metrics import EUCLIDEAN, Metric
from .sums import Survey


class Options(NamedTuple):
    """These say how rows are measured."""

    metric: Metric = EUCLIDEAN
    trim: float = 0.0
    random_ties: bool = True
    n_threads: int | None = None
    budget: int | None = None  # Caches may take this many bytes, if that is less than promised.
    fill: np.ndarray | None = None  # NaN is read as these values, column by column.


class Source(ABC):
    """Rows in memory, on a GPU, on disk or on Dask's workers.

    Work reaches them in parts. Each part is a `Rows` of the CPU back end, or one that acts like it.
    """

    array: Any
    n: int
    d: int
    row_size: int  # A typical row stores this many values.
    dtype: np.dtype  # Centres have this type.
    options: Options
    metric: Metric
    in_one_part: bool  # If so, the source is itself that part, and may be kept between tasks.

    def require_supported(self) -> None:  # noqa: B027
        """Refuses, before any work, a fit that cannot be done where these rows are."""

    @abstractmethod
    def under(self, metric: Metric) -> Source:
        """Returns a view of the same rows under another metric."""

    @abstractmethod
    def prepared(self) -> Prepared:
        """Checks the values, and readies the rows for many passes."""

    @abstractmethod
    def gather(self, task: Callable[..., Any], *args: Any, along: Any = None) -> list[Any]:
        """Returns `task(part, *args)` for each part, in order.

        `along` has an entry for each row. A part's entries come as the task's second argument.
        """

    @abstractmethod
    def map_rows(self, like: np.ndarray, task: Callable[..., Any], *args: Any) -> Any:
        """Joins the results of a task that gives an entry `like` for each row.

        If `like` has named fields, the task and the result have one array for each name.
        """

    def handed_over(self, array: Any) -> Any:
        """Converts a result with an entry for each row to the kind of array that X was."""
        return array

    @abstractmethod
    def select(self, indices: np.ndarray, k: int = 1) -> Any:
        """Copies some rows and their weights into memory, to be measured against k centres."""

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Returns some rows as centres."""
        return self.select(indices).take(np.arange(len(indices)))


class Prepared(Source):
    surveyed: Survey

    @abstractmethod
    def partition(self, centres: np.ndarray) -> Partition:
        """Assigns every row. Earlier partitions of these rows must not be used afterwards."""

    @abstractmethod
    def to_start_from(self, k: int, rng: np.random.Generator) -> Any:
        """Returns these rows if they are in one part, and otherwise a large sample that is."""

    def for_one_pass(self) -> Prepared:
        """Returns the same rows, set up to build no caches."""
        return self

    def drop_caches(self) -> None:
        """Frees whatever is kept only to speed up later passes."""


class Ranked(NamedTuple):
    """These are the indices of some rows, by descending value."""

    rows: np.ndarray
    values: np.ndarray

    def merge(self, later: Ranked, count: int, distinct: bool) -> Ranked:
        """Keeps the top `count` of both. Among equal values, earlier rows lead or alone remain."""
        rows, values = np.append(self.rows, later.rows), np.append(self.values, later.values)
        if distinct:
            order = np.unique(-values, return_index=True)[1]
        else:
            order = np.argsort(-values, kind="stable")
        return Ranked(rows[order[:count]], values[order[:count]])

    def threshold(self, count: int, least: float) -> float:
        """Returns the value that a later row must exceed to get in."""
        return self.values[-1] if len(self.values) == count else least


NO_ROWS = Ranked(np.empty(0, np.int64), np.empty(0))


def merge_parts(parts: Iterable[Ranked], starts: Any, count: int, distinct: bool) -> Ranked:
    """Merges rankings of consecutive parts of the rows, which begin at `starts`."""
    top = NO_ROWS
    for part, start in zip(parts, starts, strict=False):
        top = top.merge(Ranked(part.rows + start, part.values), count, distinct)
    return top


class Report(NamedTuple):
    """This is a clustering as users see it."""

    labels: Any
    sizes: np.ndarray
    weights: np.ndarray
    cutoff: float
    prices: np.ndarray | None = None  # Only a partition under size limits has them.


class Partition(ABC):
    """Rows split among k centres."""

    def __init__(self, rows: Prepared, centres: np.ndarray) -> None:
        self.rows, self.centres, self.k = rows, centres, len(centres)
        self.cutoff = math.inf  # Rows farther than this are outliers, and shape no centre.

    @abstractmethod
    def assign(self, centres: np.ndarray) -> np.ndarray:
        """Moves every row to the nearest of new centres, and returns how far each centre moved."""

    @abstractmethod
    def weights(self) -> np.ndarray:
        """Returns the weight that shapes each centre."""

    @abstractmethod
    def zero_row_weights(self) -> np.ndarray:
        """Returns each cluster's weight in rows that have no direction under the cosine."""

    @abstractmethod
    def relocated(self) -> np.ndarray:
        """Returns the best centres for the present clusters."""

    @abstractmethod
    def overall_mean(self) -> np.ndarray | None:
        """Returns the weighted mean of all the rows, if the clusters' sums give it."""

    @abstractmethod
    def costs(self) -> np.ndarray:
        """Returns each cluster's weighted sum of norms to the power p. This takes a full pass."""

    @abstractmethod
    def farthest(self, count: int) -> Ranked:
        """Ranks up to `count` distinct rows that have weight and lie on no centre, by norm."""

    @abstractmethod
    def costliest(self, count: int) -> Ranked:
        """Ranks up to `count` rows that are not outliers, by cost times weight."""

    @abstractmethod
    def report(self) -> Report:
        """Hands over the labels. The partition must not be used afterwards."""

    def kept(self) -> Callable[[], Partition]:
        """Returns a function that makes this partition again, and that holds none of its caches."""
        return partial(self.rows.partition, self.centres)

    def inertia(self) -> float:
        """The sum is correctly rounded, so it does not depend on how the clusters are numbered."""
        metric = self.rows.metric
        try:
            inertia = metric.cost(math.fsum(self.costs().tolist()))
        except OverflowError:
            return math.inf
        return inertia + math.fsum(self.zero_row_weights().tolist()) if metric.cosine else inertia
