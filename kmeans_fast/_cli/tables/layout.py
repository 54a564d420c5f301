"""Finds a text table's delimiter, header and first row from its first lines."""

from __future__ import annotations

import csv
import io
import itertools
import math
from argparse import Namespace
from collections import Counter
from typing import NamedTuple

from kmeans_fast._cli.errors import DataError
from kmeans_fast._columns.notation import is_missing, is_number, is_quantity

from .table import require_few_columns

# These are in order of preference: the earlier ones seldom stand inside a cell.
DELIMITERS = "\t;|,"
# This many records decide the layout, beyond any that are skipped.
RECORDS = 100
# This many of their cells tell the header from the data.
CELLS = 5000

Record = list[str]


class Layout(NamedTuple):
    delimiter: str
    width: int
    header: Record | None
    rows_above: int  # This many rows lie above the first data row, the header included.
    lines_above: int  # They take this many lines, as a quoted cell may have several.


def is_blank(record: Record) -> bool:
    return not "".join(record).strip()


def _records(text: str, delimiter: str, count: int) -> tuple[list[Record], list[int]]:
    """Returns the first records, and the number of lines before each."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    records, lines = [], [0]
    for record in itertools.islice(reader, count):
        records.append(record)
        lines.append(reader.line_num)
    return records, lines


def _usual_width(records: list[Record]) -> tuple[int, float]:
    """Returns the commonest width, and the share of the records that have it."""
    widths = Counter(len(record) for record in records if not is_blank(record))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return width, widths[width] / max(1, widths.total())


def _delimiter(text: str, skipped: int) -> str:
    def agreement(delimiter: str) -> float:
        width, share = _usual_width(_records(text, delimiter, skipped + RECORDS)[0][skipped:])
        return share * (width > 1)

    best = max(DELIMITERS, key=agreement)
    if agreement(best):
        return best
    last = next((r for r in _records(text, " ", skipped + RECORDS)[0][::-1] if not is_blank(r)), [])
    # With one column, any delimiter will do that splits nothing.
    return " " if len(last) > 1 and all(map(is_number, last)) else ";" if "," in text else ","


def _looks_like_names(cells: list[str]) -> bool:
    """Returns whether numbers count up from 0, as default names do, or are years in order."""
    if not all(cell.strip().isdecimal() and len(cell) < 9 for cell in cells):
        return False
    values = list(map(int, cells))
    years = 1800 <= min(values) <= max(values) <= 2200 and sorted(set(values)) in (
        values,
        values[::-1],
    )
    return len(values) > 1 and (years or values == [*range(len(values))])


def _stands_out(cells: list[str], below: list[list[str]]) -> bool:
    """Returns whether a first row's numbers are integers or evenly spaced, unlike those below."""

    def is_integer(cell: str) -> bool:
        return cell.strip().isdecimal() and len(cell) < 20

    def evenly_spaced(row: list[str]) -> bool:
        values = list(map(int, row)) if all(map(is_integer, row)) else []
        return len(set(values)) > 2 and len({b - a for a, b in itertools.pairwise(values)}) == 1

    if not below or not all(map(is_integer, cells)) or len(set(cells)) < max(2, len(cells)):
        return False
    chance = math.prod(
        (sum(map(is_integer, column)) + 0.5) / (len(below) + 1)
        for column in zip(*below, strict=True)
    )
    return chance < 1e-3 or (
        len(below) >= 5 and evenly_spaced(cells) and not any(map(evenly_spaced, below))
    )


def _unclear(name: str, row: int, record: Record, delimiter: str) -> DataError:
    return DataError(
        f"{name}, row {row + 1}: {delimiter.join(record)[:60]!r} could be the header or data; give "
        "--header or --no-header"
    )


def _find_header(name: str, records: dict[int, Record], delimiter: str) -> int | None:
    """Returns the header's row, if any. `records` maps rows to the records of the usual width."""
    body = list(records.values())[len(records) // 2 :]
    # Cells with units decide only where no plain numbers can, since a name such as 1st is like one.
    for is_value in (is_number, is_quantity):
        numeric = [
            j
            for j, cells in enumerate(zip(*body, strict=True))
            if 2 * sum(map(is_value, cells)) > sum(not is_missing(cell) for cell in cells)
        ]
        if numeric:
            break
    else:
        return next(iter(records))
    candidates: list[int] = []
    for row, record in records.items():
        cells = [record[j] for j in numeric]
        numbers = list(filter(is_value, cells))
        words = len(cells) - len(numbers) - sum(map(is_missing, cells))
        if 2 * len(numbers) < len(cells):
            candidates += [row] * bool(words)
            continue
        filled = [len({c.strip() for c in records[above]} - {""}) for above in candidates]
        if 2 * max(filled, default=0) > len(record):
            break
        below = [[other[j] for j in numeric] for other in body if other is not record]
        if _looks_like_names(numbers):
            fractions = any(
                not c.strip().isdecimal() for other in below for c in other if is_number(c)
            )
            if words or not record[0].strip() or (fractions and len(numbers) > 2):
                return row
            if (fractions or len(numbers) > 2) and not any(map(_looks_like_names, below)):
                raise _unclear(name, row, record, delimiter)
        elif words or _stands_out(cells, below):
            raise _unclear(name, row, record, delimiter)
        break
    # Titles and group names fill fewer cells than the header, and units repeat.
    return max(
        candidates, key=lambda row: len({c.strip() for c in records[row]} - {""}), default=None
    )


def find_layout(name: str, text: str, args: Namespace) -> Layout:
    """`text` is the file's first complete lines."""
    skipped = args.skip_rows or 0
    delimiter = args.delimiter or _delimiter(text, skipped)
    records, lines = _records(text, delimiter, skipped + RECORDS)
    width, _ = _usual_width(records[skipped:])
    if width == 0:
        raise DataError(f"{name} has no rows" + (" after those skipped" if skipped else ""))
    require_few_columns(name, width)
    filled = {row: r for row, r in enumerate(records) if row >= skipped and not is_blank(r)}
    usual = {row: record for row, record in filled.items() if len(record) == width}
    first = next(iter(usual if args.skip_rows is None else filled))
    # Some writers end every data row with a delimiter, but not the header.
    if len(filled.get(first - 1, ())) == width - 1 > 1 and not any(
        r[-1].strip() for r in usual.values()
    ):
        first -= 1
        usual = {first: [*filled[first], ""]} | usual
    header = first if args.header else None
    if args.header is None:
        header = _find_header(name, {row: r[:CELLS] for row, r in usual.items()}, delimiter)
    start = first if header is None else header + 1
    for row, record in filled.items():
        if row >= (first if header is None else header) or record[0].startswith(("#", "sep=")):
            continue
        if header is None or 2 * sum(map(is_number, record)) > len(record):
            raise DataError(
                f"{name}, row {row + 1}: {delimiter.join(record)[:60]!r} has {len(record)} cells "
                f"where most rows have {width}. Give --skip-rows if it is a title, or else "
                "--delimiter."
            )
    names = None if header is None else usual.get(header, filled[header])
    return Layout(delimiter, len(names) if names else width, names, start, lines[start])
