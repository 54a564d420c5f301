"""Streams to the GPU rows that it has no room for. Those that fit stay there between passes."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._backends.shards.disk import KEPT_SHARE, WORKING_SHARE, DiskShards
from kmeans_fast._backends.shards.shards import Shards
from kmeans_fast._core.seam import Options

from .gpu import Gpu
from .rows import DeviceRows, require_supported
from .screen import SCRATCH_BYTES

# A shard that is read from a file passes through the host's memory in one piece.
MOST_SHARD_BYTES = 2**28


class DeviceShards(DiskShards):
    """Here `cap` limits the GPU's memory, not the host's."""

    def __init__(
        self, array: Any, weights: Any, k: int, options: Options, cap: int, original: Any, gpu: Gpu
    ) -> None:
        super().__init__(array, weights, k, options, cap, original)
        self.setting = self.setting._replace(make_rows=functools.partial(DeviceRows, gpu=gpu))
        self.sample_bytes = min(self.sample_bytes, 8 * MOST_SHARD_BYTES)

    def require_supported(self) -> None:
        require_supported(self.options)

    def _row_bytes(self) -> int:
        """Counts the values as given and in float16, the label, the weight and the unit factors."""
        return self.d * (self.array.dtype.itemsize + 2) + 72

    def _fixed_bytes(self) -> int:
        return self.setting.k * (self.d + 16) * 64

    def _shard_rows(self) -> int:
        room = min(int(WORKING_SHARE * self.cap), MOST_SHARD_BYTES)
        return room // (self._row_bytes() + SCRATCH_BYTES) + 1

    def _plan_caches(self) -> tuple[float | None, float]:
        row_bytes = self._row_bytes() + self._fixed_bytes() / self.starts[1]
        return None, int(KEPT_SHARE * self.cap / row_bytes) + 1

    def fetch(
        self, task: Callable[..., Any], wanted: dict[int, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Picks the rows on the host, because so few are not worth an upload."""
        on_host = copy.copy(self)
        on_host.setting = self.setting._replace(make_rows=Rows)
        return Shards.fetch(on_host, task, wanted)
