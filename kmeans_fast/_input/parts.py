"""Lists the parts of a job of many fits: a sequence, a mapping, or the groups of a data frame."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .libraries import library_of
from .values import as_numbers


class Parts(NamedTuple):
    by_key: dict[Hashable, Any]  # A sequence's keys are its positions.
    keyed: bool
    frame: Any = None  # If the parts are groups, they are the positions of rows in this frame.


def as_parts(data: Any, name: str) -> Parts:
    if isinstance(data, Mapping):
        return Parts(dict(data), True)
    if type(data).__name__.endswith("GroupBy") and library_of(data) in GROUPINGS:
        frame, positions = GROUPINGS[library_of(data)](data)
        return Parts(dict(positions), True, frame)
    if isinstance(data, str) or hasattr(data, "columns") or not isinstance(data, Iterable):
        raise ValueError(
            f"{name} must be a sequence, a mapping, or a pandas or Polars frame's groupby, but is "
            f"of type {type(data).__name__}"
        )
    return Parts(dict(enumerate(data)), False)


def weights_of(parts: Parts, sample_weight: Any) -> dict[Hashable, Any]:
    """Returns each part's weights, which may be None."""
    if sample_weight is None:
        return dict.fromkeys(parts.by_key)
    weights = as_parts(sample_weight, "sample_weight")
    if weights.keyed != parts.keyed:
        form = "a mapping or a groupby" if parts.keyed else "a sequence"
        raise ValueError(f"sample_weight must have the form of the parts: {form}")
    for key in parts.by_key.keys() ^ weights.by_key.keys():
        what = "no weights for part" if key in parts.by_key else "weights for the unknown part"
        raise ValueError(f"sample_weight has {what} {key!r}")
    if weights.frame is None:
        return weights.by_key
    array = as_numbers(weights.frame, "sample_weight")
    column = array[:, 0] if array.shape[1] == 1 else array
    return {key: column[rows] for key, rows in weights.by_key.items()}


def _pandas_groups(grouped: Any) -> tuple[Any, Mapping[Hashable, Any]]:
    frame = grouped.shift(0)  # This gives the selected columns, or all but the keys.
    positions = {_plain(key): rows for key, rows in grouped.indices.items() if len(rows)}
    return (frame if frame.ndim == 2 else frame.to_frame()), positions


def _plain(key: Any) -> Hashable:
    if isinstance(key, tuple):
        return tuple(map(_plain, key))
    return key.item() if isinstance(key, np.generic) and key.dtype.kind in "biuf" else key


def _polars_groups(grouped: Any) -> tuple[Any, Mapping[Hashable, Any]]:
    lists = grouped.all()
    key_columns = grouped.agg().columns
    keys, lists = lists.select(key_columns).rows(), lists.drop(key_columns)
    ends = lists.to_series().list.len().cum_sum().to_list()
    positions = {
        key if len(key) > 1 else key[0]: slice(start, end)
        for key, start, end in zip(keys, [0, *ends], ends, strict=False)
    }
    return lists.explode(lists.columns), positions


GROUPINGS = {"pandas": _pandas_groups, "polars": _polars_groups}
