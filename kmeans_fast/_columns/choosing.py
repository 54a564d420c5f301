"""Decides from a table's first cells which columns to cluster, and what each of them is."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._core.errors import ParameterError

from .choices import Choices
from .codes import why_code
from .description import MOST_CATEGORIES, TRUTHS, Column, Description
from .notation import filled_cells, is_number, is_quantity, is_unicode, notation_of, units_of
from .stacks import with_plain_numbers

# Columns are told apart by this many rows.
HEAD_ROWS = 1000
# Text of this many digits or more is a code if it has leading zeros.
PADDED_DIGITS = 4
# Dates repeat as categories do, but next month's rows would have none of them.
DATE = re.compile(r"(\d{4}-\d\d(-\d\d)?|\d{1,4}([-/.])\d\d?\3\d{2,4})([ T]\d.*)?")


class Head(NamedTuple):
    """The start of a table. Each column is an Arrow array, or a NumPy array of numbers."""

    table: str  # Messages call the table this.
    names: list[str]
    cells: Sequence[Any]
    given: Sequence[str | None]  # These are the names as the file has them, if it has any.
    typed: bool = True  # If so, a column that is stored as text was meant to be text.


class Verdict(NamedTuple):
    kind: str | None  # The column can be clustered as this kind without being made categorical.
    why_not: str | None = None  # It is not clustered by default, for this reason.
    few: bool = False  # If so, categorical="auto" takes it.
    length: int = 1


def _judge_numbers(head: Head, j: int, values: np.ndarray) -> Verdict:
    return Verdict("number", why_code(head.given[j], values, j == 0))


def _are_few(values: Collection[Any]) -> bool:
    return 0 < len(set(values)) <= min(MOST_CATEGORIES, max(2, len(values) // 2))


def _judge_text(head: Head, j: int, choices: Choices) -> Verdict:
    """A column that is mostly numbers is one of numbers, and its other cells are errors."""
    from . import cells

    column = head.cells[j]
    texts = filled_cells(cells.texts_of(column), choices.na or ())
    if not texts:
        return Verdict("number", "empty in the first rows")
    if all(text.lower() in TRUTHS for text in texts):
        return Verdict("boolean", "true or false", few=True)
    if all(map(DATE.fullmatch, texts)):
        return Verdict(None, "a date")
    if len(units := units_of(texts)) > 1:
        mixed = "several units: " + ", ".join(unit for unit, _ in units.most_common(3))
        return Verdict(None, mixed, _are_few(texts))
    # A unit that is not UTF-8 still makes numbers, and reading them asks for the encoding.
    if units or (not is_unicode(texts[0]) and all(map(is_quantity, texts))):
        return Verdict("number")
    if 2 * sum(map(is_number, texts)) < len(texts):
        return Verdict(None, "text", _are_few(texts))
    if head.given[j] == "" and 2 * len(texts) < len(column):
        return Verdict("number", "unnamed and mostly empty")
    try:
        notation = notation_of([texts], None)._replace(na=choices.na or ())
        verdict = _judge_numbers(head, j, cells.as_floats(column, notation))
    except cells.NotANumber:  # An ID with some words among its numbers is still an ID.
        verdict = _judge_numbers(head, j, np.array([float(t) for t in texts if t.isdecimal()]))
    if verdict.why_not is None and all(map(str.isdecimal, texts)):
        padded = any(text[0] == "0" and len(text) >= PADDED_DIGITS for text in texts)
        # A file may hold every column as text, as the command's own Parquet output does.
        if padded or not choices.command:
            return Verdict("number", "digits kept as text", _are_few(texts))
    return verdict


def judge(head: Head, j: int, choices: Choices) -> Verdict:
    column = head.cells[j]
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "b":
            return Verdict("boolean", "true or false", few=True)
        return _judge_numbers(head, j, column)
    import pyarrow as pa

    from . import cells
    from .notation import Notation

    if pa.types.is_boolean(column.type):
        return Verdict("boolean", "true or false", few=True)
    if cells.is_list(column):
        lengths = set(pa.compute.list_value_length(column).drop_null().to_pylist())
        if len(lengths) != 1:
            return Verdict(None, "lists of different lengths")
        return Verdict("vector", "a short list" if (n := lengths.pop()) < 2 else None, length=n)
    if cells.is_text(column):
        verdict = _judge_text(head, j, choices)
    elif cells.is_numeric(column.type):
        verdict = _judge_numbers(head, j, cells.as_floats(column, Notation()))
    else:
        return Verdict(None, str(column.type))
    if pa.types.is_dictionary(column.type):
        why_not = verdict.why_not or ("categories" if head.typed else None)
        few = len(column.drop_null().unique()) <= MOST_CATEGORIES
        return verdict._replace(
            why_not=why_not, few=verdict.few or (few and verdict.kind is not None)
        )
    return verdict


def earlier_results(names: list[str]) -> dict[int, str]:
    labelled = names[-2:] == ["cluster", "distance"]
    return dict.fromkeys([len(names) - 2, len(names) - 1] * labelled, "from an earlier run")


def refusal(found: Sequence[tuple[str, str]]) -> ValueError:
    """Returns Python's error for columns that the command would leave out."""
    listed = ", ".join(f"{name!r} ({why})" for name, why in found[:10])
    more = f" and {len(found) - 10:,} more" * (len(found) > 10)
    return ValueError(
        f"X has columns that do not look like measurements: {listed}{more}. Name the columns to "
        "cluster with columns=, and any categories among them with categorical=."
    )


