"""Opens the files of DATA as a matrix or as a table."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from kmeans_fast._columns.description import Description, Encoded

from .errors import DataError, UsageError

if TYPE_CHECKING:
    from kmeans_fast._cli.tables.table import Table

PARQUET_MAGIC, NPY_MAGIC = b"PAR1", b"\x93NUMPY"
# An .xlsx file is a ZIP archive, and an .xls file is a compound file of Microsoft's.
WORKBOOK_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass
class Data:
    X: np.ndarray
    names: list[str]
    description: Description | None = None  # An array that is clustered whole has none.
    weights: np.ndarray | None = None
    left_out: list[tuple[str, str]] = field(default_factory=list)  # Each name has its reason.
    incomplete: int = 0  # This many rows were dropped or filled.
    empty_rows: int = 0
    ends_in_totals: bool = False  # If the table ends in a row of totals, X leaves it out.
    fill_values: np.ndarray | None = None
    groups: tuple[np.ndarray, list[str]] | None = None  # Each row's number, and each one's name.

    @property
    def encoded(self) -> Encoded:
        return Encoded(self.X, self.description, self.fill_values)


def numbered(j: int) -> str:
    """Returns the name for a column that has none."""
    return f"column{j + 1}"


def starts_with(path: str, magic: bytes) -> bool:
    if not os.path.isfile(path):  # Looking into a pipe would use it up.
        return False
    with open(path, "rb") as file:
        return file.read(len(magic)) == magic


def mapped_array(path: str) -> np.ndarray:
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError, SyntaxError, OverflowError) as error:
        raise DataError(f"{path} is damaged, or holds no plain array: {error}") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or array.size == 0:
        raise DataError(
            f"{path} must hold rows of real numbers, but has shape {array.shape} and dtype "
            f"{array.dtype}"
        )
    return array.reshape(len(array), -1)


def plain_array(args: Namespace, files: list[str]) -> Data | None:
    """A .npy file that is clustered as it is needs neither a copy nor pyarrow."""
    chosen = args.columns or args.exclude or args.weights or args.missing in ("drop", "mean")
    chosen = chosen or args.categorical or args.log or args.na or args.sheet
    chosen = chosen or getattr(args, "by", None) is not None
    if chosen or len(files) > 1 or os.path.isdir(args.data) or not starts_with(files[0], NPY_MAGIC):
        return None
    array = mapped_array(files[0])
    return Data(array, [numbered(j) for j in range(array.shape[1])])


def open_table(args: Namespace, files: list[str]) -> Table:
    from kmeans_fast._cli.tables.array import ArrayTable
    from kmeans_fast._cli.tables.parquet import ParquetTable
    from kmeans_fast._cli.tables.text import TextTable

    alone = len(files) == 1 and not os.path.isdir(args.data)
    if alone and any(starts_with(files[0], magic) for magic in WORKBOOK_MAGIC):
        from kmeans_fast._cli.tables.workbook import WorkbookTable

        return WorkbookTable(files[0], args)
    if args.sheet is not None:
        raise UsageError(f"--sheet needs a workbook, and {args.data} is not one")
    if not alone or starts_with(files[0], PARQUET_MAGIC):
        for path in files:
            if not starts_with(path, PARQUET_MAGIC):
                raise DataError(f"{path} is not Parquet, as every file of a folder or glob must be")
        return ParquetTable(args.data, files, args.decimal, bool(getattr(args, "output", None)))
    if starts_with(files[0], NPY_MAGIC):
        return ArrayTable(files[0], mapped_array(files[0]))
    if files == ["-"] and sys.stdin.isatty():
        raise DataError("DATA is -, but nothing is piped in")
    return TextTable(files[0], args)
