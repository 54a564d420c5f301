"""Learns what takes all of a table's numbers: which columns need logarithms, and their means."""

from __future__ import annotations

import math

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import Source

from .choices import Choices
from .description import Description
from .screening import extents_of, refuse_deciding_codes, refuse_markers, sample_of

# log="auto" takes a column whose skewness is above this, as an exponential distribution's just
# is not, and that has at least this many distinct values.
VERY_SKEWED, LEAST_DISTINCT = 2, 10


def _skewness(values: np.ndarray) -> float:
    centred = (values - values.mean()) / np.ptp(values)
    return float((centred**3).mean() / (centred**2).mean() ** 1.5)


def _log_unit(values: np.ndarray) -> float:
    """Returns 1, or less for small values, on which ln(1 + x) would have no effect."""
    positive = values[values > 0]
    low = np.quantile(positive, 0.1) if len(positive) else 1
    return min(1.0, 10.0 ** math.floor(math.log10(low)))


def _with_logs(
    description: Description, sample: np.ndarray, least: np.ndarray, choices: Choices
) -> Description:
    columns = []
    for column, span in description.spans:
        values = sample[:, span.start].astype(np.float64)
        values = values[np.isfinite(values)]
        wanted = column.name in choices.names_in("log")
        if wanted and least[span.start] < 0:
            raise ValueError(
                f"{choices.spell('log')} needs values that are not negative, but column "
                f"{column.name!r} holds {least[span.start]:g}"
            )
        if choices.log == "auto" and column.kind == "number" and least[span.start] >= 0:
            wanted = len(np.unique(values)) >= LEAST_DISTINCT and _skewness(values) > VERY_SKEWED
        columns.append(column._replace(log=_log_unit(values)) if wanted else column)
    return description.with_columns(columns)


def screened(
    rows: Source, description: Description, choices: Choices, scaled: bool, settled: bool = False
) -> Description:
    """Checks a table's numbers, and returns its description with the logarithms.

    A `settled` description is that of an earlier model, and stays as it is.
    """
    if not description.of_kind("number"):
        return description
    sample = sample_of(rows)
    try:
        extents = extents_of(rows, sample)
    except _kernels.NotFinite:  # There is an infinity, and the fit will say where.
        return description
    refuse_markers(rows, description, extents, choices)
    if choices.log and not settled:
        description = _with_logs(description, sample, extents[0], choices)
    if not (scaled or settled or choices.columns):
        refuse_deciding_codes(sample, description, choices)
    return description


def _sums(rows: Rows, description: Description) -> np.ndarray:
    """Returns each feature's weighted sum, and the weight of the rows that have it."""
    found = np.zeros((2, rows.d))
    for part in rows.slices(rows.d):
        X = rows.array[part]
        X = description.take_logs(X.copy()) if description.logs else X
        weights = np.ones(len(X)) if rows.given_weights is None else rows.given_weights[part]
        sums, totals = np.einsum("i,ij->j", weights, X), np.full(rows.d, weights.sum())
        for j in np.flatnonzero(np.isnan(sums)):
            known = ~np.isnan(X[:, j])
            sums[j], totals[j] = (weights[known] * X[known, j]).sum(), weights[known].sum()
        found += sums, totals
    return found


def means_of(rows: Source, description: Description) -> np.ndarray:
    """Returns the features' weighted means, from a matrix that has no logarithms yet."""
    sums, totals = np.sum(rows.gather(_sums, description), axis=0)
    if not totals.all():
        raise ValueError(f"column {description.features[totals.argmin()]!r} has no values")
    return (sums / totals).astype(rows.dtype).astype(np.float64)


def finish(X: np.ndarray, description: Description, fill: np.ndarray | None) -> np.ndarray:
    """Takes the logarithms and fills in the missing values, in place."""
    step = 2**16 // X.shape[1] + 1
    for start in range(0, len(X), step) if description.logs or fill is not None else ():
        part = description.take_logs(X[start : start + step])
        if fill is not None and (absent := np.isnan(part)).any():
            np.copyto(part, fill, where=absent)
    return X
