"""Draws some labelled rows, wherever they are kept, and scores them against all the rest."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.metrics import is_sparse
from kmeans_fast._core.seam import Prepared
from kmeans_fast._input import library_of

from .bounds import bounds_pay
from .clusters import Clusters, ClusterStats
from .labels import as_labels, cluster_names, codes_of, distinct_labels
from .scoring import block_size, silhouettes


def _distinct_in_part(part: Rows, labels: Any) -> np.ndarray:
    return distinct_labels(np.asarray(labels))


def _run_on_part(
    part: Rows, labels: Any, names: np.ndarray, survey: Any, task: Callable[..., Any], *args: Any
) -> Any:
    rows = Rows(part.array, part.given_weights, max(len(names), 256), part.options)
    return task(Clusters(rows.prepared("step", survey), codes_of(labels, names), len(names)), *args)


class LabelledRows:
    """Holds rows and their labels. `in_memory` has their `Clusters` if they are in one part."""

    def __init__(self, rows: Prepared, labels: Any, ignore_label: Any) -> None:
        if library_of(labels) == "dask" and library_of(rows.array) != "dask":
            labels = as_labels(labels.compute(), rows.n)
        self.rows, self._labels = rows, labels
        self._names = cluster_names(rows.gather(_distinct_in_part, along=labels), ignore_label)
        self.k = len(self._names)
        self.in_memory: Clusters | None = None
        if rows.in_one_part:
            self.in_memory = self._gather(lambda clusters: clusters)[0]
        # Shards find their means now, to save a pass. Rows in memory may never need theirs.
        with_means = bounds_pay(rows, self.k) and not self.in_memory
        self._parts = self._gather(Clusters.stats, with_means)
        self.sizes = np.sum([part.sizes for part in self._parts], axis=0)
        self.weights = np.sum([part.weights for part in self._parts], axis=0)

    def _gather(self, task: Callable[..., Any], *args: Any) -> list[Any]:
        """Returns `task(clusters, *args)` for each part. Shards keep nothing between calls."""
        if self.in_memory:
            return [task(self.in_memory, *args)]
        survey = self.rows.surveyed
        return self.rows.gather(_run_on_part, self._names, survey, task, *args, along=self._labels)

    @functools.cached_property
    def _means(self) -> np.ndarray | None:
        if not bounds_pay(self.rows, self.k):
            return None
        if self.in_memory:
            return self.in_memory.means()
        totals = np.where(self.sizes, self.weights, 1)
        return np.sum([p.means * (p.weights / totals)[:, None] for p in self._parts], axis=0)

    def draw(self, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws a row, by weight, from each of the listed clusters."""
        drawn = self._gather(Clusters.draw, clusters, 1 - rng.random(len(clusters)))
        if self.in_memory:
            return drawn[0]
        # Every shard has drawn a row. One shard is chosen by its share of the cluster's weight.
        cumulative = np.cumsum([part.weights for part in self._parts], axis=0)[:, clusters]
        shards = (cumulative < (1 - rng.random(len(clusters))) * cumulative[-1]).sum(axis=0)
        starts = np.cumsum([0, *(part.n for part in self._parts)])
        return starts[shards] + np.array(drawn)[shards, np.arange(len(clusters))]

    def silhouettes(self, indices: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Scores the listed rows, which belong to the clusters `codes`."""
        stats = ClusterStats(self.rows.n, self.sizes, self.weights, self._means)

        def distance_sums(*args: Any) -> np.ndarray:
            return np.sum(self._gather(Clusters.distance_sums, *args, stats.means), axis=0)

        scores = np.empty(len(indices))
        size = block_size(self.rows.row_size, self.k, is_sparse(self.rows.array))
        for start in range(0, len(indices), size):
            block = slice(start, start + size)
            queries = self.rows.select(indices[block], self.k)
            scores[block] = silhouettes(queries, codes[block], stats, distance_sums)
        return scores
