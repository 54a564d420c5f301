"""A small default fit takes one call of the kernels, and equals the fit that takes many."""

from unittest import mock

import numpy as np
import pytest

import kmeans_fast as kf
import reference
from kmeans_fast import _kernels
from kmeans_fast._fit import small


def fit_both_ways(X, k, weights=None, **params):
    """Returns whether the kernel's start had converged."""
    with mock.patch.object(_kernels, "fit_small", wraps=_kernels.fit_small) as kernel:
        quick = kf.KMeans(k, random_state=1, **params).fit(X, sample_weight=weights)
        with mock.patch.object(small, "MOST_ROWS", 0):
            plain = kf.KMeans(k, random_state=1, **params).fit(X, sample_weight=weights)
    np.testing.assert_equal(vars(quick), vars(plain))
    assert quick.cluster_centers_.dtype == plain.cluster_centers_.dtype
    ((fit,), _) = kernel.call_args.args
    assert kernel.call_count == 1
    return fit.converged


@pytest.mark.parametrize("dtype", ["f8", "f4", ">i2"])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(1, 3, 1), (3, 2, 3), (90, 1, 4), (150, 4, 3), (70, 37, 20)]
)
def test_it_equals_the_general_fit(isa, n, d, k, dtype):
    X = np.asfortranarray(100 * reference.blobs(n, d, k)).astype(dtype)
    weights = np.random.default_rng(0).lognormal(0, 5, n) * (np.arange(n) % 9 != 8)
    assert fit_both_ways(X, k)
    fit_both_ways(X, k, weights, tie_break="first")


@pytest.mark.parametrize("params", [{}, {"tol": 0}, {"max_iter": 1}])
def test_lloyd_finishes_a_start_that_has_not_converged(params):
    X = np.random.default_rng(0).random((6000, 3))
    assert not fit_both_ways(X, 12, effort="low", **params)
