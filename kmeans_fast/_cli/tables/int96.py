"""Chooses the unit for INT96 timestamps, which Spark, Hive and Impala write to Parquet.

They hold any date to the nanosecond. Arrow's 64 bits hold either nanoseconds within the years 1677
to 2262, or microseconds of any date, and pyarrow overflows or rounds without an error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kmeans_fast._cli.errors import DataError

# Nanoseconds overflow at this many microseconds from 1970.
NANOSECOND_RANGE = 2**63 // 1000


def lossless_unit(files: list[str], open_file: Callable[[str, str], pq.ParquetFile]) -> str:
    """Reads every INT96 value. `open_file` takes a path and a unit."""
    distant = precise = None
    for file in files:
        with open_file(file, "us") as coarse, open_file(file, "ns") as fine:
            for name, micros, nanos in _int96_values(coarse, fine):
                if (np.abs(micros) >= NANOSECOND_RANGE).any():
                    distant = f"{file}, column {name!r}"
                if (micros * 1000 != nanos).any():  # Both sides overflow alike.
                    precise = f"{file}, column {name!r}"
    if distant and precise:
        raise DataError(
            f"{distant} has dates outside the years 1677 to 2262, and {precise} has nanoseconds. "
            "The output cannot hold both; save the timestamps in microseconds."
        )
    return "us" if distant else "ns"


def _int96_values(
    coarse: pq.ParquetFile, fine: pq.ParquetFile
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """An INT96 column is one whose type follows the unit that its file was opened with."""
    for field, other in zip(coarse.schema_arrow, fine.schema_arrow, strict=True):
        if field.type == other.type:
            continue
        readers = [file.iter_batches(columns=[field.name]) for file in (coarse, fine)]
        for batches in zip(*readers, strict=True):
            for micros, nanos in zip(*(_leaves(batch[0]) for batch in batches), strict=True):
                if micros.type != nanos.type:
                    yield field.name, _integers(micros), _integers(nanos)


def _leaves(column: pa.Array) -> list[pa.Array]:
    if not pa.types.is_nested(column.type):
        return [column]
    children = column.flatten() if pa.types.is_struct(column.type) else [column.values]
    return [leaf for child in children for leaf in _leaves(child)]


def _integers(timestamps: pa.Array) -> np.ndarray:
    return np.asarray(timestamps.drop_null().cast(pa.int64()))
