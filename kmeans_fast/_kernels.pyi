from collections.abc import Sequence
from typing import Any

import numpy as np

VERSION: str
MAX_TRIALS: int
MOMENT_BINS: int
ROWS_FIELD: int
TRAFFIC_FIELD: int
MOMENTS: int
MIN_BLOCK: int
MAX_BLOCK_WORDS: int
MIN_WIDE_BLOCK: int
BOUND_PADDING: int
MAX_NEAREST: int
MAX_GROUPED_COLUMNS: int
PADDING: int

class NotFinite(ValueError):
    """A kernel met NaN or infinity."""

class TooCoarse(Exception):
    """A screen left too much to the arbiter. The ledger is consistent, but the pass unfinished."""

def instruction_sets() -> list[str]:
    """The builds that this CPU runs, fastest first."""

def use(name: str) -> None:
    """Choose the build for matrices made from now on."""

def build() -> tuple[str, int, int, bool]:
    """Its name, the centres in a vector and in a register tile, and whether int8 is fastest."""

def openmp_cpus() -> int:
    """The CPUs that OpenMP may use, even if it has bound this thread to one of them."""

def openmp_threads() -> int:
    """OpenMP's limit for this thread, or 0 without OpenMP."""

def is_canonical(starts: np.ndarray, columns: np.ndarray, d: int) -> bool:
    """Of the contiguous int32 indices of a CSR matrix with at least one row."""

def moved_share(shifts: np.ndarray, weights: np.ndarray, measured: np.ndarray) -> float:
    """`measured` holds the clusters' spreads, and their weights at that time."""

