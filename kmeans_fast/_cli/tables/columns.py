"""Finds the columns that the options or a model name, and has the others judged."""

from __future__ import annotations

import re
import unicodedata
from argparse import Namespace
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from kmeans_fast._cli.data import numbered
from kmeans_fast._cli.errors import DataError, UsageError
from kmeans_fast._columns.choices import Choices, checked_choices
from kmeans_fast._columns.choosing import Head, describe
from kmeans_fast._columns.description import Column, Description, continued
from kmeans_fast._columns.encoding import Encoder, categories_in, with_categories

from .array import ArrayTable
from .table import Table, overlapped

# This stands for each byte of a name that is not UTF-8.
UNREADABLE = "\ufffd"


class Selection(NamedTuple):
    used: list[int]
    weights: int | None
    left_out: list[tuple[str, str]]  # Each name has its reason.
    choices: Choices
    encoder: Encoder
    weigher: Encoder | None  # This reads the weights.
    by: int | None  # This column holds the groups of `--by`.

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


def _outline(name: str) -> str:
    """Returns what is known of a name if its letters beyond ASCII cannot be read."""
    return _loosely(re.sub(r"[^\x00-\x7f]+", "?", name))


class Names:
    """Finds columns by name: exactly, or else whatever their letter case and spacing."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._exact, self._loose = defaultdict(list), defaultdict(list)
        for j in range(len(table.names)):
            self._exact[name_of(table, j)].append(j)
            self._loose[_loosely(name_of(table, j))].append(j)

    def matches(self, name: str) -> list[int]:
        found = self._exact.get(name) or self._loose.get(_loosely(name))
        return found or [
            j
            for j, other in enumerate([] if name.isascii() else self.table.names)
            if UNREADABLE in name + other and _outline(name) == _outline(other)
        ]

    def find(self, name: str, error: type[Exception], asker: str) -> int:
        found, table = self.matches(name), self.table
        if len(found) > 1:
            raise DataError(f"{table.name} has {len(found)} columns named {name!r}; rename them")
        if not found:
            known = ", ".join(name_of(table, j) for j in range(min(30, len(table.names))))
            hint = "; some are not UTF-8, so give --encoding" * (UNREADABLE in known)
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
        return list(dict.fromkeys(self.find(name, UsageError, f"{option} names") for name in names))


def _choices(names: Names, args: Namespace) -> Choices:
    """Returns the options, with the columns' names as the table spells them."""

    def spelt(option: str) -> Any:
        if (texts := getattr(args, option, None)) == ["auto"]:
            return "auto"
        places = names.listed(texts, f"--{option}")
        return list(dict.fromkeys(name_of(names.table, j) for j in places)) or None

    missing = "mean" if args.missing == "mean" else "error"
    choices = checked_choices(None, spelt("categorical"), spelt("log"), missing, args.na)
    return choices._replace(command=True)


def _named_columns(names: Names, args: Namespace, fitted: list[str]) -> list[int] | None:
    """Returns the columns that the user or the model names, if either does."""
    table = names.table
    if args.columns:
        used = names.listed(args.columns, "--columns")
        ordered = [j for name in fitted for j in names.matches(name)]
        return ordered if sorted(used) == sorted(ordered) else used
    by_place = {numbered(j): j for j in range(len(table.names))}
    if fitted and set(fitted) <= by_place.keys():
        return [(names.matches(name) or [by_place[name]])[0] for name in fitted]
    if fitted and (table.has_header or all(map(names.matches, fitted))):
        return [names.find(name, DataError, "the model needs column") for name in fitted]
    return None


