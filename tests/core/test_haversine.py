"""The haversine metric agrees with the textbook formula, in degrees and kilometres."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import haversine_distances

import kmeans_fast as kf
from kmeans_fast._columns.places import latitude_place

RADIUS = 6371.0088


def kilometres(a, b):
    return RADIUS * haversine_distances(np.radians(np.float64(a)), np.radians(np.float64(b)))


def chords(a, b):
    return 2 * RADIUS * np.sin(kilometres(a, b) / (2 * RADIUS))


def places(n=300, spread=3.0):
    """One group lies across the date line, and one round the North Pole."""
    rng = np.random.default_rng(0)
    X = np.resize([[-17.0, 180], [48, 2], [86, 0]], (n, 2)) + rng.uniform(-spread, spread, (n, 2))
    X[2::3, 1] = rng.uniform(-180, 180, n // 3)
    X[:, 1] = (X[:, 1] + 180) % 360 - 180
    return X


def fitted(X, k=3, weights=None, **params):
    return kf.KMeans(k, metric="haversine", random_state=0, **params).fit(X, sample_weight=weights)


def test_across_the_date_line_and_the_pole():
    X, weights = places(), np.arange(300) % 7
    model = fitted(X, weights=weights, tol=0)
    assert np.array_equal(model.labels_, np.resize(model.labels_[:3], 300))
    assert model.cluster_centers_.shape == (3, 2)
    assert model.n_features_in_ == 2
    distances = kilometres(X, model.cluster_centers_)
    np.testing.assert_allclose(model.transform(X), distances, 1e-9)
    np.testing.assert_allclose(model.nearest(X, 2)[1], np.sort(distances)[:, :2], 1e-9)

    def inertia(centres):
        return weights @ chords(X, centres).min(axis=1) ** 2

    assert model.inertia_ == pytest.approx(inertia(model.cluster_centers_))
    assert model.score(X, sample_weight=weights) == pytest.approx(-model.inertia_)
    for nudge in np.random.default_rng(0).normal(0, 0.01, (10, 3, 2)):
        assert inertia(model.cluster_centers_ + nudge) > model.inertia_


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_within_one_street(dtype):
    X = (np.random.default_rng(0).uniform(0, 5e-4, (3000, 2)) + [51.5, -0.12]).astype(dtype)  # noqa: RUF005
    model = fitted(X, 6)
    distances = kilometres(X, model.cluster_centers_)
    assert distances.max() < 0.1
    assert np.array_equal(model.labels_, distances.argmin(axis=1))
    np.testing.assert_allclose(model.transform(X), distances, rtol=0, atol=1e-9)


def test_a_place_has_one_point_however_it_is_written():
    model = kf.KMeans.from_centers([[0, 0], [10, 180], [90, 0]], metric="haversine")
    X = [[0, 360], [10, -180], [90, 77]]
    assert np.diag(model.transform(X)).tolist() == [0, 0, 0]
    assert model.transform([[0, 180]])[0, 0] == pytest.approx(np.pi * RADIUS)


def test_ties_on_a_grid_fall_alike_in_a_saved_model(tmp_path):
    X = np.stack(np.mgrid[-4:5, -4:5], axis=-1).reshape(-1, 2)
    model = fitted(X, 4)
    model.save(tmp_path / "model.npz")
    loaded = kf.load(tmp_path / "model.npz")
    assert np.array_equal(loaded.predict(X), model.labels_)
    loaded.cluster_centers_ = np.array([[9.0, 9], [0, 0], [8, 8], [7, 7]])
    assert loaded.predict([[0, 0]]).tolist() == [1]


def test_every_start_and_source():
    X = places()
    best = fitted(X)
    starts = [X[:3], lambda X, k, random_state: X[:k], best, kf.KMeans.from_centers(X[:3])]
    for init in [*starts, "k-means++", "random"]:
        assert fitted(X, init=init).inertia_ == pytest.approx(best.inertia_)
    assert fitted(X, init=best).center_shifts_.max() < 1e-6
    assert kf.KMeans(3, init=best).fit(X).cluster_centers_.shape == (3, 2)
    assert fitted(zarr.array(X), max_memory="50MB").inertia_ == pytest.approx(best.inertia_)
    centres, indices = kf.kmeans_plusplus(X, 3, metric="haversine", random_state=0)
    assert np.array_equal(centres, X[indices])
    assert sorted(indices % 3) == [0, 1, 2]
    streamed = kf.KMeans(3, metric="haversine", random_state=0)
    for batch in np.split(X, 4):
        streamed.partial_fit(batch)
    assert kilometres(streamed.cluster_centers_, best.cluster_centers_).min(axis=1).max() < 30
    np.testing.assert_allclose(streamed.overall_mean_, best.overall_mean_)


def test_trim_and_size_limits():
    X = np.vstack([places(), [[-60, -60]] * 3])
    model = fitted(X, trim=0.01)
    assert (model.labels_[-3:] == -1).all()
    assert model.cutoff_ == pytest.approx(kilometres(X[:300], model.cluster_centers_).min(1).max())
    model = fitted(X[:300], 5, size_max=60)
    assert model.cluster_sizes_.tolist() == [60] * 5
    priced = chords(X[:300], model.cluster_centers_) ** 2 + model.center_prices_
    assert np.array_equal(priced.argmin(axis=1), model.labels_)


def test_silhouettes_the_choice_of_k_and_the_summary():
    X = places()
    choice = kf.choose_k(X, range(1, 7), metric="haversine", random_state=0)
    model = choice.model()
    assert choice.best_k == 3
    expected = silhouette_score(chords(X, X), model.labels_, metric="precomputed")
    assert kf.silhouette_score(X, model) == pytest.approx(expected)
    assert kf.estimate_silhouette(X, model).score == pytest.approx(expected)
    assert choice["silhouette"][2] == pytest.approx(expected)
    assert model.summary()["latitude"][:3].tolist() == model.cluster_centers_[:, 0].tolist()


@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        ([[0, 0], [91, 0]], {}, "91 at row 1, column 0.* latitude"),
        ([[0, 0], [0, np.nan]], {}, "NaN at row 1, column 1"),
        ([[0, 0, 0]], {}, "needs two columns"),
        (pd.DataFrame({"lon": [1.5], "lat": [2.5]}), {}, r"columns=\['lat', 'lon'\]"),
        ([[0, 0]], {"init": [[100, 0]]}, "init contains 100"),
        ([[0, 0]], {"standardize": True}, "not supported with standardize"),
        ([[0, 0]], {"center": "mean"}, "not supported with center"),
        ([[0, 0]], {"missing": "mean"}, "not supported with missing"),
        ([[0, 0]], {"device": "cuda"}, "not supported with a GPU"),
        (scipy.sparse.eye_array(2), {}, "not supported with sparse"),
        (da.ones((2, 2)), {}, "not supported with sparse, Dask"),
    ],
)
def test_refusals(X, params, message):
    with pytest.raises(ValueError, match=message):
        fitted(X, 1, **params)


@pytest.mark.parametrize(
    ("names", "place"),
    [
        (["Latitude", "LONGITUDE"], 0),
        (["lng", "lat"], 1),
        (["pickupLat", "pickup_lon"], 0),
        (["Long (°)", "Lat (°)"], 1),
        (["pickup_lat", "dropoff_lon"], None),
        (["latency", "long"], None),
        (["lat", "lon", "height"], None),
    ],
)
def test_the_names_of_places(names, place):
    assert latitude_place(names) == place
