"""init="auto" finds the best clusters, for any kind of input."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import forcing
import kmeans_fast as kf
import reference
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import Options
from kmeans_fast._fit.start.moves import cheapest_merges, merge_down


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
    rows = Rows(centres, None, 37, Options())
    ward = reference.distances(centres, centres) ** 2 / (1 / weights[:, None] + 1 / weights)
    np.fill_diagonal(ward, np.inf)
    costs, gone, kept = cheapest_merges(rows, centres, weights, 37)
    assert costs[0] == pytest.approx(ward.min())
    np.testing.assert_allclose(costs, ward[gone, kept])
    assert len(set(gone) - set(kept)) == len(gone) > 5
    assert len(merge_down(rows, centres, weights, 5)[0]) == 5


@pytest.mark.parametrize(
    ("n", "d", "k", "gap"), [(1000, 384, 5, 12), (800, 768, 8, 20), (2000, 768, 20, 14)]
)
def test_wide_clusters_are_never_merged(n, d, k, gap):
    means = gap * np.eye(k, d)
    for seed in range(4):
        X = means[np.arange(n) % k] + np.random.default_rng(seed).standard_normal((n, d))
        assert finds(kf.KMeans(k, random_state=seed).fit(X), means)


def heavy_tailed(kind, rng):
    if kind == "Cauchy":
        return rng.standard_cauchy((200_000, 4))
    if kind == "lognormal":
        return rng.lognormal(0, 2, (60_000, 1))
    places = np.arange(3000).repeat(10), rng.integers(600, size=30_000)
    return csr_array((rng.pareto(1.5, 30_000), places))


@pytest.mark.parametrize("kind", ["Cauchy", "lognormal", "sparse Pareto"])
def test_heavy_tails_beat_restarts(kind):
    X = heavy_tailed(kind, np.random.default_rng(0))
    restarted = kf.KMeans(20, init="k-means++", n_init=5, random_state=0).fit(X)
    assert kf.KMeans(20, random_state=0).fit(X).inertia_ <= 1.002 * restarted.inertia_


@pytest.mark.parametrize("period", [23, 24, 29])
def test_rows_that_cycle_through_the_clusters(period):
    rng = np.random.default_rng(period)
    means = 1.5 * rng.standard_normal((period, 16))
    X = means[np.arange(4100 * period) % period] + rng.standard_normal((4100 * period, 16))
    from_the_truth = kf.KMeans(period, init=means).fit(X).inertia_
    assert kf.KMeans(period, random_state=0).fit(X).inertia_ <= 1.001 * from_the_truth


def test_a_thin_sample_of_wide_rows_with_outliers():
    rng = np.random.default_rng(0)
    means = 14 * np.eye(100, 600)
    X = np.float32(means[np.arange(16_000) % 100] + rng.standard_normal((16_000, 600), "f4"))
    assert finds(kf.KMeans(100, random_state=0).fit(X), means)
    X[:4] += 300 * np.eye(600)[-4:]
    for seed in range(3):
        model = kf.KMeans(104, random_state=seed).fit(X)
        assert finds(model, means)
        assert model.cluster_sizes_[model.labels_[:4]].tolist() == [1, 1, 1, 1]


def test_groups_far_apart_keep_their_inner_clusters():
    X, means = grid_of_blobs(4000, 3)
    X[::2, 0] += 1e12
    assert finds(
        kf.KMeans(18, random_state=0).fit(X), np.vstack([means, means + np.array([1e12, 0])])
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("shape", "offset", "k"), [((40, 9), 0, 37), ((3000, 2), 1e13, 3)])
def test_a_fit_ends_where_distances_are_only_rounding(shape, offset, k):
    X = np.random.default_rng(2 if offset else 0).normal(size=shape) + offset
    model = kf.KMeans(k, metric="cosine", trim=0.1, random_state=0).fit(X)
    assert model.inertia_ < 1e-9
