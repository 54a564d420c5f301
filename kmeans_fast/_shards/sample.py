"""Draws from shards a sample that fits in memory, to seed from."""

from __future__ import annotations

import numpy as np

from .._core.rows import Rows
from .._core.seam import Source
from .shards import Shards

# Beyond this many rows a centre, a larger sample starts no better.
ROWS_A_CENTRE, LEAST_ROWS = 4000, 65_536


def _weight(rows: Rows) -> float:
    rows.set_aside_zero_rows()
    return float(rows.copy_of_weights().sum())


def _draw(rows: Rows, shares: np.ndarray) -> tuple[np.ndarray, None]:
    rows.set_aside_zero_rows()
    passed = np.cumsum(rows.copy_of_weights())
    return rows.part(np.searchsorted(passed, shares.clip(2.0**-60, 1) * passed[-1])), None


def sample_of_shards(rows: Source, k: int, rng: np.random.Generator) -> Rows:
    """By weight, in one pass in order."""
    assert isinstance(rows, Shards)
    # Each row is copied twice on its way, and then prepared.
    room = rows.sample_bytes // (2 * rows.d * rows.dtype.itemsize + 64)
    size = max(2 * k, min(room, max(LEAST_ROWS, ROWS_A_CENTRE * k)))
    if size >= rows.n:
        array, weights = rows.copy_of(np.arange(rows.n))
    elif rows.surveyed.weights is None:
        # One row from each of `size` equal runs: distinct, and in order.
        edges = np.linspace(0, rows.n, size + 1).astype(np.int64)
        array, weights = rows.copy_of(rng.integers(edges[:-1], edges[1:]))
    else:
        totals = np.array(rows.gather(_weight))
        passed = np.cumsum(totals)
        targets = (np.arange(size) + 1 - rng.random(size)) / size * passed[-1]
        parts = np.split(targets, np.searchsorted(targets, passed[:-1], "right"))
        wanted = {i: 1 - (passed[i] - p) / totals[i] for i, p in enumerate(parts) if len(p)}
        array, weights = rows.fetch(_draw, wanted)
    options = rows.options._replace(budget=rows.sample_bytes // 2)
    return rows.make_rows(array, weights, k, options, use="fit")
