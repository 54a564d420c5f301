"""Turns a table's columns into a matrix, in memory or in a temporary file."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from kmeans_fast._cli.data import Data
from kmeans_fast._cli.errors import DataError
from kmeans_fast._core.machine import memory_limit

from .array import ArrayTable
from .cells import AMBIGUOUS, NotANumber, as_floats, is_number, is_unicode, texts_of
from .columns import Selection, name_of
from .gaps import Gaps
from .spool import Spool
from .table import Batch, Table, overlapped
from .text import TextTable
from .totals import Totals

# Tables of these types alone are clustered in float32, which holds them exactly.
NARROW_TYPES = {pa.float16(), pa.float32(), pa.int8(), pa.int16(), pa.uint8(), pa.uint16()}


def _place(table: Table, batch: Batch, index: int, j: int) -> str:
    return f"{batch.file}, row {batch.rows[index]}, column {name_of(table, j)!r}"


def numbers_in(table: Table, batch: Batch, columns: list[int], may_miss: bool) -> np.ndarray:
    """Returns a batch of these columns as a column-major matrix. NaN marks what is missing."""
    X = np.empty((len(batch.rows), len(columns)), order="F")
    for j, cells, out in zip(columns, batch.columns, X.T, strict=True):
        try:
            out[:] = as_floats(cells, table.notation)
        except NotANumber as error:
            cell = texts_of(cells[error.index : error.index + 1])[0].strip()
            problem = "is not a number; correct it, or --exclude the column"
            if not is_unicode(cell):
                problem = "is not UTF-8; give --encoding, such as --encoding cp1252"
            elif AMBIGUOUS.fullmatch(cell):
                problem = (
                    "could have a decimal or a thousands mark; give --decimal , or --decimal ."
                )
            elif is_number(cell) and cell.isascii():
                mark = table.notation.decimal
                problem = f"is not a number with the decimal mark {mark!r}; see --decimal"
            raise DataError(
                f"{_place(table, batch, error.index, j)}: {cell[:60]!r} {problem}"
            ) from None
    bad = np.isinf(X) if may_miss else ~np.isfinite(X)
    if bad.any():
        index, at = np.argwhere(bad)[0]
        problem = "is missing; give --missing drop or --missing mean"
        problem = "is infinite" if np.isinf(X[index, at]) else problem
        raise DataError(f"{_place(table, batch, index, columns[at])}: the value {problem}")
    return X


def read_matrix(table: Table, selection: Selection, missing: str | None, cap: int | None) -> Data:
    used, columns, weighted = selection.used, selection.read, selection.weights is not None
    d = len(used)
    narrow = all(table.head[j].type in NARROW_TYPES for j in used)
    most = cap // 16 if cap else memory_limit() // 2
    rows = Spool(np.float32 if narrow else np.float64, table.expected_rows * d, most)
    weights = Spool(np.float64, table.expected_rows * weighted, most)
    sums, totals, footer = np.zeros(d), np.zeros(d), Totals(d)
    gaps = Gaps(table, columns)

    def convert(batch: Batch) -> np.ndarray:
        X = numbers_in(table, batch, columns, missing in ("drop", "mean"))
        if weighted and (bad := X[:, d] < 0 if missing == "drop" else ~(X[:, d] >= 0)).any():
            place = _place(table, batch, int(bad.argmax()), columns[d])
            raise DataError(f"{place}: a weight must be given, and not negative")
        return X

    def keep(X: np.ndarray) -> None:
        if isinstance(table, TextTable):
            footer.add(X[:, :d])
        if missing == "drop":
            X = X[~gaps.add(np.isnan(X))]
        elif missing == "mean":
            gaps.add(absent := np.isnan(X))
            w = X[:, d:] if weighted else 1
            sums[:] += np.nansum(X[:, :d] * w, axis=0)
            totals[:] += (~absent[:, :d] * w).sum(axis=0)
        if len(X):
            rows.append(X[:, :d])
            weights.append(X[:, d:])

    for _ in overlapped(keep, overlapped(convert, table.batches(columns))):
        pass
    if missing == "drop":
        gaps.require_half_complete()
    pa.default_memory_pool().release_unused()
    X, names = rows.finish().reshape(-1, d), [name_of(table, j) for j in used]
    named = not isinstance(table, ArrayTable) or not selection.takes_all(table)
    data = Data(
        X, names, named, weights.finish() if weighted else None, selection.left_out, gaps.incomplete
    )
    data.empty_rows = table.empty_rows
    if isinstance(table, TextTable) and footer.end(X):
        weight = 1 if data.weights is None else data.weights[-1]
        sums, totals = sums - weight * X[-1], totals - weight
        data.X, data.ends_in_totals = X[:-1], True
        data.weights = None if data.weights is None else data.weights[:-1]
    if missing == "mean":
        if not totals.all():
            raise DataError(f"{table.name}: column {names[totals.argmin()]!r} has no values")
        data.fill_values = (sums / totals).astype(X.dtype).astype(np.float64)
        if gaps.incomplete:
            _fill(X, data.fill_values)
    return data


def _fill(X: np.ndarray, values: np.ndarray) -> None:
    for start in range(0, len(X), step := 2**20 // X.shape[1] + 1):
        part = X[start : start + step]
        np.copyto(part, values, where=np.isnan(part))
