"""Reads one sheet of a workbook. It is copied to a CSV file, so that the same rules apply."""

from __future__ import annotations

import csv
import functools
import tempfile
import weakref
from argparse import Namespace
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from kmeans_fast._cli.errors import DataError, UsageError
from kmeans_fast._columns.notation import is_number

from .text import TextTable

# A sheet is held in memory as a rectangle from A1 to its last cell, which may have this many.
MOST_CELLS = 50_000_000
# A sheet with fewer rows than this is taken for a cover, if a later one has this many.
COVER_ROWS = 10


def _sheet(path: str, book: Any, wanted: str | None) -> tuple[Any, list[str]]:
    """Returns the wanted sheet, or else the first that has a table, and the others' names."""
    names = book.sheet_names
    read = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
    if wanted is None:
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        found = None
        for sheet in map(read, shown):
            if sheet.height >= COVER_ROWS:
                found = sheet
                break
            found = found or (sheet if sheet.height else None)
        if found is None:
            raise DataError(f"{path} has no rows")
        return found, [name for name in shown if name != found.name]
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    known = numbered | {name.casefold(): name for name in names}
    if (name := known.get(wanted.casefold())) is None:
        raise UsageError(f"--sheet names {wanted!r}, but {path} has: {', '.join(names)}")
    return read(name), []


class WorkbookTable(TextTable):
    other_reading = "--sheet"

    def __init__(self, path: str, args: Namespace) -> None:
        try:
            with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
                sheet, others = _sheet(path, book, args.sheet)
        except CalamineError as error:
            raise DataError(
                f"{path} is a ZIP archive or an Office file, but no workbook that can be read "
                f"({error}); give an .xlsx, CSV, TSV, Parquet or .npy file"
            ) from None
        name = f"{path}, sheet {sheet.name!r}"
        last_row, last_column = sheet.end or (0, 0)
        if (cells := (last_row + 1) * (last_column + 1)) > MOST_CELLS:
            raise DataError(f"{name} spans {cells:,} cells; the limit is {MOST_CELLS:,}")
        self._mark, self._commas = args.decimal or ".", False
        copy = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115
        weakref.finalize(self, copy.close)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        csv.writer(copy).writerows(map(self._text, row) for row in rows)
        # Only text can be ambiguous, as 1,234 is. A cell that is a number is not.
        decimal = args.decimal or (None if self._commas else ".")
        options = vars(args) | {"delimiter": ",", "encoding": "utf-8", "decimal": decimal}
        super().__init__(name, Namespace(**options), copy)
        if others:
            self.notes = [f"reading sheet {sheet.name!r}; --sheet picks from: {', '.join(others)}"]

    def _text(self, cell: Any) -> Any:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self._mark)
        if isinstance(cell, str) and "," in cell and is_number(cell):
            self._commas = True
        return cell.value if isinstance(cell, CellError) else cell
