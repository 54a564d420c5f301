"""Implements the seam for any source that can run a call on each of its shards."""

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
    heaviest = 1 if rows.given_weights is None else float(rows.given_weights.max())
    return rows.prepared("step").surveyed, heaviest


class Shards(Prepared):
    """The same class serves before and after `prepared`, which adds the survey."""

    in_one_part = False
    kind: str  # Messages call the source by this name.
    sample_bytes: int  # A sample in memory may take this many bytes.
    starts: np.ndarray  # These are the shards' first rows, and then n. No shard is empty.

    def __init__(self, array: Any, dtype: np.dtype, options: Options, setting: Setting) -> None:
        self.array, self.dtype, self.setting = array, dtype, setting
        self.options, self.metric = options, options.metric
        self.d = self.row_size = array.shape[1]

    @abstractmethod
    def each(self, call: Callable[..., Any], *args: Any, extras: Any = None) -> list[Any]:
        """Returns `call(shard, setting, *args)` for each shard.

        If `extras` is given, it maps the numbers of the shards to call to one more argument each.
        """

    @abstractmethod
    def total(self, call: Callable[..., np.ndarray], *args: Any) -> np.ndarray:
        """Returns the sum of what `each` would give, without holding all the terms."""

    @abstractmethod
    def split(self, values: Any) -> list[Any]:
        """Returns each shard's part of an array that has an entry for each row."""

    @abstractmethod
    def labels(self, centres: np.ndarray) -> Any:
        """Returns the labels for the centres last asked about, and ends the shards' partitions."""

    def require_supported(self) -> None:
        if self.options.trim:
            raise ValueError(f"trim is not supported with {self.kind}.")

    def under(self, metric: Metric) -> Self:
        rows = copy.copy(self)
        rows.options, rows.metric = self.options._replace(metric=metric), metric
        rows.setting = self.setting._replace(options=self.setting.options._replace(metric=metric))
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
        """Returns a function that finds centres other than means, if the source supports those."""
        raise NotImplementedError

    def to_start_from(self, k: int, rng: np.random.Generator) -> PreparedRows:
        array, weights = draw_sample(self, k, rng)
        options = self.options._replace(budget=self.sample_bytes // 2)
        return self.setting.make_rows(array, weights, k, options).prepared()

    def gather(self, task: Callable[..., Any], *args: Any, along: Any = None) -> list[Any]:
        extras = None if along is None else dict(enumerate(self.split(along)))
        return self.each(Shard.run, task, args, extras=extras)

    def fetch(
        self, task: Callable[..., Any], wanted: dict[int, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Joins the rows and weights that a task picks from some shards."""
        arrays, weights = zip(*self.each(Shard.run, task, (), extras=wanted), strict=True)
        return np.concatenate(arrays), None if weights[0] is None else np.concatenate(weights)

    def copy_of(self, ascending: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns the rows and weights at some ascending indices."""
        parts = np.split(ascending, np.searchsorted(ascending, self.starts[1:-1]))
        return self.fetch(_select, {i: p - self.starts[i] for i, p in enumerate(parts) if len(p)})

    def select(self, indices: np.ndarray, k: int = 1) -> Rows:
        ascending, inverse = np.unique(indices, return_inverse=True)
        array, weights = self.copy_of(ascending)
        weights = None if weights is None else weights[inverse]
        return Rows(array[inverse], weights, k, self.options)
