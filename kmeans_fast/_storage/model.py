"""Reads and writes saved models. docs/batch-jobs.md describes the format."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from kmeans_fast._columns.description import Description

from .archive import Arrays, reading_archive, write_archive
from .atomic import Path

KIND, VERSION = "kmeans_fast model", 2
# A reader of format 1 refuses any other parameter, so the later ones have a field of their own.
FIRST_PARAMS = {
    "n_clusters", "init", "n_init", "max_iter", "tol", "metric", "p", "center", "trim",
    "standardize", "tie_break", "random_state", "n_threads", "max_memory", "verbose",
}  # fmt: skip

Model = TypeVar("Model")

# Each fitted array, named without its underscore, has a shape in k clusters and d columns, a kind
# of dtype, and a least value.
ARRAYS: dict[str, tuple[str, str, float]] = {
    "cluster_centers": ("kd", "f", -math.inf),
    "center_prices": ("k", "f", -math.inf),
    "cluster_sizes": ("k", "i", 0),
    "cluster_weights": ("k", "f", 0),
    "overall_mean": ("d", "f", -math.inf),
    "mean": ("d", "f", -math.inf),
    "scale": ("d", "f", 1e-300),
    "fill_values": ("d", "f", -math.inf),
    "center_shifts": ("k", "f", 0),
    "reseeded": ("k", "b", 0),
    "stream_state": ("2k", "f", 0),
    "log_centers": ("kd", "f", -math.inf),
    "sphere_centers": ("k3", "f", -2),
    "sphere_mean": ("3", "f", -2),
    "category_shares": ("kd", "f", 0),
}
SCALARS: dict[str, type] = {
    "inertia": float,
    "mean_cost": float,
    "n_iter": int,
    "n_steps": int,
    "stop_reason": str,
}


def write_model(path: Path, params: dict[str, Any], fitted: dict[str, Any]) -> None:
    """Saves a model. `params` must have JSON's types, except that `init` may be an array."""
    write_archive(path, KIND, _least_version(fitted), *packed(params, fitted))


def packed(params: dict[str, Any], fitted: dict[str, Any]) -> tuple[dict[str, Any], Arrays]:
    """Returns a model's header and arrays."""
    arrays = {name: np.asarray(fitted[f"{name}_"]) for name in ARRAYS if f"{name}_" in fitted}
    for name, array in arrays.items():
        if ARRAYS[name][1] == "f" and array.dtype.char not in "fd":
            arrays[name] = array.astype(np.float64)
    _require_valid(arrays)
    if isinstance(params["init"], np.ndarray):
        arrays["init"], params = params["init"], params | {"init": None}
    cutoff, names = fitted.get("cutoff_", math.inf), fitted.get("feature_names_in_")
    names = None if names is None else list(names)
    fields = {
        name: kind(fitted[f"{name}_"]) for name, kind in SCALARS.items() if f"{name}_" in fitted
    }
    fields["later_params"] = {name: params[name] for name in params if name not in FIRST_PARAMS}
    params = {name: value for name, value in params.items() if name in FIRST_PARAMS}
    if description := fitted.get("columns_"):
        fields["description"], names = description.to_json(), description.names
    fields |= {"params": params, "columns": names, "cutoff": None if cutoff == math.inf else cutoff}
    return fields, arrays


def _least_version(fitted: dict[str, Any]) -> int:
    """A file has format 1 if a reader of that format would predict the same from it."""
    plain = "columns_" not in fitted or fitted["columns_"].plain
    return 1 if plain and not {"center_prices_", "sphere_centers_"} & fitted.keys() else 2


def shape_of(name: str, k: int, d: int) -> tuple[int, ...]:
    return tuple({"k": k, "d": d, "2": 2, "3": 3}[axis] for axis in ARRAYS[name][0])


def _require_valid(arrays: dict[str, np.ndarray]) -> None:
    k, d = arrays["cluster_centers"].shape
    for name, array in arrays.items():
        _, kind, least = ARRAYS[name]
        if array.shape != shape_of(name, k, d) or array.dtype.kind != kind:
            raise ValueError(f"{name} has shape {array.shape} and dtype {array.dtype}")
        if not (math.isfinite(array.max()) and -math.inf < array.min() >= least):
            raise ValueError(f"{name} holds a value that is out of range")
    if ("mean" in arrays) != ("scale" in arrays):
        raise ValueError("it has half of a scaling")


def read_model(path: Path, build: Callable[[dict[str, Any], dict[str, Any]], Model]) -> Model:
    """Returns `build(params, fitted)`. An error in `build` is reported as damage to the file."""
    with reading_archive(path, KIND, VERSION) as (header, arrays):
        return build(*unpacked(header, arrays))


def unpacked(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], dict[str, Any]]:
    """Checks a model's header and arrays, and returns its parameters and fitted attributes."""
    params = header["params"] | header.get("later_params", {})
    if params["init"] is None:
        params["init"] = arrays.pop("init")
    _require_valid(arrays)
    fitted: dict[str, Any] = {f"{name}_": array for name, array in arrays.items()}
    for name, kind in SCALARS.items():
        if name in header:
            value = header[name]
            if type(value) is not kind or not (kind is str or header[name] >= 0):
                raise ValueError(f"{name} is {value!r}")
            fitted[f"{name}_"] = value
    fitted["cutoff_"] = math.inf if header["cutoff"] is None else float(header["cutoff"])
    if not fitted["cutoff_"] >= 0:
        raise ValueError("its cut-off is out of range")
    width, logs = arrays["cluster_centers"].shape[1], False
    if "description" in header:
        fitted["columns_"] = description = Description.from_json(header["description"])
        if description.width != width or description.names != header["columns"]:
            raise ValueError("its description does not match its column names and centres")
        width, logs = len(description.columns), bool(description.logs)
    if logs != ("log_centers" in arrays):
        raise ValueError("its logarithms do not match its centres")
    if (names := header["columns"]) is not None:
        if not isinstance(names, list) or [type(name) for name in names] != [str] * width:
            raise ValueError("its column names do not match its centres")
        fitted["feature_names_in_"] = np.array(names, dtype=object)
    return params, fitted
