"""Starts a fit in the way that `init` names."""

from __future__ import annotations

from typing import Any

import numpy as np

from kmeans_fast._core.progress import Progress
from kmeans_fast._core.seam import Partition, Prepared
from kmeans_fast._input import as_centres

from .auto import default_start
from .classical import greedy_rows, inlier_weights, random_rows
from .optimum import has_optimum, optimal_start


def start(
    rows: Prepared,
    k: int,
    init: Any,
    effort: str,
    rng: np.random.Generator,
    progress: Progress,
) -> Partition:
    if not isinstance(init, str):
        return rows.partition(given_centres(rows, k, init, rng))
    at_hand = rows.to_start_from(k, rng)
    if init == "random":
        centres = at_hand.take(random_rows(at_hand, k, rng, inlier_weights(at_hand, k, rng)))
    elif init == "k-means++":
        centres = at_hand.take(greedy_rows(at_hand, k, rng, on_step=progress.step))
    elif has_optimum(rows):
        return optimal_start(rows, at_hand, k, effort)
    else:
        # Costs may overflow or underflow. The moves then stop, and Lloyd finishes what there is.
        with np.errstate(all="ignore"):
            return default_start(rows, at_hand, k, effort, rng, progress)
    del at_hand
    return rows.partition(centres)


def given_centres(rows: Prepared, k: int, init: Any, rng: np.random.Generator) -> np.ndarray:
    if callable(init):  # It gets rows that it cannot change.
        X = rows.array
        if isinstance(X, np.ndarray):
            X = np.broadcast_to(X, X.shape)
        elif hasattr(X, "copy"):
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
