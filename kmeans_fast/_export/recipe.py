"""Collects what every export needs from a model, in the form in which distances see it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kmeans_fast._columns.description import Description
from kmeans_fast._core.metrics import Metric

# The farthest row that a fit kept lies exactly on the cut-off, and rounding must not push it out.
CUTOFF_SLACK = 1e-12


class Recipe(NamedTuple):
    """A row's features are filled in, then scaled, and then compared with each centre."""

    description: Description
    fill: np.ndarray | None
    metric: Metric  # This holds the scaling too.
    centres: np.ndarray  # They are float64 and scaled, and under the cosine they have length 1.
    cutoff: float
    prices: np.ndarray | None  # A row takes the centre with the least cost plus price.
    single: bool  # If so, the model was fitted on float32.


def recipe_of(
    description: Description,
    fill: np.ndarray | None,
    metric: Metric,
    centres: np.ndarray,
    cutoff: float,
    prices: np.ndarray | None,
) -> Recipe:
    measured = centres.astype(np.float64)
    if metric.scaling:
        measured = metric.scaling.apply(measured)
    if metric.cosine:
        measured /= np.linalg.norm(measured, axis=1, keepdims=True)
    single = centres.dtype == np.float32
    return Recipe(description, fill, metric, measured, cutoff * (1 + CUTOFF_SLACK), prices, single)
