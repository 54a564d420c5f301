"""Turns what users pass into arrays that the kernels read, without copying where possible."""

from __future__ import annotations

import copy
import mmap
import numbers
from typing import Any

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._core.metrics import is_sparse

# Screens' error bounds hold up to here.
MAX_COLUMNS = 2**22
# What rows in memory may take beside their caches, and the fixed part of the promise.
BYTES_A_ROW, FIXED_BYTES = 48, 64 * 2**20
# Arrays of these libraries are not in memory, and are read in parts.
STORED = {"zarr", "h5py", "dask"}
LIBRARIES = {
    "numpy",
    "pandas",
    "polars",
    "pyarrow",
    "torch",
    "cupy",
    "scipy",
    "distributed",
} | STORED
# NumPy's `dtype.isbuiltin` has this value for a type that another package adds, such as bfloat16.
ADDED_DTYPE = 2


def library_of(data: Any) -> str:
    """The package that defines data's type or a base of it, found without importing any."""
    for kind in type(data).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in LIBRARIES:
            return package
    return ""


def is_on_gpu(data: Any) -> bool:
    """Whether it is a CuPy array or a CUDA tensor."""
    return type(data) is not np.ndarray and (
        (library := library_of(data)) == "cupy" or (library == "torch" and data.is_cuda)
    )


def with_header(data: Any) -> Any:
    """A frame with data's columns that Narwhals and scikit-learn both know, or else data itself."""
    library = library_of(data) if hasattr(data, "columns") else ""
    if library == "dask":
        from dask.dataframe.dispatch import make_meta

        return make_meta(data)
    return data.schema.empty_table() if library == "pyarrow" else data


def column_names(data: Any) -> np.ndarray | None:
    """A data frame's column names, if all are strings."""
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


def _refuse_column(name: str, column: Any, dtype: Any) -> ValueError:
    return ValueError(f"{name} must hold real numbers, but column {column!r} holds {dtype}")


def _from_pandas(frame: Any, name: str) -> np.ndarray:
    dtypes = frame.dtypes
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        return frame.to_numpy()
    for column, dtype in dtypes.items():
        # Objects and Arrow's decimals are converted one value at a time.
        objects = dtype.kind == "O" and issubclass(dtype.type, np.object_ | numbers.Number)
        if dtype.kind not in "biuf" and not objects:
            raise _refuse_column(name, column, dtype)
    numeric = all(dtype.kind != "O" for dtype in dtypes)
    return frame.to_numpy(np.float64 if numeric else object, na_value=np.nan)


def _from_polars(frame: Any, name: str) -> np.ndarray:
    for column, dtype in frame.collect_schema().items():
        if not dtype.is_numeric() and dtype.to_python() is not bool:
            raise _refuse_column(name, column, dtype)
    return np.asarray(frame)


def _from_torch(tensor: Any) -> np.ndarray:
    lacks_numpy_dtype = str(tensor.dtype) == "torch.bfloat16"
    return (tensor.float() if lacks_numpy_dtype else tensor).detach().cpu().numpy()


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


def as_numbers(data: Any, name: str) -> np.ndarray:
    """An array of any shape and of a real dtype."""
    library, original = library_of(data), data
    if library == "dask":
        return as_numbers(data.compute(), name)
    if library == "pandas" and hasattr(data, "columns"):
        data = _from_pandas(data, name)
    elif library == "polars" and hasattr(data, "columns"):
        data = _from_polars(data, name)
    elif library == "torch":
        data = _from_torch(data)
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
        return array.astype(np.float32)
    _require_real(array.dtype, name)
    return array


def _require_real(dtype: np.dtype, name: str) -> None:
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its dtype is {dtype}")


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def _is_canonical(matrix: Any) -> bool:
    """As the kernels read it. The answer that a matrix remembers may be stale."""
    (n, d), starts, columns = matrix.shape, matrix.indptr, matrix.indices
    return (
        n > 0
        and d <= MAX_COLUMNS
        and (starts.shape, columns.shape) == ((n + 1,), (matrix.data.size,))
        and matrix.data.ndim == 1
        and all(
            a.dtype == np.int32 and a.flags.c_contiguous and a.flags.aligned
            for a in (starts, columns)
        )
        and _kernels.is_canonical(starts, columns, d)
    )


