"""Recognises columns that number or name the rows, and so should not be clustered."""

import re
import warnings

import numpy as np

from kmeans_fast._core.errors import IdentifierWarning
from kmeans_fast._core.seam import Source

SAMPLE_ROWS = 1000
# A first column that counts the rows is taken for a row number, whatever its name, from this many.
LEAST_COUNTED = 20
# These are the names that pandas gives to an index that has no name.
UNNAMED_INDEX = re.compile(r"unnamed:? ?0|__index_level_\d+__")
COUNTER_WORDS = {"no", "nr", "num", "number", "key", "row", "idx", "#"}


def is_identifier(name: str | None, values: np.ndarray, first: bool) -> bool:
    """Judges a column by its name, which is None without a header, and its first values."""
    words = re.findall(r"[a-z]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name or "").lower())
    lowered = "?" if name is None else name.lower()
    unnamed_index = UNNAMED_INDEX.fullmatch(lowered) or (first and not lowered)
    named_id = unnamed_index or "id" in words[:1] + words[-1:]
    named_counter = words in (["index"], ["level"]) or (bool(words) and words[-1] in COUNTER_WORDS)
    ends_in_id = lowered.endswith("id")  # This matches "CUSTOMERID", but also "paid".
    if not (named_id or named_counter or ends_in_id or first):
        return False
    values = values[np.isfinite(values)].astype(np.float64)
    if len(values) < 2 or (values != np.round(values)).any():
        return False
    steps, distinct = np.diff(values), len(np.unique(values)) == len(values)
    if named_id or (distinct and named_counter and (steps > 0).all()):
        return True
    if distinct and (named_counter or ends_in_id):
        return bool(np.ptp(values) < 2 * len(values))
    counts_rows = values[0] in (0, 1) and bool((steps == 1).all())
    return first and len(values) >= LEAST_COUNTED and counts_rows


def warn_of_identifiers(rows: Source, names: np.ndarray | None) -> None:
    if names is None or len(names) < 2:
        return
    head = rows.select(np.arange(min(rows.n, SAMPLE_ROWS, 2**20 // rows.d + 2))).array
    found = [name for j, name in enumerate(names) if is_identifier(name, head[:, j], j == 0)]
    if found:
        warnings.warn(
            f"Column {', '.join(map(repr, found))} looks like a row number or an ID, and is being "
            "clustered with the rest. Drop it unless it is a measurement.",
            IdentifierWarning,
            stacklevel=3,
        )
