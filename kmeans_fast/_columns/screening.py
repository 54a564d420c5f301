"""Stops a fit that a few cells or one column would spoil without anybody noticing."""

from __future__ import annotations

import re

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows, by_column
from kmeans_fast._core.seam import Source

from .choices import Choices
from .codes import may_be_code
from .description import Description

# The shapes of the columns are judged by this many rows, and by at most this many values.
SAMPLE_ROWS, SAMPLE_VALUES = 2000, 2**20
# Surveys, instruments and old databases write such numbers where a value is missing.
MARKER = re.compile(r"-?(99+(\.9+)?|99+[6-8]|888+|777+|999\.25|3276[78]|65535|214748364[78])")
# Maps and climate models write these: powers of ten, netCDF's default and the ends of the floats.
FILL_VALUE = re.compile(r"-?(1e\+[23]\d|9\.969\d*e\+36|3\.4\d*e\+38|1\.79\d*e\+308)")
# A marker is far from the other values if the gap is this many times their range.
FAR = 2
# It takes this many other values to know their range.
LEAST_OTHERS = 10


def sample_of(rows: Source) -> np.ndarray:
    """Returns the same rows each time, from all over the table."""
    size = min(SAMPLE_ROWS, SAMPLE_VALUES // rows.d + 2)
    if rows.n <= size:
        return rows.select(np.arange(rows.n)).array
    return rows.select(np.sort(np.random.default_rng(0).choice(rows.n, size, False))).array


def _extents(rows: Rows, stand_ins: np.ndarray) -> np.ndarray:
    return rows.bind(rows.array, adjustment=by_column(rows.d, stand_ins, 0, 1)).extents()


def extents_of(rows: Source, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's least and greatest value. A sampled value stands in for NaN."""
    known = sample[np.isfinite(sample).argmax(axis=0), np.arange(rows.d)]
    found = np.array(rows.gather(_extents, np.where(np.isfinite(known), known, 0)))
    return found[:, 0].min(axis=0), found[:, 1].max(axis=0)


def _text(value: float) -> str:
    """Seven digits undo the rounding of float32."""
    if abs(value) >= 1e16:
        return repr(float(value))
    return f"{value:.0f}" if value == np.rint(value) else f"{value:.7g}"


def _ordinary(rows: Rows, j: int) -> tuple[float, float, int]:
    """Returns the least and the greatest of a column's values that are no markers, and how many."""
    low, high, count = np.inf, -np.inf, 0
    for part in rows.slices():
        values = rows.array[part, j].astype(np.float64)
        values = values[~np.isnan(values)]
        while len(values) and (ends := _markers_among(values.min(), values.max())):
            values = values[~np.isin(values, ends)]
        if len(values):
            low, high, count = min(low, values.min()), max(high, values.max()), count + len(values)
    return low, high, count


def _markers_among(*values: float) -> list[float]:
    return [v for v in values if MARKER.fullmatch(_text(v)) or FILL_VALUE.fullmatch(f"{v:.6g}")]


def refuse_markers(
    rows: Source, description: Description, extents: tuple[np.ndarray, ...], choices: Choices
) -> None:
    """Stops at a number such as -9999 that lies apart from the rest of its column."""
    if choices.na == ():  # The user has said that there are none.
        return
    large = np.maximum(-extents[0], extents[1]) >= 99
    for column, span in description.of_kind("number"):
        j = span.start
        if not large[j] or not (suspects := _markers_among(extents[0][j], extents[1][j])):
            continue
        lows, highs, counts = zip(*rows.gather(_ordinary, j), strict=True)
        low, high = min(lows), max(highs)
        for value in suspects if sum(counts) >= LEAST_OTHERS else ():
            if max(low - value, value - high) > FAR * (high - low) > 0 or value < 0 <= low:
                text = _text(value)
                raise ValueError(
                    f"column {column.name!r} holds {text}, far from its other values ({low:g} to "
                    f"{high:g}). If that marks a missing value, give "
                    f"{choices.spell('na', f'[{text}]', text)}. If it is a real value, give "
                    f"{choices.spell('na', '[]', repr(''))}."
                )


def refuse_deciding_codes(sample: np.ndarray, description: Description, choices: Choices) -> None:
    """Stops if a column that looks like a code has twice the variance of all the measurements."""
    sample = description.take_logs(sample.astype(np.float64))
    known = np.isfinite(sample)
    counts = known.sum(axis=0).clip(1)
    with np.errstate(all="ignore"):
        centred = np.where(known, sample - np.where(known, sample, 0).sum(axis=0) / counts, 0)
        variances = (centred**2).sum(axis=0) / counts
        heavy = variances > variances.sum() / 10
    suspects = {
        span.start: column.name
        for column, span in description.of_kind("number")
        if heavy[span.start] and not column.unit and may_be_code(column.name, sample[:, span.start])
    }
    others = np.delete(variances, list(suspects)).sum()
    if 0 < 2 * others < variances[list(suspects)].max(initial=0):
        leave = "--exclude" if choices.command else "columns="
        raise ValueError(
            f"column {', '.join(map(repr, suspects.values()))} looks like a code, and its large "
            f"numbers alone would decide the clusters. If it is one, leave it out with {leave}. If "
            f"it is a measurement, name it in {choices.spell('columns')}, or give "
            f"{choices.spell('standardize', 'True')}."
        )
