"""Reports progress to the `kmeans_fast` logger, and as a bar on standard error if asked."""

from __future__ import annotations

import logging
from typing import Any

logger = logging.getLogger("kmeans_fast")


class Progress:
    """Counts the steps of one phase after another. Phases log at INFO, and steps at DEBUG."""

    def __init__(self, shown: bool, logged: bool = True) -> None:
        self._bar: Any = None
        self._logged = logged and logger.isEnabledFor(logging.INFO)
        self._phase, self._done, self._steps = "", 0, 0
        if shown:
            from tqdm import tqdm

            self._bar = tqdm(unit=" steps")

    @property
    def silent(self) -> bool:
        return self._bar is None and not self._logged

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def begin(self, phase: str, steps: int) -> None:
        self._phase, self._done, self._steps = phase, 0, steps
        if self._logged:
            logger.info("%s", phase)
        if self._bar is not None:
            self._bar.set_description(phase, refresh=False)
            self._bar.reset(steps)

    def step(self, count: int = 1) -> None:
        self._done += count
        if self._logged:
            logger.debug("%s: %d of at most %d", self._phase, self._done, self._steps)
        if self._bar is not None:
            self._bar.update(count)

    def end(self, outcome: str) -> None:
        """The phase is over, perhaps in fewer steps than it might have taken."""
        if self._logged:
            logger.info("%s: %s", self._phase, outcome)
        if self._bar is not None:
            self._bar.total = self._bar.n
            self._bar.set_postfix_str(outcome)
