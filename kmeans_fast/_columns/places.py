"""Turns latitudes and longitudes into points on the unit sphere, and back."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from kmeans_fast._input import (
    STORED,
    as_centres,
    as_matrix,
    as_numbers,
    is_on_gpu,
    library_of,
    require_matrix,
)

from .spool import Spool

# Longitudes may run from -180 to 180, or from 0 to 360.
BOUNDS = {"latitude": 90, "longitude": 360}
WORDS = {"lat", "latitude"}, {"lon", "long", "lng", "longitude"}
CHUNK_ROWS = 2**14


def latitude_place(names: Sequence[str]) -> int | None:
    """If the names are just those of a latitude and a longitude, returns which is the latitude.

    They may have other words, as pickup_lat and pickupLng do, but those must be the same.
    """
    if len(names) != 2:
        return None
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name) for name in names)
    words = [set(re.findall(r"[^\W\d_]+|\d+", name.casefold())) for name in spaced]
    for place in range(2):
        latitude, longitude = words[place], words[1 - place]
        named = latitude & WORDS[0] and longitude & WORDS[1]
        if named and latitude - WORDS[0] == longitude - WORDS[1]:
            return place
    return None


def require_latitude_first(names: Any) -> None:
    if names is not None and latitude_place(names) == 1:
        raise ValueError(
            "metric='haversine' takes the latitude first, but the longitude is first here. Pass "
            f"columns={[str(name) for name in names[::-1]]}."
        )


def on_sphere(X: Any, name: str = "X", cap: int | None = None) -> np.ndarray:
    """Checks rows of degrees, and returns their points. `cap` is the fit's `max_memory`.

    The points are float64, because float32 would place them only to half a metre.
    """
    if library_of(X) in ("dask", "scipy") or is_on_gpu(X):
        raise ValueError("metric='haversine' is not supported with sparse, Dask or GPU input.")
    X = X if library_of(X) in STORED else as_matrix(X, name)
    require_matrix(X, name)
    if X.shape[1] != 2:
        raise ValueError(
            f"metric='haversine' needs two columns, latitude and then longitude, but {name} has "
            f"{X.shape[1]}."
        )
    points = Spool(np.float64, 3 * X.shape[0], cap)
    for first in range(0, X.shape[0], CHUNK_ROWS):
        degrees = as_numbers(X[first : first + CHUNK_ROWS], name).astype(np.float64)
        _require_degrees(degrees, name, first)
        # Whole turns come off exactly, so that 180 and -180 are one place.
        degrees[:, 1] -= 360 * np.floor(degrees[:, 1] / 360 + 0.5)
        latitude, longitude = np.radians(degrees).T
        across = np.cos(latitude) * (np.abs(degrees[:, 0]) < 90)
        columns = across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)
        points.append(np.column_stack(columns))
    return points.finish().reshape(-1, 3)


def _require_degrees(degrees: np.ndarray, name: str, first_row: int) -> None:
    for column, (what, bound) in enumerate(BOUNDS.items()):
        if not (sound := np.abs(degrees[:, column]) <= bound).all():
            row = int(sound.argmin())
            value = "NaN" if np.isnan(degrees[row, column]) else f"{degrees[row, column]:g}"
            raise ValueError(
                f"{name} contains {value} at row {first_row + row}, column {column}, where "
                f"metric='haversine' needs a {what} from -{bound} to {bound} degrees."
            )


def in_degrees(points: np.ndarray) -> np.ndarray:
    """Returns the places in the directions of some points. The last axis has the coordinates."""
    x, y, z = points.T
    return np.degrees(np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], axis=-1))


def start_on_sphere(init: Any) -> Any:
    """Converts a fit's `init`. A callable still gets degrees, and gives them."""
    if callable(init):
        return lambda X, *args, **named: start_on_sphere(init(in_degrees(X), *args, **named))
    return init if isinstance(init, str) else on_sphere(as_centres(init, "init"), "init")
