"""Prepared rows: the one seam between the algorithms and the kernels."""

from __future__ import annotations

import numpy as np

from . import _kernels, _paths, _sums
from ._input import result_dtype
from ._machine import threads_for

# Passes that give a number for each row take this many rows at a time.
CHUNK_ROWS = 2**19


class Rows:
    """Rows in memory, with what seeding and assignment cache about them.

    Parameters
    ----------
    k
        About how many clusters there will be, which sets the threads.
    repeated
        Whether centres will be fitted. Otherwise rows are only measured, in a single pass.
    """

    def __init__(
        self,
        array: np.ndarray,
        weights: np.ndarray | None,
        k: int,
        *,
        repeated: bool,
        random_ties: bool = True,
        n_threads: int | None = None,
    ) -> None:
        self.array, self.weights = array, weights
        self.repeated, self.random_ties = repeated, random_ties
        self.n, self.d = array.shape
        self.dtype = result_dtype(array)
        self.threads = threads_for(self.n * (self.d + 16) * (k // 8 + 4), n_threads)
        self.matrix = self._matrix(array, weights)
        self.binning = self._plan_sums() if repeated else None
        self._screen: tuple[tuple[str, bool], _kernels.Screen] | None = None
        self._boxes: _kernels.Boxes | None = None
        self.precision: str | None = None  # set once a screen has proved too coarse

    def _matrix(self, array: np.ndarray, weights: np.ndarray | None = None) -> _kernels.Matrix:
        return _kernels.Matrix(array, weights, 2, self.threads)

    def _plan_sums(self) -> _kernels.Binning:
        exponents = _sums.exponent_range(self.matrix)
        if self.weights is None and exponents[0] > _sums.TOP_EXPONENT:
            # Only weighted sums are scaled against overflow.
            self.weights = np.ones(self.n)
            self.matrix = self._matrix(self.array, self.weights)
        return _sums.binning_for(self.matrix, (self.n, self.d), exponents, self.weights)

    def shape(self, k: int, reserved: int = 0) -> _paths.Shape:
        """`reserved` is bytes a row that the caller needs of the memory budget."""
        # Of the 48 bytes a row and 64 MB promised: two sets of labels, weights, and chunks.
        per_row = self.d * max(self.array.itemsize, 4) // 2 + 40 - reserved
        per_row -= 0 if self.weights is None else 8
        return _paths.Shape(self.n, self.d, k, 2, self.repeated, self.n * per_row + 40 * 2**20)

    def screen(self, path: _paths.Path) -> _kernels.Screen:
        key = path.precision, path.cached
        if self._screen is None or self._screen[0] != key:
            self._screen = None  # Frees the old cache before the new one is made.
            self._screen = key, _kernels.Screen(self.matrix, *key)
        return self._screen[1]

    def boxes(self) -> _kernels.Boxes:
        if self._boxes is None:
            self._screen = None
            self._boxes = _kernels.Boxes(self.matrix, self.binning)
        return self._boxes

    def seeder(self, k: int) -> _kernels.Seeder:
        if self.n > 2 * CHUNK_ROWS:
            self._boxes = (
                None  # Both would not fit the budget, and sorting costs less than seeding.
            )
        shape = self.shape(k, reserved=0 if self._boxes is None else 32)._replace(repeated=True)
        path = _paths.tiles_path(
            shape._replace(k=1), self.precision or _paths.first_precision(shape)
        )
        return _kernels.Seeder(self.screen(path), k)

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Some rows, as centres."""
        return np.ascontiguousarray(self.array[indices], self.dtype)

    def load(self, centres: np.ndarray) -> _kernels.Centres:
        return _kernels.Centres(self.matrix, centres)

    def mean_variance(self) -> float:
        return float(self.matrix.moments()[1].mean())

    def transform(self, centres: np.ndarray) -> np.ndarray:
        return self.matrix.transform(self.load(centres), self.dtype)

    def distances(
        self, centres: _kernels.Centres, labels: np.ndarray, which: slice | np.ndarray
    ) -> np.ndarray:
        """From some rows to their labelled centres."""
        return self._matrix(self.array[which]).distances(centres, labels[which])


class Partition:
    """The rows split among k centres. Making a new partition of the same rows ends this one."""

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
        rows = self.rows
        if self._path.method == "plain":
            rows.matrix.assign_plainly(self._loaded, self._ledger, rows.random_ties)
        elif self._path.method == "boxes":
            rows.boxes().assign(self._loaded, self._ledger, rows.random_ties, fresh)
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
            self._tiles.assign(self._ledger, self.rows.random_ties, patience)
        except _kernels.TooCoarse:
            self._tiles = None
        return self._tiles is not None

    def labels(self) -> np.ndarray:
        if self._unpublished:
            self.rows.boxes().publish_labels(self._ledger)
            self._unpublished = False
        return self._ledger.labels

    def sizes(self) -> np.ndarray:
        return self._ledger.totals[:, _kernels.ROWS_FIELD].astype(np.int64)

    def weights(self) -> np.ndarray:
        return self._ledger.weights()

    def relocated(self) -> np.ndarray:
        """The best centres for the present clusters. Only those with new members are redone."""
        centres = self.centres.copy()
        self._ledger.means(centres)
        self._ledger.totals[:, _kernels.TRAFFIC_FIELD] = 0
        return centres

    def costs(self) -> np.ndarray:
        """Each cluster's share of the objective. Takes a full pass."""
        return self.rows.matrix.costs(self._loaded, self.labels())

    def farthest(self, count: int) -> np.ndarray:
        """Up to `count` distinct rows of positive weight that lie on no centre, farthest first."""
        rows = self.rows
        found, reach = np.empty(0, np.int64), np.empty(0)
        start, size = 0, 4096
        while start < rows.n:
            chunk = slice(start, start + size)
            distances = rows.distances(self._loaded, self.labels(), chunk)
            if rows.weights is not None:
                distances[rows.weights[chunk] == 0] = 0
            beyond = np.flatnonzero(distances > (reach[0] if len(reach) == count else 0))
            # Rows at different distances differ. Others at the same distance wait for a later call.
            reach, first = np.unique(np.concatenate([reach, distances[beyond]]), return_index=True)
            reach, found = reach[-count:], np.concatenate([found, start + beyond])[first[-count:]]
            start, size = start + size, min(8 * size, CHUNK_ROWS // 2)
        return found[::-1]
