"""Reads the columns that a partitioned folder keeps in its subfolders' names, such as day=5."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection
from urllib.parse import unquote

import pyarrow as pa

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_columns(folder: str, files: list[str], texts: Collection[str]) -> dict[str, pa.Array]:
    """Each column has one value for each file. Those named in `texts` are known to hold text."""
    keys = [_keys(os.path.relpath(file, folder)) for file in files]
    columns = {}
    for name in dict.fromkeys(name for found in keys for name in found):
        cells = pa.array([found.get(name) for found in keys], pa.string())
        columns[name] = cells if name in texts else _integers_if_lossless(cells)
    return columns


def _keys(path: str) -> dict[str, str | None]:
    pairs = [name.split("=", 1) for name in path.split(os.sep)[:-1] if "=" in name]
    return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}


def _integers_if_lossless(cells: pa.Array) -> pa.Array:
    """pyarrow's own inference would turn the postcode 01234 into 1234."""
    with contextlib.suppress(pa.ArrowInvalid):
        integers = cells.cast(pa.int32())
        if integers.cast(pa.string()).equals(cells):
            return integers
    return cells
