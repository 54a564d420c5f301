"""Stopping, and empty clusters."""

import numpy as np
import pytest
import sklearn.cluster

import kmeans_fast as kf
import reference
from kmeans_fast._backends.cpu.partition import CpuPartition


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
@pytest.mark.parametrize(("n", "d", "k"), [(300, 4, 3), (6000, 2, 20), (4000, 17, 40)])
def test_same_labels_and_iterations_as_sklearn(n, d, k, tol):
    X = reference.blobs(n, d, k, spread=5)
    ours = kf.KMeans(k, init=X[:k], tol=tol).fit(X)
    theirs = sklearn.cluster.KMeans(k, init=X[:k], tol=tol).fit(X)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.labels_.tolist() == theirs.labels_.tolist()
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize(
    ("params", "reason"),
    [({"tol": 0}, "converged"), ({"tol": 0.01}, "tolerance"), ({}, "tolerance"),
     ({"tol": 0, "max_iter": 2}, "max_iter")],
)  # fmt: skip
def test_outputs_agree_however_it_stops(params, reason):
    X = reference.strained("plain", 30_000, 2)
    model = kf.KMeans(2, init=X[:2], **params).fit(X)
    assert model.stop_reason_ == reason
    assert model.labels_.tolist() == model.predict(X).tolist()
    assert model.cluster_sizes_.tolist() == np.bincount(model.labels_).tolist()
    assert model.inertia_ == -model.score(X)
    assert model.inertia_ == pytest.approx(((X - model.cluster_centers_[model.labels_]) ** 2).sum())


def test_numeric_tol_uses_the_weighted_variance():
    X = reference.strained("plain", 3000, 2)
    weights = np.r_[np.ones(3000), 0]
    far = kf.KMeans(5, init=X[:5], tol=1e-4).fit(np.vstack([X, [[1e9, 0]]]), sample_weight=weights)
    assert far.n_iter_ == kf.KMeans(5, init=X[:5], tol=1e-4).fit(X).n_iter_ > 3


def test_an_outlier_does_not_stop_the_fit():
    X = column(*range(8), 20, 21, 22, 23, 1e6)
    assert kf.KMeans(3, init=column(0, 1, 1e6)).fit(X).inertia_ == 47


def test_nor_does_a_wide_cluster_of_outliers():
    X = column(*range(8), 20, 21, 22, 23, 1e6, 1.1e6)
    model = kf.KMeans(3, init=column(0, 1, 1e6)).fit(X)
    assert model.cluster_centers_.ravel().tolist() == [3.5, 21.5, 1.05e6]


def test_stale_labels():
    model = kf.KMeans(3, init=column(40, 0, 10), tol=0).fit(column(10, 20, 30))
    assert (model.cluster_sizes_.tolist(), model.inertia_) == ([1, 1, 1], 0)


@pytest.mark.parametrize("start", [(0, 5, 10), (1.5, 5, 8.5), (-1, 5, 11)])
@pytest.mark.parametrize("tie_break", ["random", "first"])
def test_emptied_at_the_end(start, tie_break):
    X = column(2, 3, 7, 8)
    model = kf.KMeans(3, init=column(*start), max_iter=1, tie_break=tie_break).fit(X)
    assert model.cluster_sizes_.all()
    assert model.labels_.tolist() == model.predict(X).tolist()


def test_an_empty_cluster_takes_the_farthest_row_of_any_weight():
    X, weights = column(0, 1, 2, 9, 500), [1, 1, 1, 1e-9, 0]
    model = kf.KMeans(2, init=column(1, -1000)).fit(X, sample_weight=weights)
    assert model.cluster_centers_.ravel().tolist() == [1, 9]
    assert model.labels_.tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
def test_few_distinct_rows(init):
    X = column(0.1, 0.7, 1.3).repeat(10, axis=0)
    with pytest.warns(kf.ConvergenceWarning, match=r"\(3\).*\(5\)") as caught:
        model = kf.KMeans(5, init=init, max_iter=10**6, random_state=0).fit(X)
    assert (len(caught), model.inertia_, model.stop_reason_) == (1, 0, "converged")
    assert model.n_iter_ < 4
    assert np.isfinite(model.cluster_centers_).all()


def test_one_odd_row():
    X = np.vstack([np.ones((200, 3)), [[1, 2, 1]]])
    assert sorted(kf.KMeans(2, init="random", random_state=0).fit(X).cluster_sizes_) == [1, 200]


def test_many_small_clusters():
    X = np.random.default_rng(0).random((5000, 2))
    assert kf.KMeans(1500, init="random", random_state=0).fit(X).cluster_sizes_.all()


def test_identical_starting_centres_all_fill():
    X = np.round(reference.strained("plain", 20_000, 3))
    assert kf.KMeans(60, init=np.zeros((60, 3)), max_iter=1).fit(X).cluster_sizes_.all()


def test_clusters_descend_from_their_starting_centres():
    means = np.arange(40.0)[::-1, None] * np.ones(9) * 10
    X = means.repeat(50, axis=0) + reference.strained("plain", 2000, 9)
    assert (
        kf.KMeans(40, init=means + 1).fit(X).labels_.tolist() == np.arange(40).repeat(50).tolist()
    )


@pytest.mark.parametrize("period", [2, 3, 17])
def test_cycles_are_noticed(monkeypatch, period):
    """Real cycles are too rare to find, so the centre is led into one after five steps."""

    def relocated(partition):
        at = partition.centres
        return np.where(at < 4 + period, at + 1, 5)

    monkeypatch.setattr(CpuPartition, "relocated", relocated)
    model = kf.KMeans(1, init=[[0]], metric="manhattan", center="mean", tol=0, max_iter=10**6)
    assert model.fit(column(0, 1)).stop_reason_ == "cycle"
    assert model.n_iter_ < 4 * (period + 5)


@pytest.mark.parametrize("form", ["lattice", "one-hot"])
def test_more_centres_than_distinct_rows_takes_few_passes(monkeypatch, form):
    """Many of these rows are equally far from their centres."""
    rng, passes, assign = np.random.default_rng(0), [], CpuPartition.assign
    X = np.eye(400)[rng.integers(400, size=1200)]
    X = X if form == "one-hot" else rng.integers(20, size=(3600, 2))
    monkeypatch.setattr(CpuPartition, "assign", lambda *args: passes.append(1) or assign(*args))
    model = kf.KMeans(500, init="random", n_init=1, random_state=0)
    with pytest.warns(kf.ConvergenceWarning):
        model.fit(X)
    assert model.inertia_ == 0
    assert 0 < len(passes) <= 6


def test_shards_reseed_among_ties_as_rows_in_memory_do():
    X = np.random.default_rng(0).integers(20, size=(60_000, 2))
    held, sharded = (
        kf.KMeans(300, init=X[:300] // 2 * 2, max_iter=1, max_memory=cap).fit(X)
        for cap in (None, "1MB")
    )
    assert held.cluster_sizes_.all()
    assert held.cluster_centers_.tolist() == sharded.cluster_centers_.tolist()
