"""Rows that repeat are assigned once, with the bits that all of them would give."""

from unittest import mock

import numpy as np
import pytest

import forcing
import kmeans_fast as kf
import reference
from kmeans_fast._backends.cpu import repeats
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import Options


def repeated(d, dtype="f8", kinds=900):
    rng = np.random.default_rng(d)
    X = (20 * reference.blobs(kinds, d, 9))[rng.zipf(1.2, 40_000) % kinds].astype(dtype)
    X[::50] = 0
    return X


def groups_of(X):
    found = Rows(X, None, 8, Options(n_threads=2)).prepared().distinct
    return found and found[1]


@pytest.mark.parametrize(("d", "dtype"), [(1, "i2"), (3, "f4"), (5, "f8"), (8, "f4")])
def test_groups(isa, d, dtype):
    X = np.asfortranarray(repeated(d, dtype))
    with forcing.threads_on_small_jobs():
        groups = groups_of(X)
    _, firsts, copies = np.unique(X, axis=0, return_index=True, return_counts=True)
    assert groups.firsts.tolist() == sorted(firsts)
    assert groups.copies.tolist() == copies[np.argsort(firsts)].tolist()
    assert (X[groups.firsts[groups.places[groups.by_row]]] == X).all()


def test_rows_that_seldom_repeat_are_left_alone():
    X = reference.strained("plain", 40_000, 3)
    assert groups_of(X) is None
    X[::3] = 1  # The sample has many repeats, but the distinct rows are too many.
    assert groups_of(X) is None


@pytest.mark.parametrize(
    "params",
    [{}, {"metric": "cosine"}, {"standardize": True}, {"metric": "manhattan", "center": "mean"},
     {"init": "k-means++"}, {"init": np.ones((12, 3))}, {"tol": 1e-3}, {"trim": 0.03},
     {"trim": 0.3, "init": "k-means++"}, {"trim": 0.011, "standardize": True},
     {"trim": 0.02, "metric": "manhattan", "center": "mean"}],
    ids=lambda params: ",".join(params),
)  # fmt: skip
@pytest.mark.parametrize("distinct_rows", [0, 11_000])
def test_same_bits_as_without_grouping(params, distinct_rows):
    """With many distinct rows, a sample of them places the cut."""
    X = repeated(3)
    if distinct_rows:
        X = np.vstack([X, X, X, 20 * reference.blobs(distinct_rows, 3, 9)])
    assert groups_of(X)
    model = kf.KMeans(12, **{"init": "random", "n_init": 1, "random_state": 0} | params)
    found = dict(vars(model.fit(X)))
    with mock.patch.object(repeats, "LEAST_ROWS", 2**40):
        assert groups_of(X) is None
        np.testing.assert_equal(found, vars(model.fit(X)))
