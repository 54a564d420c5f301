"""Chooses how to assign rows. Every path gives the same labels; they differ in speed alone."""

from __future__ import annotations

import math
from typing import NamedTuple

from .. import _kernels

# Below this many steps a pass, packing the rows and centres costs more than it saves: for one pass,
# and for many.
PLAIN_WORK = 8_000, 3_000
# Bundles take up to this many centres, and columns; a wider bundle would leave the L2 cache.
MOST_BUNDLED_CENTRES, MOST_BUNDLED_COLUMNS = 256, 2_048
# In one pass they beat tiles up to this many columns times centres, beyond the first 16 centres.
BUNDLE_WORK = 2_400
# In many, they beat bounds up to these columns and this much of (columns + 3) * (centres + 8), and
# boxes up to these centres. The second of each pair is for few rows, which stay in the cache and
# mostly get short runs.
FEW_ROWS = 32_768
BUNDLE_PASS_COLUMNS, BUNDLE_PASS_WORK = (20, 48), (400, 1_000)
BUNDLES_BEFORE_BOXES = {1: (0, 2), 2: (0, 6), 3: (6, 20), 4: (12, 40), 5: (24, 60)}
# After this many passes few rows move, and boxes take over; or bounds, from this many columns and
# values, as they then spare reading most rows.
BUNDLE_PASSES, LASTING_COLUMNS, LASTING_VALUES = 16, 16, 2**18
# Past this many wasted exact distances a row, tiles are faster.
BUNDLE_PATIENCE = 0.1
# By number of columns: the rows a centre, and the centres, from which sorting repays itself.
BOXES_FROM = {1: (0, 0), 2: (10, 0), 3: (30, 0), 4: (120, 6), 5: (1500, 16)}
BOX_LEAST_ROWS = 2_000
BOX_BYTES = 12  # a row, besides its floats
BOX_CENTRES_FOR_ONE_PASS = 128
# int16 needs this many columns to repay rounding the rows.
INT16_COLUMNS = 5
# int8 is worth trying where it repays this many exact re-checks a row.
INT8_PATIENCE = 0.1
# The integer screens' error bounds hold up to these.
INT8_MAX_COLUMNS = 2_048
INT16_MAX_COLUMNS = 65_536
# A score keeps its place in the tile in its low bits, so larger tiles blur it.
MAX_TILE = 4_096
# Without bounds, a tile is as large as stays in the L2 cache, up to this.
UNBOUNDED_TILE = 256
TILE_VALUES = 64 * 1024
# With this many centres, packing rows on every pass costs less than coarser bounds would.
CENTRES_TO_REPAY_PACKING = 512

# Rows of this many vectors can be scored against centres in fours, with no lane idle.
LINE_VECTORS, LINES_AT_ONCE = 12, 4

BOUND_BYTES = 4.5  # A float, and its share of a block's padding.
VALUES_IN_A_WORD = {"int8": 4, "int16": 2, "float32": 1}
FINER = {"int8": "int16", "int16": "float32"}


class Shape(NamedTuple):
    """What a path is chosen by."""

    n: int
    d: int
    k: int
    p: float
    repeated: bool  # whether there will be many passes
    budget: int  # bytes for packed rows and bounds
    stored: int | None = None  # values in all, if the rows are sparse
    trimmed: bool = False  # whether the farthest rows will be asked for

    @property
    def sparse(self) -> bool:
        return self.stored is not None


class Path(NamedTuple):
    method: str  # "plain", "bundles", "boxes" or "tiles"
    precision: str = "float32"
    cached: float = 0  # the share of the rows that stay packed
    tile_size: int = 0
    bounded: bool = False


def choose_path(shape: Shape, precision: str | None = None) -> Path:
    """The fastest path for a shape. `precision` overrides a screen that proved too coarse."""
    n, d, k = shape[:3]
    # Packing centres as wide as sparse rows takes as long as measuring d of their values.
    few_rows = n < 4 or (
        shape.stored is not None and not shape.repeated and shape.stored + 8 * n < d
    )
    if k == 1 or few_rows or n * k * (d + 8) < PLAIN_WORK[shape.repeated]:
        return Path("plain")
    boxes = boxes_pay(shape)
    if precision is None and bundles_pay(shape, boxes):
        return Path("bundles", cached=shape.repeated, bounded=shape.trimmed)
    return Path("boxes") if boxes else tiles_path(shape, precision or first_precision(shape))


