"""Writes labelled rows as Parquet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .columns import name_of, unused_name
from .table import Columns, Table, overlapped
from .text import TextTable

ROW_GROUP_BYTES = 2**25


def write_parquet(
    file: IO[bytes], table: Table, added: list[str], batches: Iterable[Columns]
) -> None:
    taken: set[str] = set()
    fields = [
        field if field.name else field.with_name(unused_name(name_of(table, j), taken))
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
