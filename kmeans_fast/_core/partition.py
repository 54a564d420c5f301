"""Rows in memory, split among centres."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .. import _kernels
from . import paths
from .rows import Rows
from .seam import NO_ROWS, Clustering, Ranked, Report


class Partition(Clustering):
    rows: Rows

    def __init__(self, rows: Rows, centres: np.ndarray, labels: np.ndarray | None = None) -> None:
        """`labels` is room for them."""
        self.rows, self.centres, self.k = rows, centres, len(centres)
        self._loaded = rows.load(centres)
        self._begin(paths.choose_path(rows.shape(self.k), rows.precision), labels)

    def _begin(self, path: paths.Path, labels: np.ndarray | None) -> None:
        """Assigns every row afresh."""
        rows, self._path, self._passes = self.rows, path, 0
        apart = rows.summed_apart and rows.binning is not None
        # Assignment writes to the first. The second has the totals, and is usually the same one.
        self._assigned = _kernels.Ledger(
            rows.matrix, self.k, None if apart else rows.binning, labels
        )
        self._ledger = self._assigned
        if apart:
            summand = rows.summand_of(rows.array, rows.weights)
            self._ledger = _kernels.Ledger(summand, self.k, rows.binning)
        self._tiles: _kernels.Tiles | None = None
        self._unpublished = False
        self._assign()

    def assign(self, centres: np.ndarray) -> np.ndarray:
        self.centres = centres
        self._loaded.update(centres)
        lasting = self._passes == paths.BUNDLE_PASSES and self._path.method == "bundles"
        if lasting and (path := paths.lasting_path(self.rows.shape(self.k))):
            self._begin(path, self._assigned.labels)
        else:
            self._assign()
        return self._loaded.shifts()

    def _assign(self) -> None:
        rows, random_ties = self.rows, self.rows.options.random_ties
        self._costs: np.ndarray | None = None
        self._passes += 1
        if self._path.method == "plain":
            rows.matrix.assign_plainly(self._loaded, self._assigned, random_ties)
        elif self._path.method == "boxes":
            boxes = rows.caches.boxes(rows)
            boxes.assign(self._loaded, self._assigned, random_ties, self._passes == 1)
            self._unpublished = True
        else:
            while not self._assign_by_screen():  # Only tiles can take over in mid-pass.
                self._tiles, shape = None, rows.shape(self.k)
                rows.precision = paths.next_precision(self._path, shape)
                self._path = paths.tiles_path(shape, rows.precision)
        if self._ledger is not self._assigned:
            self._ledger.follow(self.labels())

    def _assign_by_screen(self) -> bool:
        """False if it proves too coarse."""
        rows, path, random_ties = self.rows, self._path, self.rows.options.random_ties
        patience = paths.patience(path, self.k, rows.d)
        try:
            if path.method == "bundles":
                # Trimmed costs must wait for the cut.
                costs = np.empty(self.k) if rows.costed and not rows.options.trim else None
                rows.caches.bundles(rows, path).assign(
                    self._loaded, self._assigned, random_ties, patience, costs
                )
                self._costs = costs
                return True
            if self._tiles is None:
                screen = rows.caches.screen(rows, path)
                self._tiles = _kernels.Tiles(screen, self._loaded, path.tile_size, path.bounded)
            self._tiles.assign(self._assigned, random_ties, patience)
        except _kernels.TooCoarse:
            return False
        return True

    def labels(self) -> np.ndarray:
        """Each row's nearest centre. The array changes with the partition."""
        if self._unpublished:
            self.rows.caches.boxes(self.rows).publish_labels(self._assigned)
            self._unpublished = False
        return self._assigned.labels

    def final_labels(self) -> Any:
        """For the user to keep."""
        return self.labels()

    def totals(self) -> np.ndarray:
        """Each cluster's exact sums. Those of other rows with the same survey add to them."""
        return self._ledger.totals

    def weights(self) -> np.ndarray:
        return self._ledger.weights()

    def idle_weights(self) -> np.ndarray:
        zero, given = self.rows.zero_rows, self.rows.given_weights
        if len(zero) == 0:
            return np.zeros(self.k)
        weights = np.ones(len(zero)) if given is None else given[zero]
        return np.bincount(self.labels()[zero], weights, self.k)

    def relocated(self) -> np.ndarray:
        rows, centres = self.rows, self.centres.copy()
        traffic = self._ledger.totals[:, _kernels.TRAFFIC_FIELD]
        if rows.summed:
            rows.metric.place(centres, self._ledger.means)
        else:
            wanted = traffic > 0
            if self._histograms:
                self._histograms.medians(self.labels(), self._sizes(), wanted, centres)
            if wanted.any():
                rows.relocate(centres, rows.matrix.members(self.labels(), wanted), rows.weights)
        traffic[:] = 0
        return centres

    @functools.cached_property
    def _histograms(self) -> _kernels.Histograms | None:
        return self.rows.histograms(self.k)

    def _sizes(self) -> np.ndarray:
        return self._ledger.totals[:, _kernels.ROWS_FIELD].astype(np.int64)

    def overall_mean(self) -> np.ndarray | None:
        return self.rows.overall_mean(self._ledger.totals)

    def costs(self) -> np.ndarray:
        if self._costs is None:
            self._costs = self._measure_costs()
        return self._costs

    def _measure_costs(self) -> np.ndarray:
        return self.rows.matrix.costs(self._loaded, self.labels())

    def norms(self, part: slice = slice(None)) -> np.ndarray:
        """From rows to their centres, as the kernels measure."""
        rows = self.rows
        matrix = rows.matrix if part == slice(None) else rows.matrix_of(rows.array[part])
        return matrix.distances(self._loaded, np.ascontiguousarray(self.labels()[part]))

    def sampled_norms(self, stride: int) -> np.ndarray:
        which = slice(None, None, stride)
        if self._unpublished:
            return Partition(
                self.rows.subset(which, None, self.k, use="measure"), self.centres
            ).norms()
        return self.norms(which)

    def beyond(self, floor: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows with a norm of at least `floor`, with their labels and norms."""
        rows = self.rows
        if floor == 0 or not (self._unpublished or self._path.bounded):
            marks = (norms := self.norms()) >= floor
            marks[rows.zero_rows] = False
            found = np.flatnonzero(marks)
            return found, self.labels()[found], norms[found]
        marks = np.zeros(rows.n, bool)
        if self._tiles:
            self._tiles.mark(self._assigned, floor, marks)
        elif self._path.method == "bundles":
            rows.caches.bundles(rows, self._path).mark(floor, marks)
        else:
            rows.caches.boxes(rows).mark(self._loaded, self._assigned, floor, marks)
        marks[rows.zero_rows] = False
        found = np.flatnonzero(marks)
        labels, norms, count = np.empty(len(found), np.int32), np.empty(len(found)), 0
        # The rows that prove to be beyond move to the front, so that no second list is needed.
        for part in rows.spans(len(found)):
            marked = self._assigned.labels.take(some := found[part])
            measured = rows.matrix_of(rows.part(some)).distances(self._loaded, marked)
            kept = np.flatnonzero(measured >= floor)
            for to, values in ((found, some), (labels, marked), (norms, measured)):
                to[count : count + len(kept)] = values.take(kept)
            count += len(kept)
        return found[:count], labels[:count], norms[:count]

    def row_costs(self, part: slice = slice(None)) -> np.ndarray:
        """Each row's cost times its weight; 0 for outliers."""
        rows, costs = self.rows, self.norms(part)
        if self.cutoff < math.inf:
            costs[rows.metric.distances(costs.copy()) > self.cutoff] = 0
        costs **= rows.metric.p
        if rows.weights is not None:
            costs[rows.weights[part] == 0] = 0
            costs *= rows.weights[part]
        return costs

    def farthest(self, count: int, within: float = math.inf) -> Ranked:
        rows, top = self.rows, NO_ROWS
        floor = rows.metric.resolution(rows.dtype)
        for part in rows.slices():
            norms = self.norms(part)
            if rows.weights is not None:
                norms[rows.weights[part] == 0] = 0
            beyond = np.flatnonzero(norms > top.threshold(count, floor))
            beyond = beyond[rows.metric.distances(norms[beyond]) <= within]
            # Rows at different distances differ. Others at the same distance wait for a later call.
            top = top.merge(Ranked(part.start + beyond, norms[beyond]), count, distinct=True)
        return top

    def costliest(self, count: int) -> Ranked:
        top = NO_ROWS
        for part in self.rows.slices():
            costs = self.row_costs(part)
            above = np.flatnonzero(costs > top.threshold(count, 0))
            top = top.merge(Ranked(part.start + above, costs[above]), count, distinct=False)
        return top

    def report(self) -> Report:
        weights = self.weights() + self.idle_weights()
        return Report(self.final_labels(), self._sizes(), weights, self.cutoff)
