"""Writes a table's cells into a matrix, a batch of rows at a time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .choices import Choices
from .description import MISSING_CATEGORIES, MOST_CATEGORIES, Column, Description, category_of
from .notation import (
    AMBIGUOUS,
    WITH_UNIT,
    Notation,
    filled_cells,
    is_number,
    is_unicode,
    notation_of,
    notation_with_unit,
    units_of,
)
from .stacks import stacks, with_plain_numbers

# A batch has this many values, where the format leaves that open. Columns a power of two apart
# would compete for the same cache sets.
BATCH_VALUES = 500_000
# Tables of these types alone are clustered in float32, which holds them exactly.
NARROW_TYPES = {"halffloat", "float", "float16", "float32", "int8", "int16", "uint8", "uint16"}
GROUPING_OR_COMMA = re.compile("[,' \u00a0\u202f\u2212]")
UNSEEN, ABSENT = -1, -2
NOT_UTF8 = "is not UTF-8; give --encoding, such as --encoding cp1252"


class BadCell(Exception):
    """The caller knows how its users count rows, so it words the error."""

    def __init__(self, index: int, column: str, problem: str) -> None:
        self.index, self.column, self.problem = index, column, problem


def coded_cells(cells: Any) -> tuple[list[str], np.ndarray]:
    """Returns the distinct cells as categories, with "" for null, and each cell's index in them."""
    import pyarrow as pa

    from .cells import texts_of

    cells = pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else cells
    coded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    texts = [category_of(text) for text in texts_of(coded.dictionary)]
    if pa.types.is_floating(coded.dictionary.type):
        texts = ["" if text == "nan" else text for text in texts]
    indices = coded.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(texts))
    return [*texts, ""], indices.to_numpy()


def categories_in(cells: Any) -> set[str]:
    texts, indices = coded_cells(cells)
    return {texts[i] for i in np.flatnonzero(np.bincount(indices))}


def with_categories(
    description: Description,
    batches: Iterable[Sequence[set[str]]],
    choices: Choices,
    typed: bool,
) -> Description:
    """Each batch has `categories_in` each categorical column.

    A `typed` table has nulls for what is missing, so its NA is a category, such as North America.
    The command's "auto" loses the columns that turn out to have too many values.
    """
    na = {"", *description.na, *([] if typed or choices.na == () else MISSING_CATEGORIES)}
    names = [column.name for column, _ in description.of_kind("category")]
    found: dict[str, set[str]] = {name: set() for name in names}
    for batch in batches:
        for name, more in zip(names, batch, strict=True):
            if len(seen := found[name]) <= MOST_CATEGORIES:
                seen.update(text for text in more if text.lower() not in na)
            asked = name in choices.names_in("columns") + choices.names_in("categorical")
            if len(seen) > MOST_CATEGORIES and (asked or not choices.command):
                raise ValueError(
                    f"column {name!r} has more than {MOST_CATEGORIES} values, which is the limit "
                    f"for categories. Merge the rare ones, or choose other columns with "
                    f"{choices.spell('columns')}."
                )
    for name, seen in found.items():
        if not seen:
            raise ValueError(f"column {name!r} has no values")
    return description.with_columns(
        c._replace(categories=tuple(sorted(found.get(c.name, ()))))
        for c in description.columns
        if len(found.get(c.name, ())) <= MOST_CATEGORIES
    )


def _texts(column: Column, cells: Any, na: Sequence[str]) -> list[str]:
    """Returns the filled cells of a column of numbers that are written as text."""
    if isinstance(cells, np.ndarray) or column.kind in ("category", "vector"):
        return []
    from .cells import is_text, texts_of

    return filled_cells(texts_of(cells), na) if is_text(cells) else []


def _is_narrow(column: Column, cells: Any) -> bool:
    kind = cells.dtype if isinstance(cells, np.ndarray) else cells.type
    kind = getattr(kind, "value_type", kind)
    return column.kind in ("category", "boolean") or str(kind) in NARROW_TYPES


