"""Means are correctly rounded, whatever passes through a cluster."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forcing
import kmeans_fast as kf
import reference
from kmeans_fast._backends.cpu import paths


@given(
    n=st.integers(1, 60),
    d=st.integers(1, 10),
    strain=st.sampled_from(list(reference.STRAINS)),
    weight_range=st.sampled_from([None, 0, 3, 40]),
)
def test_mean_is_correctly_rounded(isa, n, d, strain, weight_range):
    X, rng = reference.strained(strain, n, d, n), np.random.default_rng(d)
    weights = None
    if weight_range is not None:
        weights = rng.random(n) * 10.0 ** rng.uniform(-weight_range, weight_range, n)
    centre = kf.KMeans(1).fit(X, sample_weight=weights).cluster_centers_[0]
    assert centre.tolist() == reference.exact_mean(X, weights).tolist()


@pytest.mark.parametrize("value", [0.1, 1 / 3, 5e-324, 1e-300, 1.7e308, -1e300])
@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 9, 77)], ids=["plain", "weighted"])
def test_identical_rows_average_to_that_row(isa, value, weights):
    model = kf.KMeans(1).fit(np.full((77, 3), value), sample_weight=weights)
    assert model.cluster_centers_.tolist() == [[value] * 3]
    assert model.inertia_ == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_passing_outlier(dtype):
    rng = np.random.default_rng(0)
    X = np.vstack(
        [1e-3 * rng.normal(size=(400, 2)) + np.repeat([[0], [0.02]], 200, 0), [[1e30] * 2]]
    )
    X = X.astype(dtype)
    model = kf.KMeans(3, init=X[[0, 1, 200]], tol=0).fit(X)
    assert sorted(model.cluster_sizes_) == [1, 200, 200]
    for j, centre in enumerate(model.cluster_centers_):
        assert centre.tolist() == reference.exact_mean(X[model.labels_ == j]).astype(dtype).tolist()


def test_cancellation():
    X = np.array([[8 - 2**-10], [8 + 2**-10], [-8 - 2**-10], [-8 + 2**-10]], np.float32)
    model = kf.KMeans(2, random_state=0).fit(X)
    assert sorted(model.cluster_centers_.ravel()) == [-8, 8]
    assert model.inertia_ == 2**-18


def test_weights_act_as_copies():
    X = reference.blobs(900, 5, 6, spread=4)
    weights = np.random.default_rng(0).integers(0, 4, 900)
    weighted = kf.KMeans(6, init=X[:6]).fit(X, sample_weight=weights)
    copied = kf.KMeans(6, init=X[:6]).fit(X.repeat(weights, axis=0))
    assert weighted.cluster_centers_.tolist() == copied.cluster_centers_.tolist()
    assert weighted.labels_.repeat(weights).tolist() == copied.labels_.tolist()
    assert weighted.cluster_weights_.tolist() == copied.cluster_sizes_.tolist()
    assert weighted.inertia_ == pytest.approx(copied.inertia_, rel=1e-14)


def test_weights_by_hand():
    weights = np.array([3.0, 3.0])
    model = kf.KMeans(1).fit([[0], [2]], sample_weight=weights)
    assert (model.cluster_centers_.item(), model.inertia_) == (1, 6)
    assert weights.tolist() == [3, 3]


def test_row_order_does_not_matter():
    X = reference.strained("heavy tails", 5000, 6)
    order = np.random.default_rng(0).permutation(len(X))
    a, b = (kf.KMeans(9, init=X[:9]).fit(rows) for rows in (X, X[order]))
    assert a.cluster_centers_.tolist() == b.cluster_centers_.tolist()
    assert (a.inertia_, a.labels_[order].tolist()) == (b.inertia_, b.labels_.tolist())


@pytest.mark.slow
def test_totals_do_not_drift():
    model = kf.KMeans(1).fit(np.tile(np.float32([[-0.5], [0.5]]), (20_000_000, 1)))
    assert (model.cluster_centers_.item(), model.inertia_) == (0, 1e7)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("d", [1, 3, 4, 7, 8, 9, 21])
def test_rows_read_in_place_give_the_same_bits(isa, dtype, d):
    """The padding of a row of this view would be NaN. The other layouts go through the buffer."""
    wide = np.full((203, 2 * d + 1), np.nan, dtype)
    X = reference.strained("heavy tails", 203, d, dtype=dtype)
    wide[:, :d] = X
    layouts = [X, wide[:, :d], X.repeat(2, axis=1)[:, ::2], X.astype(">" + dtype)]
    with forcing.path(paths.Tiles("float32", True, 16, True)):
        models = [kf.KMeans(9, init="k-means++", random_state=0).fit(rows) for rows in layouts]
    for model, rows in zip(models, layouts, strict=True):
        np.testing.assert_equal(vars(model), vars(models[-1]))
        np.testing.assert_equal(model.nearest(rows), model.nearest(layouts[-1]))
