"""What the fast paths keep of some rows between passes."""

from kmeans_fast import _kernels


class Caches:
    """Making one cache frees those that it replaces, unless there is `room_for_all`."""

    def __init__(self, room_for_all: bool) -> None:
        self._room_for_all = room_for_all
        self._screen: tuple[str, int, _kernels.Screen] | None = None
        self.bundles: _kernels.Bundles | None = None
        self.boxes: _kernels.Boxes | None = None
        self.precision: str | None = None  # Coarser screens have failed on these rows.

    def clear(self) -> None:
        self._screen = self.bundles = self.boxes = None

    def make_room(self, keep_boxes: bool = True) -> None:
        """Boxes usually stay, because they are small and slow to make."""
        if not self._room_for_all:
            self._screen = self.bundles = None
            self.boxes = self.boxes if keep_boxes else None

    def screen(self, matrix: _kernels.Matrix, precision: str, cached: int) -> _kernels.Screen:
        """Returns a screen in which about the first `cached` rows stay packed."""
        held, size = self._screen[:2] if self._screen else (None, 0)
        # A cache that is a little smaller than wanted is better than packing it all again.
        if self._screen is None or held != precision or not 0.8 * cached <= size <= cached:
            self._screen = None
            self.make_room()
            self._screen = precision, cached, _kernels.Screen(matrix, precision, cached)
        return self._screen[2]
