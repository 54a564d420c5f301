"""Reads CSV and TSV. Cells stay the bytes that they were, unless an encoding says otherwise."""

from __future__ import annotations

import codecs
import csv
import json
import os
import re
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kmeans_fast._cli.errors import DataError
from kmeans_fast._columns.cells import texts_of
from kmeans_fast._columns.choosing import HEAD_ROWS
from kmeans_fast._columns.notation import is_number, is_unicode
from kmeans_fast._columns.stacks import stacks
from kmeans_fast._core.system import readable_again

from .blocks import MAX_LINE_BYTES, LongRow, row_blocks
from .layout import find_layout
from .table import Batch, Table, overlapped

# Text is parsed this much at a time, or this many rows if they are long. Each block has a cost for
# each column, so it may grow to the second size.
BLOCK_BYTES, MOST_BLOCK_BYTES = 2**20, 2**24
ROWS_IN_A_BLOCK = 256
# The layout is found from this much, or from this many lines if they are long.
HEAD_BYTES, HEAD_LINES = 2**18, 8
# This many cells settle the notation and the columns' kinds.
HEAD_CELLS = 100_000
OTHER_FORMATS = {
    b"PK\x03\x04": "a ZIP archive or an .xlsx workbook, which cannot be piped or gzipped",
    b"\xd0\xcf\x11\xe0": "an Excel workbook, which cannot be piped or gzipped",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"PAR1": "Parquet, which cannot be piped or gzipped",
    b"\x93NUMPY": "a .npy array, which cannot be piped or gzipped",
}


