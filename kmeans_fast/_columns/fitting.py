"""Turns the X of a fit, or of a fitted model's method, into numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.errors import ParameterError
from kmeans_fast._core.metrics import is_sparse
from kmeans_fast._core.seam import Options, Source
from kmeans_fast._input import (
    STORED,
    as_matrix,
    as_weights,
    is_on_gpu,
    library_of,
    require_finite_values,
)

from . import frames
from .choices import Choices
from .choosing import HEAD_ROWS, describe, earlier_results, refusal
from .codes import why_code
from .description import Column, Description, Encoded, continued
from .encoding import BATCH_VALUES, Encoder
from .learning import finish, means_of, screened
from .spool import Spool


def _copy_of_array(X: Any, description: Description, cap: int | None) -> np.ndarray:
    """Returns a copy of an array, with NaN for the markers."""
    if library_of(X) in STORED or is_on_gpu(X) or is_sparse(array := as_matrix(X)):
        raise ValueError("missing=, na= and log= need a data frame, or a dense array in memory.")
    narrow = array.dtype.char == "f" and not description.logs
    spool = Spool(np.float32 if narrow else np.float64, array.size, cap)
    for start in range(0, len(array), step := BATCH_VALUES // array.shape[1] + 1):
        part = array[start : start + step]
        for marker in description.na_numbers:
            part = np.where(part == marker, np.nan, part)
        spool.append(part)
    return spool.finish().reshape(array.shape)


def _learn_array(X: Any, weights: Any, choices: Choices, cap: int | None) -> Encoded:
    if choices.columns or choices.categorical or choices.log or choices.na:
        raise ParameterError(
            "columns=, categorical=, log= and na= need a data frame whose column names are "
            "strings. An array is clustered as it is."
        )
    if choices.missing == "error":
        return Encoded(X, source=X)
    matrix = _copy_of_array(X, Description(()), cap)
    require_finite_values(matrix, "X", allow_nan=True)
    numbered = Description((Column("X", "vector", length=matrix.shape[1]),))
    fill = means_of(Rows(matrix, as_weights(weights, len(matrix)), 1, Options()), numbered)
    return Encoded(finish(matrix, numbered, fill), fill=fill)


def _refuse_named_codes(rows: Source, names: list[str]) -> None:
    """Does for a frame of numbers what `describe` does, without taking the frame apart."""
    head = rows.select(np.arange(min(rows.n, HEAD_ROWS, 2**20 // rows.d + 2))).array
    fractional = (np.abs(np.modf(head[:2].astype(np.float64))[0]) > 0).any(axis=0)
    reasons = {
        j: why_code(names[j], head[:, j], j == 0) for j in np.flatnonzero(~fractional).tolist()
    }
    if found := [(names[j], why) for j, why in (reasons | earlier_results(names)).items() if why]:
        raise refusal(found)


def learn(
    X: Any,
    weights: Any,
    choices: Choices,
    open_rows: Callable[[Any], Source],
    *,
    scaled: bool,
    earlier: Description | None = None,
    cap: int | None = None,
    threads: int | None = None,
) -> tuple[Encoded, Source]:
    """Returns X as numbers, and those as `open_rows` opens them.

    `scaled` says whether the fit standardises, and `earlier` is from a model that it starts from.
    """
    if isinstance(X, Encoded):
        return X, open_rows(X.matrix)
    if not (names := frames.frame_names(X)):
        if earlier and not earlier.plain:
            raise ValueError("The model given as init was fitted on a table, so X must be a frame.")
        encoded = _learn_array(X, weights, choices, cap)
        return encoded, open_rows(encoded.matrix)
    description = earlier and continued(earlier, choices)
    if wanted := description.names if description and description.by_name else choices.columns:
        X, names = frames.selected(X, wanted, "The fit needs the columns"), list(wanted)
    lazy, may_miss, encoder = library_of(X) == "dask", choices.missing == "mean", None
    changes = choices.prepares or bool(description and not description.plain)
    if not changes and (kinds := frames.numeric_kinds(X)):
        matrix = X if lazy else as_matrix(X)
        description = Description(tuple(map(Column, names, kinds)), by_name=bool(wanted))
    else:
        if description is None:
            description = describe(frames.head_of(X), list(range(len(names))), choices)[0]
            description = frames.with_frame_categories(X, description, choices)
        X = frames.selected(X, description.names, "The fit needs the columns")
        encoder = Encoder(replace(description, by_name=True), frames.head_of(X).cells, choices)
        description = encoder.description
        if lazy:
            matrix = frames.lazy_matrix_of(X, encoder, may_miss, None, None)
        else:
            matrix = frames.matrix_of(X, encoder, may_miss, cap, in_place=not may_miss)
    if lazy:
        rows = open_rows(matrix)
        rows.require_supported()
    else:
        rows = Rows(matrix, as_weights(weights, len(matrix)), 1, Options(n_threads=threads))
    if not (encoder or wanted or earlier) and len(names) > 1:
        _refuse_named_codes(rows, names)
    description = screened(rows, description, choices, scaled, settled=bool(earlier))
    fill = means_of(rows, description) if may_miss else None
    if lazy and encoder and (may_miss or description.logs):
        rows = open_rows(matrix := frames.lazy_matrix_of(X, encoder, may_miss, description, fill))
    elif not lazy:
        rows = open_rows(finish(matrix, description, fill))
    return Encoded(matrix, description, fill, None if encoder else X), rows


def encode(
    X: Any, description: Description, may_miss: bool, fill: np.ndarray | None, cap: int | None
) -> Encoded:
    """Returns X as the numbers that a fitted model measures. NaN stays unless `fill` is given."""
    if frames.frame_names(X) is None:
        if description.of_kind("category"):
            raise ValueError(f"This model needs a data frame with the columns {description.names}.")
        if description.logs or description.na_numbers or fill is not None:
            matrix = _copy_of_array(X, description, cap)
            # A wrong width gets its message from the caller.
            X = finish(matrix, description, fill) if matrix.shape[1] == description.width else X
        return Encoded(X, description)
    X = frames.selected(X, description.names, "The model needs the columns")
    if description.plain and fill is None and frames.numeric_kinds(X):
        return Encoded(X, description, source=X)
    encoder = Encoder(description, frames.head_of(X).cells, Choices())
    if library_of(X) == "dask":
        return Encoded(frames.lazy_matrix_of(X, encoder, may_miss, description, fill), description)
    matrix = frames.matrix_of(X, encoder, may_miss, cap, in_place=fill is None)
    return Encoded(finish(matrix, description, fill), description)
