"""Metrics: a distance and a rule for the centre."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import _parameters
from ._errors import ParameterError


class Metric(NamedTuple):
    """The kernels measure a p-norm. Cosine is half the squared 2-norm between unit rows."""

    name: str = "euclidean"
    p: float = 2.0
    plain_mean: bool = False  # whether centres are arithmetic means that minimise nothing

    @property
    def cosine(self) -> bool:
        return self.name == "cosine"

    @property
    def averages(self) -> bool:
        """Whether a centre is a mean of any kind."""
        return self.p == 2 or self.plain_mean

    def cost(self, kernel_cost: Any) -> Any:
        return kernel_cost / 2 if self.cosine else kernel_cost

    def distances(self, norms: np.ndarray) -> np.ndarray:
        """Converts the kernels' distances in place."""
        if self.cosine:
            norms *= norms
            norms /= 2
        return norms

    def norm(self, distance: float) -> float:
        return (2 * distance) ** 0.5 if self.cosine else distance

    def resolution(self, dtype: np.dtype) -> float:
        """A row this near a centre lies on it: scaling to length 1 rounds both."""
        return 4 * float(np.finfo(dtype).eps) if self.cosine else 0.0

    def between(self, a: np.ndarray, b: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Centres each a share of the way from a's to b's, or a's where that is no centre."""
        points = b - a
        points *= shares.astype(a.dtype)[:, None]
        points += a
        if self.cosine and not self.plain_mean:
            points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
        lost = ~np.isfinite(points.sum(axis=1))
        if self.cosine:
            lost |= ~points.any(axis=1)
        points[lost] = a[lost]
        return points

    def as_centres(self, rows: np.ndarray, name: str) -> np.ndarray:
        """Makes rows into centres, in place."""
        if not self.cosine:
            return rows
        largest = np.maximum(rows.max(axis=1), -rows.min(axis=1))
        if not largest.all():
            raise ValueError(
                f"{name} is all zero at row {largest.argmin()}, so it has no direction"
            )
        if not self.plain_mean:
            rows /= largest[:, None]
            rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))[:, None]
        return rows


EUCLIDEAN = Metric()
POWERS = {"euclidean": 2.0, "manhattan": 1.0, "minkowski": 2.0, "cosine": 2.0}


def metric_named(name: Any, p: Any, center: Any = "auto") -> Metric:
    power = POWERS[_parameters.choice("metric", name, *POWERS)]
    if p is not None:
        if name != "minkowski":
            raise ParameterError(
                f"The 'p' parameter must be None unless metric='minkowski'. Got {p!r}."
            )
        power = _parameters.real("p", p, 1)
    plain_mean = _parameters.choice("center", center, "auto", "mean") == "mean"
    return Metric(name, power, plain_mean and (power != 2 or name == "cosine"))
