"""Manhattan, Minkowski and cosine, against SciPy and NumPy."""

import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

import forcing
import kmeans_fast as kf
import reference
from kmeans_fast import _kernels
from kmeans_fast._backends.cpu import medians

# Parameters, SciPy's name for the distance, and the power of it that is summed.
METRICS = [
    ({"metric": "manhattan"}, {"metric": "cityblock"}, 1),
    ({"metric": "cosine"}, {"metric": "cosine"}, 1),
    *(({"metric": "minkowski", "p": p},) * 2 + (p,) for p in (1.1, 1.5, 2.7, 3)),
]
every_metric = pytest.mark.parametrize(("params", "scipy", "power"), METRICS, ids=str)


def minimiser(values, weights, p):
    def slope(t):
        return weights @ (np.sign(t - values) * np.abs((t - values) / np.ptp(values)) ** (p - 1))

    return brentq(slope, values.min(), values.max(), xtol=1e-15) if np.ptp(values) else values[0]


@every_metric
@pytest.mark.parametrize("d", [3, 21])
def test_outputs_agree_with_scipy(isa, params, scipy, power, d):
    X, weights = reference.blobs(2500, d, 9, spread=3), np.random.default_rng(0).random(2500)
    model = kf.KMeans(9, init="k-means++", random_state=0, max_iter=9, **params).fit(
        X, None, weights
    )
    distances = cdist(X, model.cluster_centers_, **scipy)
    np.testing.assert_allclose(model.transform(X), distances, rtol=1e-12, atol=1e-14)
    assert model.labels_.tolist() == distances.argmin(axis=1).tolist() == model.predict(X).tolist()
    assert model.inertia_ == pytest.approx(weights @ distances.min(axis=1) ** power, rel=1e-11)
    assert model.score(X, sample_weight=weights) == -model.inertia_


@every_metric
@pytest.mark.parametrize("trim", [0, 0.033])
def test_the_objective_never_rises(params, scipy, power, trim):
    X = reference.blobs(800, 4, 3, spread=4)
    models = [
        kf.KMeans(7, init=X[:7], max_iter=i, tol=0, trim=trim, **params) for i in range(1, 12)
    ]
    inertias = [model.fit(X).inertia_ for model in models]
    assert all(b <= a * (1 + 1e-13) for a, b in itertools.pairwise(inertias))
    assert inertias[-1] < inertias[0]


@given(
    n=st.one_of(st.integers(1, 40), st.integers(500, 9000)),
    d=st.integers(1, 35),
    strain=st.sampled_from(list(reference.STRAINS)),
    weighted=st.booleans(),
    ordered=st.booleans(),
)
def test_medians(isa, n, d, strain, weighted, ordered):
    X = reference.strained(strain, n, d, n)
    X = np.sort(X, axis=0) if ordered else X
    copies = np.random.default_rng(d).integers(0, 4, n) if weighted else np.ones(n, int)
    copies[0] = 1
    model = kf.KMeans(1, init=X[:1], metric="manhattan").fit(X, None, copies if weighted else None)
    assert (
        model.cluster_centers_[0].tolist() == np.median(X.repeat(copies, axis=0), axis=0).tolist()
    )


def test_medians_that_the_sample_misses():
    X = reference.strained("plain", 1001, 2)
    sampled = np.ceil((np.arange(100) + 0.5) * 10.01).astype(int) - 1
    X[sampled] += [50, -50]
    centre = kf.KMeans(1, init=X[:1], metric="manhattan").fit(X).cluster_centers_[0]
    assert centre.tolist() == np.median(X, axis=0).tolist()


def test_equal_fractional_weights_split_evenly():
    X = np.arange(30.0)[:, None]
    assert kf.KMeans(1, metric="manhattan").fit(X, sample_weight=0.1).cluster_centers_ == 14.5


