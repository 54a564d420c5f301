"""Turns what users pass into matrices, centres and weights, without copying where possible."""

import numbers
from typing import Any

import numpy as np

from kmeans_fast._core.metrics import is_sparse

from .libraries import STORED, library_of
from .sparse import as_csr
from .values import MAX_COLUMNS, as_numbers, is_bfloat16, require_finite_values, require_real

# Beside its caches, a fit in memory may take this many bytes for each row, and this many more.
BYTES_A_ROW, FIXED_BYTES = 48, 64 * 2**20


def as_matrix(data: Any, name: str = "X", sparse: bool = True) -> Any:
    """Returns a non-empty 2-D array, or CSR if `sparse` allows, of a real dtype.

    The kernels find NaN and infinity as they read.
    """
    if type(data) is np.ndarray and data.dtype.char in "fd":
        array = data
    elif sparse and library_of(data) == "scipy":
        array = as_csr(data, name)
    else:
        array = as_numbers(data, name, for_kernels=name == "X")
    require_matrix(array, name)
    return array


def require_matrix(array: Any, name: str = "X") -> None:
    """Checks the shape and dtype of an array of any library."""
    if not hasattr(array, "dtype"):
        kind = type(array).__name__
        raise ValueError(f"{name} is a {kind}; pass one of its arrays, as {name}['name']")
    require_real(array.dtype, name)
    if array.ndim == 1:
        raise ValueError(
            f"{name} must be 2-D, but has shape {array.shape}. Reshape your data with "
            f"{name}.reshape(-1, 1) for one column, or {name}.reshape(1, -1) for one row."
        )
    if array.ndim != 2:
        raise ValueError(f"{name} must be 2-D, rows by columns, but has shape {array.shape}")
    if 0 in array.shape:
        lacking = "feature" if array.shape[0] else "sample"
        raise ValueError(
            f"{name} has 0 {lacking}(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    if array.shape[1] > MAX_COLUMNS:
        raise ValueError(f"{name} has {array.shape[1]:,} columns; the limit is {MAX_COLUMNS:,}")


def with_two_axes(data: Any) -> Any:
    """Returns X with a 2-D `shape`. It is converted only if it has no such shape."""
    if len(getattr(data, "shape", ())) == 2:
        return data
    if library_of(data) in STORED:
        require_matrix(data)
    return as_matrix(data)


def promised_bytes(array: Any) -> int:
    """Returns the most working memory that a matrix in memory may need."""
    n, d = array.shape
    values = 2 * array.nnz if is_sparse(array) else n * d
    return values * max(array.dtype.itemsize, 4) // 2 + BYTES_A_ROW * n + FIXED_BYTES


def result_dtype(array: np.ndarray) -> np.dtype:
    single = array.dtype.char == "f" or is_bfloat16(array.dtype)
    return np.dtype(np.float32 if single else np.float64)


def as_centres(data: Any, name: str, dtype: np.dtype | None = None) -> np.ndarray:
    """Returns a checked copy of some centres."""
    array = as_matrix(data, name, sparse=False)
    with np.errstate(over="ignore"):
        centres = np.array(array, dtype or result_dtype(array), order="C")
    if not np.isfinite(centres).all():
        require_finite_values(centres, name)
    return centres


def one_a_row(data: Any, n: int, name: str) -> Any:
    """Returns an array of n entries. A stored one stays where it is, if its size is known."""
    stays = library_of(data) in STORED and isinstance(getattr(data, "size", 0), numbers.Integral)
    array = data if stays else as_numbers(data, name)
    if array.ndim == 0:
        array = np.broadcast_to(array, n)
    if array.shape != (n,):
        raise ValueError(f"{name}.shape == {array.shape}, expected {(n,)}: one for each row")
    return array


def as_weights(data: Any, n: int, first_row: int | None = None) -> np.ndarray | None:
    """Returns contiguous float64 weights for n rows. Pass `first_row` if they are only a part."""
    if data is None:
        return None
    weights = one_a_row(as_numbers(data, "sample_weight"), n, "sample_weight")
    weights = np.require(weights, np.float64, ["C", "A"])
    largest = float(weights.max())
    if not (weights.min() >= 0 and largest < np.inf):
        row = int(np.argmin((weights >= 0) & (weights < np.inf)))
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} at row "
            f"{row + (first_row or 0)}"
        )
    if first_row is None:
        require_usable_weights(largest, n)
    return weights


def require_usable_weights(largest: float, n: int) -> None:
    if largest == 0:
        raise ValueError("sample_weight must contain at least one non-zero weight")
    if largest * n == np.inf:
        raise ValueError("sample_weight is too large to sum in float64; scale it down")
