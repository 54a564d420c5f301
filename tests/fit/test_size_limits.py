"""Size limits hold, and each assignment is the optimum that a linear program finds."""

import re
import warnings

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

import forcing
import kmeans_fast as kf
from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.limits import mending, partition


def uneven(n, d, seed=0):
    """Three groups of very different sizes, so that limits bind."""
    rng = np.random.default_rng(seed)
    return (
        rng.normal(size=(n, d)) + 4 * rng.normal(size=(3, d))[rng.choice(3, n, p=[0.7, 0.2, 0.1])]
    )


def costs_of(model, X):
    centres = model.cluster_centers_.astype(float)
    if model.standardize:
        X, centres = (X - model.mean_) / model.scale_, (centres - model.mean_) / model.scale_
    if model.metric == "cosine":
        return cdist(X, centres, "cosine")
    p = model.p or {"manhattan": 1}.get(model.metric, 2)
    return cdist(X, centres, "minkowski", p=p) ** p


def least_cost(costs, least, most, weights=None):
    """Solves the transport problem with HiGHS. Rows may split, which only weights can gain by."""
    n, k = costs.shape
    weights = np.ones(n) if weights is None else weights
    loads = scipy.sparse.kron(weights[None], scipy.sparse.eye(k))
    limits = np.r_[np.broadcast_to(most, k), -np.broadcast_to(least, k)]
    once = scipy.sparse.kron(scipy.sparse.eye(n), np.ones((1, k)))
    objective = (costs * weights[:, None]).ravel()
    return linprog(objective, scipy.sparse.vstack([loads, -loads]), limits, once, np.ones(n)).fun


def assert_within(model, weights=None):
    loads = np.bincount(model.labels_, weights, model.n_clusters)
    np.testing.assert_allclose(model.cluster_weights_, loads, rtol=1e-12)
    assert (loads >= np.multiply(0 if model.size_min is None else model.size_min, 1 - 1e-12)).all()
    assert model.size_max is None or (loads <= np.multiply(model.size_max, 1 + 1e-12)).all()


def assert_optimal(model, X):
    assert_within(model)
    costs = costs_of(model, X)
    limits = [
        default if v is None else v
        for v, default in [(model.size_min, 0), (model.size_max, len(X))]
    ]
    assert model.inertia_ == pytest.approx(costs[np.arange(len(X)), model.labels_].sum(), rel=1e-6)
    assert model.inertia_ == pytest.approx(least_cost(costs, *limits), rel=1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_the_assignment_is_optimal_at_any_max_iter(seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.choice([12, 70, 250]), rng.choice([1, 2, 5, 19]), int(rng.integers(2, 10))
    X = uneven(n, d, seed).round(0 if seed % 4 == 0 else 9)
    shares, slack = rng.dirichlet(np.full(k, 5 if seed % 2 else 1e9)), rng.choice([0, 0.2])
    limits = {
        "size_min": np.floor(n * shares * (1 - slack)),
        "size_max": np.ceil(n * shares * (1 + slack)),
    }
    limits.pop(["size_min", "size_max", None][seed % 3], None)
    init, max_iter = rng.choice(["auto", "random", "k-means++"]), int(rng.choice([1, 2, 300]))
    model = kf.KMeans(k, init=str(init), n_init=2, max_iter=max_iter, random_state=seed, **limits)
    with warnings.catch_warnings(action="ignore", category=kf.ConvergenceWarning):
        assert_optimal(model.fit(X), X)


@pytest.mark.parametrize(
    "params",
    [
        {"metric": "manhattan"},
        {"metric": "minkowski", "p": 1.7},
        {"metric": "minkowski", "p": 3, "center": "mean"},
        {"metric": "cosine"},
        {"metric": "cosine", "standardize": True},
        {"standardize": True},
    ],
    ids=str,
)
def test_every_metric(params):
    X = uneven(200, 4) * [1, 10, 1, 3]
    model = kf.KMeans(5, size_min=38, size_max=42, random_state=0, **params).fit(X)
    assert_optimal(model, X)
    priced = costs_of(model, X) + model.center_prices_
    for labels in (model.labels_, model.predict(X)):
        np.testing.assert_allclose(priced[np.arange(200), labels], priced.min(axis=1), atol=1e-9)


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, np.asfortranarray, np.float32, np.int16])
def test_every_layout(form):
    X = (uneven(150, 11) * 100).round().clip(0)
    assert_optimal(kf.KMeans(4, size_max=38, random_state=0).fit(form(X)), X)


