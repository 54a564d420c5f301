"""Holds what the user has asked for, as parameters of the estimator or options of the command."""

from __future__ import annotations

import numbers
from collections.abc import Collection
from typing import Any, NamedTuple

from kmeans_fast._core import checks


class Choices(NamedTuple):
    columns: tuple[str, ...] | None = None
    categorical: tuple[str, ...] | str = ()  # The only text is "auto".
    log: tuple[str, ...] | str = ()
    missing: str = "error"
    na: tuple[str, ...] | None = None  # None says that nobody has thought about markers yet.
    # The command leaves unsuitable columns out and says so. Python has nowhere to say it, so it
    # refuses them.
    command: bool = False

    @property
    def prepares(self) -> bool:
        """Says whether any value may have to be changed."""
        return bool(self.categorical or self.log or self.na or self.missing == "mean")

    def names_in(self, option: str) -> tuple[str, ...]:
        names = getattr(self, option)
        return names if isinstance(names, tuple) else ()

    def spell(self, option: str, python: str = "", command: str = "") -> str:
        """Returns an option as this user would type it, with its value in either form."""
        gap = "=" if "e+" in command else " "  # argparse takes a lone -1e+30 for an option.
        return f"--{option}{gap}{command}".strip() if self.command else f"{option}={python}"


def _names(option: str, value: Any, auto: bool) -> Any:
    if auto and checks.is_auto(value):
        return value
    # A set has no fixed order, and an iterator could be read only once.
    listed = isinstance(value, Collection) and not isinstance(value, str | set | frozenset)
    names = tuple(value) if listed else (None,)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        checks.refuse(option, value, 'None, "auto" or ' * auto + "a list of different column names")
    return tuple(map(str, names))


def _markers(value: Any) -> tuple[str, ...]:
    several = isinstance(value, Collection) and not isinstance(value, str)
    markers = list(value) if several else [value]
    if not all(isinstance(marker, str | numbers.Real) for marker in markers):
        checks.refuse("na", value, "None or a list of numbers and strings")
    return tuple(filter(None, (str(marker).strip().lower() for marker in markers)))


def checked_choices(columns: Any, categorical: Any, log: Any, missing: Any, na: Any) -> Choices:
    choices = Choices(
        None if columns is None else _names("columns", columns, auto=False),
        () if categorical is None else _names("categorical", categorical, auto=True),
        () if log is None else _names("log", log, auto=True),
        checks.choice("missing", missing, "error", "mean"),
        None if na is None else _markers(na),
    )
    if choices.columns == ():
        checks.refuse("columns", columns, "None or a list of at least one name")
    return choices
