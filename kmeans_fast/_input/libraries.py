"""Recognises other libraries' arrays and data frames, without importing those libraries."""

import mmap
from typing import Any

import numpy as np

# Arrays of these libraries are not in memory, and are read in parts.
STORED = {"zarr", "h5py", "dask"}
IN_MEMORY = {"numpy", "pandas", "polars", "pyarrow", "torch", "cupy", "scipy"}
LIBRARIES = IN_MEMORY | STORED | {"distributed"}


def library_of(data: Any) -> str:
    """Returns the package that defines data's type or a base of it, without importing any."""
    for kind in type(data).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in LIBRARIES:
            return package
    return ""


def is_on_gpu(data: Any) -> bool:
    """Returns whether data is a CuPy array or a CUDA tensor."""
    return type(data) is not np.ndarray and (
        (library := library_of(data)) == "cupy" or (library == "torch" and data.is_cuda)
    )


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def with_header(data: Any) -> Any:
    """Returns data, or an empty frame with its columns if Narwhals or scikit-learn needs that."""
    library = library_of(data) if hasattr(data, "columns") else ""
    if library == "dask":
        from dask.dataframe.dispatch import make_meta

        return make_meta(data)
    return data.schema.empty_table() if library == "pyarrow" else data


def column_names(data: Any) -> np.ndarray | None:
    """Returns a data frame's column names, if all are strings."""
    if not hasattr(data, "columns"):
        return None
    import narwhals.stable.v2 as narwhals

    try:
        columns = narwhals.from_native(with_header(data), pass_through=True).columns
    except narwhals.exceptions.DuplicateError:  # Unlike Narwhals, pandas lets a name repeat.
        columns = data.columns
    named = all(isinstance(name, str) for name in columns)
    return np.array(list(columns), dtype=object) if named else None


def require_same_names(names: np.ndarray | None, fitted: np.ndarray | None) -> None:
    if names is None or fitted is None or np.array_equal(names, fitted):
        return
    problems = {
        "Missing": sorted(set(fitted) - set(names)),
        "Unseen at fit time": sorted(set(names) - set(fitted)),
    }
    if not any(problems.values()):
        moved = [got for got, wanted in zip(names, fitted, strict=False) if got != wanted]
        problems = {"Out of order": moved or list(names)}
    details = " ".join(f"{kind}: {found[:10]}." for kind, found in problems.items() if found)
    raise ValueError(f"X's columns must match those passed to fit. {details}")
