"""Parquet: one file, or many that make one table."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from ..errors import DataError
from .table import BATCH_VALUES, HEAD_ROWS, Batch, Table, require_few_columns


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{name} cannot be read as Parquet: {error}") from None


class ParquetTable(Table):
    def __init__(self, name: str, files: list[str], decimal: str | None) -> None:
        self.name = name
        with _reading(name):
            # Below a folder that is given, names such as day=5 are columns.
            folder = {"partitioning": "hive", "partition_base_dir": os.path.abspath(name)}
            dataset = ds.dataset(
                list(map(os.path.abspath, files)),
                format="parquet",
                **folder if os.path.isdir(name) else {},
            )
            require_few_columns(name, len(dataset.schema))
            self._parts = list(zip(files, dataset.get_fragments(), strict=True))
            self.expected_rows = sum(part.metadata.num_rows for _, part in self._parts)
            schemas = [dataset.schema, *(part.physical_schema for _, part in self._parts[1:])]
            self.schema = pa.unify_schemas(schemas, promote_options="permissive")
        self.names = self.schema.names
        first = next(self._batches(list(range(len(self.names))), HEAD_ROWS), None)
        if first is None:
            raise DataError(f"{name} has no rows")
        self.head = first.columns
        self.decimal = decimal
        index = (self.schema.pandas_metadata or {}).get("index_columns", ())
        self.index_names = [name for name in index if isinstance(name, str)]

    def batches(self, columns: list[int]) -> Iterator[Batch]:
        return self._batches(columns, max(1024, BATCH_VALUES // len(columns)))

    def _batches(self, columns: list[int], size: int) -> Iterator[Batch]:
        fields = [self.schema.field(j) for j in columns]
        for file, part in self._parts:
            constants, done = ds.get_partition_keys(part.partition_expression), 0
            # Pages are read as they are needed. A dataset's scanner would read far ahead.
            with (
                _reading(file),
                pq.ParquetFile(part.path, buffer_size=2**16, pre_buffer=False) as reader,
            ):
                stored = set(reader.schema_arrow.names)
                wanted = [field.name for field in fields if field.name in stored]
                for batch in reader.iter_batches(size, columns=wanted, use_threads=False):
                    cells = [
                        batch[field.name].cast(field.type)
                        if field.name in stored
                        else pa.repeat(pa.scalar(constants.get(field.name), field.type), len(batch))
                        for field in fields
                    ]
                    if len(batch):
                        yield Batch(cells, file, done + np.arange(len(batch)) + 1)
                    done += len(batch)
