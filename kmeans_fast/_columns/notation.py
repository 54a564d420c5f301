"""Finds from a column's first cells how they spell numbers."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .description import MISSING

DIGITS = r"(?:(?:\d{1,3}(?:[.,' \u00a0\u202f]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)"
# This matches anything that a person would call a number, in either notation.
NUMBER = re.compile(rf"[-+\u2212]?{DIGITS}(?:e[-+]?\d+)?|[-+]?inf(?:inity)?", re.IGNORECASE)
# A number such as 1,234 is ambiguous: its mark may group digits or start the decimals.
AMBIGUOUS = re.compile("[-+\u2212]?" + r"[1-9]\d{0,2}[.,]\d{3}")
CURRENCY = (
    r"[A-Z]{0,3}[$\u00a2-\u00a5\u0e3f\u20a0-\u20c0\uffe5]"
    r"|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|ZAR|kr\.?|Rs\.?|z\u0142"
)
UNIT = rf"{CURRENCY}|[%\u2030]|\u00b0[CF]?|(?:sq\.? )?[^\W\d_]{{1,8}}(?:/[^\W\d_]+)?(?:(?<=m)[23])?"
# Only a currency may stand before a number, since other letters there make a code, such as A123.
WITH_UNIT = re.compile(
    rf"\(?[-+\u2212]?(?:(?P<before>{CURRENCY})\s?[-+\u2212(]?)?(?P<digits>{DIGITS})"
    rf"(?(before)|\s?(?P<after>{UNIT}))\)?"
)
# Where these currencies stand before a number, a comma groups its digits.
COMMA_GROUPING = ("$", "US$", "\u00a3", "\u00a5", "\u20b9")


class Notation(NamedTuple):
    decimal: str = "."
    settled: bool = False  # If so, the other mark is known to group digits.
    doubtful: bool = False  # If so, even a point may group digits.
    unit: str = ""
    boolean: bool = False  # If so, cells may say true and false.
    na: tuple[str, ...] = ()  # These mark a missing cell too.


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.strip()))


def is_quantity(cell: str) -> bool:
    """Says whether a cell is a number, with or without a unit.

    Bytes that are not UTF-8 may be a unit too, such as the euro sign of Windows.
    """
    cell = re.sub("[\udc80-\udcff]", "", cell).strip()
    return is_number(cell) or bool(WITH_UNIT.fullmatch(cell))


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(CURRENCY, unit))


def is_unicode(text: str) -> bool:
    return not any("\udc80" <= character <= "\udcff" for character in text)


def filled_cells(texts: Sequence[str], na: Sequence[str]) -> list[str]:
    """Returns the cells that are not missing, without their padding."""
    markers = {*MISSING, *na}
    return [cell for cell in map(str.strip, texts) if cell.lower() not in markers]


def units_of(cells: list[str]) -> Counter[str]:
    """Counts the cells that have each unit. The count is empty unless most cells have one."""
    found = (None if is_number(cell) else WITH_UNIT.fullmatch(cell) for cell in cells)
    units = Counter(match["before"] or match["after"] for match in found if match)
    return units if 2 * units.total() > len(cells) - cells.count("0") else Counter()


def notation_of(
    columns: list[list[str]], decimal: str | None, delimiter: str = ",", points: int = 0
) -> Notation:
    """Chooses the notation by the majority of the filled cells that can be read only one way.

    `points` counts such cells in other columns, all of which have a decimal point.
    """
    if decimal:
        return Notation(decimal, True)
    votes = {".": points, ",": 0}
    for cell in itertools.chain(*columns):
        place = max(cell.rfind("."), cell.rfind(","))
        if place >= 0 and is_number(cell) and not AMBIGUOUS.fullmatch(cell):
            last = cell[place]
            votes[last if cell.count(last) == 1 else ".,".replace(last, "")] += 1
    if any(votes.values()):
        decimal, other = ",." if votes[","] > votes["."] else ".,"
        # A column that could all be read either way is not settled by the others.
        unclear = any(
            cells and all(other in cell and AMBIGUOUS.fullmatch(cell) for cell in cells)
            for cells in columns
        )
        return Notation(decimal, not unclear)
    # Every point has three digits after it. Fixed decimals would give whole numbers some too.
    pointed = [cells for cells in columns if any(map(AMBIGUOUS.fullmatch, cells))]
    return Notation(doubtful=any(delimiter == ";" or any(map(str.isdecimal, c)) for c in pointed))


def notation_with_unit(cells: list[str], unit: str, table: Notation) -> Notation:
    """Units often come from another program than the rest of a table, so their own cells decide.

    `table` is the notation to use where they could be read either way.
    """
    matches = [match for cell in cells if (match := WITH_UNIT.fullmatch(cell))]
    own = notation_of([[match["digits"] for match in matches]], None)
    if not own.settled and table.settled:
        own = table
    elif not own.settled and is_currency(unit):
        commas = unit in COMMA_GROUPING and not any("." in match["digits"] for match in matches)
        own = Notation(".", True) if commas else own._replace(doubtful=unit not in COMMA_GROUPING)
    return own._replace(unit=unit)
