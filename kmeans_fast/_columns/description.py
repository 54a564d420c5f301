"""Holds what a fit has learnt about a table's columns."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._core.errors import ParameterError
from kmeans_fast._core.metrics import Scaling

from .choices import Choices

# A cell that should hold a number is missing if it holds one of these, in any letter case.
MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?"]
# Among categories, "none" is a value. The others are missing unless the fit kept them.
MISSING_CATEGORIES = [marker for marker in MISSING if marker != "none"]
# A categorical column may have this many values. Each takes a column of the matrix.
MOST_CATEGORIES = 100
TRUTHS = {"true": ["true", "True", "TRUE"], "false": ["false", "False", "FALSE"]}
KINDS = ("number", "boolean", "category", "vector")


def category_of(text: str) -> str:
    """Returns the one name of a category that formats spell differently, such as 1 and 1.0."""
    text = text.strip(" ")
    if text in TRUTHS["true"] + TRUTHS["false"]:
        return text.lower()
    return text[:-2] if re.fullmatch(r"-?\d+\.0", text) else text


class Column(NamedTuple):
    """One column of a table. It gives the matrix one or more columns, which are called features."""

    name: str
    kind: str = "number"
    categories: tuple[str, ...] = ()  # Each has a feature that is 1 in its rows, and otherwise 0.
    length: int = 1  # A vector has this many values.
    unit: str = ""  # The cells were text with this unit, such as "$" or "mm".
    marked: bool = False  # The cells were text without a unit, but with marks such as in 1,234.5.
    decimal: str = "."  # Either kind of text had this decimal mark.
    log: float = 0.0  # Unless this is 0, the feature is ln(1 + |x| / log), with the sign of x.

    @property
    def width(self) -> int:
        return len(self.categories) if self.kind == "category" else self.length

    def features(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name}={category}" for category in self.categories]
        if self.kind == "vector":
            return [f"{self.name}[{i}]" for i in range(self.length)]
        return [self.name]

    def spellings(self) -> list[list[str]]:
        """Returns the texts that stand for each category, or for a boolean's true and false."""
        names = tuple(TRUTHS) if self.kind == "boolean" else self.categories
        found = [
            TRUTHS.get(name) or [name, *[f"{name}.0"] * (category_of(f"{name}.0") == name)]
            for name in names
        ]
        if set(names) <= TRUTHS.keys():  # Some databases store booleans as numbers.
            digits = {"true": ["1", "1.0"], "false": ["0", "0.0"]}
            return [texts + digits[name] for name, texts in zip(names, found, strict=True)]
        return found


