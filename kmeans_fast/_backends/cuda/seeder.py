"""Runs the passes of greedy k-means++ on the GPU, as `_kernels.Seeder` offers them."""

from __future__ import annotations

import math

import numpy as np

from kmeans_fast import _kernels

from .gpu import THREADS, address, record
from .matrix import Centres, Matrix
from .screen import frame_of

MOST_BLOCKS = 1024


class Seeder:
    def __init__(self, matrix: Matrix, heaviest: float) -> None:
        gpu, self._matrix, self._seeded = matrix.gpu, matrix, False
        span = max(-(-matrix.n // MOST_BLOCKS), THREADS // matrix.kernels.team)
        self._blocks = -(-matrix.n // span)
        self._arrays = gpu.empty(matrix.n), gpu.empty(matrix.n, np.uint16), gpu.empty(self._blocks)
        weight_scale = math.ldexp(1, -max(math.frexp(heaviest)[1], -1000))
        self._record = record(span, self._blocks, frame_of(matrix)[1], weight_scale, *self._arrays)
        self._gains = gpu.pinned(self._blocks * _kernels.MAX_TRIALS)
        self._start("add_seed", self._blocks, 0, 0)

    def _start(self, name: str, blocks: int, *args: int) -> None:
        self._matrix.kernels.on_blocks(name, blocks, self._matrix.record, self._record, *args)

    def draw(self, uniform: np.ndarray) -> tuple[np.ndarray, float]:
        room = self._matrix.gpu.pinned(2 * (count := len(uniform)) + 1)
        room[:count], at = uniform, address(room)
        self._start("draw_rows", count, at, at + 8 * count, at + 16 * count)
        self._matrix.finish()
        return room[count:-1].view(np.int64).copy(), float(room[-1])

    def best_trial(self, trials: Centres) -> int:
        self._start("try_seeds", self._blocks, trials.values, trials.k, address(self._gains))
        self._matrix.finish()
        gains = self._gains[: self._blocks * trials.k].reshape(-1, trials.k)
        return int(np.einsum("ij->j", gains).argmax())

    def add_seed(self, trials: Centres, trial: int) -> None:
        seed = trials.values + 8 * trial * self._matrix.d
        self._start("add_seed", self._blocks, seed, self._seeded << trial)
        if not self._seeded:
            self._matrix.finish()
        self._seeded = True
