"""Scaling, starting from a model, the summary and the nearest centres."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import kmeans_fast as kf
import reference


def uneven(n=900, d=4):
    return reference.blobs(n, d, 5) * 10.0 ** np.arange(d) + 300


@given(
    n=st.integers(2, 80),
    d=st.integers(1, 11),
    strain=st.sampled_from(list(reference.STRAINS)),
    weight_range=st.sampled_from([None, 0, 4]),
    sparse=st.booleans(),
)
def test_moments(isa, n, d, strain, weight_range, sparse):
    X, rng = reference.strained(strain, n, d, n), np.random.default_rng(d)
    weights = None if weight_range is None else 10.0 ** rng.uniform(-weight_range, weight_range, n)
    given = scipy.sparse.csr_array(X) if sparse else X
    model = kf.KMeans(1, standardize=True).fit(given, sample_weight=weights)
    mean = reference.exact_mean(X, weights)
    deviation = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
    deviation[np.ptp(X, axis=0) == 0] = 1
    np.testing.assert_allclose(model.scale_, deviation, rtol=1e-8)
    assert (abs(model.mean_ - mean) <= 1e-9 * deviation + 1e-15 * abs(mean)).all()


@pytest.mark.parametrize("d", [2, 7])
@pytest.mark.parametrize("trim", [0, 0.05])
@pytest.mark.parametrize(
    "params",
    [{}, {"metric": "manhattan"}, {"metric": "minkowski", "p": 3}, {"metric": "cosine"},
     {"metric": "manhattan", "center": "mean"}],
    ids=str,
)  # fmt: skip
def test_equals_a_fit_of_scaled_rows(params, trim, d):
    X = uneven(2500, d)
    Z, params = (X - X.mean(axis=0)) / X.std(axis=0), params | {"trim": trim, "tol": 1e-4}
    model = kf.KMeans(5, init=X[:5], standardize=True, **params).fit(X)
    scaled = kf.KMeans(5, init=Z[:5], **params).fit(Z)
    assert (model.labels_ == scaled.labels_).all()
    assert (model.labels_ == model.predict(X)).all()
    centres = (model.cluster_centers_ - model.mean_) / model.scale_
    np.testing.assert_allclose(centres, scaled.cluster_centers_, atol=1e-7)
    np.testing.assert_allclose(model.transform(X), scaled.transform(Z), atol=1e-7)
    assert model.inertia_ == pytest.approx(scaled.inertia_) == -model.score(X)


def test_centres_are_exact_means_in_the_inputs_units():
    X = np.column_stack([np.repeat([0.1, 0.7, 1.3], 10), np.full(30, 0.3)])
    model = kf.KMeans(3, standardize=True).fit(X)
    assert sorted(model.cluster_centers_.tolist()) == X[::10].tolist()
    assert (model.inertia_, model.scale_[1]) == (0, 1)


def test_sparse_rows_are_scaled_without_centring():
    X = reference.strained("mostly zero", 400, 12) * 10.0 ** np.arange(12)
    dense = kf.KMeans(4, init=X[X.any(axis=1)][:4], standardize=True).fit(X)
    sparse = clone(dense).fit(scipy.sparse.csr_array(X))
    assert sparse.inertia_ == pytest.approx(dense.inertia_)
    assert (dense.predict(scipy.sparse.csr_array(X)) == dense.labels_).all()
    with pytest.raises(ValueError, match="standardize=True with metric='cosine' needs dense"):
        kf.KMeans(2, standardize=True, metric="cosine").fit(scipy.sparse.csr_array(X))


def test_a_model_lends_its_centres_and_scaling():
    X = uneven()
    first = kf.KMeans(5, standardize=True, random_state=0).fit(X[:450])
    second = clone(kf.KMeans(5, init=first)).fit(X[450:])
    assert (second.scale_ == first.scale_).all()
    assert (second.predict(X) == first.predict(X)).mean() > 0.99
    moves = (second.cluster_centers_ - first.cluster_centers_) / first.scale_
    np.testing.assert_allclose(second.summary()["moved"][:5], np.linalg.norm(moves, axis=1))
    third = kf.KMeans(5, init=first).fit(X[first.predict(X) != 2])
    assert third.summary()["reseeded"][:5].tolist() == [False, False, True, False, False]
    with pytest.raises(ValueError, match="fitted, if it is a model"):
        kf.KMeans(5, init=kf.KMeans(5)).fit(X)
    with pytest.raises(ValueError, match="expecting 4 features"):
        kf.KMeans(5, init=first).fit(X[:, :2])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_summary(metric):
    frame = pd.DataFrame({"weight": [0.5, 2.5, 10, 12], "a\x1bb": [1.0, 1, 5, 5]})
    model = kf.KMeans(2, init=[[0, 0], [9, 9]], metric=metric).fit(
        frame, sample_weight=[1, 1, 3, 3]
    )
    found = model.summary().to_frame()
    assert found.index.tolist() == [0, 1, "all"]
    assert found.to_dict("list") == {
        "size": [2, 2, 4],
        "weight": [2, 6, 8],
        "share": [0.25, 0.75, 1],
        "weight (centre)": [1.5, 11, 8.625],
        "a\x1bb": [1, 5, 4],
    }
    assert str(model.summary()).splitlines()[1].split() == ["0", "2", "2", "0.250", "1.50", "1"]
    assert "\x1b" not in str(model.summary())


@pytest.mark.parametrize("n", [1, 3, 20])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_nearest(isa, metric, n):
    X = reference.strained("lattice", 5000, 3)
    model = kf.KMeans(20, metric=metric, trim=0.1, random_state=0).fit(X)
    indices, distances = model.nearest(X, n)
    everything, inside = model.transform(X), model.labels_ >= 0
    assert (indices[inside, 0] == model.labels_[inside]).all()
    assert (np.diff(np.sort(indices), axis=1) > 0).all()
    np.testing.assert_allclose(distances, np.sort(everything)[:, :n], atol=1e-12)
    np.testing.assert_allclose(distances, np.take_along_axis(everything, indices, 1), atol=1e-12)
    with pytest.raises(ValueError, match="at most the number of clusters, 20"):
        model.nearest(X, 21)


@pytest.mark.parametrize(
    "column",
    [
        [0.3, 0.1 + 0.2],
        np.float32([0.3, 0.30000004]),
        np.float32([1e9, 1e9 + 64]),
        [-3e20, np.nextafter(-3e20, 0)],
    ],
    ids=str,
)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_column_that_varies_only_by_rounding_is_constant(column, form):
    X = np.column_stack([[0, 1, 10, 11], np.tile(column, 2)]).astype(np.asarray(column).dtype)
    model = kf.KMeans(2, standardize=True, random_state=0).fit(form(X))
    assert sorted(model.cluster_centers_[:, 0]) == [0.5, 10.5]
    assert model.scale_[1] == max(1, abs(model.mean_[1]))
    assert model.inertia_ == pytest.approx(1 / 25.25)


def test_float32_rounding_in_a_frame_of_mixed_types():
    frame = pd.DataFrame({"x": [0, 1, 10, 11], "y": np.float32([0.3, 0.30000004] * 2)})
    assert kf.KMeans(2, standardize=True).fit(frame).scale_[1] == 1


@pytest.mark.parametrize(
    "column",
    [[1e-15, 3e-15], np.float32([1e-15, 3e-15]), [1, 1 + 2**-40], [20240101, 20240102]],
    ids=str,
)
def test_small_real_differences_are_scaled(column):
    model = kf.KMeans(2, standardize=True).fit(np.tile(column, 2)[:, None])
    assert model.scale_[0] == pytest.approx((column[1] - column[0]) / 2, rel=1e-6, abs=0)
