"""A progress bar on standard error."""

from __future__ import annotations

from typing import Any


class Progress:
    """Counts the steps of one phase after another. Does nothing unless `shown`."""

    def __init__(self, shown: bool) -> None:
        self._bar: Any = None
        if shown:
            from tqdm import tqdm

            self._bar = tqdm(unit=" steps")

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def begin(self, phase: str, steps: int) -> None:
        if self._bar is not None:
            self._bar.set_description(phase, refresh=False)
            self._bar.reset(steps)

    def step(self) -> None:
        if self._bar is not None:
            self._bar.update()

    def end(self, outcome: str) -> None:
        """The phase is over, perhaps in fewer steps than it might have taken."""
        if self._bar is not None:
            self._bar.total = self._bar.n
            self._bar.set_postfix_str(outcome)
