"""The default start for many centres in many columns."""

import numpy as np
import pytest

import kmeans_fast as kf
from kmeans_fast._fit import small
from kmeans_fast._fit.start import growth


@pytest.fixture(autouse=True)
def grown(monkeypatch):
    """Lets small problems grow, and lists whether each growth succeeded."""
    results, grow = [], growth.grow

    def recorded(*args):
        centres = grow(*args)
        results.append(centres is not None)
        return centres

    monkeypatch.setattr(small, "MOST_ROWS", 0)
    monkeypatch.setattr(growth, "GROWN_FROM", [(0, 0, 0)])
    monkeypatch.setattr(growth, "LEAST_TERMS", 0)
    monkeypatch.setattr(growth, "LEAST_TRIMMED_TERMS", 0)
    monkeypatch.setattr(growth, "COSTLY_TERMS", 0)
    monkeypatch.setattr(growth, "grow", recorded)
    return results


def blobs(n, d, k, seed=0, spread=0.4):
    """Returns rows in clusters of uneven sizes, and their true labels."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 0.5, k)
    labels = np.append(np.arange(4 * k) % k, rng.choice(k, n - 4 * k, p=shares / shares.sum()))
    X = rng.normal(size=(k, d))[labels] + spread * rng.normal(size=(n, d))
    return X.astype(np.float32), labels


def same_clusters(labels, truth):
    return len(set(zip(labels, truth, strict=True))) == len(set(labels)) == len(set(truth))


@pytest.mark.parametrize(("n", "d", "k"), [(3001, 37, 60), (9000, 70, 500)])
def test_finds_every_cluster_with_and_without_groups_of_centres(every_isa, grown, n, d, k):
    X, truth = blobs(n, d, k)
    model = kf.KMeans(k, random_state=0).fit(X)
    assert grown == [True]
    assert same_clusters(model.labels_, truth)
    np.testing.assert_array_equal(model.labels_, model.predict(X))


@pytest.mark.parametrize(
    "params",
    [
        {"metric": "cosine"},
        {"standardize": True},
        {"metric": "cosine", "standardize": True},
        {"metric": "cosine", "center": "mean"},
    ],
)
def test_ends_near_the_optimum_however_rows_are_measured(grown, params):
    X, truth = blobs(3000, 48, 50)
    if params.get("standardize"):
        X = X * np.geomspace(1e-3, 1e3, 48) + 500
    means = [X[truth == j].mean(axis=0) for j in range(50)]
    model = kf.KMeans(50, random_state=0, **params).fit(X)
    best = kf.KMeans(50, init=np.array(means), **params).fit(X)
    assert grown == [True]
    assert model.inertia_ <= best.inertia_ * 1.001
    if "center" in params:
        own = means[truth[0]]
        np.testing.assert_allclose(model.cluster_centers_[model.labels_[0]], own, atol=1e-4)


def test_rows_without_weight_get_no_centre(grown):
    X, truth = blobs(3000, 32, 60)
    weights = np.where(truth < 40, np.random.default_rng(0).lognormal(size=len(X)), 0)
    model = kf.KMeans(40, random_state=0).fit(X, sample_weight=weights)
    assert grown == [True]
    assert same_clusters(model.labels_[truth < 40], truth[truth < 40])


def test_more_effort_lowers_the_inertia_and_beats_lloyd(grown):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 64)) * np.geomspace(1, 0.3, 64)
    low, auto, high = (
        kf.KMeans(200, effort=effort, random_state=0).fit(X).inertia_
        for effort in ("low", "auto", "high")
    )
    assert high < auto < low < kf.KMeans(200, init="k-means++", random_state=0).fit(X).inertia_


def test_threads_change_no_bit(grown):
    X = np.random.default_rng(0).normal(size=(8000, 24))
    alone = kf.KMeans(450, random_state=0, n_threads=1).fit(X)
    shared = kf.KMeans(450, random_state=0, n_threads=3).fit(X)
    assert grown == [True, True]
    np.testing.assert_array_equal(alone.cluster_centers_, shared.cluster_centers_)


def test_a_pass_is_skipped_only_if_it_would_gain_little_and_tol_is_auto():
    X = np.random.default_rng(0).normal(size=(6000, 32))
    quick = kf.KMeans(100, random_state=0).fit(X)
    full = kf.KMeans(100, random_state=0, tol=0).fit(X)
    assert (quick.n_iter_, quick.stop_reason_) == (1, "tolerance")
    assert full.stop_reason_ == "converged"
    assert full.inertia_ <= quick.inertia_ <= full.inertia_ * 1.001
    assert quick.inertia_ == pytest.approx(-quick.score(X), rel=1e-12)


def test_rows_that_bytes_cannot_resolve_are_searched_instead(grown):
    X, _ = blobs(2000, 20, 5, spread=1e-5)
    model = kf.KMeans(40, random_state=0).fit(X)
    assert grown == [False]
    assert model.inertia_ < kf.KMeans(40, init="k-means++", random_state=0).fit(X).inertia_


def test_fewer_distinct_rows_than_centres(grown):
    X = np.repeat(np.random.default_rng(0).normal(size=(30, 20)), 50, axis=0)
    with pytest.warns(kf.ConvergenceWarning):
        assert kf.KMeans(40, random_state=0).fit(X).inertia_ == 0
    assert kf.KMeans(30, random_state=0).fit(X).inertia_ == 0


@pytest.mark.parametrize("sampled", [False, True])
def test_far_rows_get_centres_even_if_the_sample_misses_them(grown, monkeypatch, sampled):
    if sampled:
        monkeypatch.setattr(growth, "sample_size", lambda rows, k, effort: 1500)
    X, _ = blobs(20_000, 24, 20)
    X[::2000] += np.random.default_rng(1).normal(size=(10, 24)) * 1e4
    for seed in range(8):  # Some samples catch a far row, which the next sample then misses.
        assert kf.KMeans(30, random_state=seed).fit(X).inertia_ < 1.01 * 0.4**2 * X.size
    assert grown == [True] * 8 * (1 + sampled)


def test_trimmed_rows_get_no_centre(grown):
    X, truth = blobs(4000, 24, 40)
    X[::50] += np.random.default_rng(1).normal(size=(80, 24)) * 100
    labels = kf.KMeans(40, trim=0.02, random_state=0).fit(X).labels_
    assert grown == [True]
    assert (labels[::50] == -1).all()
    assert same_clusters(labels[labels >= 0], truth[labels >= 0])


def test_copies_of_a_row_move_together():
    X = np.random.default_rng(0).normal(size=(600, 100))
    once, often = (kf.KMeans(40, random_state=0).fit(X.repeat(n, axis=0)) for n in (1, 9))
    assert often.inertia_ == pytest.approx(9 * once.inertia_, rel=0.005)


@pytest.mark.parametrize("scale", [1e-150, 1e120])
def test_extreme_magnitudes(grown, scale):
    X, truth = blobs(1500, 16, 20, spread=0.2)
    assert same_clusters(kf.KMeans(20, random_state=0).fit(X * np.float64(scale)).labels_, truth)
    assert grown == [True]
