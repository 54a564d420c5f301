"""Listed rows are copied exactly as they are stored."""

import numpy as np
import pytest

import forcing
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import Options


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize("d", [1, 7, 1100])
@pytest.mark.parametrize("count", [0, 1, 3001])
def test_gathered_rows_equal_numpys(isa, dtype, d, count):
    rng = np.random.default_rng(d)
    X = rng.integers(200, size=(97, d)).astype(dtype)
    which = np.r_[96, 0, rng.integers(97, size=count)][:count]
    with forcing.threads_on_small_jobs():
        found = Rows(X, None, 1, Options()).matrix.gather(which)
    np.testing.assert_array_equal(found, X[which], strict=True)
