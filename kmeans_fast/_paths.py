"""Chooses how to assign rows. Every path gives the same labels; they differ in speed alone."""

from __future__ import annotations

import math
from typing import NamedTuple

from . import _kernels

# Below this many steps a pass, packing the rows and centres costs more than it saves.
PLAIN_WORK = 12_000
# Sorting repays itself from this many rows a centre, by number of columns.
BOX_ROWS_PER_CENTRE = {1: 0, 2: 0, 3: 20, 4: 100}
BOX_LEAST_ROWS = 2_000
BOX_CENTRES_FOR_ONE_PASS = 128
# Integer screens need this many columns to repay rounding the rows.
INT16_COLUMNS = 5
INT8_COLUMNS = 32
# Their error bounds hold up to these.
INT8_MAX_COLUMNS = 2_048
INT16_MAX_COLUMNS = 65_536
# A score keeps its place in the tile in its low bits, so larger tiles blur it.
MAX_TILE = 4_096
# Without bounds, a tile is as large as stays in the L2 cache, up to this.
UNBOUNDED_TILE = 256
TILE_VALUES = 64 * 1024

FINER = {"int8": "int16", "int16": "float32"}


class Shape(NamedTuple):
    """What a path is chosen by."""

    n: int
    d: int
    k: int
    p: float
    repeated: bool  # whether there will be many passes
    budget: int  # bytes for packed rows and bounds


class Path(NamedTuple):
    method: str  # "plain", "boxes" or "tiles"
    precision: str = "float32"
    cached: bool = False
    tile_size: int = 0
    bounded: bool = False


def choose_path(shape: Shape, precision: str | None = None) -> Path:
    """The fastest path for a shape. `precision` overrides a screen that proved too coarse."""
    n, d, k = shape[:3]
    if k == 1 or n < 4 or n * k * (d + 8) < PLAIN_WORK:
        return Path("plain")
    sorting_pays = shape.repeated or k >= BOX_CENTRES_FOR_ONE_PASS
    if sorting_pays and max(BOX_LEAST_ROWS, k * BOX_ROWS_PER_CENTRE.get(d, n + 1)) <= n < 2**31:
        return Path("boxes")
    return tiles_path(shape, precision or first_precision(shape))


def first_precision(shape: Shape) -> str:
    _, lanes, _, fast_bytes = _kernels.build()
    d = shape.d
    if shape.p != 2 or not INT16_COLUMNS <= d <= INT16_MAX_COLUMNS:
        return "float32"
    if not shape.repeated and shape.k <= 2 * lanes:
        return "float32"
    return "int8" if fast_bytes and INT8_COLUMNS <= d <= INT8_MAX_COLUMNS else "int16"


def tiles_path(shape: Shape, precision: str) -> Path:
    """Spends the budget on packed rows first, then on as many tiles' bounds as fit."""
    n, d, k, _, repeated, budget = shape
    _, lanes, panel, _ = _kernels.build()
    smallest = lanes if k <= lanes else panel
    row_bytes = 12 + 4 * math.ceil(d / {"int8": 4, "int16": 2, "float32": 1}[precision])
    least_bounds = 4 * (1 + min(4, math.ceil(k / smallest)))
    cached = repeated and n * (row_bytes + least_bounds) <= budget
    tiles = (budget // n - cached * row_bytes) // 4 - 1
    if repeated and tiles * MAX_TILE >= k:
        return Path("tiles", precision, cached, smallest * math.ceil(k / tiles / smallest), True)
    size = min(k, UNBOUNDED_TILE, TILE_VALUES // d + 1)
    return Path("tiles", precision, cached, smallest * math.ceil(size / smallest), False)


def patience(precision: str, k: int) -> float:
    """Wasted exact distances a row at which the next finer screen is faster."""
    return {"int8": 0.1 + k / 400, "int16": 0.3 + k / 50}.get(precision, math.inf)
