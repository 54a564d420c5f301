"""`fit_many` gives each part the model that a fit of that part alone would give."""

import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import kmeans_fast as kf
import reference
from kmeans_fast._estimator import many
from kmeans_fast._storage.groups import write_groups

PARTS = [reference.blobs(n, 3, 4, seed=n) for n in (40, 300, 7, 120, 64, 200)]
WEIGHTS = [np.random.default_rng(0).random(len(X)) for X in PARTS]


@pytest.fixture(autouse=True)
def _threads_for_any_part(monkeypatch):
    monkeypatch.setattr(many, "LEAST_WORK_FOR_A_THREAD", 0)


def assert_fitted_alone(model, X, weights=None):
    alone = kf.KMeans(**model.get_params()).fit(X, sample_weight=weights)
    np.testing.assert_equal(vars(model), vars(alone))


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"effort": "low"},
        {"standardize": True},
        {"metric": "cosine"},
        {"metric": "manhattan", "trim": 0.1},
        {"init": "k-means++", "n_init": 2},
        {"init": PARTS[0][:4]},
        {"max_memory": "30MB"},
    ],
)
def test_each_model_is_that_of_its_own_part(params, n_threads):
    weights = [None, *WEIGHTS[1:]]
    models = kf.fit_many(
        PARTS, 4, sample_weight=weights, random_state=5, n_threads=n_threads, **params
    )
    for model, X, w in zip(models, PARTS, weights, strict=True):
        assert (model.random_state, model.n_clusters) == (5, 4)
        assert_fitted_alone(model, X, w)


def test_parts_of_different_kinds_mix():
    large = reference.blobs(20_000, 2, 3)
    parts = [
        PARTS[0].tolist(),
        large,
        scipy.sparse.csr_array(PARTS[1]),
        large[:50, :1],
        large * 1e80,
    ]
    for model, X in zip(kf.fit_many(iter(parts), 3), parts, strict=True):
        assert_fitted_alone(model, X)


def test_a_strided_view_holds_the_parts_of_a_product_quantiser():
    X = reference.blobs(100, 12, 5).astype(np.float32)
    weights = np.random.default_rng(0).random((4, 100))
    models = kf.fit_many(X.reshape(100, 4, 3).swapaxes(0, 1), 5, sample_weight=weights)
    for j, model in enumerate(models):
        assert_fitted_alone(model, X[:, 3 * j : 3 * j + 3], weights[j])


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    columns = {"shop": rng.choice(["north", "south", "west"], 90), "till": rng.integers(2, size=90)}
    return pd.DataFrame(columns | {name: rng.random(90) for name in ("spend", "time", "weight")})


def test_groups_and_mappings_give_dicts(sales):
    grouped, polars = sales.groupby("shop"), pl.from_pandas(sales)
    columns = ["spend", "time"]
    for parts, weights in [
        (grouped[columns], grouped["weight"]),
        (sales[["shop", *columns]].groupby("shop"), dict(iter(grouped["weight"]))),
        (dict(iter(grouped[columns])), grouped["weight"]),
        (polars["shop", *columns].group_by("shop"), polars["shop", "weight"].group_by("shop")),
    ]:
        models = kf.fit_many(parts, 3, sample_weight=weights)
        assert models.keys() == {"north", "south", "west"}
        for shop, rows in grouped:
            assert_fitted_alone(models[shop], rows[columns], rows["weight"])


def test_groups_may_have_two_keys_and_one_column(sales):
    grouped = sales.groupby(["shop", "till"])
    polars = pl.from_pandas(sales)["shop", "till", "spend"].group_by("shop", "till")
    for models in (kf.fit_many(grouped["spend"], 2), kf.fit_many(polars, 2)):
        assert len(models) == 6
        for key, rows in grouped:
            assert_fitted_alone(models[key], rows[["spend"]])