class Matrix:
    """A non-empty real 2-D array or canonical CSR matrix, with contiguous float64 weights.

    `adjustment` holds the fill, shift and stretch of csrc/kmeans.h, one to a row.
    """

    threads: int
    def __init__(
        self,
        array: Any,
        weights: np.ndarray | None,
        p: float,
        threads: int,
        unit: bool = False,
        adjustment: np.ndarray | None = None,
        copies: np.ndarray | None = None,
    ) -> None: ...
    def range(self) -> tuple[float, float]: ...
    def extents(self) -> np.ndarray: ...
    def moments(
        self, frame: np.ndarray, splitters: np.ndarray, weight_scale: float
    ) -> np.ndarray: ...
    def group(self, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's group, and each group's first row and size."""
    def spread(self, by_group: np.ndarray, groups: np.ndarray, out: np.ndarray) -> None: ...
    def members(self, labels: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows in order of their clusters, and where each cluster starts."""
    def relocate(
        self, listed: tuple[np.ndarray, np.ndarray], binning: Binning | None, centres: np.ndarray
    ) -> None: ...
    def distance_sums(
        self,
        listed: tuple[np.ndarray, np.ndarray],
        queries: Matrix,
        asked: np.ndarray,
        starts: np.ndarray,
        floats: bool,
        origins: Centres | None,
        least_safe: float,
    ) -> np.ndarray: ...
    def sweep_column(
        self, values: np.ndarray, labels: np.ndarray, order: np.ndarray, sums: np.ndarray
    ) -> None: ...
    def group_sums(self, k: int, groups: np.ndarray, weights: np.ndarray) -> np.ndarray: ...
    def costs(self, centres: Centres, labels: np.ndarray) -> np.ndarray: ...
    def distances(self, centres: Centres, labels: np.ndarray) -> np.ndarray: ...
    def transform(self, centres: Centres, dtype: np.dtype) -> np.ndarray: ...
    def rank_nearest(self, distances: np.ndarray, ranked: np.ndarray) -> np.ndarray: ...
    def partners(self, centres: Centres, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def search(
        self, k: int, work: int, final: bool, scale: float, seed: int
    ) -> tuple[np.ndarray, bool]: ...
    def grow(
        self, k: int, sample: np.ndarray, weights: np.ndarray | None, rounds: int, seed: int
    ) -> np.ndarray | None: ...
    def gather(self, indices: np.ndarray) -> np.ndarray: ...
    def assign_plainly(self, centres: Centres, ledger: Ledger, random_ties: bool) -> None: ...

class Centres:
    def __init__(self, matrix: Matrix, values: np.ndarray) -> None: ...
    def update(self, values: np.ndarray) -> None: ...
    def shifts(self) -> np.ndarray: ...

def priced_labels(
    matrix: Matrix, centres: Centres, prices: np.ndarray, random_ties: bool
) -> np.ndarray: ...
def balance(
    matrix: Matrix,
    centres: Centres,
    amounts: np.ndarray | None,
    least: np.ndarray,
    most: np.ndarray,
    prices: np.ndarray,
    labels: np.ndarray,
    patience: float,
    thorough: bool,
) -> bool | None:
    """Whether the limits hold, or None if it lost patience. See kf_balance in csrc/kmeans.h."""

class Binning:
    splitters: np.ndarray
    def __init__(
        self,
        matrix: Matrix,
        columns: int,
        splitters: Sequence[float],
        weight_scale: float,
        weight_unit: float,
    ) -> None: ...
    def layout(self) -> tuple[int, int, float, float]:
        """The width, record, weight_scale and weight_unit of csrc/kmeans.h."""

class Ledger:
    labels: np.ndarray
    totals: np.ndarray
    def __init__(
        self,
        matrix: Matrix,
        k: int,
        binning: Binning | None,
        labels: np.ndarray | None = None,
        shared: bool = False,
    ) -> None:
        """`labels` is room for them, which may be empty if no row will be assigned."""
    def follow(self, labels: np.ndarray) -> None: ...
    def weights(self) -> np.ndarray: ...
    def means(self, out: np.ndarray) -> None: ...

class Bundles:
    def __init__(self, matrix: Matrix, cached: bool, bounded: bool) -> None: ...
    def mark(self, min_distance: float, marks: np.ndarray) -> None: ...
    def assign(
        self,
        centres: Centres,
        ledger: Ledger,
        random_ties: bool,
        max_rechecks: float,
        costs: np.ndarray | None,
    ) -> None: ...

class Screen:
    def __init__(self, matrix: Matrix, precision: str, cached: int) -> None: ...
    def find_nearest(
        self,
        centres: Centres,
        indices: np.ndarray,
        distances: np.ndarray,
        random_ties: bool,
        max_rechecks: float,
    ) -> None: ...

class Tiles:
    def __init__(self, screen: Screen, centres: Centres, tile_size: int, bounded: bool) -> None: ...
    def assign(self, ledger: Ledger, random_ties: bool, max_rechecks: float) -> None: ...
    def counts(self) -> dict[str, int]: ...
    def mark(self, ledger: Ledger, min_distance: float, marks: np.ndarray) -> None: ...

class Boxes:
    def __init__(self, matrix: Matrix, binning: Binning | None) -> None: ...
    def assign(self, centres: Centres, ledger: Ledger, random_ties: bool, fresh: bool) -> None: ...
    def mark(
        self, centres: Centres, ledger: Ledger, min_distance: float, marks: np.ndarray
    ) -> None: ...
    def publish_labels(self, ledger: Ledger) -> None: ...

class Histograms:
    def __init__(self, matrix: Matrix, values: np.ndarray, k: int) -> None: ...
    def medians(
        self, labels: np.ndarray, sizes: np.ndarray, wanted: np.ndarray, centres: np.ndarray
    ) -> None: ...

class Seeder:
    def __init__(self, screen: Screen, k: int) -> None: ...
    def draw(self, uniform: np.ndarray) -> tuple[np.ndarray, float]: ...
    def best_trial(self, trials: Centres) -> int: ...
    def add_seed(self, trials: Centres, trial: int) -> None: ...

class Line:
    """Takes over sorted values and their weights, which need be set only if `weighted`."""

    def __init__(self, values: np.ndarray, weights: np.ndarray, weighted: bool) -> None: ...
    def __len__(self) -> int: ...
    def cut(self, squares: bool, exact: bool, centres: np.ndarray) -> None: ...

class SmallFit:
    """`start` is the line to cut, or the rows to search. `fit_small` fills in the results."""

    converged: bool
    centres: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    costs: np.ndarray
    mean: np.ndarray
    def __init__(
        self,
        matrix: Matrix,
        binning: Binning,
        start: Line | Matrix,
        k: int,
        work: int,
        seed: int,
        random_ties: bool,
        dtype: np.dtype,
    ) -> None: ...

def fit_small(fits: list[SmallFit], threads: int) -> None: ...
