"""The part of the estimator that knows about a table's columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._columns.choices import Choices, checked_choices
from kmeans_fast._columns.description import Column, Description, Encoded
from kmeans_fast._columns.places import require_latitude_first
from kmeans_fast._core import checks
from kmeans_fast._core.errors import NotFittedError, ParameterError
from kmeans_fast._core.seam import Source
from kmeans_fast._input import as_centres, as_matrix, column_names, library_of, require_same_names

from .parameters import Parameters

if TYPE_CHECKING:
    from kmeans_fast._export.recipe import Recipe


class Tables(Parameters):
    """Learns the columns at `fit`, applies them in every other method, and exports them."""

    cluster_centers_: np.ndarray
    columns_: Description
    _prepares_frames: ClassVar[bool] = True

    def _choices(self) -> Choices:
        choices = super()._choices()
        if not self._prepares_frames and choices != Choices():
            raise ParameterError(
                "The drop-in for scikit-learn clusters X as it is. Use kmeans_fast.KMeans for "
                "columns=, categorical=, log=, missing= and na=."
            )
        return choices

    def _description(self) -> Description | None:
        """Models of earlier releases, and those of `from_centers`, have only names."""
        if (description := vars(self).get("columns_")) or not hasattr(self, "feature_names_in_"):
            return description
        return Description.of_numbers(self.feature_names_in_)

    def _learner(self) -> Callable[[Any, Any, int], tuple[Encoded, Source]]:
        """Returns a function of a fit's X, weights and k. It gives X as numbers, and as rows."""
        choices, options, opener = self._choices(), self._options(), self._opener()
        earlier = self.init._description() if isinstance(self.init, Tables) else None
        if isinstance(self.init, Tables) and not earlier and (choices.categorical or choices.log):
            raise ParameterError("categorical= and log= cannot change the columns of init's model.")
        arrays_pass = choices == Choices() and (earlier is None or earlier.plain)

        def learnt(X: Any, weights: Any, k: int) -> tuple[Encoded, Source]:
            if options.metric.haversine:
                require_latitude_first(choices.columns or column_names(X))
            if not self._prepares_frames or (arrays_pass and not hasattr(X, "columns")):
                table = X if isinstance(X, Encoded) else Encoded(X, source=X)
                return table, opener(table.matrix, weights, k, options)
            from kmeans_fast._columns.fitting import learn

            return learn(
                X,
                weights,
                choices,
                lambda matrix: opener(matrix, weights, k, options),
                scaled=self.standardize,
                earlier=earlier,
                cap=self._cap(),
                threads=options.n_threads,
            )

        return learnt

    def _encoded(self, X: Any, filled: bool = False) -> Encoded:
        """Returns X as the numbers that the fitted model measures.

        The kernels fill in NaN as they read. `filled` does it now, for other readers.
        """
        if isinstance(X, Encoded):
            return X
        description, fill = vars(self).get("columns_"), vars(self).get("fill_values_")
        if description is None and hasattr(self, "cluster_centers_"):
            description = self._described_by_parameters()
        # Stored and sparse arrays cannot be copied, so only the kernels can fill them in.
        copyable = hasattr(X, "columns") or library_of(X) in ("", "numpy")
        filling = fill if filled and copyable else None
        if filling is None and not (description and description.by_name):
            return Encoded(X, source=X)
        from kmeans_fast._columns.fitting import encode

        if not (description and description.by_name):
            self._check_names(X)
        if (description := description or self._description()) is None:
            X, description = as_matrix(X), self._unnamed()
        return encode(X, description, fill is not None, filling, self._cap())

    def _described_by_parameters(self) -> Description | None:
        """A model from `from_centers` can pick columns by name, but has learnt nothing else."""
        if all(value is None for value in (self.columns, self.categorical, self.log, self.na)):
            return None
        choices = self._choices()
        if choices.categorical or choices.log or choices.na:
            raise NotFittedError(
                "categorical=, log= and na= are learnt from rows, but this model has only centres. "
                "Call 'fit' first."
            )
        names = vars(self).get("feature_names_in_", choices.columns or ())
        return Description.of_numbers(names, by_name=True) if choices.columns else None

    def _unnamed(self) -> Description:
        """Describes the rows of an array as one column of vectors."""
        return Description((Column("X", "vector", length=self.cluster_centers_.shape[1]),))

    def _check_names(self, X: Any) -> None:
        require_same_names(column_names(X), getattr(self, "feature_names_in_", None))


def with_logs(centres: Any, description: Description | None) -> Any:
    """Converts starting centres from the input's units, if they are an array."""
    if not (description and description.logs) or isinstance(centres, str) or callable(centres):
        return centres
    centres = as_centres(centres, "init", np.dtype(np.float64))
    return description.take_logs(centres) if centres.shape[1] == description.width else centres


def column_attributes(table: Encoded, rows: Source, labels: Any, k: int) -> dict[str, Any]:
    """Returns what a fit has learnt about the columns, as attributes of the model."""
    description, shares = table.description, None
    names = np.array(description.names, object) if description else column_names(table.source)
    spans = description.of_kind("category") if description else []
    # A mean of 0s and 1s is a share already. A median or a direction is not.
    if spans and (rows.metric.cosine or not rows.metric.averages):
        marks = [j for _, span in spans for j in range(span.start, span.stop)]
        shares = np.sum(rows.gather(_category_weights, marks, k, along=labels), axis=0)
        for _, span in spans:
            shares[:, span] /= shares[:, span].sum(axis=1, keepdims=True).clip(1e-300)
    return {
        "columns_": description,
        "feature_names_in_": names,
        "fill_values_": table.fill,
        "category_shares_": shares,
    }


def _category_weights(rows: Rows, labels: Any, marks: list[int], k: int) -> np.ndarray:
    totals, labels = np.zeros((k, rows.d)), np.asarray(labels)
    for part in rows.slices(rows.d):
        X, weights = (
            rows.host_part(part),
            1 if rows.given_weights is None else rows.given_weights[part],
        )
        for j in marks:  # The first count is that of the outliers.
            totals[:, j] += np.bincount(labels[part] + 1, X[:, j] * weights, k + 1)[1:]
    return totals


def recipe_of_model(model: Any, columns: Sequence[str] | None = None) -> Recipe:
    """`columns` renames the model's columns."""
    from kmeans_fast._export.recipe import recipe_of

    centres, options = model._measure()
    description = model._description() or model._unnamed()
    if columns is not None:
        names = list(checked_choices(columns, None, None, "error", None).columns or ())
        if model._description() is None and (len(names) > 1 or description.width == 1):
            description = Description.of_numbers([""] * description.width)
        if len(names) != len(description.columns):
            checks.refuse("columns", columns, f"{len(description.columns)} names, one a column")
        renamed = zip(description.columns, names, strict=True)
        description = description.with_columns(c._replace(name=name) for c, name in renamed)
    prices = model._prices()
    return recipe_of(description, options.fill, options.metric, centres, model.cutoff_, prices)