def _by_default(
    head: Head, verdicts: dict[int, Verdict], choices: Choices, named: Collection[int]
) -> dict[int, str]:
    """Returns the reason for each column that is left out when the user lists none."""
    reasons = {j: verdict.why_not for j, verdict in verdicts.items()}
    results = {j: why for j, why in earlier_results(head.names).items() if j in verdicts}
    reasons |= results
    vectors = [j for j, verdict in verdicts.items() if verdict.kind == "vector" and not reasons[j]]
    if len(vectors) > 1:
        listed = ", ".join(repr(head.names[j]) for j in vectors)
        raise ValueError(
            f"{head.table} has several columns of vectors: {listed}. Choose with "
            f"{choices.spell('columns')}."
        )
    if vectors:
        others = verdicts.keys() - {*vectors, *named}
        return {j: reasons[j] or "beside a column of vectors" for j in others}
    found = {}
    for j, why in reasons.items():
        taken = j in named or (choices.categorical == "auto" and verdicts[j].few)
        # A frame's booleans are numbers, as they are to NumPy.
        taken |= verdicts[j].kind == "boolean" and not choices.command
        if why and (not taken or j in results):
            found[j] = why
    if found and not choices.command:
        raise refusal([(head.names[j], why) for j, why in found.items()])
    return found


def describe(
    head: Head, candidates: list[int], choices: Choices
) -> tuple[Description, list[int], dict[int, str]]:
    """Returns a description, the places of its columns, and the reasons for leaving others out.

    If the user listed columns, they are the candidates. The description has no categories, units
    or logarithms yet.
    """
    places = {head.names[j]: j for j in candidates}
    for option in ("categorical", "log"):
        for name in choices.names_in(option):
            if name not in places:
                raise ParameterError(
                    f"{choices.spell(option)} names {name!r}, which is not among the columns to "
                    f"cluster: {', '.join(list(places)[:30])}"
                )
    categorical = {places[name] for name in choices.names_in("categorical")}
    logged = {places[name] for name in choices.names_in("log")}
    if choices.command:  # In a frame, digits that are stored as text are meant to be text.
        head = head._replace(cells=with_plain_numbers(head.cells, choices.na or ())[0])
    verdicts = {j: judge(head, j, choices) for j in candidates}
    reasons = {} if choices.columns else _by_default(head, verdicts, choices, categorical | logged)
    used, columns = [j for j in candidates if j not in reasons], []
    for j in used:
        name, (kind, why_not, few, length) = head.names[j], verdicts[j]
        if j in categorical or (choices.categorical == "auto" and few and j not in logged):
            if getattr(getattr(head.cells[j], "type", None), "num_fields", 0):
                raise ValueError(
                    f"{head.table}: column {name!r} is nested, so it has no categories"
                )
            kind = "category"
        if kind is None:
            raise ValueError(
                f"{head.table}: column {name!r} holds {why_not}, not numbers. Leave "
                f"it out, or name it in {choices.spell('categorical')} if it has a few values."
            )
        if j in logged and kind != "number":
            raise ParameterError(f"{choices.spell('log')} needs numbers, but {name!r} is a {kind}")
        columns.append(Column(name, kind, length=length))
    return Description(tuple(columns), choices.na or ()), used, reasons
