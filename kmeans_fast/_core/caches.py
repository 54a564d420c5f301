"""What the fast paths keep of some rows between passes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _kernels
from .paths import Path

if TYPE_CHECKING:
    from .rows import Rows


class Caches:
    """Making one frees those that it replaces, unless there is `room_for_all`.

    The rows are an argument, as a cycle of references would keep the caches alive after them.
    """

    def __init__(self, room_for_all: bool) -> None:
        self._room_for_all = room_for_all
        self._screen: tuple[tuple[str, int], _kernels.Screen] | None = None
        self._bundles: _kernels.Bundles | None = None
        self._boxes: _kernels.Boxes | None = None

    @property
    def has_boxes(self) -> bool:
        return self._boxes is not None

    def drop_boxes(self) -> None:
        self._boxes = None

    def make_room(self) -> None:
        """Boxes stay, as they are small and slow to make."""
        if not self._room_for_all:
            self._screen = self._bundles = None

    def screen(self, rows: Rows, path: Path) -> _kernels.Screen:
        key = path.precision, int(path.cached * rows.n)
        held = self._screen[0] if self._screen else ("", 0)
        # A cache a little smaller than wanted is better than packing it all again.
        if self._screen is None or held[0] != key[0] or not 0.8 * key[1] <= held[1] <= key[1]:
            self._screen = None
            self.make_room()
            self._screen = key, _kernels.Screen(rows.matrix, *key)
        return self._screen[1]

    def bundles(self, rows: Rows, path: Path) -> _kernels.Bundles:
        if self._bundles is None:
            if not self._room_for_all:
                self._screen = self._boxes = None
            self._bundles = _kernels.Bundles(rows.matrix, bool(path.cached), path.bounded)
        return self._bundles

    def boxes(self, rows: Rows) -> _kernels.Boxes:
        if self._boxes is None:
            self.make_room()
            self._boxes = _kernels.Boxes(rows.matrix, None if rows.summed_apart else rows.binning)
        return self._boxes