def lasting_path(shape: Shape) -> Path | None:
    """What takes over from bundles in a long run."""
    if not shape.repeated:
        return None
    if boxes_pay(shape) and shape.n > FEW_ROWS:
        return Path("boxes")
    wide = shape.d >= LASTING_COLUMNS and shape.n * shape.d >= LASTING_VALUES
    return tiles_path(shape, first_precision(shape)) if wide else None


def boxes_pay(shape: Shape) -> bool:
    n, d, k = shape[:3]
    if d not in BOXES_FROM or shape.sparse or not BOX_LEAST_ROWS <= n < 2**31:
        return False
    rows_per_centre, centres = BOXES_FROM[d]
    enough_centres = k >= (centres if shape.repeated else BOX_CENTRES_FOR_ONE_PASS)
    return enough_centres and n >= rows_per_centre * k and n * (BOX_BYTES + 4 * d) <= shape.budget


def bundles_pay(shape: Shape, against_boxes: bool = False) -> bool:
    n, d, k = shape[:3]
    if shape.p != 2 or shape.sparse or k > MOST_BUNDLED_CENTRES or d > MOST_BUNDLED_COLUMNS:
        return False
    if not shape.repeated:
        return (k - 16) * d <= BUNDLE_WORK
    if n * 4 * (d + 1 + shape.trimmed) > shape.budget:
        return False
    few = n <= FEW_ROWS
    if against_boxes:
        return k <= BUNDLES_BEFORE_BOXES[d][few]
    return d <= BUNDLE_PASS_COLUMNS[few] and (d + 3) * (k + 8) <= BUNDLE_PASS_WORK[few]


def first_precision(shape: Shape) -> str:
    _, lanes, _, fast_bytes = _kernels.build()
    d = shape.d
    if shape.p != 2 or shape.sparse or not INT16_COLUMNS <= d <= INT16_MAX_COLUMNS:
        return "float32"
    if not shape.repeated and shape.k <= 2 * lanes:
        return "float32"
    bytes_pay = fast_bytes and patience(Path("tiles", "int8"), shape.k, d) >= INT8_PATIENCE
    return "int8" if bytes_pay and d <= INT8_MAX_COLUMNS else "int16"


def next_precision(path: Path, shape: Shape) -> str:
    """Of the tiles that replace a screen that proved too coarse."""
    return first_precision(shape) if path.method == "bundles" else FINER[path.precision]


def tiles_path(shape: Shape, precision: str) -> Path:
    """Splits the budget between packed rows and as many tiles' bounds as fit."""
    (n, d, k, _, repeated, budget), sparse = shape[:6], shape.sparse
    _, lanes, panel, _ = _kernels.build()
    words = 0 if sparse else math.ceil(d / VALUES_IN_A_WORD[precision])
    row_bytes, smallest = 12 + 4 * words, lanes if k <= lanes else panel
    in_lines = LINES_AT_ONCE * math.ceil(k / LINES_AT_ONCE)
    if words >= LINE_VECTORS * lanes and in_lines <= 0.75 * smallest:
        smallest = in_lines
    # With many centres in few columns, bounds for the smallest tiles cost more than they save.
    finest = math.ceil(k / smallest / max(1, round(5 * math.sqrt(k / (d + 4)) / smallest)))
    least_bounds = BOUND_BYTES * (1 + (finest if k >= CENTRES_TO_REPAY_PACKING else min(finest, 4)))
    cached = sparse or (repeated and n * (row_bytes + least_bounds) <= budget)
    tiles = min(finest, int((budget / n - cached * row_bytes) / BOUND_BYTES) - 1)
    if repeated and tiles * MAX_TILE >= k:
        size = smallest * math.ceil(k / tiles / smallest)
        spare = budget / n - BOUND_BYTES * (1 + math.ceil(k / size))
        return Path("tiles", precision, min(1, max(cached, spare / row_bytes)), size, True)
    size = min(k, UNBOUNDED_TILE, TILE_VALUES // d + 1)
    return Path("tiles", precision, cached, smallest * math.ceil(size / smallest), False)


def patience(path: Path, k: int, d: int) -> float:
    """Wasted exact distances a row at which the next screen is faster."""
    recheck_cycles = 400 + 1.5 * d
    if path.precision == "int8":
        return d * (k / 400 + 0.05) / recheck_cycles
    if path.precision == "int16":
        return 0.2 + d * (k / 50 + 3) / recheck_cycles
    return BUNDLE_PATIENCE if path.method == "bundles" else math.inf
