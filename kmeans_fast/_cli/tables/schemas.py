"""Merges the schemas of Parquet files into one that is true of all their rows."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

# These writers store their own list of the columns, and their readers would see no added ones.
SCHEMA_COPIES = (b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema")


def merged_schema(schemas: list[pa.Schema], partitions: dict[str, pa.Array]) -> pa.Schema:
    """Returns the merged schema, whose metadata stays true when columns are added."""
    stored = pa.unify_schemas(schemas, promote_options="permissive")
    everywhere = set(stored.names).intersection(*(schema.names for schema in schemas))
    fields = [_widened(f if f.name in everywhere else f.with_nullable(True)) for f in stored]
    added = [
        pa.field(name, partitions[name].type) for name in partitions if name not in stored.names
    ]
    metadata = {k: v for k, v in (stored.metadata or {}).items() if k not in SCHEMA_COPIES}
    if any(schema.pandas_metadata for schema in schemas):
        metadata[b"pandas"] = json.dumps(_pandas_metadata(schemas, [*stored, *added]))
    return pa.schema(fields + added, metadata)


def _widened(field: pa.Field) -> pa.Field:
    """Each row group has its own categories, and together they may overflow narrow codes."""
    kind = field.type
    if pa.types.is_dictionary(kind):
        kind = pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_widened, kind))
    elif pa.types.is_list(kind):
        kind = pa.list_(_widened(kind.value_field))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_widened(kind.value_field))
    return field.with_type(kind)


def pandas_index_names(schemas: Iterable[pa.Schema]) -> set[str]:
    """Returns the columns that hold an index in any of the files."""
    return {name for schema in schemas for name in _index(schema) if isinstance(name, str)}


def pandas_text_names(schema: pa.Schema) -> set[str]:
    """Returns the columns that were text in pandas, including those that became folders."""
    return {
        name
        for name, entry in _entries(schema)
        if entry.get("pandas_type") == "unicode" or entry.get("numpy_type") in ("str", "string")
    }


def _index(schema: pa.Schema) -> list[Any]:
    """Each level of the index is a column's name, or the description of a range."""
    return list((schema.pandas_metadata or {}).get("index_columns", ()))


def _entries(schema: pa.Schema) -> list[tuple[str, dict[str, Any]]]:
    columns = (schema.pandas_metadata or {}).get("columns", ())
    return [(str(entry.get("field_name", entry.get("name"))), entry) for entry in columns]


def _pandas_metadata(schemas: list[pa.Schema], fields: list[pa.Field]) -> dict[str, Any]:
    """pandas converts the labels and each column to the types that this metadata records."""
    first = schemas[0].pandas_metadata or {}
    index = _index(schemas[0])
    if any(_index(schema) != index for schema in schemas):
        index = []
    kinds = {field.name: field.type for field in fields}
    # With the type "object", pandas follows the column's Arrow type.
    plain = {"pandas_type": "object", "numpy_type": "object", "metadata": None}
    entries = {name: plain | {"name": name} for name in kinds}
    for schema in reversed(schemas):
        stored = dict(zip(schema.names, schema.types, strict=True))
        for name, entry in _entries(schema):
            if name in kinds and _describes(entry, stored.get(name), kinds[name]):
                entries[name] = entry if name in index else entry | {"name": name}
    # The added columns' labels are text, so the others must be read as text too.
    levels = first.get("column_indexes", [])
    labelled_by_text = [level.get("pandas_type") for level in levels] == ["unicode"]
    return first | {
        "index_columns": index,
        "column_indexes": levels if labelled_by_text else [],
        "columns": [entry | {"field_name": name} for name, entry in entries.items()],
    }


def _describes(entry: dict[str, Any], stored: pa.DataType | None, merged: pa.DataType) -> bool:
    """Returns whether a file's entry for a column is true of the merged column."""
    if stored is None:  # The column became folders, whose names give only integers or text.
        return pa.types.is_integer(merged) and entry.get("numpy_type") in ("Int32", "Int64")
    if pa.types.is_timestamp(merged) and not merged.tz and merged.unit != "ns":
        return False  # INT96 has no time zone, and pandas would restore one in nanoseconds.
    return bool(stored == merged)
