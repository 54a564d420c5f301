"""Prepared rows on the GPU."""

from __future__ import annotations

import functools
from typing import Any

import cupy
import numpy as np

from .._core import sums
from .._core.rows import Rows, Use, layout_of
from .._core.seam import Options
from .._input import promised_bytes
from .gpu import Gpu
from .matrix import Centres, Matrix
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
    distinct = None

    def __init__(
        self,
        array: Any,
        weights: np.ndarray | None,
        k: int,
        options: Options,
        *,
        use: Use,
        survey: sums.Survey | None = None,
        gpu: Gpu,
        owner: str = "numpy",
    ) -> None:
        self.gpu, self.owner = gpu, owner
        self._device_screen: Screen | None = None
        super().__init__(gpu.upload(array), weights, k, options, use=use, survey=survey)

    def _like(self, array: Any, weights: np.ndarray | None, k: int, options: Options) -> Rows:
        return DeviceRows(array, weights, k, options, use="measure", gpu=self.gpu, owner=self.owner)

    def _bind(
        self,
        array: Any,
        weights: np.ndarray | None,
        unit: bool = False,
        adjustment: np.ndarray | None = None,
    ) -> Any:
        weights = None if weights is None else self.gpu.upload(weights)
        return Matrix(self.gpu, array, weights, unit, adjustment)

    def _lay_out(self) -> None:
        self._layout = layout_of(self, 1)
        self.binning = self._layout.binning

    def require_supported(self) -> None:
        require_supported(self.options)

    def ledger(self, k: int, totals: np.ndarray) -> Any:
        return self._layout.ledger(k, totals)

    @functools.cached_property
    def zero_rows(self) -> np.ndarray:
        if not self.metric.cosine:
            return np.empty(0, np.int64)
        with self.gpu.device:
            return cupy.flatnonzero(self.matrix.units[:, 0] == 0).get()

    def part(self, which: slice | np.ndarray) -> Any:
        with self.gpu.device:
            return self.array[which]

    def host_part(self, which: slice | np.ndarray) -> Any:
        return self.part(which).get()

    def in_memory(self) -> Rows:
        return Rows(self.array.get(), self.given_weights, self.k, self.options, use="fit")

    def partners(self, centres: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        on_host = Rows(centres, None, len(centres), self.options, use="measure")
        return on_host.partners(centres, weights)

    def device_screen(self) -> Screen:
        if self._device_screen is None:
            # Less the labels, weights and factors, and with no more scratch than a pass can use.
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
