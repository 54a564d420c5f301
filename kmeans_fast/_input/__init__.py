"""Checks what users pass, and turns it into arrays that the kernels read."""

from .arrays import (
    BYTES_A_ROW,
    as_centres,
    as_matrix,
    as_weights,
    one_a_row,
    promised_bytes,
    require_matrix,
    require_usable_weights,
    result_dtype,
    with_two_axes,
)
from .libraries import (
    STORED,
    column_names,
    is_mapped,
    is_on_gpu,
    library_of,
    require_same_names,
    with_header,
)
from .values import as_numbers, locating_bad_values, require_finite_values

__all__ = [
    "BYTES_A_ROW",
    "STORED",
    "as_centres",
    "as_matrix",
    "as_numbers",
    "as_weights",
    "column_names",
    "is_mapped",
    "is_on_gpu",
    "library_of",
    "locating_bad_values",
    "one_a_row",
    "promised_bytes",
    "require_finite_values",
    "require_matrix",
    "require_same_names",
    "require_usable_weights",
    "result_dtype",
    "with_header",
    "with_two_axes",
]