def test_large_clusters_are_optimal_after_samples_and_refills():
    """Prices under which every row is at its best, with the sizes equal, prove the optimum."""
    X = uneven(12_000, 3)
    with forcing.called(partition, "sample_of"):
        model = kf.KMeans(12, size_max=1000, init=X[:12], max_iter=3).fit(X)
    assert model.cluster_sizes_.tolist() == [1000] * 12
    assert np.array_equal((costs_of(model, X) + model.center_prices_).argmin(axis=1), model.labels_)


def test_prices_label_the_fitted_rows_and_balance_new_ones(tmp_path):
    X, new = np.split(uneven(8000, 3), 2)
    model = kf.KMeans(8, size_min=480, size_max=520, random_state=0).fit(X)
    assert np.array_equal(model.predict(X), model.labels_)
    assert model.score(X) == pytest.approx(-model.inertia_)
    assert np.abs(np.bincount(model.predict(new)) - 500).max() < 100
    assert np.abs(np.bincount(model.nearest(new)[0][:, 0]) - 500).max() > 100
    model.set_params(size_max=np.full(8, np.inf)).save(tmp_path / "model.npz")
    assert np.array_equal(kf.load(tmp_path / "model.npz").predict(new), model.predict(new))
    assert np.array_equal(model.set_params(max_memory=10**5).predict(X), model.labels_)
    typical = model.typical(X, 500)
    assert np.array_equal(model.labels_[typical["row"]], typical["cluster"])
    with pytest.raises(ValueError, match="NaN at row 1"):
        model.predict([[0, 0, 0], [0, np.nan, 0]])


def test_breaks_follow_the_prices():
    X = np.random.default_rng(0).exponential(size=(400, 1))
    model = kf.KMeans(4, size_max=100, random_state=0).fit(X)
    assert np.array_equal(np.digitize(X[:, 0], model.breaks_), model.labels_)


def test_limits_that_do_not_bind_cost_nothing():
    X = np.vstack([uneven(3000, 2), [[500, 500]]])
    model = kf.KMeans(6, size_max=2500, random_state=0).fit(X)
    assert not model.center_prices_.any()
    assert model.inertia_ < 1.01 * kf.KMeans(6, random_state=0).fit(X).inertia_


def test_unequal_limits_find_their_groups():
    X = np.repeat([[0.0], [10], [20]], [300, 30, 100], axis=0) + np.linspace(0, 1, 430)[:, None]
    model = kf.KMeans(3, size_max=[100, 300, 30], random_state=0).fit(X)
    assert model.cluster_centers_[:, 0].astype(int).tolist() == [20, 0, 10]


@pytest.mark.parametrize("weighted", [False, True])
def test_same_bits_on_any_threads_and_instruction_set(isa, weighted):
    X = uneven(2500, 9).round(1)
    weights = np.random.default_rng(0).lognormal(size=2500) if weighted else np.ones(2500)
    params = {"size_max": weights.sum() / 6.9, "init": X[:7], "max_iter": 4}
    fit = lambda **more: kf.KMeans(7, **params, **more).fit(X, sample_weight=weights)  # noqa: E731
    with forcing.threads_on_small_jobs():
        ours = fit(n_threads=3)
    with forcing.instruction_set(_kernels.instruction_sets()[0]):
        other = fit(n_threads=1)
    for name in ("labels_", "cluster_centers_", "center_prices_"):
        assert np.array_equal(getattr(ours, name), getattr(other, name))


@pytest.mark.parametrize(
    "X",
    [
        np.ones((6000, 2)),
        np.repeat(uneven(4, 2), [5000, 900, 99, 1], axis=0),
        np.vstack([uneven(5999, 2), [[1e12, -1e12]]]),
        np.vstack([uneven(3000, 2), np.zeros((3000, 2))]),
    ],
    ids=["all equal", "duplicates", "outlier", "half duplicates"],
)
@pytest.mark.parametrize("limit", ["size_min", "size_max"])
def test_hard_data(X, limit):
    model = kf.KMeans(10, random_state=0, **{limit: 600}).fit(X)
    assert model.cluster_sizes_.tolist() == [600] * 10
    assert model.n_iter_ < 50


