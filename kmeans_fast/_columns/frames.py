"""Reads the columns of pandas, Polars, Arrow and Dask data frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kmeans_fast._input import as_matrix, column_names, library_of, with_header

from .choices import Choices
from .choosing import HEAD_ROWS, Head
from .description import Description
from .encoding import BATCH_VALUES, BadCell, Encoder, categories_in, with_categories
from .learning import finish
from .spool import Spool

# A batch has at least this many rows, so that wide frames do not spend their time in Python.
LEAST_BATCH_ROWS = 4096


def frame_names(X: Any) -> list[str] | None:
    """Returns the column names, if X is a data frame that has strings for them."""
    known = library_of(X) in ("pandas", "polars", "pyarrow", "dask")
    return None if not known or (names := column_names(X)) is None else names.tolist()


def wrapped(X: Any) -> Any:
    """Returns a frame in memory behind Narwhals's interface."""
    import narwhals.stable.v2 as narwhals

    if library_of(X) == "pyarrow":
        import pyarrow as pa

        X = pa.table(X)  # It may be a record batch.
    if library_of(X) == "polars" and hasattr(X, "collect"):
        raise ValueError("X is a LazyFrame; pass X.collect()")
    return narwhals.from_native(X, eager_only=True)


def selected(X: Any, names: Sequence[str], asker: str) -> Any:
    """Returns a frame with just those columns, which shares X's memory."""
    present = frame_names(X) or []
    if present == list(names) and len(set(names)) == len(names):
        return X
    if lacking := sorted(set(names) - set(present)):
        raise ValueError(f"{asker} {lacking[:10]}, but X's columns are {present[:30]}")
    if len(set(present)) < len(present) and (twice := [n for n in names if present.count(n) > 1]):
        raise ValueError(f"X has several columns named {twice[0]!r}; rename them")
    return X[list(names)] if library_of(X) in ("pandas", "dask", "polars") else X.select(names)


def numeric_kinds(X: Any) -> list[str] | None:
    """Returns "number" or "boolean" for each column, or None if any is of another type."""
    header = with_header(X)
    if library_of(header) == "pandas" and all(dtype.kind in "biuf" for dtype in header.dtypes):
        return ["boolean" if dtype.kind == "b" else "number" for dtype in header.dtypes]
    if len(set(names := frame_names(X) or [])) < len(names):
        return None
    dtypes = wrapped(header).schema.dtypes()
    if all(dtype.is_numeric() or dtype.is_boolean() for dtype in dtypes):
        return ["number" if dtype.is_numeric() else "boolean" for dtype in dtypes]
    return None


def _cells(series: Any) -> Any:
    """Returns a Narwhals series as a NumPy array of numbers, or else as an Arrow array."""
    dtype, native = series.dtype, series.to_native()
    if dtype.is_integer() or dtype.is_float() or (dtype.is_boolean() and not series.null_count()):
        return series.to_numpy()
    native_type: Any = native.dtype if library_of(native) == "pandas" else None
    if str(native_type) == "object":
        from pandas.api.types import infer_dtype

        kind = infer_dtype(native)
        if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
            return native.to_numpy(np.float64, na_value=np.nan)
        if kind.startswith("mixed") and not np.ndim(native.dropna().iloc[0]):
            native = native.astype("string")
    elif str(native_type) == "category" and native_type.categories.dtype.kind == "O":
        native = native.cat.rename_categories(str)  # They may be the intervals of pandas.cut.
    try:
        import pyarrow as pa
    except ImportError as error:
        raise ImportError(
            f"Column {series.name!r} holds {dtype}, which needs kmeans_fast's `tables` extra.",
            name="pyarrow",
        ) from error
    try:
        cells = native  # Narwhals's own conversion would copy an Arrow column.
        if library_of(native) != "pyarrow":
            cells = native.to_arrow() if native_type is None else pa.array(native, from_pandas=True)
    except pa.ArrowException as error:
        raise ValueError(f"X's column {series.name!r} cannot be read: {error}") from None
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells.storage if isinstance(cells.type, pa.FixedShapeTensorType) else cells


def _batches(X: Any, size: int) -> Iterator[list[Any]]:
    columns = list(wrapped(X).iter_columns())
    for start in range(0, len(X), size):
        yield [_cells(column[start : start + size]) for column in columns]


def _first_rows(part: Any) -> Any:
    return part.head(HEAD_ROWS)


def head_of(X: Any) -> Head:
    names = frame_names(X) or []
    X = selected(X, names, "")
    if library_of(X) == "dask":
        parts = (part.compute() for part in X.map_partitions(_first_rows).partitions)
        X = next((part for part in parts if len(part)), with_header(X))
    as_matrix(np.broadcast_to(0.0, X.shape))  # This refuses a frame without rows.
    return Head("X", names, next(_batches(X, HEAD_ROWS)), names)


def _categories(X: Any) -> list[set[str]]:
    found: list[set[str]] = [set() for _ in range(X.shape[1])]
    for batch in _batches(X, BATCH_VALUES):
        for seen, cells in zip(found, batch, strict=True):
            # One batch with too many is enough for the refusal.
            seen |= categories_in(cells) if len(seen) < BATCH_VALUES // 100 else set()
    return found


def with_frame_categories(X: Any, description: Description, choices: Choices) -> Description:
    if not (names := [column.name for column, _ in description.of_kind("category")]):
        return description
    X = selected(X, names, "")
    if library_of(X) != "dask":
        return with_categories(description, [_categories(X)], choices, typed=True)
    from dask.base import compute
    from dask.delayed import delayed

    tasks = map(delayed(_categories, pure=False), X.to_delayed())
    return with_categories(description, compute(*tasks), choices, typed=True)


def _lies_in_one_buffer(X: Any) -> bool:
    column = wrapped(X).get_column((frame_names(X) or [])[0]).to_native()
    if library_of(column) == "polars":
        return column.n_chunks() == 1
    if library_of(column) == "pandas" and column.dtype != object:
        column = column.array.__arrow_array__()
    return library_of(column) == "pyarrow" and column.num_chunks == 1


def matrix_of(X: Any, encoder: Encoder, may_miss: bool, cap: int | None, in_place: bool) -> Any:
    """Returns the numbers of a frame in memory. They are a new array, unless `in_place` allows."""
    description, done = encoder.description, 0
    lone_vector = [column.kind for column in description.columns] == ["vector"]
    size = max(LEAST_BATCH_ROWS, BATCH_VALUES // description.width)
    try:
        if in_place and lone_vector and len(X) and _lies_in_one_buffer(X):
            return encoder.numbers(next(_batches(X, len(X))), may_miss)
        spool = Spool(encoder.dtype, len(X) * description.width, cap)
        for batch in _batches(X, size):
            spool.append(encoder.numbers(batch, may_miss))
            done += size
    except BadCell as bad:
        place = f"X, row {done + bad.index}, column {bad.column!r}"
        raise ValueError(f"{place}: {bad.problem}") from None
    return spool.finish().reshape(-1, description.width)


def lazy_matrix_of(
    X: Any, encoder: Encoder, may_miss: bool, final: Description | None, fill: np.ndarray | None
) -> Any:
    """Returns a Dask frame of numbers with X's index, with the logarithms of a `final` one."""
    import pandas as pd

    def numbers(part: Any) -> Any:
        matrix = matrix_of(part, encoder, may_miss, None, in_place=False)
        return pd.DataFrame(
            finish(matrix, final, fill) if final else matrix, part.index, copy=False
        )

    return X.map_partitions(numbers, meta=numbers(with_header(X)))
