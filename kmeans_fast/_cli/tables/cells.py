"""Finds how cells spell numbers, and turns them into floats."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?"]
# This matches anything that a person would call a number, in either notation.
NUMBER = re.compile(
    r"[-+\u2212]?(?:(?:\d{1,3}(?:[.,' \u00a0\u202f]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?"
    r"|[-+]?inf(?:inity)?",
    re.IGNORECASE,
)
# A number such as 1,234 is ambiguous: its mark may group digits or start the decimals.
AMBIGUOUS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
PLAIN_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


class Notation(NamedTuple):
    decimal: str = "."
    settled: bool = False  # If so, the other mark is known to group digits.
    doubtful: bool = False  # If so, even a point may group digits.


class NotANumber(Exception):
    def __init__(self, index: int) -> None:
        self.index = index


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.strip()))


def is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def texts_of(column: pa.Array) -> list[str]:
    """Bytes that are not UTF-8 become lone surrogates."""
    cells = column.cast(pa.string()).view(pa.binary()).to_pylist()
    return [(cell or b"").decode(errors="surrogateescape") for cell in cells]


def notation_of(head: Iterable[pa.Array], decimal: str | None, delimiter: str = ",") -> Notation:
    """Chooses the notation by the majority of the cells that can be read only one way."""
    if decimal:
        return Notation(decimal, True)
    votes = {".": 0, ",": 0}
    columns = [list(map(str.strip, texts_of(column))) for column in head if is_text(column)]
    for cell in itertools.chain(*columns):
        place = max(cell.rfind("."), cell.rfind(","))
        if place >= 0 and is_number(cell) and not AMBIGUOUS.fullmatch(cell):
            last = cell[place]
            votes[last if cell.count(last) == 1 else ".,".replace(last, "")] += 1
    if any(votes.values()):
        decimal, other = ",." if votes[","] > votes["."] else ".,"
        # A column that could all be read either way is not settled by the others.
        unclear = any(
            filled and all(other in cell and AMBIGUOUS.fullmatch(cell) for cell in filled)
            for filled in ([cell for cell in cells if not is_missing(cell)] for cells in columns)
        )
        return Notation(decimal, not unclear)
    # Every point has three digits after it. Fixed decimals would give whole numbers some too.
    pointed = [cells for cells in columns if any(map(AMBIGUOUS.fullmatch, cells))]
    return Notation(doubtful=any(delimiter == ";" or any(map(str.isdecimal, c)) for c in pointed))


def as_floats(column: pa.Array, notation: Notation) -> np.ndarray:
    """Returns the column as floats, with NaN where a value is missing."""
    if is_text(column):
        return _parse(column.cast(pa.string()), notation).to_numpy(zero_copy_only=False)
    if pa.types.is_decimal(column.type):  # pyarrow's direct cast is not correctly rounded.
        column = column.cast(pa.string())
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _parse(cells: pa.Array, notation: Notation) -> pa.Array:
    if notation.doubtful:
        grouped = pc.match_substring_regex(cells, r"^\s*-?[1-9]\d{0,2}\.\d{3}\s*$")
        if (index := pc.index(grouped, True).as_py()) >= 0:
            raise NotANumber(index)
    if notation.decimal == ".":
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    cells = pc.ascii_trim_whitespace(cells)
    missing = pc.is_in(pc.ascii_lower(cells), pa.array(MISSING))
    cells = pc.if_else(missing, pa.scalar(None, pa.string()), cells)
    if notation.decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        try:
            return _with_points(cells, notation).cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    cells = _with_points(_ungrouped(pc.replace_substring(cells, "\u2212", "-"), notation), notation)
    sound = pc.match_substring_regex(cells, PLAIN_NUMBER)
    if (index := pc.index(sound, False).as_py()) >= 0:
        raise NotANumber(index)
    return cells.cast(pa.float64())


def _with_points(cells: pa.Array, notation: Notation) -> pa.Array:
    """A point that is left among decimal commas is spoilt, so that it cannot pass for one."""
    if notation.decimal == ".":
        return cells
    return pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")


def _ungrouped(cells: pa.Array, notation: Notation) -> pa.Array:
    other = ".,".replace(notation.decimal, "") if notation.settled else ""
    marks = f"[{other}' \u00a0\u202f]"
    pattern = rf"^[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{notation.decimal}]\d*)?$"
    grouped = pc.match_substring_regex(cells, pattern)
    return pc.if_else(grouped, pc.replace_substring_regex(cells, marks, ""), cells)


def is_unicode(text: str) -> bool:
    return not any("\udc80" <= character <= "\udcff" for character in text)