@given(
    n=st.integers(1, 300),
    d=st.integers(1, 20),
    p=st.sampled_from([1.01, 1.5, 1.9, 2.7, 3, 8, 50]),
    strain=st.sampled_from(["plain", "lattice", "offset", "heavy tails", "mostly zero"]),
)
def test_minkowski_centres(isa, n, d, p, strain):
    X, weights = reference.strained(strain, n, d, n), np.random.default_rng(d).random(n)
    X /= max(1, np.ptp(X) / 100)
    model = kf.KMeans(1, init=X[:1] * 0, metric="minkowski", p=p).fit(X, None, weights)
    expected = [minimiser(column, weights, p) for column in X.T]
    np.testing.assert_allclose(
        model.cluster_centers_[0], expected, rtol=1e-14, atol=1e-11 * np.ptp(X)
    )


@pytest.mark.parametrize(
    ("p", "centre", "inertia"), [(1, 0, 10), (2, 2, 80), (3, 10 / 3, 4000 / 9)]
)
def test_centre_fits_metric(p, centre, inertia):
    model = kf.KMeans(1, metric="minkowski", p=p).fit([[0], [0], [0], [0], [10]])
    assert (model.cluster_centers_.item(), model.inertia_) == pytest.approx(
        (centre, inertia), 1e-15
    )


@pytest.mark.parametrize(("p", "name"), [(1, "manhattan"), (2, "euclidean")])
def test_minkowski_equals_its_special_cases(p, name):
    X = reference.blobs(3000, 7, 5, spread=4)
    a = kf.KMeans(6, random_state=0, metric="minkowski", p=p).fit(X)
    b = kf.KMeans(6, random_state=0, metric=name).fit(X)
    assert (a.cluster_centers_.tolist(), a.inertia_) == (b.cluster_centers_.tolist(), b.inertia_)


@pytest.mark.parametrize("seed", range(3))
def test_tiny_values_to_a_high_power(seed):
    X = np.array([[-2], [-1], [1], [2]]) * 1e-7
    model = kf.KMeans(2, metric="minkowski", p=50, random_state=seed).fit(X)
    assert sorted(model.cluster_centers_.ravel()) == pytest.approx([-1.5e-7, 1.5e-7], abs=1e-20)


@pytest.mark.parametrize("p", [1, 1.5, 3])
def test_seeding_uses_the_metrics_cost(isa, p):
    X = reference.blobs(700, 6, 9)
    indices = kf.kmeans_plusplus(X, 12, metric="minkowski", p=p, random_state=1)[1]
    assert indices.tolist() == reference.greedy_seeds(X, 12, np.ones(700), 4, 1, p)


@pytest.mark.parametrize(
    "params",
    [{"metric": "minkowski", "p": 0.5}, {"metric": "minkowski", "p": np.inf}, {"p": 2},
     {"metric": "cosine", "p": 2}, {"metric": "hamming"}, {"center": "median"}, {"trim": 1}],
)  # fmt: skip
def test_bad_parameters(params):
    with pytest.raises(ValueError, match=f"'{list(params)[-1]}' parameter"):
        kf.KMeans(1, **params).fit([[1.0]])


@every_metric
def test_center_mean(params, scipy, power):
    X = reference.blobs(900, 5, 4, spread=2)
    model = kf.KMeans(4, center="mean", tol=0, random_state=0, **params).fit(X)
    assert model.stop_reason_ == "converged"
    means = [reference.exact_mean(X[model.labels_ == j]).tolist() for j in range(4)]
    assert model.cluster_centers_.tolist() == means
    assert model.labels_.tolist() == cdist(X, means, **scipy).argmin(axis=1).tolist()