@pytest.mark.parametrize("init", ["auto", "random", np.eye(10, 3)])
def test_a_short_part_gets_one_cluster_a_row(init):
    models = kf.fit_many(PARTS, 10, init=init)
    assert [model.n_clusters for model in models] == [10, 10, 7, 10, 10, 10]
    assert (models[2].cluster_centers_[models[2].labels_] == PARTS[2]).all()


def test_size_limits_hold_in_every_part_but_a_short_one(tmp_path):
    models = kf.fit_many(PARTS, 10, size_min=[4] * 10)
    assert [model.cluster_sizes_.min() >= 4 for model in models] == [len(X) > 7 for X in PARTS]
    groups = {str(j): (m._storable_params(), m._fitted()) for j, m in enumerate(models)}
    write_groups(tmp_path / "models.npz", "part", groups)
    for model, X in zip(kf.load_many(tmp_path / "models.npz").values(), PARTS, strict=True):
        assert (model.predict(X) == models.pop(0).predict(X)).all()


@pytest.mark.parametrize("params", [{}, {"standardize": True}])
def test_one_warning_names_the_parts_with_empty_clusters(params):
    parts = {"full": PARTS[0]} | {name: np.ones((5, 2)) for name in "abcdefg"}
    with pytest.warns(kf.ConvergenceWarning, match="'a', 'b', 'c', 'd', 'e' and 2 more") as caught:
        kf.fit_many(parts, 2, **params)
    assert len(caught) == 1


@pytest.mark.parametrize("params", [{}, {"metric": "manhattan", "n_threads": 2}])
def test_an_error_names_its_part(sales, params):
    with pytest.raises(ValueError, match="Part 6: X contains NaN at row 1, column 0"):
        kf.fit_many([*PARTS, [[1.0], [np.nan]]], 2, **params)
    with pytest.raises(ValueError, match="Part 'b': X has 0 sample"):
        kf.fit_many({"a": PARTS[0], "b": np.empty((0, 3))}, 2, **params)
    sales.loc[0, "time"] = np.inf
    with pytest.raises(ValueError, match=rf"Part '{sales.shop[0]}': .* column 1 \('time'\)"):
        kf.fit_many(sales.groupby("shop")[["spend", "time"]], 2, **params)


def test_other_errors_keep_their_type_and_gain_a_note():
    def init(X, k, random_state):
        return X[:k] if len(X) != 64 else {}["missing"]

    with pytest.raises(KeyError, match="in part 4"):
        kf.fit_many(PARTS, 2, init=init, n_threads=2)


@pytest.mark.parametrize(
    ("parts", "params", "message"),
    [
        (np.eye(3), {}, "one matrix for each fit"),
        (3, {}, "must be a sequence"),
        (PARTS, {"checkpoint": "file"}, "does not take checkpoint"),
        (PARTS, {"max_iter": 0}, "'max_iter' parameter"),
        (PARTS, {"sample_weight": WEIGHTS[:2]}, "no weights for part"),
        (PARTS, {"sample_weight": dict(enumerate(WEIGHTS))}, "form of the parts"),
        (PARTS, {"sample_weight": WEIGHTS[::-1]}, "Part 0: sample_weight.shape"),
    ],
)
def test_bad_arguments_are_refused(parts, params, message):
    with pytest.raises(ValueError, match=message):
        kf.fit_many(parts, 2, **params)


def test_no_parts_give_no_models():
    assert (kf.fit_many([], 2), kf.fit_many({}, 2)) == ([], {})


def test_threads_take_whole_parts_and_large_ones_first():
    seen, both = [], threading.Barrier(2, timeout=10)

    def init(X, k, random_state):
        seen.append(len(X))
        both.wait()
        return X[:k]

    kf.fit_many(PARTS, 2, init=init, n_init=1, n_threads=2)
    assert [{*seen[:2]}, {*seen[2:4]}, {*seen[4:]}] == [{300, 200}, {120, 64}, {40, 7}]
