"""Turns a table's columns into a matrix, in memory or in a temporary file."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from kmeans_fast import KMeans
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._cli.data import Data
from kmeans_fast._cli.errors import DataError
from kmeans_fast._cli.groups import GroupNumbers
from kmeans_fast._columns.encoding import BadCell
from kmeans_fast._columns.learning import finish, means_of, screened
from kmeans_fast._columns.spool import Spool
from kmeans_fast._core.seam import Options

from .array import ArrayTable
from .columns import Selection, category_places, name_of
from .gaps import Gaps
from .table import Batch, Columns, Table, overlapped
from .text import TextTable
from .totals import Totals

Numbers = tuple[np.ndarray, np.ndarray | None]


def _bad_cell(batch: Batch, bad: BadCell) -> DataError:
    return DataError(
        f"{batch.file}, row {batch.rows[bad.index]}, column {bad.column!r}: {bad.problem}"
    )


def numbers_in(selection: Selection, batch: Batch, may_miss: bool) -> Numbers:
    """Returns the matrix and the weights of a batch of the selection's columns."""
    try:
        X = selection.encoder.numbers(batch.columns[: len(selection.used)], may_miss)
        weigher = selection.weigher
        return X, weigher.numbers(batch.columns[-1:], may_miss)[:, 0] if weigher else None
    except BadCell as bad:
        raise _bad_cell(batch, bad) from None


def _read(table: Table, selection: Selection, missing: str | None, cap: int | None) -> Data:
    """Returns the rows to cluster, still with NaN and without logarithms."""
    description = selection.encoder.description
    rows = Spool(selection.encoder.dtype, table.expected_rows * description.width, cap)
    weights = Spool(np.float64, table.expected_rows * bool(selection.weigher), cap)
    gaps, summed = Gaps(table, selection), [s.start for _, s in description.of_kind("number")]
    footer = Totals(summed) if summed and isinstance(table, TextTable) else None
    by = [] if selection.by is None else [selection.by]
    groups, numbering = Spool(np.int32, table.expected_rows * len(by), cap), GroupNumbers()

    def convert(batch: Batch) -> tuple[Numbers, Columns]:
        keys = batch.columns[len(selection.read) :]
        batch = batch._replace(columns=batch.columns[: len(selection.read)])
        X, w = numbers_in(selection, batch, missing in ("drop", "mean"))
        if w is not None and (bad := w < 0 if missing == "drop" else ~(w >= 0)).any():
            name = name_of(table, selection.read[-1])
            problem = "a weight must be given, and not negative"
            raise _bad_cell(batch, BadCell(int(bad.argmax()), name, problem))
        return (X, w), keys

    def keep(converted: tuple[Numbers, Columns]) -> None:
        (X, w), keys = converted
        lacking = gaps.add(X, w) if missing in ("drop", "mean") else None
        kept = ~lacking if missing == "drop" and lacking is not None else slice(None)
        rows.append(X[kept])
        if footer:
            footer.add(X, isinstance(kept, slice) or kept[-1])
        if w is not None:
            weights.append(w[kept])
        for cells in keys:
            groups.append(numbering.of(cells)[kept])

    batches = table.coded_batches(selection.read + by, category_places(selection.used, description))
    for _ in overlapped(keep, overlapped(convert, batches)):
        pass
    if missing == "drop":
        gaps.require_half_complete()
    pa.default_memory_pool().release_unused()
    data = Data(rows.finish().reshape(-1, description.width), description.names, description)
    data.weights = weights.finish() if selection.weigher else None
    data.left_out, data.incomplete = selection.left_out, gaps.incomplete
    data.empty_rows = table.empty_rows
    if footer and footer.end(data.X):
        data.X, data.ends_in_totals = data.X[:-1], True
        data.weights = None if data.weights is None else data.weights[:-1]
    if by:
        data.groups = groups.finish()[: len(data.X)], list(numbering.by_name)
    return data


def read_matrix(table: Table, selection: Selection, missing: str | None, model: KMeans) -> Data:
    """`model` has the parameters of the coming fit."""
    data, choices = _read(table, selection, missing, model._cap()), selection.choices
    rows = Rows(data.X, data.weights, 1, Options(n_threads=model._options().n_threads))
    description, array = selection.encoder.description, isinstance(table, ArrayTable)
    if array and choices.na is None:  # An array is clustered as it is.
        choices = choices._replace(na=())
    try:
        settled = isinstance(model.init, KMeans)
        description = screened(rows, description, choices, model.standardize, settled)
        data.fill_values = means_of(rows, description) if missing == "mean" else None
    except ValueError as error:
        raise DataError(f"{table.name}: {error}") from None
    finish(data.X, description, data.fill_values if data.incomplete else None)
    whole_array = array and selection.takes_all(table) and description.plain
    data.description = None if whole_array else description
    return data
