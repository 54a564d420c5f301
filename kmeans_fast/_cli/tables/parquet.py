"""Reads one Parquet file, or many that make one table."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kmeans_fast._cli.errors import DataError
from kmeans_fast._columns.cells import is_list, is_text
from kmeans_fast._columns.choosing import HEAD_ROWS
from kmeans_fast._columns.encoding import BATCH_VALUES

from .int96 import lossless_unit
from .partitions import partition_columns
from .schemas import merged_schema, pandas_index_names, pandas_text_names
from .table import Batch, Table, require_few_columns


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{name} cannot be read as Parquet: {error}") from None


@contextlib.contextmanager
def _opened(file: str, int96_unit: str, coded: list[str] | None = None) -> Iterator[pq.ParquetFile]:
    """Pages are read as they are needed. A dataset's scanner would read far ahead."""
    with (
        _reading(file),
        pq.ParquetFile(
            os.path.abspath(file),
            buffer_size=2**16,
            pre_buffer=False,
            read_dictionary=coded,
            coerce_int96_timestamp_unit=int96_unit,
        ) as reader,
    ):
        yield reader


class ParquetTable(Table):
    def __init__(self, name: str, files: list[str], decimal: str | None, copied: bool) -> None:
        """`copied` says whether the rows go to an output, where every value must be exact."""
        self.name, self._files, self.decimal = name, files, decimal
        self._int96_unit = lossless_unit(files, _opened) if copied else "us"
        schemas, self.expected_rows = [], 0
        for file in files:
            with _opened(file, self._int96_unit) as reader:
                schemas.append(reader.schema_arrow)
                self.expected_rows += reader.metadata.num_rows
        self._stored = [set(schema.names) for schema in schemas]
        texts = pandas_text_names(schemas[0])
        self._partitions = partition_columns(name, files, texts) if os.path.isdir(name) else {}
        with _reading(name):
            self.schema = merged_schema(schemas, self._partitions)
        require_few_columns(name, len(self.schema))
        self.names, self.index_names = self.schema.names, pandas_index_names(schemas)
        first = next(self._batches(list(range(len(self.names))), HEAD_ROWS), None)
        if first is None:
            raise DataError(f"{name} has no rows")
        self.head = first.columns

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        return self.coded_batches(columns, ())

    def coded_batches(self, columns: list[int], categories: Collection[int]) -> Iterator[Batch]:
        coded = [self.names[j] for j in categories if is_text(self.head[j])]
        heads = [self.head[j] for j in columns]
        width = sum(1 + (len(c.flatten()) // len(c) if is_list(c) else 0) for c in heads)
        return self._batches(columns, max(1024, BATCH_VALUES // width), coded)

    def _batches(
        self, columns: list[int], size: int, coded: Collection[str] = ()
    ) -> Iterator[Batch]:
        fields = [self.schema.field(j) for j in columns]
        for number, file in enumerate(self._files):
            with _opened(
                file, self._int96_unit, [n for n in coded if n in self._stored[number]]
            ) as reader:
                stored, done = self._stored[number], 0
                wanted = [field.name for field in fields if field.name in stored]
                for batch in reader.iter_batches(size, columns=wanted, use_threads=False):
                    cells = [
                        batch[field.name].cast(
                            batch[field.name].type if field.name in coded else field.type
                        )
                        if field.name in stored
                        else self._not_stored(field, number, len(batch))
                        for field in fields
                    ]
                    if len(batch):
                        yield Batch(cells, file, done + np.arange(len(batch)) + 1)
                    done += len(batch)

    def _not_stored(self, field: pa.Field, file_number: int, rows: int) -> pa.Array:
        """A column that a file lacks has the value in its folder's name, or else is null."""
        if field.name in self._partitions:
            return pa.repeat(self._partitions[field.name][file_number], rows).cast(field.type)
        return pa.nulls(rows, field.type)
