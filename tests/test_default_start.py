"""init="auto" finds the best clusters, for any kind of input."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import forcing
import kmeans_fast as kf
import reference
from kmeans_fast._core.partition import Partition
from kmeans_fast._core.rows import Rows
from kmeans_fast._core.seam import Options
from kmeans_fast._start.hartigan import search_few_rows
from kmeans_fast._start.swaps import cheapest_merges, merge_down


def grid_of_blobs(n, side, d=2, seed=0):
    """Close enough together that k-means++ nearly always merges two and splits another."""
    rng = np.random.default_rng(seed)
    means = np.zeros((side**2, d))
    means[:, :2] = 7 * np.indices((side, side)).reshape(2, -1).T
    means[:, -1] += 40 * (d > 2)
    return means[rng.integers(len(means), size=n)] + rng.standard_normal((n, d)), means


def finds(model, means):
    return len(set(model.predict(means)) - {-1}) == len(means)


@pytest.mark.parametrize("n", [3000, 60_000])
@pytest.mark.parametrize(
    "params",
    [{}, {"metric": "manhattan"}, {"metric": "minkowski", "p": 3}, {"metric": "cosine"},
     {"metric": "cosine", "center": "mean"}, {"trim": 0.01}, {"sparse": True}],
    ids=str,
)  # fmt: skip
def test_finds_every_cluster(n, params):
    X, means = grid_of_blobs(n, 6, 3)
    if "cosine" in params.values():
        X[:, :2], means[:, :2] = X[:, :2] - 17, means[:, :2] - 17
    params = dict(params)
    X = csr_array(X) if params.pop("sparse", False) else X
    for seed in range(2):
        model = kf.KMeans(36, random_state=seed, **params).fit(X)
        assert finds(model, means)
        assert model.labels_.tolist() == model.predict(X).tolist()


def test_sorted_and_periodic_rows():
    X, means = grid_of_blobs(72_000, 6)
    X = X[np.argsort(kf.KMeans.from_centers(means).predict(X))]
    for rows in (X, X.reshape(36, -1, 2).transpose(1, 0, 2).reshape(-1, 2)):
        assert finds(kf.KMeans(36, random_state=0).fit(rows), means)


def test_weights_decide_where_the_centres_go():
    X, means = grid_of_blobs(60_000, 6)
    weights = 1.0 * (X[:, 0] < 10.5)
    model = kf.KMeans(12, random_state=0).fit(X, sample_weight=weights)
    assert finds(model, means[:12])


def test_only_a_few_rows_have_weight():
    X, weights = reference.blobs(50_000, 3, 5), np.zeros(50_000)
    weights[[5, 77, 40_000]] = 1
    assert kf.KMeans(3, random_state=0).fit(X, sample_weight=weights).inertia_ == 0


@pytest.mark.parametrize("seed", range(3))
def test_small_distant_clusters_survive_sampling(seed):
    X, _ = grid_of_blobs(300_000, 2, 4, seed)
    far = 600 * np.eye(4)[:3]
    model = kf.KMeans(7, random_state=seed).fit(np.vstack([X, far.repeat(2, axis=0)]))
    assert sorted(model.cluster_sizes_)[:3] == [2, 2, 2]


@pytest.mark.parametrize("scale", [1e-170, 1e140])
def test_extreme_magnitudes_still_fit(scale):
    X = grid_of_blobs(40_000, 2)[0] * scale
    model = kf.KMeans(4, random_state=0).fit(X)
    assert model.cluster_sizes_.min() > 9000


def test_few_distinct_rows_among_many():
    X = np.tile(np.eye(3), (20_000, 1))
    with pytest.warns(kf.ConvergenceWarning):
        assert kf.KMeans(9, random_state=0).fit(X).inertia_ == 0


def test_same_bits_on_any_threads():
    X = reference.strained("plain", 40_000, 20)
    with forcing.threads_on_small_jobs():
        fits = [kf.KMeans(30, random_state=0, n_threads=threads).fit(X) for threads in (1, 3)]
    assert fits[0].cluster_centers_.tolist() == fits[1].cluster_centers_.tolist()


def test_merge_costs_are_wards(isa):
    centres, weights = reference.blobs(37, 5, 9), np.random.default_rng(0).random(37)
    rows = Rows(centres, None, 37, Options(), use="measure")
    ward = reference.distances(centres, centres) ** 2 / (1 / weights[:, None] + 1 / weights)
    np.fill_diagonal(ward, np.inf)
    first = cheapest_merges(rows, centres, weights, 1)[0]
    assert first.cost == pytest.approx(ward.min()) == ward[first.gone, first.kept]
    assert len(merge_down(rows, centres, weights, 5)[0]) == 5


def test_single_row_moves_escape_a_lloyd_minimum():
    X = np.array([[0.0], [2], [3.2]])
    partition = Partition(Rows(X, None, 2, Options(), use="fit"), np.array([[1.0], [3.2]]))
    assert partition.relocated().tolist() == [[1], [3.2]]
    partition.assign(search_few_rows(partition.rows, partition.centres, np.random.default_rng(0)))
    assert partition.labels().tolist() == [0, 1, 1]
