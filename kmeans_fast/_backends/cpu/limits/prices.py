"""Labels rows by the prices that a fit under size limits has found."""

from __future__ import annotations

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.partition import CpuPartition
from kmeans_fast._backends.cpu.paths import Path
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.limits import refuse_limits
from kmeans_fast._core.metrics import Metric
from kmeans_fast._core.seam import Source

# Halving a gap this many times leaves less than float64 can tell.
HALVINGS = 60


def require_in_memory(rows: Source) -> None:
    """A fit under size limits moves single rows, so it needs them all at hand."""
    if type(rows) is not Rows or rows.options.budget is not None:
        refuse_limits(
            "a GPU, Dask, Zarr or HDF5, or with a max_memory that X does not fit",
            " Pass an array in memory, with device='cpu'.",
        )


class Given(Path):
    """The labels come from elsewhere."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels = labels

    def assign(self, with_costs: bool) -> None:
        self.ledger.follow(self._labels)


def priced_labels(rows: Rows, centres: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """Returns the centre where each row's cost plus the price is least."""
    if type(rows) is not Rows:
        raise ValueError("A model with center_prices_ cannot label on the GPU. Pass device='cpu'.")
    in_kernel_units, random_ties = prices / rows.metric.cost(1.0), rows.options.random_ties
    return _kernels.priced_labels(rows.matrix, rows.load(centres), in_kernel_units, random_ties)


def labelled_centres(rows: Rows, centres: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Returns labels and the distances to their centres, in the form of `nearest_centres`."""
    distances = rows.as_distances(rows.matrix.distances(rows.load(centres), labels))
    return {"indices": labels[:, None], "distances": distances.astype(rows.dtype)[:, None]}


def priced_centres(rows: Rows, centres: np.ndarray, prices: np.ndarray) -> dict[str, np.ndarray]:
    return labelled_centres(rows, centres, priced_labels(rows, centres, prices))


def priced_inertia(rows: Rows, centres: np.ndarray, prices: np.ndarray) -> float:
    """The prices decide the labels, but are no part of the inertia."""
    path = Given(priced_labels(rows, centres, prices))
    return CpuPartition(rows.prepared("cost"), centres, path=path).inertia()


def priced_borders(
    low: np.ndarray, high: np.ndarray, dearer: np.ndarray, metric: Metric
) -> np.ndarray:
    """Finds where pairs of centres in one column tie, when each higher one is so much dearer."""
    below, above = low, high
    for _ in range(HALVINGS):
        middle = below / 2 + above / 2
        to_low, to_high = (np.abs((middle - c) / metric.scale) ** metric.p for c in (low, high))
        lower = to_low <= to_high + dearer
        below, above = np.where(lower, middle, below), np.where(lower, above, middle)
    return below
