"""Streams a table's rows to a file, with each one's cluster and distance."""

from __future__ import annotations

import contextlib
import gzip
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..._progress import Progress
from ..._storage.atomic import replacing, syncing_behind
from ..errors import DataError
from .cells import is_unicode
from .columns import name_of
from .table import Table, overlapped
from .text import TextTable

ROW_GROUP_BYTES = 2**25
EXTENSION = b"ARROW:extension:name"

Columns = Sequence[pa.Array]


def _is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


def require_writable_text(table: Table, path: str) -> None:
    """Parquet takes only UTF-8, and text files only columns that have a plain spelling."""
    if _is_parquet(path):
        place = table.undecodable if all(map(is_unicode, table.names)) else f"{table.name}'s header"
        if place:
            raise DataError(
                f"{place} is not UTF-8, which Parquet needs; give --encoding, such as --encoding "
                "cp1252 for a file from Windows"
            )
        return
    for j, field in enumerate(table.schema):
        extended = isinstance(field.type, pa.BaseExtensionType) or EXTENSION in (
            field.metadata or ()
        )
        if extended or pa.types.is_nested(field.type) or pa.types.is_duration(field.type):
            raise DataError(
                f"column {name_of(table, j)!r} holds {field.type}; write it to .parquet"
            )


def _unused(name: str, taken: set[str]) -> str:
    found = next(
        n for i in range(len(taken) + 1) if (n := f"{name}_{i}" if i else name).lower() not in taken
    )
    taken.add(found.lower())
    return found


def write_labelled(table: Table, labelled: Iterable[Columns], path: str, shown: bool) -> list[str]:
    """Returns what the user should know."""
    taken = {name.lower() for name in table.names}
    added = {name: _unused(name, taken) for name in ("cluster", "distance")}

    def checked(columns: Columns) -> Columns:
        require_writable_text(table, path)
        progress.step(len(columns[0]))
        return columns

    with Progress(shown and path != "-") as progress, contextlib.ExitStack() as stack:
        file = sys.stdout.buffer if path == "-" else stack.enter_context(replacing(path))
        if path != "-":
            stack.enter_context(syncing_behind(file))
        progress.begin("labelling", 0)
        batches = map(checked, labelled)
        if _is_parquet(path):
            _write_parquet(file, table, list(added.values()), batches)
        elif path.lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                _write_text(packed, path, table, list(added.values()), batches)
        else:
            _write_text(file, path, table, list(added.values()), batches)
    return [
        f"the input has a column {a!r}, so the new one is {b!r}" for a, b in added.items() if a != b
    ]


def _write_parquet(
    file: IO[bytes], table: Table, added: list[str], batches: Iterable[Columns]
) -> None:
    taken: set[str] = set()
    fields = [
        field if field.name else field.with_name(_unused(name_of(table, j), taken))
        for j, field in enumerate(table.schema)
    ]
    fields += map(pa.field, added, (pa.int32(), pa.float64()))
    schema = pa.schema(fields, table.schema.metadata)
    # Trying a dictionary on values that seldom repeat takes most of the time of writing them.
    repeating = [added[0]] + [
        field.name
        for field, cells in zip(fields, table.head, strict=False)
        if pa.types.is_dictionary(field.type) or _repeats(cells)
    ]

    def row_groups() -> Iterator[pa.Table]:
        waiting, size = [], 0
        for columns in batches:
            waiting.append(pa.RecordBatch.from_arrays(columns, schema=schema))
            if (size := size + waiting[-1].get_total_buffer_size()) >= ROW_GROUP_BYTES:
                yield pa.Table.from_batches(waiting)
                waiting, size = [], 0
        if waiting:
            yield pa.Table.from_batches(waiting)

    # Numbers kept as text have no useful least and greatest, and are slow for Snappy.
    options = (
        {"write_statistics": added, "compression": "lz4"} if isinstance(table, TextTable) else {}
    )
    with pq.ParquetWriter(file, schema, use_dictionary=repeating, **options) as writer:
        for _ in overlapped(writer.write_table, row_groups()):
            pass


def _repeats(cells: pa.Array) -> bool:
    try:
        return 2 * pc.count_distinct(cells).as_py() < len(cells)
    except pa.ArrowNotImplementedError:
        return False


def _write_text(
    file: Any, path: str, table: Table, added: list[str], batches: Iterable[Columns]
) -> None:
    """In the input's own delimiter and decimal mark, unless the name says tabs or denies them."""
    delimiter, lowered = table.delimiter, path.lower().removesuffix(".gz")
    if lowered.endswith(".tsv") or (lowered.endswith(".csv") and delimiter in "\t "):
        delimiter = "\t" if lowered.endswith(".tsv") else ","
    names = [name_of(table, j) for j in range(len(table.names))]
    if isinstance(table, TextTable) and table.has_header:
        names = table.header
    header = [pa.array([name.encode(errors="surrogateescape")]) for name in [*names, *added]]

    def write(columns: Columns) -> None:
        distances = columns[-1].cast(pa.string())
        if isinstance(table, TextTable) and table.notation.decimal == ",":
            distances = pc.replace_substring(distances, ".", ",")
        if header:  # Only now, so that a bad first batch leaves standard output empty.
            file.write(_lines(header, delimiter))
            header.clear()
        file.write(_lines([*columns[:-1], distances], delimiter))

    for _ in overlapped(write, batches):
        pass


def _lines(columns: Columns, delimiter: str) -> pa.Buffer:
    """pyarrow's own writer quotes every string, and takes only UTF-8."""
    cells = [_quoted(column, delimiter) for column in columns]
    cells[-1] = pc.binary_join_element_wise(cells[-1], b"", b"\n")
    lines = pc.binary_join_element_wise(*cells, delimiter.encode())
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def _quoted(column: pa.Array, delimiter: str) -> pa.Array:
    binary = column.type in (pa.binary(), pa.large_binary(), pa.binary_view())
    cells = (column if binary else column.cast(pa.string())).cast(pa.binary()).fill_null(b"")
    content = bytes(cells.buffers()[2] or b"")
    awkward = None
    for mark in (delimiter, '"', "\n", "\r"):
        if mark.encode() in content:
            found = pc.match_substring(cells, mark)
            awkward = found if awkward is None else pc.or_(awkward, found)
    if awkward is None:
        return cells
    quoted = pc.binary_join_element_wise(b'"', pc.replace_substring(cells, '"', '""'), b'"', b"")
    return pc.if_else(awkward, quoted, cells)