@dataclass(frozen=True)
class Description:
    """The columns that a model clusters, in order.

    Attributes
    ----------
    columns : tuple of Column
    na : tuple of str
        Further values that mark a missing cell.
    by_name : bool
        Whether the model picks its columns from a frame. If not, a frame must have just those.
    """

    columns: tuple[Column, ...]
    na: tuple[str, ...] = ()
    by_name: bool = True

    @classmethod
    def of_numbers(cls, names: Iterable[str], by_name: bool = False) -> Description:
        return cls(tuple(map(Column, names)), by_name=by_name)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def features(self) -> list[str]:
        """The name of each column of `cluster_centers_`."""
        return [name for column in self.columns for name in column.features()]

    @functools.cached_property
    def spans(self) -> list[tuple[Column, slice]]:
        """Each column, with the place of its features."""
        edges = itertools.accumulate((column.width for column in self.columns), initial=0)
        return list(
            zip(self.columns, itertools.starmap(slice, itertools.pairwise(edges)), strict=True)
        )

    @property
    def width(self) -> int:
        return self.spans[-1][1].stop

    def of_kind(self, kind: str) -> list[tuple[Column, slice]]:
        return [(column, span) for column, span in self.spans if column.kind == kind]

    @functools.cached_property
    def logs(self) -> list[tuple[int, float]]:
        """The place of each feature that is a logarithm, with its column's `log`."""
        return [(span.start, column.log) for column, span in self.spans if column.log]

    @property
    def plain(self) -> bool:
        """Says whether each column's numbers are clustered as they are."""
        return not self.na and not any(
            column.kind in ("category", "vector") or column.unit or column.log
            for column in self.columns
        )

    @property
    def na_numbers(self) -> list[float]:
        """The markers that are numbers. They match a cell by its value, however it is spelt."""
        return [
            float(text) for text in self.na if re.fullmatch(r"[-+]?\d+\.?\d*(e[-+]?\d+)?", text)
        ]

    def with_columns(self, columns: Iterable[Column]) -> Description:
        return replace(self, columns=tuple(columns))

    def take_logs(self, X: np.ndarray) -> np.ndarray:
        """Changes rows, or one row, in place."""
        for j, unit in self.logs:
            values = X[..., j] / unit
            X[..., j] = np.copysign(np.log1p(np.abs(values)), values)
        return X

    def in_input_units(self, X: np.ndarray) -> np.ndarray:
        """Returns a copy of rows, or of one row, without the logarithms."""
        X = np.array(X)
        for j, unit in self.logs:
            X[..., j] = np.copysign(np.expm1(np.abs(X[..., j])) * unit, X[..., j])
        return X

    def sparing_categories(self, scaling: Scaling) -> Scaling:
        """Categories keep their 0 and 1, so a mismatch adds 2 to a squared distance.

        Two random rows differ by just that much, on average, in a standardised number.
        """
        scale = scaling.scale.copy()
        for _, span in self.of_kind("category"):
            scale[span] = 1
        return Scaling(scaling.mean, scale)

    def to_json(self) -> dict[str, Any]:
        defaults = Column._field_defaults
        columns = [
            {field: value for field, value in c._asdict().items() if value != defaults.get(field)}
            for c in self.columns
        ]
        return {"columns": columns, "na": self.na, "by_name": self.by_name}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Description:
        """Raises some error unless the fields are sound."""
        columns = [Column(**column) for column in fields["columns"]]
        columns = [column._replace(categories=tuple(column.categories)) for column in columns]
        for c in columns:
            texts = (c.name, c.unit, *c.categories, *fields["na"])
            if not (
                all(type(text) is str for text in texts)
                and c.kind in KINDS
                and c.decimal in (".", ",")
                and type(c.length) is int
                and (c.length == 1 or c.kind == "vector")
                and c.width > 0
                and (c.log == 0 or (0 < c.log < math.inf and c.kind == "number"))
            ):
                raise ValueError(f"its description of column {c.name!r} is not valid")
        return cls(tuple(columns), tuple(fields["na"]), bool(fields["by_name"]))


def continued(earlier: Description, choices: Choices) -> Description:
    """Returns the description for a fit that starts from a model, whose centres it must suit."""
    kinds = {"categorical": [c.name for c, _ in earlier.of_kind("category")]}
    kinds["log"] = [column.name for column in earlier.columns if column.log]
    for option, names in kinds.items():
        if choices.names_in(option) and set(choices.names_in(option)) != set(names):
            raise ParameterError(
                f"A fit that starts from a model prepares the columns as that model does, so "
                f"{choices.spell(option)} must be {names} or left out."
            )
    names = list(choices.columns or earlier.names)
    if len(names) != len(earlier.names):
        raise ValueError(
            f"the model needs {len(earlier.names)} columns, but {len(names)} are given"
        )
    names = earlier.names if set(names) == set(earlier.names) else names
    columns = (c._replace(name=name) for c, name in zip(earlier.columns, names, strict=True))
    na = tuple(dict.fromkeys(earlier.na + (choices.na or ())))
    return Description(tuple(columns), na, earlier.by_name or choices != Choices())


class Encoded(NamedTuple):
    """A table as numbers. The estimator takes one in place of X, and prepares it no further."""

    matrix: Any
    description: Description | None = None  # Arrays have none.
    fill: np.ndarray | None = None  # These values have replaced the missing ones.
    source: Any = None  # Error messages take the names of the matrix's columns from this frame.
