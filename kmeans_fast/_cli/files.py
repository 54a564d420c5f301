"""Finds the files that DATA names."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from .errors import DataError

# These formats keep deleted and uncommitted rows on disk, and a log says which files count.
TABLE_LOGS = {
    "Delta Lake": "_delta_log",
    "Iceberg": "metadata/[v0-9]*.metadata.json*",
    "Hudi": ".hoodie",
}


def files_of(name: str) -> list[str]:
    if name == "-" or (os.path.exists(name) and not os.path.isdir(name)):
        return [name]
    is_folder = os.path.isdir(name)
    pattern = os.path.join(glob.escape(name), "**") if is_folder else name
    # A hidden name is read only where the pattern asks for one, as the shell does with dots.
    asked_for = _count_hidden_names(pattern)
    found = {
        path
        for path in glob.glob(pattern, recursive=True)
        if os.path.isfile(path) and _count_hidden_names(path) <= asked_for
    }
    if not found:
        raise DataError(f"{name}: {'the folder is empty' if is_folder else 'no such file'}")
    _refuse_logged_tables({os.path.dirname(path) for path in found})
    return sorted(found, key=_natural_order)


def _count_hidden_names(path: str) -> int:
    """Spark and Hadoop give such names to markers and unfinished work, as in _temporary/."""
    return sum(
        (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_")
        for name in Path(path).parts
    )


def _refuse_logged_tables(folders: Iterable[str]) -> None:
    """The log may lie above the folder that was given, if that is one of the table's partitions."""
    resolved = [Path(folder).resolve() for folder in folders]
    for root in sorted({above for folder in resolved for above in (folder, *folder.parents)}):
        for kind, log in TABLE_LOGS.items():
            if glob.glob(log, root_dir=root):
                raise DataError(
                    f"{root} is a table of {kind}, whose files also hold deleted and uncommitted "
                    f"rows; export it to plain Parquet with a reader of {kind}"
                )


def _natural_order(path: str) -> tuple[list[list[str | int]], str]:
    """Runs of digits compare as numbers, so part.2 comes before part.10."""
    pieces = [re.split(r"(\d+)", name) for name in Path(path).parts]
    return [[int(piece) if piece.isdecimal() else piece for piece in name] for name in pieces], path