class Encoder:
    """Reads one table's columns as a description says. `head` has each one's first cells.

    `description` gains the units that those cells have. The matrix has no logarithms yet.
    """

    def __init__(
        self,
        description: Description,
        head: Sequence[Any],
        choices: Choices,
        decimal: str | None = None,
        delimiter: str = ",",
    ) -> None:
        self._choices, na = choices, description.na
        head, points = with_plain_numbers(head, na) if choices.command else (head, 0)
        texts = [_texts(c, cells, na) for c, cells in zip(description.columns, head, strict=True)]
        self.notation = notation_of(texts, decimal, delimiter, points)
        self._notations, columns = [], []
        for column, cells in zip(description.columns, texts, strict=True):
            notation = self.notation
            units = units_of(cells).most_common(1) if cells else []
            if unit := column.unit or next((u for u, _ in units), ""):
                known = Notation(column.decimal, True) if column.unit and not decimal else notation
                if any(map(WITH_UNIT.fullmatch, cells)):
                    notation = notation_with_unit(cells, unit, known)
                notation = notation._replace(unit=unit)
                column = column._replace(unit=unit, decimal=notation.decimal)
            elif cells and GROUPING_OR_COMMA.search("\n".join(cells)):
                column = column._replace(marked=True, decimal=notation.decimal)
            boolean = any(cell.lower() in ("true", "false") for cell in cells)
            self._notations.append(
                notation._replace(na=na, boolean=boolean or column.kind == "boolean")
            )
            columns.append(column)
        self.description = description.with_columns(columns)
        # Columns with the same key can be read together. A unit is checked column by column.
        self._keys = [
            self._notations[j] if column.kind == "number" and not column.unit else j
            for j, column in enumerate(columns)
        ]
        if not self.notation.settled and any(n.decimal == "," for n in self._notations):
            self.notation = Notation(",")  # Only the cells with units show the table's habit.
        narrow = all(map(_is_narrow, columns, head)) and not (choices.log or description.logs)
        self.dtype = np.float32 if narrow else np.float64
        self.unseen: dict[str, int] = {}  # So many cells of each column had an unknown category.

    def numbers(self, batch: Sequence[Any], may_miss: bool) -> np.ndarray:
        """Returns a batch as a matrix, in which NaN marks what is missing."""
        spans, n = self.description.spans, len(batch[0])
        if len(spans) == 1 and spans[0][0].kind == "vector":
            return self._values(spans[0][0], batch[0], self._notations[0], may_miss)
        # Each column is written in one run, unless that is more work than it saves.
        order: Any = "F" if self.description.width == len(spans) else "C"
        X = np.zeros((n, self.description.width), self.dtype, order)
        for places, cells in stacks(batch, self._keys):
            column, span = spans[places[0]]
            if column.kind == "category":
                self._mark(column, cells, X[:, span], may_miss)
                continue
            try:
                values = self._values(column, cells, self._notations[places[0]], may_miss)
            except BadCell as bad:
                at, index = divmod(bad.index, n)
                raise BadCell(index, spans[places[at]][0].name, bad.problem) from None
            values = values.reshape(len(places), n).T if len(places) > 1 else values
            X[:, span.start : span.start + values.shape[1]] = values
        return X

    def _missing(self, index: int, column: Column) -> BadCell:
        cure = "--missing drop or --missing mean" if self._choices.command else 'missing="mean"'
        return BadCell(index, column.name, f"the value is missing; give {cure}")

    def _mark(self, column: Column, cells: Any, out: np.ndarray, may_miss: bool) -> None:
        """Sets each row's category to 1. An unseen one leaves 0s, equally far from all others."""
        known = {text: i for i, texts in enumerate(column.spellings()) for text in texts}
        texts, indices = coded_cells(cells)
        na = {*MISSING_CATEGORIES, *self.description.na}
        codes = np.array([known.get(t, ABSENT if t.lower() in na else UNSEEN) for t in texts])
        for i, text in enumerate(texts):
            if not text.isascii() and not is_unicode(text):
                raise BadCell(int(np.argmax(indices == i)), column.name, f"{text!r} {NOT_UTF8}")
        codes, rows = codes[indices], np.arange(len(out))
        if codes.min() < 0:
            if (absent := codes == ABSENT).any() and not may_miss:
                error = self._missing(index := int(absent.argmax()), column)
                if self._choices.command and texts[indices[index]] == "NA":
                    error.problem += ", or fit with --na '' if NA is a category"
                raise error
            out[absent] = np.nan
            if unseen := int((codes == UNSEEN).sum()):
                self.unseen[column.name] = self.unseen.get(column.name, 0) + unseen
            rows, codes = rows[codes >= 0], codes[codes >= 0]
        out[rows, codes] = 1

    def _values(self, column: Column, cells: Any, notation: Notation, may_miss: bool) -> np.ndarray:
        """Returns numbers or vectors as a matrix, in place if they need no change."""
        values = cells if isinstance(cells, np.ndarray) else self._parsed(column, cells, notation)
        values = values.reshape(len(values), -1)
        if values.shape[1] != column.length:
            raise BadCell(0, column.name, f"the value is not a list of {column.length} numbers")
        for marker in self.description.na_numbers:
            values = np.where(values == marker, np.nan, values)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            bad = np.isinf(values) if may_miss else ~np.isfinite(values)
            for index, at in np.argwhere(bad)[:1].tolist():
                if np.isinf(values[index, at]):
                    raise BadCell(index, column.name, "the value is infinite")
                raise self._missing(index, column)
        return values

    def _parsed(self, column: Column, cells: Any, notation: Notation) -> np.ndarray:
        import pyarrow as pa

        from .cells import NotANumber, as_floats, as_vectors, is_list, is_numeric, is_text, texts_of

        vector, empty = column.kind == "vector", cells.null_count == len(cells)
        if empty:
            return np.full((len(cells), column.length), np.nan)
        scalar = is_text(cells) or is_numeric(cells.type) or pa.types.is_boolean(cells.type)
        if not (is_list(cells) if vector else scalar):
            wanted = "lists of numbers" if vector else "numbers"
            raise BadCell(0, column.name, f"the column holds {cells.type}, not {wanted}")
        try:
            return as_vectors(cells, column.length) if vector else as_floats(cells, notation)
        except NotANumber as error:
            if vector:
                problem = f"the list has {len(cells[error.index])} values, not {column.length}"
            else:
                cell = texts_of(cells[error.index : error.index + 1])[0].strip()
                problem = f"{cell[:60]!r} {self._why_not_a_number(cell, notation)}"
            raise BadCell(error.index, column.name, problem) from None

    def _why_not_a_number(self, cell: str, notation: Notation) -> str:
        command, match = self._choices.command, WITH_UNIT.fullmatch(cell)
        unit = (match["before"] or match["after"]) if match else ""
        digits = match["digits"] if match and unit == notation.unit else cell
        if not is_unicode(cell):
            return NOT_UTF8
        if notation.unit and unit != notation.unit and (unit or is_number(cell)):
            return f"is not in {notation.unit}, as the rest of the column is; convert it"
        if AMBIGUOUS.fullmatch(digits):
            cure = "give --decimal , or --decimal ." if command else "convert the column"
            return f"could have a decimal or a thousands mark; {cure}"
        if is_number(digits) and digits.isascii():
            mark = notation.decimal
            return f"is not a number with the decimal mark {mark!r}" + "; see --decimal" * command
        leave = "--exclude the column" if command else "leave the column out of columns="
        return f"is not a number; correct it, mark it with {self._choices.spell('na')}, or {leave}"
