"""Turns Arrow's cells into floats, whichever way text spells them."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .description import MISSING
from .notation import Notation, is_currency

PLAIN_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
# This matches a number with the spaces that its unit leaves behind, and captures all but those.
AROUND_NUMBER = "^(\\(?[-+\u2212]?)[ \u00a0\u202f]*(.*?)[ \u00a0\u202f]*$"


class NotANumber(Exception):
    def __init__(self, index: int) -> None:
        self.index = index


def is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_numeric(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_list(column: pa.Array) -> bool:
    """Says whether the cells are lists of numbers, of any of Arrow's kinds."""
    lists = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType
    return isinstance(column.type, lists) and is_numeric(column.type.value_type)


def texts_of(column: pa.Array) -> list[str]:
    """Bytes that are not UTF-8 become lone surrogates."""
    cells = column.cast(pa.string()).view(pa.binary()).to_pylist()
    return [(cell or b"").decode(errors="surrogateescape") for cell in cells]


def as_floats(column: pa.Array, notation: Notation) -> np.ndarray:
    """Returns the column as floats, with NaN where a value is missing."""
    if is_text(column):
        return _parse(column.cast(pa.string()), notation).to_numpy(zero_copy_only=False)
    if pa.types.is_decimal(column.type):  # pyarrow's direct cast is not correctly rounded.
        column = column.cast(pa.string())
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def as_vectors(column: pa.Array, length: int) -> np.ndarray:
    """Returns a column of lists as a matrix, in place if none is missing."""
    lengths = pc.list_value_length(column)
    if (index := pc.index(pc.not_equal(lengths, length), True).as_py()) >= 0:
        raise NotANumber(index)
    values = column.flatten()
    if pa.types.is_decimal(values.type):
        values = pa.array(as_floats(values, Notation()))
    matrix = values.to_numpy(zero_copy_only=False).reshape(-1, length)
    if not column.null_count:
        return matrix
    padded = np.full((len(column), length), np.nan, np.result_type(matrix, np.float32))
    padded[column.is_valid().to_numpy(zero_copy_only=False)] = matrix
    return padded


def _refuse_first(bad: pa.Array) -> None:
    if (index := pc.index(bad, True).as_py()) >= 0:
        raise NotANumber(index)


def _parse(cells: pa.Array, notation: Notation) -> pa.Array:
    """Each step is slower than the one before, and is taken only if that one was not enough."""
    if notation.unit:
        cells = _without_unit(_without_missing(cells, notation), notation.unit)
    if notation.doubtful:
        _refuse_first(pc.match_substring_regex(cells, r"^\s*-?[1-9]\d{0,2}\.\d{3}\s*$"))
    if notation.decimal == "." and (found := _cast(cells)) is not None:
        return found
    if not notation.unit:
        cells = _without_missing(cells, notation)
    if notation.boolean:
        spelt = pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"]))
        cells = pc.coalesce(spelt.cast(pa.string()), cells)
    ungrouped = notation.decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py()
    if ungrouped and (found := _cast(_with_points(cells, notation))) is not None:
        return found
    cells = _with_points(_ungrouped(_with_hyphens(cells), notation), notation)
    if (found := _cast(cells)) is None:
        _refuse_first(pc.invert(pc.match_substring_regex(cells, PLAIN_NUMBER)))
        return cells.cast(pa.float64())
    return found


def _cast(cells: pa.Array) -> pa.Array | None:
    """A cast goes on after a bad cell, slowly, so a few cells are tried first."""
    try:
        cells[:64].cast(pa.float64())
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _holds(cells: pa.Array, text: str) -> bool:
    """One search of a whole column's bytes spares most columns a search of each cell."""
    return text.encode() in bytes(cells.buffers()[2] or b"")


def _without_missing(cells: pa.Array, notation: Notation) -> pa.Array:
    cells = pc.ascii_trim_whitespace(cells)
    lowered = pc.ascii_lower(cells) if all(map(str.isascii, notation.na)) else pc.utf8_lower(cells)
    missing = pc.is_in(lowered, pa.array([*MISSING, *notation.na]))
    return pc.if_else(missing, pa.scalar(None, pa.string()), cells) if missing.true_count else cells


def _without_unit(cells: pa.Array, unit: str) -> pa.Array:
    bare = pc.replace_substring(cells, unit, "", max_replacements=1)
    marked = pc.not_equal(pc.binary_length(bare), pc.binary_length(cells))
    # A sum without its currency is clear. The 500 among 2k and 3k is not, though a 0 would be.
    if not is_currency(unit) and marked.true_count and marked.false_count:
        _refuse_first(pc.and_not(pc.match_substring_regex(cells, "[1-9]"), marked))
    if any(_holds(bare, mark) for mark in " (\u00a0\u202f"):
        bare = pc.replace_substring_regex(bare, AROUND_NUMBER, r"\1\2")
    if _holds(bare, "("):  # Accountants put losses in brackets.
        bare = pc.replace_substring_regex(bare, r"^\(([^-+].*?) ?\)$", r"-\1")
    return bare


def _with_hyphens(cells: pa.Array) -> pa.Array:
    return pc.replace_substring(cells, "\u2212", "-") if _holds(cells, "\u2212") else cells


def _with_points(cells: pa.Array, notation: Notation) -> pa.Array:
    """A point that is left among decimal commas is spoilt, so that it cannot pass for one."""
    if notation.decimal == ".":
        return cells
    return pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")


def _ungrouped(cells: pa.Array, notation: Notation) -> pa.Array:
    other = ".,".replace(notation.decimal, "") if notation.settled else ""
    marks = f"[{other}' \u00a0\u202f]"
    pattern = rf"^[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{notation.decimal}]\d*)?$"
    grouped, bare = pc.match_substring_regex(cells, pattern), cells
    for mark in marks[1:-1]:
        bare = pc.replace_substring(bare, mark, "") if _holds(cells, mark) else bare
    return pc.if_else(grouped, bare, cells)
