"""The four paths to each row's nearest centre. All give the same labels, and differ in speed alone.

docs/how-it-works.md describes them, and planning.py chooses among them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kmeans_fast import _kernels

if TYPE_CHECKING:
    from .prepared import PreparedRows


class Path(ABC):
    """A path is made from its settings, and then attached to the one partition that it serves."""

    bounded = False  # Whether it keeps bounds, from which it can `mark` far rows.
    labels_late = False  # Whether the labels reach the ledger only when they are asked for.

    def attach(
        self, rows: PreparedRows, centres: _kernels.Centres, ledger: _kernels.Ledger
    ) -> None:
        self.rows, self.centres, self.ledger = rows, centres, ledger
        self.random_ties = rows.options.random_ties

    @abstractmethod
    def assign(self, with_costs: bool) -> np.ndarray | None:
        """Moves every row to its nearest centre. It may return the clusters' costs, if asked.

        A screen raises `TooCoarse` if it leaves the arbiter more than `max_rechecks` needless
        distances a row. Another path can then take over the same ledger.
        """

    def labels(self) -> np.ndarray:
        return self.ledger.labels

    def mark(self, min_distance: float, marks: np.ndarray) -> None:
        """Marks at least the rows that lie this far from their centres, and labels them."""
        raise NotImplementedError


@dataclass
class Plain(Path):
    """Every centre is measured in float64."""

    precision = "float64"

    def assign(self, with_costs: bool) -> None:
        self.rows.matrix.assign_plainly(self.centres, self.ledger, self.random_ties)


@dataclass
class Bundles(Path):
    """Rows lie across the lanes, and are scored against every centre."""

    cached: bool = False  # Whether the rows stay packed.
    bounded: bool = False
    max_rechecks: float = np.inf

    def assign(self, with_costs: bool) -> np.ndarray | None:
        caches, costs = (
            self.rows.caches,
            np.empty(len(self.centres.shifts())) if with_costs else None,
        )
        if caches.bundles is None:
            caches.make_room(keep_boxes=False)
            caches.bundles = _kernels.Bundles(self.rows.matrix, self.cached, self.bounded)
        self._bundles = caches.bundles
        self._bundles.assign(self.centres, self.ledger, self.random_ties, self.max_rechecks, costs)
        return costs

    def mark(self, min_distance: float, marks: np.ndarray) -> None:
        self._bundles.mark(min_distance, marks)


@dataclass
class Boxes(Path):
    """Rows are sorted in space, and each box meets only the centres that could win in it."""

    bounded = labels_late = True
    _assigned = _labelled = False

    def assign(self, with_costs: bool) -> None:
        rows, caches = self.rows, self.rows.caches
        if caches.boxes is None:
            caches.make_room()
            caches.boxes = _kernels.Boxes(rows.matrix, None if rows.summed_apart else rows.binning)
        self._boxes = caches.boxes
        self._boxes.assign(self.centres, self.ledger, self.random_ties, not self._assigned)
        self._assigned, self._labelled = True, False

    def labels(self) -> np.ndarray:
        if not self._labelled:
            self._boxes.publish_labels(self.ledger)
            self._labelled = True
        return self.ledger.labels

    def mark(self, min_distance: float, marks: np.ndarray) -> None:
        self._boxes.mark(self.centres, self.ledger, min_distance, marks)


@dataclass
class Tiles(Path):
    """A few rows at a time meet a tile of similar centres, and bounds skip most tiles."""

    precision: str
    cached: float  # This share of the rows stays packed.
    tile_size: int
    bounded: bool = False
    max_rechecks: float = np.inf

    def attach(
        self, rows: PreparedRows, centres: _kernels.Centres, ledger: _kernels.Ledger
    ) -> None:
        super().attach(rows, centres, ledger)
        screen = rows.caches.screen(rows.matrix, self.precision, int(self.cached * rows.n))
        self._tiles = _kernels.Tiles(screen, centres, self.tile_size, self.bounded)

    def assign(self, with_costs: bool) -> None:
        self._tiles.assign(self.ledger, self.random_ties, self.max_rechecks)

    def mark(self, min_distance: float, marks: np.ndarray) -> None:
        self._tiles.mark(self.ledger, min_distance, marks)
