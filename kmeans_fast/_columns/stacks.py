"""Joins short Arrow columns end to end, so that a wide table needs no calls for each column."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .description import MISSING
from .notation import AMBIGUOUS

# A stack has up to this many cells. Beyond that, copying costs more than the calls that it saves.
STACK_CELLS = 8192
# Leading zeros may mark a code, so they are not plain.
PLAIN = r"^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d\d?)?$"


def stacks(columns: Sequence[Any], keys: Sequence[Any] = ()) -> Iterator[tuple[range, Any]]:
    """Yields the places of neighbouring columns that are alike, and their cells as one array.

    Columns are alike if they have the same type and key. A NumPy array stands alone.
    """

    def likeness(j: int) -> Any:
        return j if isinstance(columns[j], np.ndarray) else (columns[j].type, keys and keys[j])

    for _, alike in itertools.groupby(range(len(columns)), likeness):
        run = list(alike)
        step = max(1, STACK_CELLS // max(1, len(columns[run[0]])))
        for first in run[::step]:
            places = range(first, min(first + step, run[-1] + 1))
            if len(places) == 1:
                yield places, columns[first]
            else:
                import pyarrow as pa

                yield places, pa.concat_arrays([columns[j] for j in places])


def with_plain_numbers(head: Sequence[Any], na: Sequence[str]) -> tuple[list[Any], int]:
    """Returns the columns, with floats in place of text that can be read only one way.

    Such text needs no judging cell by cell. The count is of its cells that prove a decimal point.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    columns, points = list(head), 0
    for places, cells in stacks(head):
        if isinstance(cells, np.ndarray) or cells.type != pa.string():
            continue
        cells = cells.fill_null("")
        missing = pc.is_in(pc.ascii_lower(cells), pa.array([*MISSING, *na]))
        plain = pc.and_not(pc.match_substring_regex(cells, PLAIN), missing)
        pointed = pc.and_(plain, pc.match_substring(cells, "."))
        unclear = pc.and_(plain, pc.match_substring_regex(cells, f"^{AMBIGUOUS.pattern}$"))
        n_missing, n_plain, n_pointed, n_unclear = (
            mask.to_numpy(zero_copy_only=False).reshape(len(places), -1).sum(axis=1)
            for mask in (missing, plain, pointed, unclear)
        )
        clear = (n_plain + n_missing == len(cells) // len(places)) & (n_plain > n_missing)
        clear &= (n_unclear == 0) | (n_unclear < n_pointed)
        points += int((n_pointed - n_unclear)[clear].sum())
        values = pc.if_else(plain, cells, "nan").cast(pa.float64()).to_numpy()
        for at, column in zip(
            np.flatnonzero(clear), values.reshape(len(places), -1)[clear], strict=True
        ):
            columns[places[at]] = column
    return columns, points
