"""Plans the screen: its frame, the packed rows, and its use of shared memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .gpu import THREADS, WARP, address, record
from .matrix import Centres, Matrix

# These must match pack.cuh, ring.cuh, candidates.cuh and screen.cuh.
BLOCK_ROWS, TILE_CENTRES, STEP_COLUMNS, STEP_BYTES, NORM_COLUMNS = 192, 128, 16, 32, 4
MOST_SLOTS, BARRIER_BYTES, LONGEST_RUN, SCREEN_THREADS, GROUP = 8, 256, 5, 13 * WARP, 64
# The error bound holds up to these. Beyond them the arbiter sees every centre.
MAX_COLUMNS, MAX_CENTRES = 2**15, 2**22
# This many rows place the frame, which gives their median this length. A row may be a hundred times
# longer, or ten thousand times shorter, before the screen stops ruling out centres.
FRAME_SAMPLE, TYPICAL_LENGTH = 48, 64
# A pass goes through the rows in chunks. Each row of one takes this much for its candidates.
SCRATCH_BYTES, MOST_SCRATCH = 36, 40 * 2**20
# A chunk has at most this many products. They take tens of milliseconds, so Ctrl-C is soon noticed.
CHUNK_WORK = 2**43


def find_frame(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns an origin that outliers do not move, and a scale that is a power of two.

    Any frame gives the same labels.
    """
    with np.errstate(all="ignore"):
        gaps = np.abs(sample - sample.mean(axis=0)).max(axis=1)
        origin = np.nan_to_num(sample[gaps.argsort()[: len(gaps) * 7 // 8 + 1]].mean(axis=0))
        gaps = np.sort(np.abs(sample - origin).max(axis=1))
    gap = float(gaps[len(gaps) // 2] or gaps[-1])
    # A row's length is between its largest gap and the root of d times that.
    length = min(max(gap, 2.0**-900), 2.0**900) * len(origin) ** 0.25 if gap > 0 else 1
    return origin, math.ldexp(TYPICAL_LENGTH, -math.frexp(length)[1])


def frame_of(matrix: Matrix) -> tuple[np.ndarray, float]:
    """The golden ratio spreads the sample, so that periodic data cannot hide from it."""
    places = np.arange(min(matrix.n, FRAME_SAMPLE)) * 0.6180339887498949 % 1
    return find_frame(matrix.read((places * matrix.n).astype(np.int64)))


def plan_rings(steps: int, shared_bytes: int) -> tuple[int, int, int, bool]:
    """Divides shared memory between the ring buffers of rows and of centres.

    Returns the steps in a slot, the slots of each ring, and whether a block's rows all fit.
    """
    room = (shared_bytes - BARRIER_BYTES) // STEP_BYTES
    runs = math.ceil(steps / min(LONGEST_RUN, room // (3 * (BLOCK_ROWS + TILE_CENTRES))))
    run = math.ceil(steps / runs)
    room //= run
    even = min(room // (BLOCK_ROWS + TILE_CENTRES), MOST_SLOTS)
    stay = runs <= MOST_SLOTS and runs * BLOCK_ROWS + 3 * TILE_CENTRES <= room
    rows = max(even, runs) if stay else even
    return run, rows, min((room - rows * BLOCK_ROWS) // TILE_CENTRES, MOST_SLOTS), stay


class Screen:
    """Packs rows in float16. They stay packed if `budget` bytes allow, or else are packed anew."""

    def __init__(self, matrix: Matrix, budget: int, repeated: bool) -> None:
        self.matrix, self.gpu = matrix, matrix.gpu
        self.steps = math.ceil((matrix.d + NORM_COLUMNS) / STEP_COLUMNS)
        origin, scale = frame_of(matrix)
        self._origin = self.gpu.upload(origin)
        self.frame = record(self._origin, scale, self.steps)
        self._row_bytes, self._kept = self.steps * STEP_BYTES + 4, None
        scratch = min(MOST_SCRATCH, budget)
        if repeated and matrix.d <= MAX_COLUMNS:
            spare = budget - self._row_bytes * matrix.n
            if spare >= min(MOST_SCRATCH, SCRATCH_BYTES * matrix.n):
                self._kept = self._pack(0, matrix.n)
        self.scratch_rows = scratch // (SCRATCH_BYTES + (0 if self._kept else self._row_bytes))

    def _pack(self, first: int, count: int) -> tuple[Any, Any]:
        blocks = -(-count // BLOCK_ROWS)
        packed = self.gpu.empty(blocks * BLOCK_ROWS * self.steps * STEP_BYTES, np.uint8)
        sizes, matrix = self.gpu.empty(count, np.uint32), self.matrix
        matrix.kernels.on_threads(
            "pack_rows", 4 * count, matrix.record, first, count, self.frame, packed, sizes
        )
        return packed, sizes

    def packed(self, first: int, count: int) -> tuple[Any, Any]:
        """Returns a chunk's packed rows and their sizes, as arrays or addresses."""
        if self._kept is None:
            return self._pack(first, count)
        packed, sizes = self._kept
        return address(packed) + first * self.steps * STEP_BYTES, address(sizes) + 4 * first


class Labeller:
    """Labels a screen's rows with one set of k centres after another."""

    def __init__(self, screen: Screen, k: int, random_ties: bool) -> None:
        self.screen, self.matrix, self.gpu = screen, screen.matrix, screen.gpu
        self._random_ties, tiles, steps = int(random_ties), -(-k // TILE_CENTRES), screen.steps
        self._slots, self._panels = tiles * TILE_CENTRES, None
        self._twins = self.gpu.empty(self._slots, bool)
        if self.matrix.d <= MAX_COLUMNS and k <= MAX_CENTRES:
            self._panels = self.gpu.empty(self._slots * steps * STEP_BYTES, np.uint8)
        run, row_slots, centre_slots, stay = plan_rings(steps, self.gpu.shared_bytes)
        mask = (1 << (self._slots // GROUP - 1).bit_length()) - 1
        self._plan = record(steps, run, tiles, row_slots, centre_slots, stay, mask, self._panels)
        row_work = self._slots * steps * STEP_COLUMNS
        self._long = self.matrix.n * row_work > CHUNK_WORK
        # Chunks are equal, and where possible give every multiprocessor as many blocks.
        most = max(min(screen.scratch_rows, CHUNK_WORK // row_work), BLOCK_ROWS)
        wave = BLOCK_ROWS * self.gpu.processors
        unit = wave if most >= wave else BLOCK_ROWS
        chunks = -(-self.matrix.n // (most // unit * unit))
        self.chunk_rows = min(-(-self.matrix.n // (chunks * unit)) * unit, self.matrix.n)

    def pack(self, centres: Centres) -> None:
        self.matrix.kernels.on_threads(
            "pack_centres", WARP * self._slots, centres.record, self.matrix.d, self.screen.frame,
            address(self._panels), self._twins,
        )  # fmt: skip

    def chunks(self) -> Iterator[tuple[int, int]]:
        """Yields each chunk's first row and size."""
        for first in range(0, self.matrix.n, self.chunk_rows):
            yield first, min(self.chunk_rows, self.matrix.n - first)
            if self._long:
                self.matrix.finish()

    def label(
        self, centres: Centres, first: int, count: int, found: Any, scratch: Any, buckets: Any
    ) -> None:
        """Labels a chunk with the centres last packed. `scratch` holds the rows' shortlists."""
        kernels = self.matrix.kernels
        if self._panels is None:
            with self.gpu.device:
                found[:count] = -3  # This is the kernels' ALL_CANDIDATES.
        else:
            kernels.on_blocks(
                "screen_rows", min(-(-count // BLOCK_ROWS), self.gpu.processors), self._plan,
                centres.extremes, *self.screen.packed(first, count), count, found, scratch,
                threads=SCREEN_THREADS, shared=self.gpu.shared_bytes,
            )  # fmt: skip
        kernels.on_blocks(
            "judge_rows", -(-count // THREADS), self.matrix.record, first, count, centres.record,
            self._twins, self._random_ties, found, scratch, buckets,
        )  # fmt: skip