@pytest.mark.parametrize("d", [3, 30])
def test_cosine_centres_on_every_path(isa, d):
    X = reference.blobs(900, d, 6) * 10.0 ** np.random.default_rng(0).uniform(-200, 200, (900, 1))
    units = X / np.abs(X).max(axis=1, keepdims=True)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    X[7::100] = units[7::100] = 0
    results = set()
    for path in forcing.every_path(d):
        with forcing.path(path):
            model = kf.KMeans(6, init=X[:6], metric="cosine", tol=0).fit(X)
        results.add((model.cluster_centers_.tobytes(), model.labels_.tobytes()))
    assert len(results) == 1
    for j, centre in enumerate(model.cluster_centers_):
        total = units[model.labels_ == j].sum(axis=0)
        np.testing.assert_allclose(centre, total / np.linalg.norm(total), atol=1e-14)


@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_parallel_rows(init, dtype):
    with pytest.warns(kf.ConvergenceWarning):
        model = kf.KMeans(2, init=init, metric="cosine").fit(
            np.array([[18, 6], [12, 4], [27, 9]], dtype)
        )
    assert model.n_iter_ <= 3
    np.testing.assert_allclose(model.cluster_centers_, [np.array([3, 1]) / 10**0.5] * 2, rtol=1e-6)


@pytest.mark.parametrize("center", ["auto", "mean"])
def test_rows_that_cancel_leave_their_centre(center):
    model = kf.KMeans(1, init=[[0, 1]], metric="cosine", center=center).fit([[1, 0], [-1, 0]])
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0, 1]], 2)


@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
def test_zero_rows(init):
    X, weights = [[0, 0], [3, 0], [0, 5], [0, 0]], [2, 1, 1, 0.5]
    model = kf.KMeans(2, init=init, metric="cosine").fit(X, sample_weight=weights)
    assert sorted(model.cluster_centers_.tolist()) == [[0, 1], [1, 0]]
    assert model.inertia_ == -model.score(X, sample_weight=weights) == 2.5
    assert model.labels_.tolist() == model.predict(X).tolist()
    assert model.cluster_weights_.tolist() == np.bincount(model.labels_, weights).tolist()
    assert model.transform(X)[0].tolist() == [1, 1]


def test_nothing_with_a_direction():
    with pytest.raises(ValueError, match="direction"):
        kf.KMeans(1, metric="cosine").fit([[0, 0]])
    with pytest.raises(ValueError, match="init is all zero at row 0"):
        kf.KMeans(1, init=[[0, 0]], metric="cosine").fit([[1, 0]])


@pytest.mark.parametrize("d", [1, 5, 19])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_counted_medians_equal_selected_ones(isa, d, dtype, monkeypatch):
    X = np.round(reference.blobs(20_001, d, 4, spread=3) + 30).astype(dtype)
    X[1:40:2] = 200 + np.arange(20)[:, None]  # A cluster of values that the sample misses.
    model = kf.KMeans(5, init=X[[0, 1, 2, 4, 6]], metric="manhattan", max_iter=6, n_threads=2)
    monkeypatch.setattr(medians, "SAMPLE_ROWS", 10_000)
    with mock.patch.object(_kernels, "Histograms", wraps=_kernels.Histograms) as histograms:
        with forcing.threads_on_small_jobs():
            counted = model.fit(X).cluster_centers_
        assert histograms.call_count == 1
        monkeypatch.setattr(medians, "LEAST_ROWS", 10**9)
        assert counted.tobytes() == model.fit(X).cluster_centers_.tobytes()
        assert histograms.call_count == 1


@pytest.mark.parametrize(
    ("params", "overall"),
    [
        ({}, [0.6, 0.8]),
        ({"center": "mean"}, [300 / 7, 8 / 7]),
        ({"standardize": True}, [300 / 7, 8 / 7]),
    ],
)
def test_a_cosine_summary_has_one_unit(params, overall):
    X = np.repeat([[100.0, 0], [0, 2]], [3, 4], axis=0)
    table = kf.KMeans(2, metric="cosine", init=X[[0, -1]], **params).fit(X).summary().to_frame()
    np.testing.assert_allclose(table[["x0", "x1"]].iloc[-1], overall)
