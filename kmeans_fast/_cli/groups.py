"""Fits and applies one model for each value of a column, for `fit --by`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from kmeans_fast import KMeans, fit_many
from kmeans_fast._columns.description import Encoded
from kmeans_fast._columns.encoding import BATCH_VALUES, coded_cells
from kmeans_fast._columns.spool import Spool
from kmeans_fast._estimator.kmeans import restored
from kmeans_fast._storage.archive import OtherKind
from kmeans_fast._storage.groups import read_groups, write_groups
from kmeans_fast._storage.model import read_model

from .data import Data

Labeller = Callable[[KMeans, np.ndarray], tuple[np.ndarray, np.ndarray]]


class GroupNumbers:
    """Numbers the groups as they appear. A group's name is the text of its cells."""

    def __init__(self) -> None:
        self.by_name: dict[str, int] = {}

    def of(self, cells: Any) -> np.ndarray:
        names, places = coded_cells(cells)
        numbers = [self.by_name.setdefault(name, len(self.by_name)) for name in names]
        return np.array(numbers, np.int32)[places]


def _members(numbers: np.ndarray, names: list[str]) -> tuple[np.ndarray, dict[str, slice]]:
    """Returns an order that brings each group's rows together, and where they then lie."""
    edges = [0, *np.cumsum(np.bincount(numbers)).tolist()]
    spans = zip(names, itertools.starmap(slice, itertools.pairwise(edges)), strict=False)
    return np.argsort(numbers, kind="stable"), {name: s for name, s in spans if s.start < s.stop}


class Groups:
    """The models of `fit --by`. They share their columns and settings."""

    def __init__(self, by: str, models: dict[str, KMeans]) -> None:
        self.by, self.models = by, models
        self.unknown_rows = 0
        self._numbers, self._fitted_cost, self._labelled = GroupNumbers(), 0.0, 0

    @classmethod
    def fit(cls, by: str, data: Data, k: int, params: dict[str, Any]) -> Groups:
        assert data.groups is not None
        order, spans = _members(*data.groups)
        spool = Spool(data.X.dtype.type, data.X.size, KMeans(**params)._cap())
        for rows in np.array_split(order, 1 + data.X.size // BATCH_VALUES):
            spool.append(data.X[rows])
        X, spans = spool.finish().reshape(data.X.shape), dict(sorted(spans.items(), key=_natural))
        parts = {name: data.encoded._replace(matrix=X[span]) for name, span in spans.items()}
        given = data.weights
        weights = None if given is None else {name: given[order[s]] for name, s in spans.items()}
        return cls(by, fit_many(parts, k, sample_weight=weights, **params))

    def save(self, path: str) -> None:
        states = {name: (m._storable_params(), m._fitted()) for name, m in self.models.items()}
        write_groups(path, self.by, states)

    def label(
        self, cells: Any, X: np.ndarray, labeller: Labeller, lacking: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the labels, the distances, and a mask of the rows that get neither.

        Those are the rows that are `lacking` a value, and the rows of groups that have no model.
        """
        labels, distances = np.zeros(len(X), np.int32), np.zeros(len(X))
        unlabelled = np.zeros(len(X), bool) if lacking is None else lacking.copy()
        complete = np.flatnonzero(~unlabelled)
        order, spans = _members(self._numbers.of(cells)[complete], list(self._numbers.by_name))
        for name, span in spans.items():
            rows = complete[order[span]]
            if model := self.models.get(name):
                labels[rows], distances[rows] = labeller(model, X[rows])
                self._fitted_cost += len(rows) * model.inertia_ / model.cluster_weights_.sum()
                self._labelled += len(rows)
            else:
                unlabelled[rows] = True
                self.unknown_rows += len(rows)
        return labels, distances, unlabelled

    def fitted_cost(self) -> float:
        """Returns the fits' mean cost, where each group counts by the rows labelled so far."""
        return self._fitted_cost / max(1, self._labelled)


def models_in(fitted: KMeans | Groups) -> list[KMeans]:
    return list(fitted.models.values()) if isinstance(fitted, Groups) else [fitted]


def fitted_labels(fitted: KMeans | Groups, data: Data) -> tuple[np.ndarray, np.ndarray]:
    """Returns `labels_` in the table's order, and the rows' distances to their centres."""
    parts: list[tuple[KMeans, Any]] = [(models_in(fitted)[0], slice(None))]
    if isinstance(fitted, Groups) and data.groups:
        order, spans = _members(*data.groups)
        parts = [(fitted.models[name], order[span]) for name, span in spans.items()]
    labels, distances = np.empty(len(data.X), np.int32), np.empty(len(data.X))
    for model, rows in parts:
        labels[rows] = model.labels_
        distances[rows] = model._own_centres(Encoded(data.X[rows]), model.labels_)[1][:, 0]
    return labels, distances


def load(path: str) -> KMeans | Groups:
    try:
        return read_model(path, restored)
    except OtherKind:
        return Groups(*read_groups(path, restored))


def _natural(item: tuple[str, Any]) -> tuple[int, str]:
    """Sorts whole numbers by their size, before other names."""
    return (len(item[0]) if item[0].isdecimal() else 2**31), item[0]
