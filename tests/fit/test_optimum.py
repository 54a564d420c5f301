"""In one column, the default fit is the optimum that the textbook dynamic programme finds."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import forcing
import kmeans_fast as kf
from kmeans_fast import _kernels
from kmeans_fast._fit.start import optimum

METRICS = {"euclidean": 2, "manhattan": 1}
COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "evenly spaced": lambda rng, n: rng.permutation(n) * 1.0,  # Many numbers of clusters tie.
    "repeats": lambda rng, n: rng.integers(0, n // 3, n) * 1.0,
    "offset": lambda rng, n: 1e11 + rng.normal(size=n) * 100,
    "far groups": lambda rng, n: rng.normal(size=n) + 1e9 * rng.integers(0, 3, n),
    "outlier": lambda rng, n: np.append(rng.random(n - 1), -1e100),
    "geometric": lambda rng, n: 1.5 ** rng.uniform(0, 60, n),
}


def run_costs(x, w, p):
    """Entry (i, j) is the least cost of the sorted values from i up to j, measured directly."""
    n = len(x)
    costs = np.full((n + 1, n + 1), np.inf)
    for i in range(n):
        gaps, inside = x[i:] - x[i], np.tri(n - i) * w[i:]
        if p == 2:
            centres = inside @ gaps / inside.sum(axis=1)
        else:
            centres = gaps[np.searchsorted(np.cumsum(w[i:]), inside.sum(axis=1) / 2)]
        costs[i, i + 1 :] = (inside * np.abs(np.tril(gaps - centres[:, None])) ** p).sum(axis=1)
    return costs


def least_costs(costs, most):
    """Returns the least cost for each k from 0 to `most`."""
    best, found = np.where(np.arange(len(costs)) == 0, 0, np.inf), [np.inf]
    for _ in range(most):
        best = (best[:, None] + costs).min(axis=0)
        found.append(best[-1])
    return found


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", COLUMNS)
def test_every_k_gets_the_optimum(name, weighted, metric):
    rng = np.random.default_rng(len(name))
    x = COLUMNS[name](rng, 120)
    w = rng.lognormal(0, 3, 120) * (rng.random(120) > 0.1) if weighted else np.ones(120)
    values, places = np.unique(x[w > 0], return_inverse=True)
    costs = run_costs(values, np.bincount(places, w[w > 0]), METRICS[metric])
    least = least_costs(costs, len(values))
    for k in {*range(1, 13), *range(13, len(values), 7), len(values) - 1, len(values)}:
        model = kf.KMeans(k, metric=metric).fit(x[:, None], sample_weight=w if weighted else None)
        borders = [0, *np.searchsorted(values, model.breaks_), len(values)]
        assert costs[borders[:-1], borders[1:]].sum() == pytest.approx(least[k], rel=1e-11, abs=0)
        # Far from 0, rounding the centres to float64 costs a little.
        assert model.inertia_ == pytest.approx(least[k], rel=1e-5, abs=0)
        assert (np.diff(model.cluster_centers_[:, 0]) > 0).all()
        # With weights, Lloyd's step may still change the last bit of a centre.
        assert model.stop_reason_ == "converged" or (weighted and model.n_iter_ == 1)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", ["normal", "heavy tails", "far groups"])
def test_long_columns_get_the_optimum_on_every_instruction_set(name, metric):
    """Here the penalty comes from cells, and the blocks fill vectors."""
    x = np.sort(COLUMNS[name](np.random.default_rng(0), 300))
    least = least_costs(run_costs(x, np.ones(300), METRICS[metric]), 9)
    for k in (2, 3, 5, 9):
        found = set()
        for isa in forcing.INSTRUCTION_SETS:
            with forcing.instruction_set(isa):
                model = kf.KMeans(k, metric=metric).fit(x[:, None])
            found.add(model.cluster_centers_.tobytes())
        assert len(found) == 1
        assert model.inertia_ == pytest.approx(least[k], rel=1e-9, abs=0)


@pytest.mark.parametrize("k", [7, 255, 20_000])
def test_evenly_spaced_values_are_shared_out_evenly(k):
    model = kf.KMeans(k).fit(np.arange(50_000)[::-1, None])
    assert np.ptp(model.cluster_sizes_) == 1
    assert (np.diff(model.labels_) <= 0).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", ["normal", "heavy tails"])
def test_very_many_values_may_stop_near_the_optimum(name, metric):
    X = COLUMNS[name](np.random.default_rng(1), 40_000)[:, None]
    exact = kf.KMeans(6, metric=metric).fit(X).inertia_
    with mock.patch.object(optimum, "EXACT_VALUES", 1000):
        near = kf.KMeans(6, metric=metric).fit(X).inertia_
        assert kf.KMeans(6, metric=metric, effort="high").fit(X).inertia_ == exact
    assert exact * (1 - 1e-12) <= near <= exact * (1 + 1e-4)


@pytest.mark.parametrize("scale", [1e-310, 1e-160, 1e150])
def test_the_scale_does_not_matter(scale):
    X = np.random.default_rng(2).normal(size=(200, 1))
    assert (kf.KMeans(9).fit(X * scale).labels_ == kf.KMeans(9).fit(X).labels_).all()


def test_every_form_of_the_column_has_the_same_optimum():
    counts = np.random.default_rng(3).integers(1, 1500, 100)
    X = np.repeat(np.arange(100, dtype=np.uint8), counts)[:, None]
    expected = kf.KMeans(7).fit(np.arange(100)[:, None], sample_weight=counts).cluster_centers_
    for data, params in [
        (X, {}),
        (X, {"standardize": True}),
        (X, {"max_memory": "60MB"}),
        (scipy.sparse.csr_array(X), {}),
    ]:
        assert (kf.KMeans(7, **params).fit(data).cluster_centers_ == expected).all()


def test_breaks_are_the_borders_that_predict_uses(tmp_path):
    rng = np.random.default_rng(4)
    model = kf.KMeans(6).fit(rng.lognormal(size=(500, 1)))
    new = rng.lognormal(size=1000)
    assert (np.searchsorted(model.breaks_, new) == model.predict(new[:, None])).all()
    model.save(tmp_path / "model.npz")
    assert (kf.load(tmp_path / "model.npz").breaks_ == model.breaks_).all()
    prices = pd.DataFrame({"price": new})
    logged = kf.KMeans(6, log=["price"]).fit(prices)
    assert (np.searchsorted(logged.breaks_, new) == logged.labels_).all()
    assert kf.KMeans(1).fit([[1], [2]]).breaks_.shape == (0,)
    for other in (kf.KMeans(), kf.KMeans.from_centers([[2], [1]]), kf.KMeans(2).fit(np.eye(2))):
        assert not hasattr(other, "breaks_")


@pytest.mark.parametrize("metric", METRICS)
def test_spare_clusters_come_last(metric):
    with pytest.warns(kf.ConvergenceWarning):
        model = kf.KMeans(4, metric=metric).fit([[5], [1], [5], [1], [1]])
    assert model.cluster_sizes_.tolist() == [3, 2, 0, 0]
    assert model.breaks_.tolist() == [3, np.inf, np.inf]


def test_choose_k_sorts_the_column_once():
    X = np.random.default_rng(5).lognormal(size=(400, 1))
    with mock.patch.object(_kernels, "Line", wraps=_kernels.Line) as line:
        choice = kf.choose_k(X, range(1, 9), random_state=0)
    assert line.call_count == 1
    assert choice.columns["inertia"].tolist() == [kf.KMeans(k).fit(X).inertia_ for k in range(1, 9)]
