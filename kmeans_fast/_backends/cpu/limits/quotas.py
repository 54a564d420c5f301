"""Restates weights and size limits in whole units, and refuses limits that cannot be met."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kmeans_fast._core.limits import SizeLimits

# The weights add up to under 2 to this power of units.
TOTAL_BITS = 61
# Weights with fractions may pass a limit by this share of it, so that 0.1 + 0.2 fits in 0.3.
ROUNDING = 2.0**-40


class Quotas(NamedTuple):
    """Each row has an amount, and each cluster's amounts must add up to between its limits."""

    amounts: np.ndarray | None  # None stands for all 1.
    least: np.ndarray
    most: np.ndarray
    total: int
    unit: float  # An amount of 1 has this weight.

    def loads(self, labels: np.ndarray) -> np.ndarray:
        loads = np.zeros(len(self.least), np.int64)
        np.add.at(loads, labels, 1 if self.amounts is None else self.amounts)
        return loads

    def breaches(self, loads: np.ndarray, cluster: int | slice = slice(None)) -> np.ndarray:
        """Returns how far each load lies outside its limits, or those of one cluster."""
        return np.maximum(np.maximum(loads - self.most[cluster], self.least[cluster] - loads), 0)

    def for_sample(self, size: int) -> Quotas:
        """Returns the limits for so many rows, drawn by weight."""
        least, most = self.least * (size / self.total), self.most * (size / self.total)
        least = np.rint(least) if np.rint(least).sum() <= size else np.floor(least)
        most = np.rint(most).clip(1) if np.rint(most).sum() >= size else np.floor(most) + 1
        return Quotas(None, least.astype(np.int64), most.astype(np.int64), size, 1)


def quotas_for(limits: SizeLimits, n: int, weights: np.ndarray | None) -> Quotas:
    if n >= 2**31:
        raise ValueError(f"size_min and size_max take fewer than 2**31 rows, but X has {n:,}.")
    amounts, unit = (None, 1.0) if weights is None else _in_units(weights)
    total = n if amounts is None else int(amounts.sum())
    slack = 0 if unit.is_integer() and unit * total < 2**53 else ROUNDING
    with np.errstate(over="ignore"):
        least = np.ceil(limits.least / unit * (1 - slack)).clip(max=2 * total)
        most = np.floor(limits.most / unit * (1 + slack)).clip(max=2 * total)
    quotas = Quotas(
        amounts, least.astype(np.int64), most.astype(np.int64).clip(max=total), total, unit
    )
    _require_possible(quotas, limits, weights)
    return quotas._replace(amounts=None) if amounts is not None and (amounts == 1).all() else quotas


def _in_units(weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The unit is the weights' greatest common divisor, once they are rounded to fit the bits."""
    top = math.frexp(weights.max())[1]
    shift = TOTAL_BITS - top - math.frexp(np.ldexp(weights, -top).sum())[1]
    amounts = np.rint(np.ldexp(weights, shift)).astype(np.int64)
    amounts //= np.gcd.reduce(amounts)
    return amounts, float(weights.max() / amounts.max())


def _require_possible(quotas: Quotas, limits: SizeLimits, weights: np.ndarray | None) -> None:
    k, unit = len(quotas.least), quotas.unit
    has = f"X has {quotas.total:,} rows"
    if weights is not None:
        has = f"the weights add up to {quotas.total * unit:,.12g}"

    def in_all(given: np.ndarray, units: np.ndarray) -> str:
        each = np.where(units < quotas.total, units * unit, given)
        if (each == each[0]).all():
            return f"{k} × {each[0]:,.12g} = {k * each[0]:,.12g}"  # noqa: RUF001
        return f"{each.sum():,.12g}"

    if sum(quotas.most.tolist()) < quotas.total:
        raise ValueError(
            f"size_max leaves room for {in_all(limits.most, quotas.most)}, but {has}. The same "
            f"limit for every cluster must be at least {-(-quotas.total // k) * unit:.12g}."
        )
    if sum(quotas.least.tolist()) > quotas.total:
        raise ValueError(
            f"size_min asks for {in_all(limits.least, quotas.least)}, but {has}. The same "
            f"limit for every cluster must be at most {quotas.total // k * unit:.12g}."
        )
    if (quotas.least > quotas.most).any():
        j = int((quotas.least > quotas.most).argmax())
        raise ValueError(
            f"Every cluster's size is a multiple of {unit:.12g}, and none lies between "
            f"size_min={limits.least[j]:.12g} and size_max={limits.most[j]:.12g}."
        )
    if (
        weights is not None
        and quotas.amounts is not None
        and quotas.amounts.max() > quotas.most.max()
    ):
        raise ValueError(
            f"Row {weights.argmax()} alone weighs {weights.max():,.12g}, but size_max allows no "
            f"cluster more than {limits.most.max():,.12g}."
        )
