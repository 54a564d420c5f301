"""The elbow, the sweep and its advice, and the pictures."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.datasets
import sklearn.metrics
from matplotlib.figure import Figure

import kmeans_fast as kf
import reference
from kmeans_fast import plot


def apart(k, size=80, d=3, seed=0):
    rng = np.random.default_rng(seed)
    means = 12 * np.array(np.unravel_index(rng.permutation(3**d)[:k], [3] * d)).T + 3
    return means.repeat(size, axis=0) + rng.normal(size=(k * size, d))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_elbow_at_any_scale_spacing_and_order(scale):
    ks, wss = np.array([1, 2, 3, 4, 8, 16, 32]), np.array([1000, 600, 300, 50, 40, 30, 25]) * scale
    assert kf.find_elbow(ks, wss) == kf.find_elbow(ks[::-1], wss[::-1]) == 4


def test_elbow_edge_cases():
    assert kf.find_elbow([1, 2, 3, 4, 5], [9, 4, 0, 0, 0]) == 3
    for wss in ([5, 5, 5, 5], [0, 0, 0, 0], [1, 2, 3, 4]):
        assert kf.find_elbow([1, 2, 3, 4], wss) is None
    assert kf.find_elbow([1, 2], [9, 1]) is None
    for ks, wss in ([[1, 1, 2], [3, 2, 1]], [[0, 1, 2], [3, 2, 1]], [[1, 2, 3], [3, np.nan, 1]]):
        with pytest.raises(ValueError, match="must be"):
            kf.find_elbow(ks, wss)


@pytest.mark.parametrize("d", [1, 2, 10])
def test_uniform_rows_have_no_elbow_and_no_clusters(d):
    found = kf.choose_k(np.random.default_rng(d).random((20_000, d)), range(1, 16), random_state=0)
    assert (found.elbow_k, found.best_k) == (None, 1)
    assert "no clusters" in found.reason
    assert (np.diff(found["wss"]) <= 0).all()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"metric": "manhattan"},
        {"metric": "minkowski", "p": 3},
        {"standardize": True},
        {"init": "k-means++", "n_init": 3},
        {"max_memory": "1MB"},
    ],
    ids=str,
)
def test_finds_the_true_k_and_hands_back_its_model(params):
    X = apart(6)
    found = kf.choose_k(X, range(2, 11), random_state=0, **params)
    assert found.best_k == found.elbow_k == found.silhouette_k == 6
    assert found.notes == []
    for k in (3, 6):
        model = found.model(k)
        assert (model.predict(X) == model.labels_).all()
        assert model.inertia_ == found["inertia"][k - 2] == pytest.approx(-model.score(X))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_every_score_uses_the_metric_the_weights_and_the_trimming(metric):
    X, weights = apart(4, 40), np.random.default_rng(0).integers(4, size=160).astype(float)
    trim = 0.05 * (metric != "euclidean")
    found = kf.choose_k(X, [1, 3], sample_weight=weights, metric=metric, trim=trim, random_state=0)
    model = found.model(3)
    kept, line = model.labels_ >= 0, found.to_frame().loc[3]
    widths = reference.silhouettes(X[kept], model.labels_[kept], metric, weights=weights[kept])
    assert line.silhouette == line.low == pytest.approx(np.average(widths, weights=weights[kept]))
    assert line.negative_share == pytest.approx(np.average(widths < 0, weights=weights[kept]))
    assert line.wss == pytest.approx((model.transform(X).min(axis=1) ** 2 * weights)[kept].sum())
    assert line.smallest == model.cluster_sizes_.min()
    if metric == "euclidean":
        copies = np.repeat(np.arange(160), weights.astype(int))
        expected = sklearn.metrics.calinski_harabasz_score(X[copies], model.labels_[copies])
        assert line.calinski_harabasz == pytest.approx(expected)


def test_wss_never_rises_from_poor_starts():
    X = reference.blobs(500, 2, 12, spread=0.2)
    found = kf.choose_k(X, range(1, 20), init="random", n_init=1, max_iter=2, random_state=0)
    assert (np.diff(found["wss"]) <= 0).all()


def test_sparse_rows():
    rng = np.random.default_rng(0)
    X = rng.random((200, 40)) * np.kron(np.eye(4), np.ones((50, 10)))
    assert kf.choose_k(scipy.sparse.csr_array(X), range(1, 9), metric="cosine").best_k == 4


def test_says_what_weakens_its_advice():
    assert "edge of the range" in str(kf.choose_k(apart(9), range(2, 7), random_state=0))
    found = kf.choose_k(np.vstack([apart(3), [[400, 0, 0]]]), range(1, 9), random_state=0)
    assert "only a handful of outliers" in str(found)
    assert "criteria disagree" in str(found)
    assert found.best_k == 4


def test_wide_clusters_and_their_models():
    X = sklearn.datasets.make_blobs(1000, 384, centers=5, cluster_std=10, random_state=0)[0]
    found = kf.choose_k(X, range(1, 11), random_state=0)
    assert (found.best_k, found.model().cluster_sizes_.tolist()) == (5, [200] * 5)
    assert found.model(8).inertia_ == kf.KMeans(8, random_state=0).fit(X).inertia_


@pytest.mark.parametrize(
    ("name", "arguments"), [("lognormal", (0, 1)), ("exponential", (1,)), ("gamma", (2, 1))]
)
def test_one_skewed_population(name, arguments):
    X = getattr(np.random.default_rng(0), name)(*arguments, (2000, 4))
    found = kf.choose_k(X, range(1, 11), standardize=True, random_state=0)
    assert found.best_k == 1
    assert "one skewed population" in found.reason


@pytest.mark.parametrize(("noise", "others"), [("normal", 0), ("normal", 30), ("lognormal", 3)])
def test_clusters_along_one_column(noise, others):
    rng = np.random.default_rng(0)
    column = rng.normal(size=1500) + 8 * (np.arange(1500) % 3)
    X = np.column_stack([column, getattr(rng, noise)(size=(1500, others))])
    assert kf.choose_k(X, range(1, 11), random_state=0).best_k == 3


def test_few_rows_and_few_distinct_rows():
    assert kf.choose_k([[0], [1], [9], [10]])["k"].tolist() == [1, 2, 3, 4]
    assert kf.choose_k(np.repeat([[0.1], [0.7], [1.3]], 10, axis=0), range(1, 7)).best_k == 3
    assert kf.choose_k(np.ones((30, 2)), range(1, 5)).best_k == 1


@pytest.mark.parametrize(
    "arguments",
    [
        {"k_values": 5},
        {"k_values": []},
        {"k_values": range(1, 10**9)},
        {"n_clusters": 3},
        {"init": np.eye(3)},
        {"checkpoint": "c"},
    ],
    ids=str,
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        kf.choose_k(apart(2), **arguments)


def test_curves_show_the_table():
    found, axes = kf.choose_k(apart(4), range(1, 8)), Figure().subplots(1, 2)
    assert found.plot(axes) is axes
    np.testing.assert_array_equal(axes[0].lines[0].get_ydata(), found["wss"])
    np.testing.assert_array_equal(axes[1].lines[0].get_ydata(), found["silhouette"])


@pytest.mark.parametrize(("size", "d"), [(50, 1), (50, 2), (50, 4), (5000, 4)])
def test_maps_and_diagrams_name_each_cluster(size, d, tmp_path):
    X, names, figure = apart(3, size, d), ["$a^$", "b", "c"], Figure()
    labels, (left, right) = np.repeat(names, size), figure.subplots(1, 2)
    assert plot.cluster_map(X, labels, left) is left
    assert plot.silhouette_diagram(X, labels, right) is right
    figure.savefig(tmp_path / "picture.png")
    assert len(left.images) == (size > 1000)
    assert len(left.texts) == len(right.get_yticklabels()) == 3
    # Three means lie in a plane, which the projection must find.
    places, means = np.array([text.xy for text in left.texts]), X.reshape(3, size, d).mean(axis=1)
    np.testing.assert_allclose(
        reference.distances(places, places), reference.distances(means, means), atol=0.3
    )


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.csc_array])
def test_maps_of_sparse_rows(form):
    X, axes = apart(3, 50, 4), Figure().subplots()
    plot.cluster_map(form(X), np.repeat([0, 1, 2], 50), axes)
    assert len(axes.texts) == 3


def test_a_few_rows_far_apart_are_clusters():
    X = np.random.default_rng(0).normal(size=(15, 2)) + 100 * np.eye(3, 2).repeat(5, axis=0)
    assert kf.choose_k(X, random_state=0).best_k == 3


def test_the_gaps_between_integers_are_not_valleys():
    rng = np.random.default_rng(0)
    for X in rng.normal(40, 10, (2000, 1)).round(), rng.poisson(3, (1000, 2)):
        assert kf.choose_k(X, random_state=0).best_k == 1
    X = rng.poisson([[3, 3], [30, 3], [3, 30]], (300, 3, 2)).reshape(-1, 2)
    assert kf.choose_k(X, random_state=0).best_k == 3
