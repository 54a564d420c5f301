"""A small table that prints as text and converts to a DataFrame."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

# Text shows this many columns; a DataFrame has them all.
SHOWN_COLUMNS = 40


def printable(text: str) -> str:
    """Escapes whatever in users' text could control a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _cells(values: Sequence[Any]) -> list[str]:
    """Numbers get the decimals that tell the column's values apart, and at least four digits."""
    numbers = [float(v) for v in values if isinstance(v, float | np.floating) and math.isfinite(v)]
    size = max(map(abs, numbers), default=0)
    spread = max(numbers, default=0) - min(numbers, default=0)
    decimals = 0
    if any(number != round(number) for number in numbers):
        finest = min(size, max(10 * spread, 1e-8 * size) if spread else size)
        decimals = max(0, 3 - math.floor(math.log10(finest)))
    style = f",.{decimals}f" if size < 1e15 and decimals <= 9 else ".4g"

    def cell(value: Any) -> str:
        if isinstance(value, bool | np.bool_):
            return "yes" if value else ""
        if isinstance(value, float | np.floating):
            return "" if math.isnan(value) else format(value, style)
        return f"{value:,}" if isinstance(value, int | np.integer) else printable(str(value or ""))

    return [cell(value) for value in values]


class TextTable:
    """This holds named columns, of which the first is the index. `table[name]` returns one."""

    def __init__(self, columns: dict[str, Sequence[Any]], notes: Sequence[str] = ()) -> None:
        self.columns, self.notes = columns, list(notes)

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(self.columns[name])

    def to_frame(self) -> Any:
        """Convert the table to a pandas DataFrame."""
        import pandas as pd

        (name, index), *others = self.columns.items()
        arrays = {column: np.asarray(values) for column, values in others}
        return pd.DataFrame(arrays, pd.Index(index, name=name))

    def __repr__(self) -> str:
        shown = list(self.columns.items())[:SHOWN_COLUMNS]
        padded = []
        for name, values in shown:
            cells = [printable(name), *_cells(values)]
            width = max(map(_width, cells))
            padded.append([" " * (width - _width(cell)) + cell for cell in cells])
        lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
        if hidden := len(self.columns) - len(shown):
            lines.append(f"... and {hidden:,} more columns")
        return "\n".join(lines + self.notes)
