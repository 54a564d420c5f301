"""Chooses the columns to cluster."""

from __future__ import annotations

import re
import unicodedata
from argparse import Namespace
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kmeans_fast._cli.data import numbered
from kmeans_fast._cli.errors import DataError, UsageError
from kmeans_fast._input.identifiers import is_identifier

from .array import ArrayTable
from .cells import NotANumber, as_floats, is_missing, is_number, is_text, is_unicode, texts_of
from .table import Table


class Selection(NamedTuple):
    used: list[int]
    weights: int | None
    left_out: list[tuple[str, str]]  # Each name has its reason.

    @property
    def read(self) -> list[int]:
        return self.used if self.weights is None else [*self.used, self.weights]

    def takes_all(self, table: Table) -> bool:
        """Returns whether every column is used, in the table's order."""
        return self.used == list(range(len(table.names)))


def name_of(table: Table, j: int) -> str:
    return table.names[j] or numbered(j)


def unused_name(name: str, taken: set[str]) -> str:
    """Returns the name, with a number if it is taken. The result is added to `taken`."""
    found = next(
        n for i in range(len(taken) + 1) if (n := f"{name}_{i}" if i else name).lower() not in taken
    )
    taken.add(found.lower())
    return found


def _loosely(name: str) -> str:
    name = name.removeprefix("'")  # Text output puts this before a name that looks like a formula.
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


class Names:
    """Finds columns by name: exactly, or else whatever their letter case and spacing."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._exact, self._loose = defaultdict(list), defaultdict(list)
        for j in range(len(table.names)):
            self._exact[name_of(table, j)].append(j)
            self._loose[_loosely(name_of(table, j))].append(j)

    def matches(self, name: str) -> list[int]:
        return self._exact.get(name) or self._loose.get(_loosely(name), [])

    def find(self, name: str, error: type[Exception], asker: str) -> int:
        found, table = self.matches(name), self.table
        if len(found) > 1:
            raise DataError(f"{table.name} has {len(found)} columns named {name!r}; rename them")
        if not found:
            known = ", ".join(name_of(table, j) for j in range(min(30, len(table.names))))
            hint = "" if is_unicode(known) else "; some are not UTF-8, so give --encoding"
            raise error(f"{asker} {name!r}, but the columns of {table.name} are: {known}{hint}")
        return found[0]

    def listed(self, texts: list[str] | None, option: str) -> list[int]:
        """Commas separate names, except in one that is given alone."""
        names = [
            n for text in texts or () for n in ([text] if self.matches(text) else text.split(","))
        ]
        if option == "--exclude":
            return [
                j
                for n in names
                for j in self.matches(n) or [self.find(n, UsageError, "--exclude names")]
            ]
        return [self.find(name, UsageError, f"{option} names") for name in names]


def _holds_numbers(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _why_not(table: Table, j: int) -> str | None:
    """Returns why a column is not a measurement, or None if it is one.

    A column that is mostly numbers is a measurement, and its other cells are errors.
    """
    column, name = table.head[j], table.names[j]
    if name in table.index_names:
        return "the index"
    if table.names[-2:] == ["cluster", "distance"] and j >= len(table.names) - 2:
        return "from an earlier run"
    if is_text(column):
        cells = [cell for cell in texts_of(column) if not is_missing(cell)]
        if not cells:
            return "empty in the first rows"
        if 2 * sum(map(is_number, cells)) < len(cells):
            return "text"
        if table.has_header and not name and 2 * len(cells) < len(column):
            return "unnamed and mostly empty"
    elif not _holds_numbers(column.type):
        return str(column.type)
    try:
        values = as_floats(column, table.notation)
    except NotANumber:
        # An ID with some words among its numbers is still an ID.
        values = np.array([float(cell) for cell in cells if cell.strip().isdecimal()])
    if is_identifier(name if table.has_header else None, values, j == 0):
        return "an ID or row number"
    return None


def choose_columns(table: Table, args: Namespace, model: Any = None) -> Selection:
    """Chooses the columns to cluster. With a model, they are those that it was fitted on."""
    names = Names(table)
    weights = getattr(args, "weights", None)
    weights = None if weights is None else names.find(weights, UsageError, "--weights names")
    reasons = dict.fromkeys(names.listed(args.exclude, "--exclude"), "excluded")
    if weights is not None:
        reasons[weights] = "the weights"
    fitted = list(getattr(model, "feature_names_in_", ()))
    everything = range(len(table.names))
    if args.columns:
        used = [
            j for j in dict.fromkeys(names.listed(args.columns, "--columns")) if j not in reasons
        ]
        if sorted(used) == sorted(ordered := [j for name in fitted for j in names.matches(name)]):
            used = ordered
    elif fitted and set(fitted) <= (by_place := {numbered(j): j for j in everything}).keys():
        used = [(names.matches(name) or [by_place[name]])[0] for name in fitted]
    elif fitted and (table.has_header or all(map(names.matches, fitted))):
        used = [names.find(name, DataError, "the model needs column") for name in fitted]
    else:
        if not isinstance(table, ArrayTable):
            found = {j: _why_not(table, j) for j in everything if j not in reasons}
            reasons |= {j: why for j, why in found.items() if why}
        used = [j for j in everything if j not in reasons]
    chosen = set(used)
    left_out = [
        (name_of(table, j), reasons.get(j, "not chosen")) for j in everything if j not in chosen
    ]
    selection = Selection(used, weights, left_out)
    table.settle_notation(selection.read)
    _require_usable(table, names, selection)
    if model is not None and len(used) != model.n_features_in_:
        raise DataError(
            f"the model needs {model.n_features_in_} columns, but {table.name} gives {len(used)}; "
            "choose them with --columns or --exclude"
        )
    return selection


def _require_usable(table: Table, names: Names, selection: Selection) -> None:
    if not selection.used:
        found = ", ".join(f"{name[:40]} ({why})" for name, why in selection.left_out[:20])
        raise DataError(
            f"{table.name} has no numeric columns to cluster; it has {found}. See --columns and "
            "--delimiter."
        )
    for j in selection.read:
        name, column = name_of(table, j), table.head[j]
        if not is_unicode(name):
            raise DataError(
                f"{table.name}: the name of column {j + 1} is not UTF-8; give --encoding, such as "
                "--encoding cp1252 for a file from Windows"
            )
        names.find(name, DataError, "")  # A model could not tell repeated names apart.
        if not (is_text(column) or _holds_numbers(column.type) or pa.types.is_boolean(column.type)):
            raise DataError(f"{table.name}: column {name!r} holds {column.type}, not numbers")
