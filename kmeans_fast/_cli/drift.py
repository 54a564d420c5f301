"""Compares the cost of the rows that are being labelled with that of the fitted ones."""

from __future__ import annotations

import math

import numpy as np

from kmeans_fast import KMeans

from .errors import DataError


class Drift:
    def __init__(self, model: KMeans, limit: float | None) -> None:
        self._options, self._limit = model._options(), limit
        self._total, self._count = 0.0, 0
        # After `partial_fit`, the inertia is that of the last batch alone.
        self.fitted: float | None = getattr(model, "mean_cost_", None)
        if self.fitted is None and hasattr(model, "inertia_"):
            self.fitted = model.inertia_ / model.cluster_weights_.sum()

    def add(self, distances: np.ndarray) -> None:
        """Each batch loses the share of its rows that the fit trimmed, whatever the cut-off."""
        metric, kept = self._options.metric, math.ceil((1 - self._options.trim) * len(distances))
        if kept < len(distances):
            distances = np.partition(distances, kept)[:kept]
        with np.errstate(over="ignore"):
            self._total += float(metric.cost(metric.norms(distances) ** metric.p).sum())
        self._count += kept

    def _ratio(self) -> float:
        mean = self._total / max(1, self._count)
        return mean / self.fitted if self.fitted else math.inf if mean else 1.0

    def __str__(self) -> str:
        text = f"mean cost: {self._total / max(1, self._count):.4g}"
        if self.fitted is None:
            return text
        return f"{text}, against {self.fitted:.4g} in the fit ({self._ratio():,.2f} times)"

    def require_within_limit(self) -> None:
        if self._limit is not None and self._ratio() > self._limit:
            raise DataError(
                f"{self}, which is over --max-drift {self._limit:g}. Check the file's units, or "
                "fit again."
            )