class TextTable(Table):
    typed = False

    def __init__(self, path: str, args: Namespace, copy: IO[Any] | None = None) -> None:
        """If there is a temporary `copy`, that is read, and `path` is only a name for it."""
        self.name = "standard input" if path == "-" else path
        if copy is None and (path == "-" or not os.path.isfile(path)):
            copy = self._spool(path)
        self._source = readable_again(copy) if copy else path
        with self._open_bytes() as file:
            self._compression = "gzip" if file.read(2) == b"\x1f\x8b" else None
            size = file.size()
        head = self._first_bytes(args.skip_rows or 0)
        # JSON's rule tells UTF-8, UTF-16 and UTF-32 apart, with or without a byte order mark.
        self._encoding = args.encoding or json.detect_encoding(head)
        line = len(head) // max(1, head.count(b"\n"), head.count(b"\r"))
        self._block = min(MOST_BLOCK_BYTES, max(BLOCK_BYTES, ROWS_IN_A_BLOCK * line))
        self.expected_rows = int(1.05 * size / max(1, line))
        csv.field_size_limit(MAX_LINE_BYTES * HEAD_LINES * 2)
        self._layout = find_layout(self.name, self._first_lines(head), args)
        self.delimiter, header = self._layout.delimiter, self._layout.header
        self.has_header = header is not None
        self.header = header or [""] * self._layout.width
        self.names = [_readable(name).strip() for name in self.header]
        if not all(map(is_unicode, self.header)):
            self.notes = [
                "a column's name is not UTF-8, so it has \ufffd for some letters; --encoding reads "
                "them, such as --encoding cp1252 for a file from Windows"
            ]
        self.names[0] = self.names[0].removeprefix("# ")  # numpy.savetxt writes this prefix.
        self.schema = pa.schema([("", pa.string())] * len(self.names))
        first = next(self.batches(list(range(len(self.names)))), None)
        if first is None:
            raise DataError(f"{self.name} has no rows below its header")
        rows = min(HEAD_ROWS, max(20, HEAD_CELLS // len(self.names)))
        self.head = [column[:rows] for column in first.columns]
        self.decimal = args.decimal

    def _spool(self, path: str) -> IO[bytes]:
        """A pipe is read twice, so it goes to an unnamed file that no kill leaves behind."""
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as pipe:
            shutil.copyfileobj(pipe, self._copy)
        return self._copy

    def _open_bytes(self) -> Any:
        if not isinstance(self._source, str):
            return pa.BufferReader(self._source)
        file = pa.OSFile(os.fsencode(self._source))
        file.seek(0)
        return file

    def _open(self) -> Any:
        return pa.input_stream(self._open_bytes(), compression=self._compression)

    def _too_long(self) -> DataError:
        return DataError(
            f"{self.name} has a row of over {MAX_LINE_BYTES:,} bytes, which is the limit, or a "
            "quote that is never closed"
        )

    def _first_bytes(self, skipped: int) -> bytes:
        parts, lines, unbroken = [], 0, 0
        try:
            with self._open() as stream:
                while lines < skipped + HEAD_LINES and (part := stream.read(HEAD_BYTES)):
                    parts.append(part)
                    lines += (ends := max(part.count(b"\n"), part.count(b"\r")))
                    if (unbroken := 0 if ends else unbroken + len(part)) > MAX_LINE_BYTES:
                        raise self._too_long()
                self._whole = not stream.read(1)
        except OSError as error:
            raise DataError(f"{self.name} cannot be read: {error}") from None
        head = b"".join(parts)
        for magic, kind in OTHER_FORMATS.items():
            if head.startswith(magic):
                raise DataError(f"{self.name} is {kind}; give CSV, TSV, Parquet, .xlsx or .npy")
        return head

    def _first_lines(self, head: bytes) -> str:
        errors = "surrogateescape" if self._encoding.startswith("utf-8") else "strict"
        try:
            text = codecs.getincrementaldecoder(self._encoding)(errors).decode(head)
        except UnicodeError as error:
            raise self._wrong_encoding(error) from None
        text = text.removeprefix("\ufeff")
        return text if self._whole else text[: max(text.rfind("\n"), text.rfind("\r")) + 1]

    def _wrong_encoding(self, error: UnicodeError) -> DataError:
        return DataError(f"{self.name} is not {self._encoding} text; give --encoding ({error})")

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        count = 0
        for cells, rows in self._records():
            if blank := _blank_rows(cells):
                kept = np.delete(np.arange(len(rows)), blank)
                cells, rows = [column.take(kept) for column in cells], rows[kept]
            if len(rows):
                self._inspect(cells, rows)
                count += len(rows)
                self.empty_rows = int(rows[-1]) - self._layout.rows_above - count
                yield Batch([cells[j] for j in columns], self.name, rows)

    def _inspect(self, cells: list[pa.Array], rows: np.ndarray) -> None:
        for places, column in stacks(cells):
            content = np.frombuffer(column.buffers()[2] or b" ", np.uint8)
            if content.min() <= ord("\n"):
                self._refuse_swallowed_rows(column, np.tile(rows, len(places)))
            if content.max() > 127 and self.undecodable is None:
                try:
                    column.validate(full=True)
                except pa.ArrowInvalid:
                    at = next(i for i, text in enumerate(texts_of(column)) if not is_unicode(text))
                    j, at = divmod(at, len(rows))
                    self.undecodable = f"{self.name}, row {rows[at]}, column {places[j] + 1}"

    def _refuse_swallowed_rows(self, column: pa.Array, rows: np.ndarray) -> None:
        """A stray quote makes one cell of the rows up to the next, and pyarrow allows it."""
        long = pc.indices_nonzero(pc.greater(pc.count_substring(column, "\n"), 1))
        for at, cell in zip(long.to_pylist(), texts_of(column.take(long)), strict=True):
            lines = [line.split(self.delimiter) for line in cell.split("\n")[1:-1]]
            like_rows = [
                len(line) == len(self.names) and any(map(is_number, line)) for line in lines
            ]
            if 2 * sum(like_rows) > len(lines):
                raise DataError(
                    f"{self.name}, row {rows[at]}: a quote is never closed, so the rows below it "
                    "are read as one cell"
                )

    def _blocks(self) -> Iterator[memoryview]:
        encoding = "utf8" if self._encoding.startswith("utf-8") else self._encoding
        try:
            with pa.transcoding_input_stream(self._open(), encoding, "utf8") as stream:
                yield from row_blocks(stream, self._block, self._layout.lines_above, self.delimiter)
        except LongRow:
            raise self._too_long() from None
        except UnicodeError as error:
            raise self._wrong_encoding(error) from None
        except (pa.ArrowInvalid, OSError) as error:
            raise DataError(f"{self.name} cannot be read: {error}") from None

    def _records(self) -> Iterator[tuple[list[pa.Array], np.ndarray]]:
        """Yields each block's columns and row numbers, less the blank rows of another width."""
        names, above = [str(j) for j in range(len(self.names))], self._layout.rows_above
        read = pyarrow.csv.ReadOptions(use_threads=False, column_names=names)
        convert = pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string())
        )

        def parse(block: memoryview) -> tuple[list[pa.Array], np.ndarray]:
            nonlocal above
            blank, ragged = [], []

            def on_ragged(row: Any) -> str:
                if not row.text.replace(self.delimiter, "").strip():
                    blank.append(row.number - 1)
                    return "skip"
                ragged.append(row)
                return "error"

            syntax = pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            )
            # pyarrow drops one byte order mark, which must not be one that starts a cell.
            if bytes(block[:3]) == codecs.BOM_UTF8:
                block = memoryview(codecs.BOM_UTF8 + block)
            read.block_size = len(block)
            try:
                table = pyarrow.csv.read_csv(pa.BufferReader(block), read, syntax, convert)
            except pa.ArrowInvalid as error:
                raise self._unparsable(error, ragged, above) from None
            rows = above + 1 + np.arange(len(table) + len(blank))
            above += len(rows)
            cells = [column.chunk(0) for column in table.combine_chunks().columns]
            return cells, np.delete(rows, blank)

        return overlapped(parse, self._blocks())

    def _unparsable(self, error: Exception, ragged: list[Any], above: int) -> DataError:
        """pyarrow counts rows from the start of the block, which has `above` rows before it."""
        if ragged:
            return DataError(
                f"{self.name}, row {above + ragged[0].number}: {ragged[0].text[:60]!r} has "
                f"{ragged[0].actual_columns} cells, but the table has {len(self.names)} columns"
            )
        problem = re.sub(
            r"(?<=Row #)\d+", lambda row: str(above + int(row[0])), str(error), count=1
        )
        return DataError(f"{self.name} cannot be read: {problem}")


def _readable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="replace")


def _blank_rows(cells: list[pa.Array]) -> list[int]:
    blank = None
    for column in cells:
        empty = pc.equal(pc.ascii_trim_whitespace(column), "")
        blank = empty if blank is None else pc.and_(blank, empty)
        if not pc.any(blank).as_py():
            return []
    return pc.indices_nonzero(blank).to_pylist()
