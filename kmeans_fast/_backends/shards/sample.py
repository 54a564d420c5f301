"""Draws from shards a sample that fits in memory, to seed from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows

if TYPE_CHECKING:
    from .shards import Shards

# Beyond this many rows a centre, a larger sample starts no better.
ROWS_A_CENTRE, LEAST_ROWS = 4000, 65_536


def _weight(rows: Rows) -> float:
    return float(rows.shaping_weights().sum())


def _draw(rows: Rows, shares: np.ndarray) -> tuple[np.ndarray, None]:
    cumulative = np.cumsum(rows.shaping_weights())
    return rows.part(np.searchsorted(cumulative, shares.clip(2.0**-60, 1) * cumulative[-1])), None


def draw_sample(rows: Shards, k: int, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
    """Draws rows by weight, in one pass. They keep their weights only if all of them fit."""
    # Each row is copied twice on its way, and then prepared.
    most_rows = rows.sample_bytes // (2 * rows.d * rows.dtype.itemsize + 64)
    # The optimum in one column needs every row.
    wanted_rows = rows.n if rows.d == 1 else max(LEAST_ROWS, ROWS_A_CENTRE * k)
    size = max(2 * k, min(most_rows, wanted_rows))
    if size >= rows.n:
        return rows.copy_of(np.arange(rows.n))
    if rows.surveyed.weights is None:
        # One row comes from each of `size` equal runs, so the rows are distinct and in order.
        edges = np.linspace(0, rows.n, size + 1).astype(np.int64)
        return rows.copy_of(rng.integers(edges[:-1], edges[1:]))
    totals = np.array(rows.gather(_weight))
    cumulative = np.cumsum(totals)
    targets = (np.arange(size) + 1 - rng.random(size)) / size * cumulative[-1]
    parts = np.split(targets, np.searchsorted(targets, cumulative[:-1], "right"))
    wanted = {i: 1 - (cumulative[i] - p) / totals[i] for i, p in enumerate(parts) if len(p)}
    return rows.fetch(_draw, wanted)
