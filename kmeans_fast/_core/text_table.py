"""A small table that prints as text, shows in a notebook and converts to a DataFrame."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

# A notebook shows this many lines of a longer table, and then its last.
NOTEBOOK_LINES = 100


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

    def _sections(self) -> list[TextTable | str]:
        """Returns the tables and paragraphs to show, in order."""
        return [self, *["\n".join(self.notes)] * bool(self.notes)]

    def _cell_columns(self) -> list[list[str]]:
        return [[printable(name), *_cells(values)] for name, values in self.columns.items()]

    def _text(self) -> str:
        padded = []
        for cells in self._cell_columns():
            width = max(map(_width, cells))
            padded.append([" " * (width - _width(cell)) + cell for cell in cells])
        return "\n".join("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))

    def _html(self) -> str:
        header, *lines = zip(*self._cell_columns(), strict=True)
        if len(lines) > NOTEBOOK_LINES + 2:
            lines[NOTEBOOK_LINES:-1] = [("...",) * len(header)]
        body = "".join(_html_line("td", line) for line in lines)
        return f"<table><thead>{_html_line('th', header)}</thead><tbody>{body}</tbody></table>"

    def __repr__(self) -> str:
        return "\n\n".join(s if isinstance(s, str) else s._text() for s in self._sections())

    def _repr_html_(self) -> str:
        parts = (as_paragraph(s) if isinstance(s, str) else s._html() for s in self._sections())
        # These classes stop a notebook from reading two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html_line(tag: str, cells: Sequence[str]) -> str:
    import html

    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def as_paragraph(text: str) -> str:
    import html

    return "<p>" + html.escape(text).replace("\n", "<br>") + "</p>"
