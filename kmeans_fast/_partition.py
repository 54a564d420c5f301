"""Rows split among centres: the one seam between the algorithms and the kernels."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from . import _kernels, _paths
from ._rows import Rows


class Report(NamedTuple):
    """A partition as users see it."""

    labels: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    cutoff: float


class Partition:
    """The rows split among k centres. Making a new partition of the same rows ends this one."""

    cutoff = math.inf  # Rows farther than this shape no centre.

    def __init__(self, rows: Rows, centres: np.ndarray) -> None:
        self.rows, self.centres, self.k = rows, centres, len(centres)
        self._loaded = rows.load(centres)
        self._ledger = _kernels.Ledger(rows.matrix, self.k, rows.binning)
        self._path = _paths.choose_path(rows.shape(self.k), rows.precision)
        self._tiles: _kernels.Tiles | None = None
        self._unpublished = False
        self._assign(fresh=True)

    def assign(self, centres: np.ndarray) -> np.ndarray:
        """Move every row to the nearest of new centres. Returns how far each centre moved."""
        self.centres = centres
        self._loaded.update(centres)
        self._assign(fresh=False)
        return self._loaded.shifts()

    def _assign(self, fresh: bool) -> None:
        rows, random_ties = self.rows, self.rows.options.random_ties
        if self._path.method == "plain":
            rows.matrix.assign_plainly(self._loaded, self._ledger, random_ties)
        elif self._path.method == "boxes":
            rows.boxes().assign(self._loaded, self._ledger, random_ties, fresh)
            self._unpublished = True
        else:
            while not self._assign_by_tiles():
                rows.precision = _paths.FINER[self._path.precision]
                self._path = _paths.tiles_path(rows.shape(self.k), rows.precision)

    def _assign_by_tiles(self) -> bool:
        path = self._path
        if self._tiles is None:
            screen = self.rows.screen(path)
            self._tiles = _kernels.Tiles(screen, self._loaded, path.tile_size, path.bounded)
        try:
            patience = _paths.patience(path.precision, self.k, self.rows.d)
            self._tiles.assign(self._ledger, self.rows.options.random_ties, patience)
        except _kernels.TooCoarse:
            self._tiles = None
        return self._tiles is not None

    def labels(self) -> np.ndarray:
        """Each row's nearest centre. The array changes with the partition."""
        if self._unpublished:
            self.rows.boxes().publish_labels(self._ledger)
            self._unpublished = False
        return self._ledger.labels

    def weights(self) -> np.ndarray:
        """The weight that shapes each centre."""
        return self._ledger.weights()

    def relocated(self) -> np.ndarray:
        """The best centres for the present clusters. Only those with new members are redone."""
        centres, traffic = self.centres.copy(), self._ledger.totals[:, _kernels.TRAFFIC_FIELD]
        if self.rows.summed:
            self._ledger.means(centres)
        else:
            self.rows.relocate(centres, self.labels(), traffic > 0, self.rows.weights)
        traffic[:] = 0
        return centres

    def costs(self) -> np.ndarray:
        """Each cluster's weighted sum of norms to the power p. Takes a full pass."""
        return self.rows.matrix.costs(self._loaded, self.labels())

    def inertia(self) -> float:
        """Correctly rounded, so that it does not depend on how the clusters are numbered."""
        try:
            inertia = self.rows.metric.cost(math.fsum(self.costs().tolist()))
        except OverflowError:
            return math.inf
        return (
            inertia + float(self._zero_row_weights().sum()) if self.rows.metric.cosine else inertia
        )

    def _zero_row_weights(self) -> np.ndarray:
        rows, given = self.rows.zero_rows, self.rows.given_weights
        return np.ones(len(rows)) if given is None else given[rows]

    def norms(self, part: slice = slice(None)) -> np.ndarray:
        """From rows to their centres, as the kernels measure."""
        if part == slice(None):
            return self.rows.matrix.distances(self._loaded, self.labels())
        return self.rows.matrix_of(self.rows.array[part]).distances(
            self._loaded, self.labels()[part]
        )

    def farthest(self, count: int, within: float = math.inf) -> np.ndarray:
        """Up to `count` distinct rows of positive weight that lie on no centre, farthest first."""
        rows = self.rows
        found, reach = np.empty(0, np.int64), np.empty(0)
        floor = rows.metric.resolution(rows.dtype)
        for part in rows.slices():
            norms = self.norms(part)
            if rows.weights is not None:
                norms[rows.weights[part] == 0] = 0
            beyond = np.flatnonzero(norms > (reach[0] if len(reach) == count else floor))
            beyond = beyond[rows.metric.distances(norms[beyond]) <= within]
            # Rows at different distances differ. Others at the same distance wait for a later call.
            reach, first = np.unique(np.concatenate([reach, norms[beyond]]), return_index=True)
            reach, found = (
                reach[-count:],
                np.concatenate([found, part.start + beyond])[first[-count:]],
            )
        return found[::-1]

    def report(self) -> Report:
        labels, weights = self.labels(), self._ledger.weights()
        if self.rows.metric.cosine:
            weights += np.bincount(labels[self.rows.zero_rows], self._zero_row_weights(), self.k)
        sizes = self._ledger.totals[:, _kernels.ROWS_FIELD].astype(np.int64)
        return Report(labels, sizes, weights, self.cutoff)
