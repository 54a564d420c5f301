"""Starts a fit under size limits.

Good centres without the limits can be poor ones under them, so the default start holds a contest.
Several sets of centres descend under the limits on a small sample, and the better ones go on to
ever larger samples. Each brings its prices along, so that few rows must be moved one by one.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple, cast

import numpy as np

from kmeans_fast._backends.cpu.limits.partition import LimitedPartition, sample_of
from kmeans_fast._backends.cpu.limits.quotas import Quotas, quotas_for
from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._core.checks import is_auto
from kmeans_fast._core.limits import SizeLimits
from kmeans_fast._core.progress import Progress
from kmeans_fast._core.seam import Partition, Prepared
from kmeans_fast._fit.lloyd import ShiftWithinSpread
from kmeans_fast._fit.reseeding import fill_empty_clusters

from .named import start

# The first sample has at least this many rows a centre, and in all. They then grow this many times.
SAMPLE_ROWS, LEAST_SAMPLE, GROWTH = 16, 384, 4
# So many sets of centres enter, and one in this many goes on from each sample. From this many
# centres fewer enter, because each takes longer and their luck evens out.
ENTRANTS, SURVIVAL, MANY_CENTRES = {"low": 1, "auto": 3, "high": 24}, 2, 256
# Entrants whose inertias differ by under this share are the same. One this far behind drops out.
SAME, FAR = 1e-4, 0.05
# The contest is cheap if X has at most this many values, and two samples come before it. The usual
# start then enters afresh on the last sample, and two entrants go on to all the rows.
FEW_VALUES = 1e6
# Where the limits are mild, the usual start enters too. That is where they add under this share to
# the inertia, or let a cluster be under this share of the mean size. It descends only if it begins
# within this share of the winner.
MILD_COST, MILD_SIZE, CLOSE = 0.001, 0.25, 0.01
# A descent takes at most this many steps, and each repeats up to this share of the one before.
STEPS, MOMENTUM = 30, 0.75
# On a sample, it stops when a step gains this share of what chance alone would.
NOISE_SHARE = 0.06
# On all the rows, it stops at this tolerance. From this many rows that grows with them, up to this
# many times, because each step costs more and the samples have left it less to gain.
TOLERANCE, MANY_ROWS, MOST_LOOSENING = 4e-5, 100_000, 10
# Prices are differences of costs, so the largest cost must be at least 2 to this power.
LEAST_COST_EXPONENT = -900


class Entrant(NamedTuple):
    centres: np.ndarray
    prices: np.ndarray | None = None
    inertia: float = math.inf


def limited_tolerance(n: int, least: float = 0) -> ShiftWithinSpread:
    """Limits can leave some clusters very tight, and those should not prolong the fit."""
    loosening = min(max(n / MANY_ROWS, 1), MOST_LOOSENING)
    return ShiftWithinSpread(max(TOLERANCE * loosening, least), floored=True)


class LimitedStart:
    """This is called as `start` is. Making it refuses limits that cannot be met."""

    def __init__(self, rows: Prepared, limits: SizeLimits) -> None:
        self.rows, metric = cast(PreparedRows, rows), rows.metric
        unscaled = not (metric.cosine or metric.scaling)
        if unscaled and rows.surveyed.values.exponents()[0] * metric.p < LEAST_COST_EXPONENT:
            raise ValueError("X's values are so small that the prices would underflow; scale X up")
        self.quotas = quotas_for(limits, rows.n, self.rows.given_weights)

    def __call__(
        self,
        rows: Prepared,
        k: int,
        init: Any,
        effort: str,
        rng: np.random.Generator,
        progress: Progress,
    ) -> Partition:
        if is_auto(init) and k > 1:
            with np.errstate(all="ignore"):
                return self._search(k, effort, rng, progress)
        centres = start(rows, k, init, effort, rng, progress).centres
        rows.drop_caches()
        return LimitedPartition(self.rows, centres, self.quotas)

    def _search(
        self, k: int, effort: str, rng: np.random.Generator, progress: Progress
    ) -> LimitedPartition:
        sizes = self._sizes(k)
        rows, quotas = self._stage(sizes[0], rng)
        field = [Entrant(self._usual(rows, "low", rng, progress)[0])]
        cheap = effort != "low" and len(sizes) > 2 and self.rows.n * rows.row_size <= FEW_VALUES
        for _ in range(ENTRANTS[effort] // (1 + k // MANY_CENTRES) - 1):
            field.append(Entrant(start(rows, k, "random", effort, rng, progress).centres))
        progress.begin("searching under the limits", len(sizes))
        rival = None
        for size in sizes:
            if size != sizes[0]:
                rows, quotas = self._stage(size, rng)
            if cheap and size == sizes[-2]:
                field.append(Entrant(self._usual(rows, "low", rng, progress)[0]))
            field, best = self._round(rows, quotas, field)
            progress.step()
            if size == sizes[-2:][0] and self._mild(best):
                rival, within = self._usual(self.rows, effort, rng, progress)
                if within:
                    return LimitedPartition(self.rows, rival, self.quotas)
            last = size * GROWTH**2 > self.rows.n and effort != "high"
            field = _contenders(field)[: 1 + cheap if last else math.ceil(len(field) / SURVIVAL)]
        if rival is not None:
            other = LimitedPartition(self.rows, rival, self.quotas)
            if other.inertia() < (1 + CLOSE) * best.inertia():
                descend(other, limited_tolerance(rows.n))
                best = min(best, other, key=Partition.inertia)
        return best

    def _sizes(self, k: int) -> list[int]:
        """Returns the sizes of the samples, and then the number of all the rows."""
        sizes, least = [self.rows.n], max(SAMPLE_ROWS, LEAST_SAMPLE // k) * k
        while (size := sizes[0] // GROWTH // k * k) >= least:
            sizes.insert(0, size)
        # Drawing rows by weight spares the contest from fitting whole weights within the limits.
        if len(sizes) == 1 and self.quotas.amounts is not None:
            sizes.insert(0, least + k * (least == self.rows.n))
        return sizes

    def _stage(self, size: int, rng: np.random.Generator) -> tuple[PreparedRows, Quotas]:
        if size == self.rows.n:
            return self.rows, self.quotas
        sample = sample_of(self.rows, rng.random(size), len(self.quotas.least))
        return sample, self.quotas.for_sample(size)

    def _usual(
        self, rows: PreparedRows, effort: str, rng: np.random.Generator, progress: Progress
    ) -> tuple[np.ndarray, bool]:
        """Returns the centres of the start without limits, and whether it keeps them.

        Where the limits differ, the clusters are numbered so that the larger have the larger ones.
        """
        quotas = self.quotas
        free = start(rows, len(quotas.least), "auto", effort, rng, progress)
        order = np.arange(free.k)
        if np.ptp(quotas.least) or np.ptp(quotas.most):
            order[np.lexsort((quotas.least, quotas.most))] = free.weights().argsort(kind="stable")
        within = not quotas.breaches(free.weights()[order] / quotas.unit).any()
        rows.drop_caches()
        return free.centres[order], within

    def _mild(self, best: LimitedPartition) -> bool:
        least, most, total = self.quotas.least, self.quotas.most, self.quotas.total
        smallest = np.maximum(least, total - (most.sum(dtype=float) - most)).min()
        if smallest < MILD_SIZE * total / len(most):
            return True
        free = best.rows.for_one_pass().partition(best.centres)
        return best.inertia() < (1 + MILD_COST) * free.inertia()

    def _round(
        self, rows: PreparedRows, quotas: Quotas, field: list[Entrant]
    ) -> tuple[list[Entrant], LimitedPartition]:
        """Lets each entrant descend. Returns them from the best on, and the best partition."""
        final, ends, best = rows is self.rows, [], None
        noise = 0 if final else NOISE_SHARE * len(quotas.least) / rows.n
        for centres, prices, _ in field:
            partition = LimitedPartition(rows, centres, quotas, prices, thorough=final)
            descend(partition, limited_tolerance(self.rows.n, noise))
            ends.append(Entrant(partition.centres, partition.path.prices, partition.inertia()))
            best = min(best or partition, partition, key=Partition.inertia)
        assert best is not None
        return sorted(ends, key=lambda entrant: entrant.inertia), best


def _contenders(field: list[Entrant]) -> list[Entrant]:
    """Drops the entrants that trail far, and those that have found the same as a better one."""
    distinct = (b for a, b in itertools.pairwise(field) if b.inertia > (1 + SAME) * a.inertia)
    return [field[0], *(one for one in distinct if one.inertia < (1 + FAR) * field[0].inertia)]


def descend(partition: LimitedPartition, settled: ShiftWithinSpread) -> None:
    """Runs Lloyd with momentum, which is dropped whenever it points uphill."""
    rows, last, run = partition.rows, partition.centres, 0
    loaded = rows.load(last)
    for _ in range(STEPS):
        fill_empty_clusters(partition, np.zeros(partition.k, bool))
        before, target = partition.centres, partition.relocated()
        loaded.update(before)
        loaded.update(target)
        if settled(partition, before, loaded.shifts()):
            break
        downhill = ((target - before) * (target - last) / rows.metric.scale**2).sum() > 0
        run = run + 1 if downhill else 0
        shares = np.full(partition.k, 1 + min(MOMENTUM, run / (run + 2)))
        partition.assign(rows.metric.between(last, target, shares))
        last = target
