"""Converts SciPy's sparse matrices to the one form that the kernels read."""

import copy
from typing import Any

import numpy as np

from kmeans_fast import _kernels

from .values import MAX_COLUMNS, require_real


def _is_canonical(matrix: Any) -> bool:
    """Checks that the kernels can read a matrix. SciPy's own flag for this may be stale."""
    (n, d), starts, columns = matrix.shape, matrix.indptr, matrix.indices
    return (
        n > 0
        and d <= MAX_COLUMNS
        and (starts.shape, columns.shape) == ((n + 1,), (matrix.data.size,))
        and matrix.data.ndim == 1
        and all(
            a.dtype == np.int32 and a.flags.c_contiguous and a.flags.aligned
            for a in (starts, columns)
        )
        and _kernels.is_canonical(starts, columns, d)
    )


def as_csr(data: Any, name: str) -> Any:
    """Returns a canonical `csr_array`, which shares the input's arrays if they are canonical."""
    import scipy.sparse

    if data.ndim != 2:
        return data
    require_real(data.dtype, name)
    if data.format != "csr":
        return as_csr(data.tocsr(), name)
    if (canonical := _is_canonical(data)) and type(data) is scipy.sparse.csr_array:
        matrix = copy.copy(data)
    else:
        matrix = scipy.sparse.csr_array((data.data, data.indices, data.indptr), data.shape)
    if canonical:
        matrix.has_canonical_format = True
        return matrix
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from None
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if data.shape[1] <= MAX_COLUMNS and matrix.nnz < 2**31:
        matrix.indices = matrix.indices.astype(np.int32, copy=False)
        matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix
