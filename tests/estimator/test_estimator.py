import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import kmeans_fast as kf
import reference

X = reference.blobs(600, 5, 12, spread=2)


@given(
    n=st.integers(1, 90),
    d=st.integers(1, 40),
    k=st.integers(1, 40),
    dtype=st.sampled_from(["f4", "f8"]),
    strain=st.sampled_from(["plain", "offset", "outliers", "duplicates"]),
)
def test_transform(isa, n, d, k, dtype, strain):
    rows = reference.strained(strain, n + k, d, dtype=dtype)
    found = kf.KMeans.from_centers(rows[:k]).transform(rows[k // 2 :])
    assert found.dtype == dtype
    expected = reference.distances(rows[k // 2 :], rows[:k])
    np.testing.assert_allclose(found, expected, rtol=1e-6 if dtype == "f4" else 1e-14)


def test_fit_shortcuts():
    model = kf.KMeans(4, random_state=1)
    assert model.fit_predict(X).tolist() == model.fit(X).labels_.tolist()
    assert model.fit_transform(X).tolist() == model.transform(X).tolist()
    assert model.score(X, sample_weight=2) == -2 * model.inertia_


def test_restarts_keep_the_best():
    starts = iter([X[i : i + 12] for i in range(0, 120, 12)])
    best = kf.KMeans(12, init=lambda X, k, random_state: next(starts)).fit(X)
    each = [kf.KMeans(12, init=X[i : i + 12]).fit(X).inertia_ for i in range(0, 120, 12)]
    assert best.inertia_ == min(each) < max(each)
    assert best.labels_.tolist() == best.predict(X).tolist()


def test_restarts_share_boxes():
    rows = reference.blobs(9000, 2, 30)
    model = kf.KMeans(30, init="random", random_state=0).fit(rows)
    reference.assert_nearest(rows, model.cluster_centers_, model.labels_)
    assert model.cluster_sizes_.tolist() == np.bincount(model.labels_).tolist()


def test_restarts_from_an_array_warn():
    with pytest.warns(RuntimeWarning, match="only one init"):
        kf.KMeans(2, init=X[:2], n_init=5).fit(X)


@pytest.mark.parametrize(
    "state", [int, np.random.default_rng, np.random.RandomState, np.random.seed]
)
def test_same_seed_same_result(state):
    a, b, c = (
        kf.KMeans(20, random_state=state(seed)).fit(X).labels_.tolist() for seed in (3, 3, 4)
    )
    assert a == b != c


@pytest.mark.parametrize(
    "params",
    [{"n_clusters": 0}, {"n_clusters": 2.5}, {"n_clusters": True}, {"init": "best"}, {"init": None},
     {"n_init": 0}, {"max_iter": 0}, {"tol": -1}, {"tol": np.nan}, {"tie_break": "last"},
     {"random_state": "x"}, {"n_threads": 0}, {"verbose": "yes"}, {"init": np.zeros((3, 5))},
     {"init": np.zeros((8, 2))}, {"init": np.full((8, 5), np.nan)}],
)  # fmt: skip
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        kf.KMeans(**params).fit(X)


def test_use_before_fit_or_with_other_columns():
    with pytest.raises(kf.NotFittedError):
        kf.KMeans().predict(X)
    with pytest.raises(ValueError, match=r"X has 2 features.*expecting 5"):
        kf.KMeans().fit(X).predict(X[:, :2])


@pytest.mark.parametrize("method", ["predict", "transform", "nearest", "score", "partial_fit"])
@pytest.mark.parametrize("width", [1, 4, 6])
def test_a_scaled_model_names_a_wrong_width(method, width):
    model, rows = kf.KMeans(2, standardize=True).fit(X), np.ones((3, width))
    for data in (rows, rows.tolist(), scipy.sparse.csr_array(rows)):
        with pytest.raises(ValueError, match=f"X has {width} features.*expecting 5"):
            getattr(model, method)(data)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_given_centres_get_their_scaling_from_a_fit(method):
    model = kf.KMeans.from_centers(X[:3], standardize=True)
    with pytest.raises(kf.NotFittedError, match="needs the columns' means and scales"):
        model.predict(X)
    expected = kf.KMeans(3, init=X[:3], standardize=True).fit(X)
    assert getattr(model, method)(X).predict(X).tolist() == expected.labels_.tolist()


@pytest.mark.parametrize("kind", ["sparse", "tensor"])
def test_any_kind_of_init_with_a_checkpoint(kind, tmp_path):
    if kind == "tensor":
        init = pytest.importorskip("torch").tensor(X[:3], requires_grad=True)
    else:
        init = scipy.sparse.csr_array(X[:3])
    model = kf.KMeans(3, init=init, checkpoint=tmp_path / "checkpoint").fit(X)
    assert model.inertia_ == kf.KMeans(3, init=X[:3]).fit(X).inertia_


def test_bad_centres_are_not_blamed_on_X():
    model = kf.KMeans(2).fit(X)
    model.cluster_centers_[1, 2] = np.nan
    with pytest.raises(ValueError, match="cluster_centers_ contains NaN at row 1, column 2"):
        model.predict(X)


def test_parameters_and_pickling():
    model = kf.KMeans(3).set_params(tol=0).fit(X)
    assert repr(model) == "KMeans(n_clusters=3, tol=0)"
    copy = pickle.loads(pickle.dumps(model))
    assert copy.get_params() == model.get_params()
    assert copy.predict(X).tolist() == model.labels_.tolist()
    with pytest.raises(ValueError, match="colour"):
        model.set_params(colour=1)


def test_progress_goes_to_stderr_only_when_asked(capsys):
    kf.KMeans(3).fit(X)
    assert capsys.readouterr() == ("", "")
    kf.KMeans(3, verbose=1).fit(X)
    out, err = capsys.readouterr()
    assert out == ""
    assert "iterating" in err
    assert "inertia" in err
