"""Chooses the fastest path for a shape of problem, and shares out the memory that it may keep."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from kmeans_fast import _kernels

from . import medians
from .paths import Boxes, Bundles, Path, Plain, Tiles

if TYPE_CHECKING:
    from .prepared import PreparedRows

# Below this many steps a pass, packing the rows and centres costs more than it saves.
PLAIN_WORK = 6_000
# Bundles take up to this many centres, and columns. A wider bundle would leave the L2 cache.
MOST_BUNDLED_CENTRES, MOST_BUNDLED_COLUMNS = 256, 2_048
# In one pass they beat tiles up to this many columns times centres, beyond the first 16 centres.
BUNDLE_WORK = 2_400
# In many they beat bounds up to these columns and this much of (columns + 3) * (centres + 8), and
# boxes up to these centres. The second of each pair is for few rows, which stay in the cache.
FEW_ROWS = 32_768
BUNDLE_PASS_COLUMNS, BUNDLE_PASS_WORK = (20, 48), (400, 1_000)
BUNDLES_BEFORE_BOXES = {1: (0, 2), 2: (0, 6), 3: (6, 20), 4: (12, 40), 5: (24, 60)}
# Past this many needless exact distances a row, tiles are faster than bundles.
BUNDLE_RECHECKS = 0.1
# For each number of columns, sorting repays itself from this many rows a centre, and centres.
BOXES_FROM = {1: (0, 0), 2: (10, 0), 3: (30, 0), 4: (120, 6), 5: (1500, 16)}
BOX_LEAST_ROWS, BOX_CENTRES_FOR_ONE_PASS = 2_000, 128
# Boxes take this many bytes a row, besides the row's floats.
BOX_BYTES = 12
# int16 needs this many columns to repay rounding the rows. int8 is worth trying where it would
# repay this many exact distances a row.
INT16_COLUMNS, INT8_RECHECKS = 5, 0.1
# The error bounds of the integer screens hold up to this many columns.
INT8_MAX_COLUMNS, INT16_MAX_COLUMNS = 2_048, 65_536
# A score keeps its place in the tile in its low bits, so larger tiles than this would blur it.
MAX_TILE = 4_096
# Without bounds, a tile has up to this many centres and values, so that it stays in the L2 cache.
UNBOUNDED_TILE, TILE_VALUES = 256, 64 * 1024
# A bound is a float, and takes its share of a block's padding.
BOUND_BYTES = 4 * (1 + _kernels.BOUND_PADDING / _kernels.MIN_BLOCK)
# With this many centres, finer bounds save more than it costs to pack some rows again in each pass.
CENTRES_TO_REPAY_PACKING = 512
# Each thread works on copies of about this many rows, as float32.
SCRATCH_ROWS = 4 * _kernels.MIN_WIDE_BLOCK
# From this many centres, and this many of their values, the threads share one set of sums.
SHARED_CENTRES, SHARED_VALUES = 256, 2**19
VALUES_IN_A_WORD = {"int8": 4, "int16": 2, "float32": 1}
FINER = {"int8": "int16", "int16": "float32", "float32": "float64"}


class Shape(NamedTuple):
    n: int
    d: int
    k: int
    p: float
    repeated: bool  # Whether there will be many passes.
    budget: int  # Packed rows and bounds may take this many bytes.
    stored: int | None = None  # Sparse rows store this many values in all.
    trimmed: bool = False  # Whether the farthest rows will be asked for.


def shape_of(rows: PreparedRows, k: int, reserved: int = 0) -> Shape:
    """The caller needs `reserved` bytes a row of the memory that is promised."""
    trim, mebibyte = rows.options.trim, 2**20
    # The promise of 48 bytes a row and 64 MB must also hold two sets of labels, and the centres.
    per_row = rows.row_size * max(rows.array.dtype.itemsize, 4) // 2 + 40 - reserved
    per_row -= 8 * (rows.weights is not None) + 8 * (not rows.summed)
    per_row -= max(16, int(28 * trim)) * bool(trim)
    budget = rows.n * per_row + max(8 * mebibyte, 40 * mebibyte - 96 * k * rows.d)
    # With very many columns, the threads' working copies of rows outgrow that fixed allowance.
    scratch = 4 * rows.row_size * SCRATCH_ROWS * (rows.threads + 1) * (not rows.sparse)
    budget = max(8 * mebibyte, budget - max(0, scratch - 16 * mebibyte))
    if rows.options.budget is not None:
        budget = min(budget, rows.options.budget)
    budget -= medians.count_bytes(rows, k)
    stored = rows.array.nnz if rows.sparse else None
    return Shape(rows.n, rows.d, k, rows.metric.p, rows.repeated, budget, stored, bool(trim))


def shares_sums(k: int, d: int) -> bool:
    """Boxes keep their own sums, so rows that are narrow enough for them never share."""
    return k >= SHARED_CENTRES and k * d >= SHARED_VALUES and d not in BOXES_FROM


def choose_path(shape: Shape, precision: str | None = None) -> Path:
    """`precision` is the coarsest that tiles may use, if a screen has failed on these rows."""
    n, d, k = shape[:3]
    # Packing centres as wide as sparse rows takes as long as measuring d of their values.
    few_values = shape.stored is not None and not shape.repeated and shape.stored + 8 * n < d
    if precision == "float64" or k == 1 or n < 4 or few_values or n * k * (d + 8) < PLAIN_WORK:
        return Plain()
    boxes = boxes_pay(shape)
    if precision is None and bundles_pay(shape, boxes):
        return Bundles(shape.repeated, shape.trimmed, BUNDLE_RECHECKS)
    return Boxes() if boxes else plan_tiles(shape, precision or first_precision(shape))


def finer_path(failed: Path, shape: Shape) -> Tiles | Plain:
    """Returns the path that takes over from a screen that proved too coarse."""
    precision = FINER.get(getattr(failed, "precision", "")) or first_precision(shape)
    return Plain() if precision == "float64" else plan_tiles(shape, precision)


def boxes_pay(shape: Shape) -> bool:
    n, d, k = shape[:3]
    if d not in BOXES_FROM or shape.stored is not None or not BOX_LEAST_ROWS <= n < 2**31:
        return False
    rows_per_centre, centres = BOXES_FROM[d]
    enough_centres = k >= (centres if shape.repeated else BOX_CENTRES_FOR_ONE_PASS)
    return enough_centres and n >= rows_per_centre * k and n * (BOX_BYTES + 4 * d) <= shape.budget


def bundles_pay(shape: Shape, against_boxes: bool) -> bool:
    n, d, k, p = shape[:4]
    if p != 2 or shape.stored is not None or k > MOST_BUNDLED_CENTRES or d > MOST_BUNDLED_COLUMNS:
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
    d, few_centres = shape.d, not shape.repeated and shape.k <= 2 * lanes
    integers = shape.p == 2 and shape.stored is None and INT16_COLUMNS <= d <= INT16_MAX_COLUMNS
    if few_centres or not integers:
        return "float32"
    bytes_pay = fast_bytes and max_rechecks("int8", shape.k, d) >= INT8_RECHECKS
    return "int8" if bytes_pay and d <= INT8_MAX_COLUMNS else "int16"


def plan_tiles(shape: Shape, precision: str) -> Tiles:
    """Splits the budget between packed rows and as many tiles' bounds as fit."""
    (n, d, k, _, repeated, budget), sparse = shape[:6], shape.stored is not None
    _, lanes, panel, _ = _kernels.build()
    words = 0 if sparse else math.ceil(d / VALUES_IN_A_WORD[precision])
    row_bytes, smallest = 12 + 4 * words, lanes if k <= lanes else panel
    # With many centres in few columns, bounds for the smallest tiles cost more than they save.
    finest = math.ceil(k / smallest / max(1, round(5 * math.sqrt(k / (d + 4)) / smallest)))
    least_bounds = BOUND_BYTES * (1 + (finest if k >= CENTRES_TO_REPAY_PACKING else min(finest, 4)))
    cached = sparse or (repeated and n * (row_bytes + least_bounds) <= budget)
    tiles = min(finest, int((budget / n - cached * row_bytes) / BOUND_BYTES) - 1)
    rechecks = math.inf if sparse else max_rechecks(precision, k, d)
    if repeated and tiles * MAX_TILE >= k:
        size = smallest * math.ceil(k / tiles / smallest)
        spare = budget / n - BOUND_BYTES * (1 + math.ceil(k / size))
        return Tiles(precision, min(1, max(cached, spare / row_bytes)), size, True, rechecks)
    size = min(k, UNBOUNDED_TILE, TILE_VALUES // d + 1)
    return Tiles(precision, cached, smallest * math.ceil(size / smallest), False, rechecks)


def max_rechecks(precision: str, k: int, d: int) -> float:
    """At this many needless exact distances a row, the next finer screen is faster."""
    recheck_cycles = 400 + 1.5 * d
    if precision == "int8":
        return d * (k / 400 + 0.05) / recheck_cycles
    if precision == "int16":
        return 0.2 + d * (k / 50 + 3) / recheck_cycles
    return 1 + d * k / (200 + 5 * d)  # So many are rechecked at once that each costs less.
