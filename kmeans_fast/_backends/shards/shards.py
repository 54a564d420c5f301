"""What all sources in shards have in common."""

from __future__ import annotations

import copy
import functools
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.metrics import Metric
from kmeans_fast._core.seam import Options, Prepared
from kmeans_fast._core.sums import Survey
from kmeans_fast._input import require_usable_weights

from .partition import ShardedPartition
from .sample import draw_sample
from .shard import Setting, Shard


def _select(rows: Rows, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    return rows.part(indices), None if rows.given_weights is None else rows.given_weights[indices]


def _survey(rows: Rows) -> tuple[Survey, float]:
    return rows.prepared("step").surveyed, 1 if rows.given_weights is None else float(
        rows.given_weights.max()
    )


class Shards(Prepared):
    """The same class serves before and after `prepared`, which adds the survey."""

    in_one_part = False
    kind: str  # Messages call the source by this name.
    setting: Setting
    make_rows: Callable[..., Rows] = Rows  # puts a shard where it is computed on
    sample_bytes: int  # the most that a sample in memory may take

    @property
    @abstractmethod
    def starts(self) -> np.ndarray:
        """Each shard's first row, and last the number of rows. No shard is empty."""

    @abstractmethod
    def each(
        self, call: Callable[..., Any], *args: Any, own: dict[int, Any] | None = None
    ) -> list[Any]:
        """`call(shard, setting, *args)` on every shard, or on those with an `own` last argument."""

    @abstractmethod
    def split(self, along: Any) -> dict[int, Any]:
        """Each shard's part of an array with an entry a row."""

    @abstractmethod
    def labels(self, centres: np.ndarray) -> Any:
        """For the centres that the shards were last asked about. Ends their partitions."""

    @abstractmethod
    def total(self, call: Callable[..., np.ndarray], *args: Any) -> np.ndarray:
        """The sum of what `each` would give."""

    def _describe(self, k: int, options: Options, names: np.ndarray | None) -> None:
        self.options, self.metric, self.row_size = options, options.metric, self.d
        self.setting = Setting(k, options, names, self.make_rows)

    def require_supported(self) -> None:
        if self.options.trim:
            raise ValueError(f"trim is not supported with {self.kind}.")

    def under(self, metric: Metric) -> Self:
        rows = copy.copy(self)
        rows._describe(self.setting.k, self.options._replace(metric=metric), self.setting.names)
        return rows

    def prepared(self) -> Self:
        rows = copy.copy(self)
        surveys, heaviest = zip(*rows.gather(_survey), strict=True)
        require_usable_weights(max(heaviest), self.n)
        rows.surveyed = functools.reduce(Survey.merge, surveys)
        rows.setting = rows.setting._replace(survey=rows.surveyed)
        return rows

    def partition(self, centres: np.ndarray) -> ShardedPartition:
        return ShardedPartition(self, centres)

    def relocator(self) -> Callable[[np.ndarray], np.ndarray]:
        """Returns what makes centres that are not means, where the source supports those."""
        raise NotImplementedError

    def to_start_from(self, k: int, rng: np.random.Generator) -> PreparedRows:
        array, weights = draw_sample(self, k, rng)
        options = self.options._replace(budget=self.sample_bytes // 2)
        return self.make_rows(array, weights, k, options).prepared()

    def gather(self, task: Callable[..., Any], *args: Any, along: Any = None) -> list[Any]:
        return self.each(Shard.run, task, args, own=None if along is None else self.split(along))

    def fetch(
        self, task: Callable[..., Any], wanted: dict[int, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Joins the rows and weights that a task picks from some shards."""
        arrays, weights = zip(*self.each(Shard.run, task, (), own=wanted), strict=True)
        return np.concatenate(arrays), None if weights[0] is None else np.concatenate(weights)

    def copy_of(self, ascending: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        parts = np.split(ascending, np.searchsorted(ascending, self.starts[1:-1]))
        return self.fetch(_select, {i: p - self.starts[i] for i, p in enumerate(parts) if len(p)})

    def select(self, indices: np.ndarray, k: int = 1) -> Rows:
        ascending, back = np.unique(indices, return_inverse=True)
        array, weights = self.copy_of(ascending)
        weights = None if weights is None else weights[back]
        return Rows(array[back], weights, k, self.options)
