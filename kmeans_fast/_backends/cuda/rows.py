"""Defines the view of rows on the GPU, and their prepared form."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows, layout_of
from kmeans_fast._backends.cpu.rows import Rows, Use
from kmeans_fast._core.seam import Options
from kmeans_fast._input import promised_bytes

from .gpu import Gpu
from .matrix import Centres, Matrix
from .partition import DevicePartition
from .screen import MOST_SCRATCH, Screen
from .seeder import Seeder


def require_supported(options: Options) -> None:
    if options.trim:
        raise ValueError("trim is not supported on the GPU. Pass device='cpu'.")


class DeviceRows(Rows):
    """The array is on the GPU. Weights, centres and all that the algorithms look at are NumPy's.

    `owner` is the library whose arrays the user gets back.
    """

    matrix: Any
    screens = False

    def __init__(self, array: Any, *rest: Any, gpu: Gpu, owner: str = "numpy") -> None:
        self.gpu, self.owner = gpu, owner
        super().__init__(gpu.upload(array), *rest)

    def like(self, array: Any, weights: np.ndarray | None, k: int, options: Options) -> Rows:
        return DeviceRows(array, weights, k, options, gpu=self.gpu, owner=self.owner)

    def prepared(self, use: Use = "fit", known: Any = None) -> PreparedRows:
        given = self.array, self.given_weights, self.k, self.options, None, use, known
        return PreparedDeviceRows(*given, gpu=self.gpu, owner=self.owner)

    def bind(
        self, array: Any, weights: Any = None, unit: bool = False, adjustment: Any = None
    ) -> Any:
        weights = None if weights is None else self.gpu.upload(weights)
        return Matrix(self.gpu, array, weights, unit, adjustment)

    def require_supported(self) -> None:
        require_supported(self.options)

    def _find_zero_rows(self) -> np.ndarray:
        with self.gpu.device:
            return cupy.flatnonzero(self.matrix.units[:, 0] == 0).get()

    def part(self, which: slice | np.ndarray) -> Any:
        with self.gpu.device:
            return self.array[which]

    def host_part(self, which: slice | np.ndarray) -> Any:
        return self.part(which).get()

    def load(self, centres: np.ndarray) -> Any:
        return Centres(self.matrix, len(centres)).load(centres)

    def transform(self, centres: np.ndarray, dtype: np.dtype | None = None) -> Any:
        found = self.matrix.pairs(self.load(centres), dtype or self.dtype, self.metric.cosine)
        return self.handed_over(found)

    def handed_over(self, array: Any) -> Any:
        if self.owner == "numpy":
            return array if isinstance(array, np.ndarray) else array.get()
        if not isinstance(array, np.ndarray | cupy.ndarray):
            return array
        if self.owner == "cupy":
            return self.gpu.upload(array)
        import torch

        return torch.from_dlpack(self.gpu.upload(array))


class PreparedDeviceRows(DeviceRows, PreparedRows):
    distinct = None
    _device_screen: Screen | None = None

    def _binning(self) -> Any:
        self._layout = layout_of(self, 1)
        return self._layout.binning

    def partition(
        self,
        centres: np.ndarray,
        trim: float | None = None,
        labels: Any = None,
        costs: bool = False,
    ) -> DevicePartition:
        return DevicePartition(self, centres, labels)

    def ledger(self, k: int, totals: np.ndarray) -> Any:
        return self._layout.ledger(k, totals)

    def on_host(self) -> PreparedRows:
        return Rows(self.array.get(), self.given_weights, self.k, self.options).prepared()

    def sample_on_host(self, indices: np.ndarray) -> tuple[Any, np.ndarray]:
        return self.select(indices, self.k).matrix, np.arange(len(indices), dtype=indices.dtype)

    def device_screen(self) -> Screen:
        if self._device_screen is None:
            # The screen gets the promised memory less the labels, weights and factors, and at
            # least the scratch space that a pass can use.
            held = 4 + 8 * (self.weights is not None) + 16 * self.metric.cosine
            budget = max(promised_bytes(self.array) - held * self.n, MOST_SCRATCH)
            budget = budget if self.options.budget is None else min(budget, self.options.budget)
            if budget > 2**30:
                budget = min(budget, self.gpu.free_bytes() * 3 // 4)
            self._device_screen = Screen(self.matrix, budget, self.repeated)
        return self._device_screen

    def drop_caches(self) -> None:
        self._device_screen = None

    def seeder(self, k: int, weights: np.ndarray | None = None) -> Any:
        return Seeder(self.matrix, 1 if self.weights is None else self.weights.max())