@pytest.mark.parametrize("slack", [0.2, 0.02, 0.002])
@pytest.mark.parametrize("kind", ["lognormal", "integers", "some zero"])
def test_weighted_loads_come_near_the_split_optimum(kind, slack):
    rng, X = np.random.default_rng(1), uneven(600, 2)
    weights = rng.integers(1, 10, 600) * 1.0 if kind == "integers" else rng.lognormal(size=600)
    weights[:: 3 if kind == "some zero" else 600] = 0
    least, most = weights.sum() / 5 * (1 - slack), weights.sum() / 5 * (1 + slack)
    model = kf.KMeans(5, size_min=least, size_max=most, random_state=0).fit(
        X, sample_weight=weights
    )
    assert_within(model, weights)
    assert model.inertia_ < 1.02 * least_cost(costs_of(model, X), least, most, weights)
    assert np.array_equal(model.predict(X)[weights == 0], model.labels_[weights == 0])


def test_equal_weights_act_as_counts():
    X = uneven(30, 2)
    model = kf.KMeans(10, size_max=0.3, random_state=0).fit(X, sample_weight=np.full(30, 0.1))
    assert model.cluster_sizes_.tolist() == [3] * 10


def test_tight_weights_are_traded():
    rng, X = np.random.default_rng(0), uneven(200, 2)
    weights = rng.integers(100, 121, 200)
    model = kf.KMeans(5, size_max=weights.sum() // 5 + 2, random_state=0)
    with forcing.called(mending.Market, "mend"):
        assert_within(model.fit(X, sample_weight=weights), weights)
    assert model.inertia_ < 1.3 * kf.KMeans(5, size_max=40, random_state=0).fit(X).inertia_ * 110


@pytest.mark.parametrize(
    ("weights", "limits", "advice"),
    [
        ([5, 5, 5, 1], {"size_max": 8}, "size_max=10"),
        ([5, 5, 5, 1], {"size_min": 8}, "size_min=6"),
        ([0.7, 0.7, 0.7, 0.1], {"size_min": 1, "size_max": 1.2}, "size_min=0.8 and size_max=1.4"),
        ([5, 5, 5, 1], {"size_max": [9, 7]}, "size_max=[10, 7]"),
    ],
)
def test_unreachable_limits_give_the_nearest_that_can_be_met(weights, limits, advice):
    X = uneven(4, 2)
    with pytest.raises(ValueError, match=re.escape(f"were met are {advice}.")):
        kf.KMeans(2, **limits).fit(X, sample_weight=weights)
    advised = eval(f"dict({advice.replace(' and', ',')})")
    assert_within(kf.KMeans(2, **advised).fit(X, sample_weight=weights), weights)


@pytest.mark.parametrize(
    ("params", "weights", "message"),
    [
        ({"size_max": 3}, None, "room for 3 . 3 = 9, but X has 10 rows.* at least 4"),
        ({"size_min": 3.5}, None, "asks for 3 . 4 = 12, but X has 10 rows.* at most 3"),
        ({"size_max": [1, 2, 3]}, None, "room for 6, but"),
        ({"size_max": 6}, [2] * 10, "3 . 6 = 18, but the weights add up to 20"),
        ({"size_max": 8}, [9] + [1] * 9, "Row 0 alone weighs 9"),
        ({"size_min": [1.2, 0, 0], "size_max": [1.8, 9, 9]}, None, "none lies between"),
        ({"size_min": 4, "size_max": 3}, None, "must not exceed"),
        ({"size_min": -1}, None, "'size_min' parameter"),
        ({"size_max": [5, 5]}, None, "one for each of the 3"),
        ({"size_max": "5"}, None, "'size_max' parameter"),
        ({"size_max": np.nan}, None, "'size_max' parameter"),
        ({"size_max": 5, "trim": 0.1}, None, "not supported with trim"),
        ({"size_max": 5, "checkpoint": "fit.npz"}, None, "not supported with checkpoint"),
        ({"size_max": 5, "max_memory": 10**6}, None, "max_memory that X does not fit"),
    ],
)
def test_refusals(params, weights, message):
    with pytest.raises(ValueError, match=message):
        kf.KMeans(3, **params).fit(uneven(10, 2), sample_weight=weights)


def test_other_refusals():
    X = uneven(10, 2)
    with pytest.raises(ValueError, match="not supported with partial_fit"):
        kf.KMeans(3, size_max=5).partial_fit(X)
    with pytest.raises(ValueError, match="choose_k does not take size_max"):
        kf.choose_k(X, size_max=5)
    with pytest.raises(ValueError, match="scale X up"):
        kf.KMeans(3, size_max=5).fit(X * 1e-200)
    with pytest.raises(ValueError, match="at most 10,000"):
        kf.KMeans(10_001, size_max=5).fit(X)
