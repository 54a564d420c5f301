"""Streams a table's rows to a file, with each one's cluster and distance."""

from __future__ import annotations

import contextlib
import gzip
import sys
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from kmeans_fast._cli.errors import DataError
from kmeans_fast._core.progress import Progress
from kmeans_fast._storage.atomic import replacing

from .columns import name_of, unused_name
from .parquet_output import write_parquet
from .table import Columns, Table
from .text_output import write_text

EXTENSION = b"ARROW:extension:name"


def _is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


def require_writable_text(table: Table, path: str) -> None:
    """Parquet takes only UTF-8, and text files only columns that have a plain spelling."""
    if _is_parquet(path):
        if place := table.undecodable:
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


def write_labelled(
    table: Table, labelled: Iterable[Columns], path: str, shown: bool, verbatim: bool
) -> list[str]:
    """Returns what the user should know."""
    taken = {name.lower() for name in table.names}
    added = {name: unused_name(name, taken) for name in ("cluster", "distance")}

    def checked(columns: Columns) -> Columns:
        require_writable_text(table, path)
        progress.step(len(columns[0]))
        return columns

    notes = [
        f"the input has a column {a!r}, so the new one is {b!r}" for a, b in added.items() if a != b
    ]
    with Progress(shown and path != "-") as progress, contextlib.ExitStack() as stack:
        file: Any = sys.stdout.buffer if path == "-" else stack.enter_context(replacing(path))
        if path.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        progress.begin("labelling", 0)
        names, batches = list(added.values()), map(checked, labelled)
        if _is_parquet(path):
            write_parquet(file, table, names, batches)
        elif formulas := write_text(file, path, table, names, batches, verbatim):
            notes.append(
                f"cells that a spreadsheet would run as formulas: {formulas:,}, written with an "
                "apostrophe in front; --verbatim leaves them as they are"
            )
    return notes
