"""partial_fit."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics import adjusted_rand_score

import kmeans_fast as kf
import reference

MEANS = 10.0 * np.array(np.unravel_index(np.arange(12), (3, 4))).T


def draw(rng, n, clusters=range(12)):
    return MEANS[rng.choice(clusters, n)] + rng.normal(size=(n, 2))


def assert_found(model):
    assert reference.distances(MEANS, model.cluster_centers_).min(axis=1).max() < 1.5


def test_one_cluster_keeps_the_weighted_mean():
    X, weights, model = reference.blobs(500, 3, 4), np.arange(500) % 4, kf.KMeans(1)
    for start in range(0, 500, 50):
        model.partial_fit(X[start : start + 50], sample_weight=weights[start : start + 50])
    mean = np.average(X, axis=0, weights=weights)
    np.testing.assert_allclose([model.cluster_centers_[0], model.overall_mean_], [mean, mean])
    assert (model.cluster_sizes_[0], model.cluster_weights_[0]) == (500, weights.sum())


@pytest.mark.parametrize("narrow_batches", [1, 10, 300])
@pytest.mark.parametrize("seed", range(3))
def test_recovers_when_early_batches_show_only_some_clusters(narrow_batches, seed):
    rng, model = np.random.default_rng(seed), kf.KMeans(12, random_state=seed)
    for _ in range(narrow_batches):
        model.partial_fit(draw(rng, 200, range(4)))
    for _ in range(30 + narrow_batches):
        model.partial_fit(batch := draw(rng, 200))
    assert_found(model)
    assert (model.labels_ == model.predict(batch)).all()
    assert model.inertia_ == -model.score(batch)
    assert model.cluster_sizes_.sum() == model.cluster_weights_.sum() == 200 * model.n_steps_


@pytest.mark.parametrize("params", [{}, {"metric": "manhattan"}, {"trim": 0.01}], ids=str)
def test_a_stream_sorted_by_cluster(params):
    rng, model = np.random.default_rng(0), kf.KMeans(12, random_state=0, **params)
    for cluster in np.repeat(rng.permutation(12), 3):
        model.partial_fit(draw(rng, 100, [cluster]))
    assert_found(model)


def test_saving_and_loading_changes_nothing(tmp_path):
    rng = np.random.default_rng(0)
    kept, reloaded = (kf.KMeans(12, standardize=True, random_state=0) for _ in range(2))
    for step in range(20):
        batch, weights = draw(rng, 100, range(3 + step // 2)), rng.random(100)
        kept.partial_fit(batch, sample_weight=weights)
        reloaded.partial_fit(batch, sample_weight=weights).save(tmp_path / "m.npz")
        reloaded = kf.load(tmp_path / "m.npz")
    assert reloaded.cluster_centers_.tobytes() == kept.cluster_centers_.tobytes()


def test_single_rows_sparse_batches_and_given_centres():
    model = kf.KMeans.from_centers([[0.0, 1], [9, 0]], metric="cosine")
    model.partial_fit([[0, 0]]).partial_fit([[0, 3]]).partial_fit(
        scipy.sparse.csr_array([[2.0, 0]])
    )
    assert model.cluster_centers_.tolist() == [[0, 1], [1, 0]]
    before = dict(vars(model))
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        model.partial_fit([[0, np.nan]])
    np.testing.assert_equal(vars(model), before)


def test_one_batch_does_not_set_the_cut_off():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    model = kf.KMeans(3, trim=0.05, random_state=0).fit(X)
    with pytest.raises(ValueError, match="a batch needs 20 rows"):
        model.partial_fit([[500, 500]])
    model.partial_fit(batch := model.cluster_centers_[0] + 0.01 * X[:20])
    assert 0.04 < (model.predict(X) == -1).mean() < 0.07
    assert (model.labels_ == model.predict(batch)).all()


@pytest.mark.parametrize("size", [33, 400, 3000])
@pytest.mark.parametrize("seed", range(2))
def test_rows_sorted_by_day_give_the_groups_of_a_full_fit(size, seed):
    rng, n = np.random.default_rng(seed), 12_000
    means = 10 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    X = np.column_stack([rng.choice(means, n) + rng.normal(size=(n, 2)), np.arange(n) * 365 // n])
    params = {"init": "k-means++", "n_init": 10, "standardize": True, "random_state": 0}
    full, model = kf.KMeans(4, **params).fit(X), kf.KMeans(4, **params)
    for start in range(0, n, size):
        model.partial_fit(batch := X[start : start + size])
    np.testing.assert_allclose([model.mean_, model.scale_], [full.mean_, full.scale_])
    assert adjusted_rand_score(full.labels_, model.predict(X)) > 0.99
    assert (model.labels_ == model.predict(batch)).all()


def test_the_scaling_follows_columns_that_start_constant(tmp_path):
    rng, model = np.random.default_rng(0), kf.KMeans(2, standardize=True, random_state=0)
    steps, weights = np.arange(200) // 20, rng.random(200)
    rounding = np.where(rng.random(200) < steps / 10, 0.1 + 0.2, 0.3)
    X = np.column_stack([rng.normal(size=200), steps // 3 * 1e-15, rounding, np.full(200, 7)])
    for step in range(10):
        model.partial_fit(X[steps == step], sample_weight=weights[steps == step])
        model.save(tmp_path / "m.npz")
        model = kf.load(tmp_path / "m.npz")
    full = kf.KMeans(2, standardize=True).fit(X, sample_weight=weights)
    np.testing.assert_allclose([model.mean_, model.scale_], [full.mean_, full.scale_])
    assert model.scale_[2:].tolist() == [1, 1]
