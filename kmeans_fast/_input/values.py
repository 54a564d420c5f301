"""Converts values to real numbers, and says where the first bad one is."""

import importlib.util
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._core.metrics import is_sparse

from .libraries import column_names, library_of

# The screens' error bounds hold for up to this many columns.
MAX_COLUMNS = 2**22
# NumPy's `dtype.isbuiltin` has this value for a type that another package adds, such as bfloat16.
ADDED_DTYPE = 2


def _column_error(name: str, column: Any, dtype: Any) -> ValueError:
    return ValueError(f"{name} must hold real numbers, but column {column!r} holds {dtype}")


def _from_pandas(frame: Any, name: str) -> np.ndarray:
    dtypes = frame.dtypes
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        return frame.to_numpy()
    for column, dtype in dtypes.items():
        # Objects and Arrow's decimals are converted one value at a time.
        objects = dtype.kind == "O" and issubclass(dtype.type, np.object_ | numbers.Number)
        if dtype.kind not in "biuf" and not objects:
            raise _column_error(name, column, dtype)
    numeric = all(dtype.kind != "O" for dtype in dtypes)
    return frame.to_numpy(np.float64 if numeric else object, na_value=np.nan)


def _from_polars(frame: Any, name: str) -> np.ndarray:
    for column, dtype in frame.collect_schema().items():
        if not dtype.is_numeric() and dtype.to_python() is not bool:
            raise _column_error(name, column, dtype)
    return np.asarray(frame)


def _from_torch(tensor: Any) -> np.ndarray:
    """NumPy can view bfloat16 values only as the type that the package ml_dtypes adds."""
    if str(tensor.dtype) != "torch.bfloat16":
        return tensor.numpy()
    if not importlib.util.find_spec("ml_dtypes"):
        return tensor.float().numpy()
    import ml_dtypes
    import torch

    return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.kind == "V" and dtype.name == "bfloat16"


def _place(index: tuple[int, ...], columns: Any = None) -> str:
    if len(index) != 2:
        return f"row {index[0] if index else 0}"
    row, column = index
    return f"row {row}, column {column}" + ("" if columns is None else f" ({columns[column]!r})")


def _from_objects(array: np.ndarray, name: str, original: Any) -> np.ndarray:
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        for index, value in np.ndenumerate(array):
            try:
                float(np.nan if value is None else value)
            except (TypeError, ValueError, OverflowError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                place = _place(index, column_names(original))
                raise kind(f"{name} has no number at {place}: {error}") from None
        raise


def as_numbers(data: Any, name: str, for_kernels: bool = False) -> np.ndarray:
    """Converts data to a NumPy array of any shape and of a real dtype.

    The kernels can read bfloat16, which otherwise becomes float32.
    """
    library, original = library_of(data), data
    if library == "dask":
        return as_numbers(data.compute(), name, for_kernels)
    if library == "pandas" and hasattr(data, "columns"):
        data = _from_pandas(data, name)
    elif library == "polars" and hasattr(data, "columns"):
        data = _from_polars(data, name)
    elif library == "torch":
        data = _from_torch(data.detach().cpu())
    elif library == "cupy":
        data = data.get()
    elif library == "scipy":
        data = data.toarray()
    elif library == "numpy" and np.any(getattr(data, "mask", False)):
        first = np.unravel_index(np.argmax(data.mask), data.shape)
        raise ValueError(f"{name} has a masked value at {_place(tuple(map(int, first)))}")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None
    if array.dtype.kind == "O":
        return _from_objects(array, name, original)
    if array.dtype.isbuiltin == ADDED_DTYPE and np.can_cast(array.dtype, np.float32):
        return array if for_kernels and is_bfloat16(array.dtype) else array.astype(np.float32)
    require_real(array.dtype, name)
    return array


def require_real(dtype: np.dtype, name: str) -> None:
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if dtype.kind not in "biuf" and not is_bfloat16(dtype):
        raise ValueError(f"{name} must hold real numbers, but its dtype is {dtype}")


def require_finite_values(
    array: Any, name: str, columns: Any = None, first_row: int = 0, allow_nan: bool = False
) -> None:
    """Refuses the first value of a matrix that is NaN or infinite in float64."""
    values = array.data[:, None] if is_sparse(array) else array
    step = max(1, 2**20 // values.shape[1])
    for start in range(0, len(values), step):
        with np.errstate(over="ignore"):
            part = as_numbers(values[start : start + step], name).astype(np.float64)
        bad = np.isinf(part) if allow_nan else ~np.isfinite(part)
        if bad.any():
            row, column = np.argwhere(bad)[0].tolist()
            what, row = "NaN" if np.isnan(part[row, column]) else "infinity", start + row
            if is_sparse(array):
                row, column = np.searchsorted(array.indptr, row, "right") - 1, array.indices[row]
            place = _place((first_row + row, column), columns)
            fillable = what == "NaN" and name == "X" and columns is not None
            cure = '; kf.KMeans(missing="mean") fills such values in' * fillable
            raise ValueError(f"{name} contains {what} at {place}{cure}") from None


@dataclass
class locating_bad_values:
    """Turns a kernel's report of NaN or infinity into an error that says where."""

    array: Any
    original: Any
    allow_nan: bool = False
    centres: np.ndarray | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is _kernels.NotFinite and library_of(self.array) in ("numpy", "scipy", "cupy"):
            allow_nan = self.allow_nan and not is_sparse(self.array)
            require_finite_values(self.array, "X", column_names(self.original), 0, allow_nan)
        if kind is _kernels.NotFinite and self.centres is not None:
            require_finite_values(self.centres, "cluster_centers_")
