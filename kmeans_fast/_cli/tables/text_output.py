"""Writes labelled rows as CSV or TSV."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmeans_fast._columns.stacks import stacks

from .columns import name_of
from .table import Columns, Table, overlapped
from .text import TextTable

# A spreadsheet also starts a formula at +, - and @. Such a cell needs (, | or ! to call a function,
# run a program or read another sheet, so numbers, handles and IDs can stay as they are.
FORMULA = r"^(=|[-+@][^(|!]*[(|!])"
FORMULA_MARKS = (b"=", b"(", b"|", b"!")


def write_text(
    file: Any, path: str, table: Table, added: list[str], batches: Iterable[Columns], verbatim: bool
) -> int:
    """Returns how many cells got an apostrophe, so that a spreadsheet shows them as text.

    The delimiter and decimal mark are the input's, unless the name says tabs or denies them.
    """
    delimiter, lowered = table.delimiter, path.lower().removesuffix(".gz")
    if lowered.endswith(".tsv") or (lowered.endswith(".csv") and delimiter in "\t "):
        delimiter = "\t" if lowered.endswith(".tsv") else ","
    formatter = Formatter(delimiter, verbatim)
    names = [name_of(table, j) for j in range(len(table.names))]
    if isinstance(table, TextTable) and table.has_header:
        names = table.header
    header = [name.encode(errors="surrogateescape") for name in [*names, *added]]

    def write(columns: Columns) -> None:
        distances = columns[-1].cast(pa.string())
        if isinstance(table, TextTable) and table.notation.decimal == ",":
            distances = pc.replace_substring(distances, ".", ",")
        if header:  # It waits until now, so a bad first batch leaves the output empty.
            file.write(formatter.line(header))
            header.clear()
        file.write(formatter.lines([*columns[:-1], distances]))

    for _ in overlapped(write, batches):
        pass
    return formatter.formulas


class Formatter:
    """Turns columns into lines. pyarrow's own writer quotes every string, and takes only UTF-8."""

    def __init__(self, delimiter: str, verbatim: bool) -> None:
        self._delimiter, self._verbatim = delimiter, verbatim
        self.formulas = 0  # This many cells got an apostrophe.

    def line(self, cells: list[bytes]) -> bytes:
        return self._delimiter.encode().join(self._cells(pa.array(cells)).to_pylist()) + b"\n"

    def lines(self, columns: Columns) -> pa.Buffer:
        cells = [self._joined(self._cells(stack), len(places)) for places, stack in stacks(columns)]
        cells[-1] = pc.binary_join_element_wise(cells[-1], b"", b"\n")
        lines = pc.binary_join_element_wise(*cells, self._delimiter.encode())
        return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]

    def _joined(self, stack: pa.Array, width: int) -> pa.Array:
        """Returns each row's cells in a stack of `width` columns, with delimiters between them."""
        if width == 1:
            return stack
        by_row = stack.take(np.arange(len(stack)).reshape(width, -1).T.ravel())
        rows = pa.ListArray.from_arrays(np.arange(0, len(stack) + 1, width), by_row)
        return pc.binary_join(rows, self._delimiter.encode())

    def _cells(self, column: pa.Array) -> pa.Array:
        binary = column.type in (pa.binary(), pa.large_binary(), pa.binary_view())
        cells = (column if binary else column.cast(pa.string())).cast(pa.binary()).fill_null(b"")
        # One search of a whole column's bytes spares most columns a search of each cell.
        content = bytes(cells.buffers()[2] or b"")
        if not self._verbatim and any(mark in content for mark in FORMULA_MARKS):
            cells = self._escaped(cells)
        marks = [mark for mark in (self._delimiter, '"', "\n", "\r") if mark.encode() in content]
        return _quoted(cells, marks) if marks else cells

    def _escaped(self, cells: pa.Array) -> pa.Array:
        formulas = pc.match_substring_regex(cells, FORMULA)
        self.formulas += formulas.true_count
        return pc.if_else(formulas, pc.binary_join_element_wise(b"'", cells, b""), cells)


def _quoted(cells: pa.Array, marks: list[str]) -> pa.Array:
    """Quotes the cells that hold any of the marks."""
    awkward = functools.reduce(pc.or_, (pc.match_substring(cells, mark) for mark in marks))
    quoted = pc.binary_join_element_wise(b'"', pc.replace_substring(cells, '"', '""'), b'"', b"")
    return pc.if_else(awkward, quoted, cells)
