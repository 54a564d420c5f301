"""Starts a fit in the way that `init` names."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.rows import Rows
from .._core.seam import Clustering, Source
from .._input import as_centres
from .._progress import Progress
from .._shards.sample import sample_of_shards
from .._sources import partition_of
from .auto import default_start
from .classical import greedy_rows, inlier_weights, random_rows


def start(
    rows: Source,
    k: int,
    init: Any,
    rng: np.random.Generator,
    progress: Progress,
) -> Clustering:
    """Rows that are not in memory are seeded from a sample that is."""
    if not isinstance(init, str):
        return partition_of(rows, given_centres(rows, k, init, rng))
    held = rows if isinstance(rows, Rows) else sample_of_shards(rows, k, rng)
    if init == "random":
        centres = held.take(random_rows(held, k, rng, inlier_weights(held, k, rng)))
    elif init == "k-means++":
        centres = held.take(greedy_rows(held, k, rng, on_step=progress.step))
    else:
        # Costs may overflow or underflow. The moves then stop, and Lloyd finishes what there is.
        with np.errstate(all="ignore"):
            return default_start(rows, held, k, rng, progress)
    del held
    return partition_of(rows, centres)


def given_centres(rows: Source, k: int, init: Any, rng: np.random.Generator) -> np.ndarray:
    if callable(init):  # It gets rows that it cannot change.
        X = rows.array
        if isinstance(X, np.ndarray):
            X = np.broadcast_to(X, X.shape)
        elif isinstance(rows, Rows):
            X = X.copy()
        init = init(X, k, random_state=np.random.RandomState(rng.integers(2**32)))
    centres = as_centres(init, "init", rows.dtype)
    for size, wanted, what in zip(
        centres.shape, (k, rows.d), ("clusters", "features of the data"), strict=True
    ):
        if size != wanted:
            raise ValueError(
                f"init: The shape of the initial centers {centres.shape} does not match "
                f"the number of {what} {wanted}."
            )
    return rows.metric.as_centres(centres, "init")
