"""Labelled rows wherever they are kept: draws some, and scores them against all the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.metrics import is_sparse
from kmeans_fast._core.seam import Prepared
from kmeans_fast._input.arrays import library_of

from .bounds import bounds_pay
from .clusters import Census, Clusters, Pairs
from .exact import block_size
from .labels import Naming, as_labels, distinct_labels
from .widths import silhouettes


def _distinct(rows: Rows, labels: Any) -> np.ndarray:
    return distinct_labels(np.asarray(labels))


def _on_clusters(
    rows: Rows, labels: Any, naming: Naming, survey: Any, task: Callable[..., Any], *args: Any
) -> Any:
    k = len(naming.names)
    ready = Rows(rows.array, rows.given_weights, max(k, 256), rows.options).prepared("step", survey)
    return task(Clusters(ready, naming.codes(labels), k), *args)


class Population:
    """`rows` are prepared. Shards keep nothing between questions."""

    def __init__(self, rows: Prepared, labels: Any, ignore_label: Any) -> None:
        if library_of(labels) == "dask" and library_of(rows.array) != "dask":
            labels = as_labels(labels.compute(), rows.n)
        self.rows, self._labels = rows, labels
        self._naming = Naming.of(rows.gather(_distinct, along=labels), ignore_label)
        self.k = len(self._naming.names)
        self.held: Clusters | None = None
        if rows.in_one_part:
            self.held = self._ask(lambda clusters: clusters)[0]
        self._with_means = bounds_pay(rows, self.k)
        self._parts: list[Census] = self._ask(Clusters.census, self._with_means and not self.held)
        self.sizes = np.sum([part.sizes for part in self._parts], axis=0)
        self.weights = np.sum([part.weights for part in self._parts], axis=0)
        self._means: np.ndarray | None = None

    def _ask(self, task: Callable[..., Any], *args: Any) -> list[Any]:
        if self.held:
            return [task(self.held, *args)]
        rows = self.rows
        return rows.gather(
            _on_clusters, self._naming, rows.surveyed, task, *args, along=self._labels
        )

    def _census(self) -> Census:
        if self._with_means and self._means is None:
            whole = np.where(self.sizes, self.weights, 1)
            parts = [self.held.census(True)] if self.held else self._parts
            self._means = np.sum([p.means * (p.weights / whole)[:, None] for p in parts], axis=0)
        return Census(self.rows.n, self.sizes, self.weights, self._means)

    def draw(self, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row, by weight, from each cluster named."""
        shares = 1 - rng.random(len(clusters))
        if self.held:
            return self.held.draw(clusters, shares)
        # The shard is drawn by its part of the cluster's weight, and then the row within it.
        passed = np.cumsum([part.weights for part in self._parts], axis=0)[:, clusters]
        shards = (passed < (1 - rng.random(len(clusters))) * passed[-1]).sum(axis=0)
        found = np.array(self._ask(_draw_where_present, clusters, shares))
        starts = np.cumsum([0, *(part.n for part in self._parts)])
        return starts[shards] + found[shards, np.arange(len(clusters))]

    def silhouettes(self, indices: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        def sums_of(queries: Any, pairs: Pairs) -> np.ndarray:
            return np.sum(self._ask(Clusters.distance_sums, queries, pairs, census.means), axis=0)

        size = block_size(1, self.rows.row_size, self.k, is_sparse(self.rows.array))
        blocks = [slice(start, start + size) for start in range(0, len(indices), size)]
        census = self._census()
        return np.concatenate(
            [
                silhouettes(self.rows.select(indices[b], self.k), clusters[b], census, sums_of)
                for b in blocks
            ]
        )


def _draw_where_present(held: Clusters, clusters: np.ndarray, shares: np.ndarray) -> np.ndarray:
    found, present = np.zeros(len(clusters), np.int64), held.sizes[clusters] > 0
    if present.any():
        found[present] = held.draw(clusters[present], shares[present])
    return found
