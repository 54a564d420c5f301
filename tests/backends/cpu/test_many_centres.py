"""What changes when centres are many: the threads share their sums, and `nearest` screens."""

import numpy as np
import pytest
import scipy.sparse

import kmeans_fast as kf
from kmeans_fast._backends.cpu import nearest, planning


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("params", [{}, {"metric": "cosine"}, {"standardize": True}, {"trim": 0.1}])
def test_shared_sums_give_the_same_bits(monkeypatch, params, weighted):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(9000, 21)), rng.random(9000) if weighted else None
    model = kf.KMeans(50, init=X[:50], max_iter=5, n_threads=3, **params)
    apart = model.fit(X, sample_weight=weights).cluster_centers_, model.cluster_weights_
    monkeypatch.setattr(planning, "SHARED_CENTRES", 0)
    monkeypatch.setattr(planning, "SHARED_VALUES", 0)
    assert planning.shares_sums(50, 21)
    shared = model.fit(X, sample_weight=weights).cluster_centers_, model.cluster_weights_
    np.testing.assert_equal(shared, apart)


def rows_of(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 70 if kind in ("wide", "tight") else 9))
    if kind == "tight":  # Coarse screens cannot tell these apart.
        X = 1e-4 * X + rng.normal(size=(2, 70))[rng.integers(2, size=len(X))]
    if kind == "far":
        X[::97] *= 1e30
    if kind in ("ties", "sparse"):
        X = X.round() * (rng.random(X.shape) < 0.4)
        X[:700, 0] += 1
    return scipy.sparse.csr_array(X[700:]) if kind == "sparse" else X[700:], X[:700]


@pytest.mark.parametrize("count", [2, 23])
@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        *((kind, "euclidean") for kind in ("wide", "narrow", "tight", "far", "ties", "sparse")),
        ("wide", "cosine"),
        ("ties", "manhattan"),
    ],
)
def test_screened_nearest_centres_are_those_of_all_the_distances(
    isa, monkeypatch, kind, metric, count
):
    X, centres = rows_of(kind)
    if metric == "cosine":
        X[5] = 0
    model = kf.KMeans.from_centers(centres, metric=metric)
    monkeypatch.delattr(nearest, "_ranked")
    indices, distances = model.nearest(X, count)
    every = model.transform(X)
    np.testing.assert_array_equal(indices[:, 0], model.predict(X))
    np.testing.assert_allclose(distances, np.sort(every)[:, :count], rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(distances, np.take_along_axis(every, indices, 1), 1e-12, 1e-14)
    assert (np.diff(np.sort(indices)) > 0).all()


def test_screened_nearest_refuses_a_bad_value():
    X, centres = rows_of("wide")
    X[17, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 17, column 3"):
        kf.KMeans.from_centers(centres).nearest(X, 3)
