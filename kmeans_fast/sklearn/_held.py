"""Holds the first batches of a stream until there are enough rows to start from."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from kmeans_fast._input import as_matrix, as_weights, column_names


class Held(NamedTuple):
    rows: Any
    weights: np.ndarray
    names: np.ndarray | None

    @classmethod
    def of(cls, X: Any, sample_weight: Any) -> Self:
        """Copies the batch, as the caller may reuse its memory. A bad one is refused at once."""
        rows = check_array(as_matrix(X), "csr", dtype=[np.float64, np.float32], copy=True)
        weights = as_weights(sample_weight, rows.shape[0], first_row=0)
        weights = np.ones(rows.shape[0]) if weights is None else weights.copy()
        return cls(rows, weights, column_names(X))

    def followed_by(self, batch: Self) -> Self:
        if (width := batch.rows.shape[1]) != (wanted := self.rows.shape[1]):
            raise ValueError(f"X has {width} features, but the first batch had {wanted}.")
        named = self.names is not None and batch.names is not None
        if named and not np.array_equal(self.names, batch.names):  # type: ignore[arg-type]
            raise ValueError("X must have the first batch's feature names, in the same order.")
        parts = [self.rows, batch.rows]
        sparse = any(map(scipy.sparse.issparse, parts))
        rows = scipy.sparse.vstack(parts, "csr") if sparse else np.vstack(parts)
        return self._replace(rows=rows, weights=np.append(self.weights, batch.weights))
