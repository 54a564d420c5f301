"""Defines what every kind of table offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from kmeans_fast._cli.errors import DataError
from kmeans_fast._columns.notation import Notation

MAX_COLUMNS = 65_536

A = TypeVar("A")
B = TypeVar("B")
Columns = Sequence[pa.Array]


class Batch(NamedTuple):
    columns: Columns
    file: str
    rows: np.ndarray  # These are the row numbers, as a user would count them in that file.


class Table(ABC):
    name: str
    names: list[str]  # A column without a name has "".
    has_header = True
    typed = True  # If so, the file says which columns are text.
    other_reading = "--delimiter"  # This option may help if no column has numbers.
    notes: Sequence[str] = ()  # The user should know these.
    expected_rows: int  # This is only a guess.
    head: Sequence[pa.Array]  # These are each column's first cells.
    schema: pa.Schema
    notation = Notation()
    decimal: str | None = None  # This is the decimal mark that the user gave.
    index_names: Collection[str] = ()  # The file says that these columns are an index.
    empty_rows = 0  # The last reading passed over this many empty rows between others.
    delimiter = ","
    # This locates the first cell that is not UTF-8 in what has been read, if any.
    undecodable: str | None = None

    @abstractmethod
    def batches(self, columns: list[int]) -> Iterator[Batch]:
        """Yields some columns of all the rows, in order."""

    def coded_batches(self, columns: list[int], categories: Collection[int]) -> Iterator[Batch]:
        """Acts like `batches`, but the `categories` may come as dictionaries if that is faster."""
        return self.batches(columns)


def require_few_columns(name: str, count: int, cure: str = "Save wider data as .npy.") -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"{name} has {count:,} columns; the limit for a table is {MAX_COLUMNS:,}. {cure}"
        )


def overlapped(task: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Acts like `map`, but each task runs while the next item is being made."""
    with ThreadPoolExecutor(1) as pool:
        running = None
        for item in items:
            done, running = running, pool.submit(task, item)
            if done:
                yield done.result()
        if running:
            yield running.result()