def choose_columns(table: Table, args: Namespace, model: Any = None) -> Selection:
    """Chooses and describes the columns. With a model, they are those that it was fitted on."""
    names, everything = Names(table), range(len(table.names))
    choices, fitted = _choices(names, args), model._description() if model else None
    weights = getattr(args, "weights", None)
    weights = None if weights is None else names.find(weights, UsageError, "--weights names")
    reasons = dict.fromkeys(names.listed(args.exclude, "--exclude"), "excluded")
    if weights is not None:
        reasons[weights] = "the weights"
    by = getattr(args, "by", None)
    if by is not None:
        asked = (DataError, "the model needs column") if model else (UsageError, "--by names")
        if (by := names.find(by, *asked)) == weights:
            raise UsageError("--by and --weights must name different columns")
        reasons[by] = "the groups"
    named = _named_columns(names, args, fitted.names if fitted else [])
    if named is None:
        index = [j for j in everything if table.names[j] in table.index_names]
        reasons = dict.fromkeys(index, "the index") | reasons
    used = [j for j in named or everything if j not in reasons or (named and not args.columns)]
    if named or isinstance(table, ArrayTable):
        choices = choices._replace(columns=tuple(name_of(table, j) for j in used))
    if not (fitted and named):
        description, used, judged = describe(_head(table), used, choices)
        reasons |= judged
    if model is None:
        judged_names = description.names
        description = _with_categories(table, used, description, choices)
        lost = set(judged_names) - set(description.names)
        reasons |= {j: "too many values" for j in used if name_of(table, j) in lost}
        used = [j for j in used if name_of(table, j) not in lost]
    chosen = set(used)
    left_out = [
        (name_of(table, j), reasons.get(j, "not chosen")) for j in everything if j not in chosen
    ]
    _require_usable(table, names, used if weights is None else [*used, weights], used, left_out)
    if fitted and (named or not fitted.of_kind("vector")):
        description = _as_fitted(table, used, continued(fitted, choices._replace(columns=None)))
    elif model is not None:
        _require_like_array(table, description, model.cluster_centers_.shape[1], choices)
    cells = [table.head[j] for j in used]
    encoder = Encoder(description, cells, choices, table.decimal, table.delimiter)
    table.notation, weigher = encoder.notation, None
    if weights is not None:
        column = Description((Column(name_of(table, weights)),), description.na)
        decimal = table.notation.decimal if table.notation.settled else None
        weigher = Encoder(column, [table.head[weights]], choices, decimal, table.delimiter)
    return Selection(used, weights, left_out, choices, encoder, weigher, by)


def _head(table: Table) -> Head:
    names = [name_of(table, j) for j in range(len(table.names))]
    given = table.names if table.has_header else [None] * len(names)
    return Head(table.name, names, table.head, given, table.typed)


def _as_fitted(table: Table, used: list[int], fitted: Description) -> Description:
    """Returns a model's description with the table's names, if the table has any."""
    if len(used) != len(fitted.columns):
        raise _wrong_width(table, len(fitted.columns), len(used))
    pairs = zip(fitted.columns, used, strict=True)
    columns = (c._replace(name=name_of(table, j)) if table.has_header else c for c, j in pairs)
    return replace(fitted, columns=tuple(columns), by_name=True)


def _require_like_array(table: Table, found: Description, width: int, choices: Choices) -> None:
    """A model without names, or a table without, can be matched only by the number of features."""
    if found.of_kind("category") or choices.log:
        raise UsageError("--categorical and --log cannot change the columns of the model of --init")
    if found.width != width:
        raise _wrong_width(table, width, found.width)


def _wrong_width(table: Table, needed: int, given: int) -> DataError:
    return DataError(
        f"the model needs {needed} columns, but {table.name} gives {given}; choose them with "
        "--columns or --exclude"
    )


def category_places(used: list[int], description: Description) -> list[int]:
    return [j for j, c in zip(used, description.columns, strict=True) if c.kind == "category"]


def _with_categories(
    table: Table, used: list[int], description: Description, choices: Choices
) -> Description:
    """The width of the matrix depends on every category, so these columns are read beforehand."""
    if not (places := category_places(used, description)):
        return description
    batches = table.coded_batches(places, places)
    found = overlapped(lambda batch: list(map(categories_in, batch.columns)), batches)
    return with_categories(description, found, choices, table.typed)


def _require_usable(
    table: Table, names: Names, read: list[int], used: list[int], left_out: list[tuple[str, str]]
) -> None:
    if not used:
        found = ", ".join(f"{name[:40]} ({why})" for name, why in left_out[:20])
        raise DataError(
            f"{table.name} has no numeric columns to cluster; it has {found}. See --columns, "
            f"--categorical and {table.other_reading}."
        )
    for j in read:
        names.find(name_of(table, j), DataError, "")  # A model could not tell repeated names apart.