def _from_sparse(data: Any, name: str) -> Any:
    """A canonical `csr_array`, sharing the input's arrays where it already is."""
    import scipy.sparse

    if data.ndim != 2:
        return data
    _require_real(data.dtype, name)
    if data.format != "csr":
        return _from_sparse(data.tocsr(), name)
    if (canonical := _is_canonical(data)) and type(data) is scipy.sparse.csr_array:
        matrix = copy.copy(data)
    else:
        matrix = scipy.sparse.csr_array((data.data, data.indices, data.indptr), data.shape)
    if canonical:
        matrix.has_canonical_format = True
        return matrix
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from None
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if data.shape[1] <= MAX_COLUMNS and matrix.nnz < 2**31:
        matrix.indices = matrix.indices.astype(np.int32, copy=False)
        matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix


def as_matrix(data: Any, name: str = "X", sparse: bool = True) -> Any:
    """A non-empty 2-D array, or CSR if `sparse` allows, of a real dtype.

    The kernels find NaN and infinity as they read.
    """
    if type(data) is np.ndarray and data.dtype.char in "fd":
        array = data
    elif sparse and library_of(data) == "scipy":
        array = _from_sparse(data, name)
    else:
        array = as_numbers(data, name)
    require_matrix(array, name)
    return array


def require_matrix(array: Any, name: str = "X") -> None:
    """Checks the shape and dtype of an array of any library."""
    if not hasattr(array, "dtype"):
        kind = type(array).__name__
        raise ValueError(f"{name} is a {kind}; pass one of its arrays, as {name}['name']")
    _require_real(array.dtype, name)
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
    """X in a form whose `shape` gives its width. It is converted only if it has no such shape."""
    if len(getattr(data, "shape", ())) == 2:
        return data
    if library_of(data) in STORED:
        require_matrix(data)
    return as_matrix(data)


def promised_bytes(array: Any) -> int:
    """The most working memory that a matrix in memory may need."""
    n, d = array.shape
    values = 2 * array.nnz if is_sparse(array) else n * d
    return values * max(array.dtype.itemsize, 4) // 2 + BYTES_A_ROW * n + FIXED_BYTES


def result_dtype(array: np.ndarray) -> np.dtype:
    return np.dtype(np.float32 if array.dtype.char == "f" else np.float64)


def require_finite_values(
    array: Any, name: str, columns: Any = None, first_row: int = 0, allow_nan: bool = False
) -> None:
    """Refuse the first value of a matrix that is NaN or infinite in float64."""
    values = array.data[:, None] if is_sparse(array) else array
    step = max(1, 2**20 // values.shape[1])
    for start in range(0, len(values), step):
        with np.errstate(over="ignore"):
            part = as_numbers(values[start : start + step], name).astype(np.float64)
        for row, column in np.argwhere(np.isinf(part) if allow_nan else ~np.isfinite(part))[
            :1
        ].tolist():
            what, row = "NaN" if np.isnan(part[row, column]) else "infinity", start + row
            if is_sparse(array):
                row, column = np.searchsorted(array.indptr, row, "right") - 1, array.indices[row]
            raise ValueError(
                f"{name} contains {what} at {_place((first_row + row, column), columns)}"
            ) from None


class locating_bad_values:
    """Turns a kernel's report of NaN or infinity into an error that says where."""

    def __init__(
        self, array: Any, original: Any, allow_nan: bool = False, centres: np.ndarray | None = None
    ) -> None:
        self.array, self.original, self.allow_nan, self.centres = (
            array,
            original,
            allow_nan,
            centres,
        )

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is _kernels.NotFinite and library_of(self.array) in ("numpy", "scipy", "cupy"):
            allow_nan = self.allow_nan and not is_sparse(self.array)
            require_finite_values(self.array, "X", column_names(self.original), 0, allow_nan)
        if kind is _kernels.NotFinite and self.centres is not None:
            require_finite_values(self.centres, "cluster_centers_")


def as_centres(data: Any, name: str, dtype: np.dtype | None = None) -> np.ndarray:
    """A checked copy of some centres."""
    array = as_matrix(data, name, sparse=False)
    with np.errstate(over="ignore"):
        centres = np.array(array, dtype or result_dtype(array), order="C")
    if not np.isfinite(centres).all():
        require_finite_values(centres, name)
    return centres


def one_a_row(data: Any, n: int, name: str) -> Any:
    """An array of n entries. One that is not in memory stays where it is, if its size is known."""
    stays = library_of(data) in STORED and isinstance(getattr(data, "size", 0), numbers.Integral)
    array = data if stays else as_numbers(data, name)
    if array.ndim == 0:
        array = np.broadcast_to(array, n)
    if array.shape != (n,):
        raise ValueError(f"{name}.shape == {array.shape}, expected {(n,)}: one for each row")
    return array


def as_weights(data: Any, n: int, first_row: int | None = None) -> np.ndarray | None:
    """Contiguous float64 weights for n rows. `first_row` says that they are part of more."""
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
