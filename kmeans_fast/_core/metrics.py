"""A metric is a distance, and a rule for the centre."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from . import checks
from .errors import ParameterError

# This is the Earth's mean radius in kilometres.
EARTH_RADIUS = 6371.0088


def is_sparse(array: Any) -> bool:
    """The array must already have been checked, which leaves sparse ones in CSR form."""
    return hasattr(array, "indptr")


class Scaling(NamedTuple):
    """Distances see a value x as (x - mean) / scale. Centres stay in the input's units."""

    mean: np.ndarray
    scale: np.ndarray

    def apply(self, rows: Any) -> Any:
        """Sparse rows are only stretched, as the kernels do."""
        if is_sparse(rows):
            return rows.multiply(1 / self.scale).tocsr()
        return (rows - self.mean) * (1 / self.scale)

    def undo(self, rows: np.ndarray) -> np.ndarray:
        return rows * self.scale + self.mean


class Metric(NamedTuple):
    """The kernels measure a p-norm. Cosine is half the squared 2-norm between unit rows.

    Haversine is the cosine between places on the unit sphere, with its results in kilometres.
    """

    name: str = "euclidean"
    p: float = 2.0
    plain_mean: bool = False  # If so, centres are arithmetic means, whatever the distance.
    scaling: Scaling | None = None

    @property
    def cosine(self) -> bool:
        """Says whether only the directions of rows count."""
        return self.name in ("cosine", "haversine")

    @property
    def haversine(self) -> bool:
        return self.name == "haversine"

    @property
    def averages(self) -> bool:
        """Says whether a centre is a mean of any kind."""
        return self.p == 2 or self.plain_mean

    @property
    def measures_other_values(self) -> bool:
        """Says whether centres are made from the rows as given, but distances from changed ones."""
        return self.plain_mean if self.cosine else self.scaling is not None

    @property
    def unit_centres(self) -> bool:
        return self.cosine and not self.plain_mean and self.scaling is None

    @property
    def scale(self) -> Any:
        return 1 if self.scaling is None else self.scaling.scale

    @property
    def origin(self) -> Any:
        """Under the cosine, this is the one point without a direction."""
        return 0.0 if self.scaling is None else self.scaling.mean

    def require_sparse_support(self) -> None:
        if self.p != 2:
            raise ValueError(
                f"metric={self.name!r} needs dense X. Sparse X works with 'euclidean' and 'cosine'."
            )
        if self.cosine and self.scaling is not None:
            raise ValueError(
                "standardize=True with metric='cosine' needs dense X: centring fills in the zeros."
            )

    def place(self, centres: np.ndarray, compute: Callable[[np.ndarray], object]) -> None:
        """Lets a kernel overwrite some centres. One that would have no direction stays."""
        if not self.cosine or self.unit_centres:
            compute(centres)
            return
        found = np.full(centres.shape, np.nan)
        compute(found)
        if self.scaling is not None and not self.plain_mean:
            found = self.scaling.undo(found)
        found = found.astype(centres.dtype)
        moved = ~np.isnan(found[:, 0]) & (found != self.origin).any(axis=1)
        centres[moved] = found[moved]

    def cost(self, kernel_cost: Any) -> Any:
        if self.haversine:  # This is the squared chord.
            return kernel_cost * EARTH_RADIUS**2
        return kernel_cost / 2 if self.cosine else kernel_cost

    def distances(self, norms: np.ndarray) -> np.ndarray:
        """Converts the kernels' distances in place."""
        if self.haversine:
            norms /= 2
            np.arcsin(norms.clip(max=1, out=norms), out=norms)
            norms *= 2 * EARTH_RADIUS
        elif self.cosine:
            norms *= norms
            norms /= 2
        return norms

    def norms(self, distances: Any) -> Any:
        """Undoes `distances`, but not in place."""
        if self.haversine:
            return 2 * np.sin(np.minimum(distances / (2 * EARTH_RADIUS), np.pi / 2))
        return np.sqrt(2 * distances) if self.cosine else distances

    def resolution(self, dtype: np.dtype) -> float:
        """A row this near a centre lies on it, because scaling to length 1 rounds both."""
        return 4 * float(np.finfo(dtype).eps) if self.cosine else 0.0

    def between(self, a: np.ndarray, b: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Moves each centre of a its share of the way to b's, unless the result is no centre."""
        points = b - a
        points *= shares.astype(a.dtype)[:, None]
        points += a
        if self.unit_centres:
            points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
        lost = ~np.isfinite(points.sum(axis=1))
        if self.cosine:
            lost |= (points == self.origin).all(axis=1)
        points[lost] = a[lost]
        return points

    def as_centres(self, rows: np.ndarray, name: str) -> np.ndarray:
        """Makes rows into centres, in place."""
        if not self.cosine:
            return rows
        directed = (rows != self.origin).any(axis=1)
        if not directed.all():
            what = "is all zero" if self.scaling is None else "equals the columns' mean"
            raise ValueError(f"{name} {what} at row {directed.argmin()}, so it has no direction")
        if self.unit_centres:
            largest = np.maximum(rows.max(axis=1), -rows.min(axis=1))
            rows /= largest[:, None]
            rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))[:, None]
        return rows


EUCLIDEAN = Metric()
POWERS = {"euclidean": 2.0, "manhattan": 1.0, "minkowski": 2.0, "cosine": 2.0, "haversine": 2.0}


def refuse_on_sphere(other: str) -> NoReturn:
    raise ParameterError(f"metric='haversine' is not supported with {other}.")


def metric_named(name: Any, p: Any, center: Any = "auto") -> Metric:
    power = POWERS[checks.choice("metric", name, *POWERS)]
    if p is not None:
        if name != "minkowski":
            raise ParameterError(
                f"The 'p' parameter must be None unless metric='minkowski'. Got {p!r}."
            )
        power = checks.real("p", p, 1)
    plain_mean = checks.choice("center", center, "auto", "mean") == "mean"
    if plain_mean and name == "haversine":
        refuse_on_sphere("center='mean'")
    return Metric(name, power, plain_mean and (power != 2 or name == "cosine"))
