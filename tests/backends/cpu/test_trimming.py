import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import forcing
import kmeans_fast as kf
import reference
from kmeans_fast._backends.cpu import cut


@pytest.fixture(autouse=True)
def bounds_on_small_data(monkeypatch):
    monkeypatch.setattr(cut, "SAMPLE_ROWS", 16)
    monkeypatch.setattr(cut, "SORTED_ROWS", 64)
    monkeypatch.setattr(cut, "CHUNK", 1000)


def kept_weights(distances, weights, trim):
    """Takes weight off the farthest rows, equally off rows at the same distance."""
    kept, excess = weights.astype(float), trim * weights.sum()
    for distance in np.unique(distances)[::-1]:
        at = distances == distance
        if weights[at].sum() > excess + 1e-9:
            kept[at] *= 1 - max(excess, 0) / weights[at].sum()
            return kept, distance
        kept[at], excess = 0, excess - weights[at].sum()
    raise AssertionError


@given(
    n=st.integers(100, 6000),
    d=st.sampled_from([2, 9]),
    trim=st.sampled_from([0.01, 0.0333, 0.29, 0.7]),
    strain=st.sampled_from(["plain", "lattice", "heavy tails", "outliers"]),
    weighted=st.booleans(),
    sparse=st.booleans(),
)
def test_against_the_definition(n, d, trim, strain, weighted, sparse):
    X = reference.strained(strain, n, d, n)
    weights = np.random.default_rng(n).integers(0, 5, n) if weighted else np.ones(n, int)
    given_X, given_weights = (
        csr_array(X) if sparse and strain != "lattice" else X,
        weights if weighted else None,
    )
    model = kf.KMeans(2, trim=trim, tol=0, init="k-means++", random_state=0).fit(
        given_X, None, given_weights
    )
    distances = model.transform(X).min(axis=1)
    distances[np.isclose(distances, model.cutoff_, rtol=1e-14, atol=0)] = model.cutoff_
    kept, cutoff = kept_weights(distances, weights, trim)
    assert model.cutoff_ == cutoff
    assert (model.labels_ == -1).tolist() == (distances > cutoff).tolist()
    assert model.labels_.tolist() == model.predict(given_X).tolist()
    assert model.inertia_ == pytest.approx(kept[kept > 0] @ distances[kept > 0] ** 2)
    assert model.score(given_X, None, given_weights) == pytest.approx(-model.inertia_)
    for j, centre in enumerate(model.cluster_centers_):
        members = model.labels_ == j
        assert model.cluster_sizes_[j] == members.sum()
        assert model.cluster_weights_[j] == weights[members].sum()
        if model.stop_reason_ == "converged":
            assert centre == pytest.approx(np.average(X[members], 0, kept[members]))


def test_trimmed_medians():
    X = reference.strained("heavy tails", 3000, 3)
    model = kf.KMeans(3, metric="manhattan", trim=0.1, tol=0, random_state=0).fit(X)
    assert (model.stop_reason_, (model.labels_ == -1).sum()) == ("converged", 300)
    medians = [np.median(X[model.labels_ == j], axis=0).tolist() for j in range(3)]
    assert model.cluster_centers_.tolist() == medians


def test_cosine_trims_by_angle_and_keeps_zero_rows():
    X = np.array([[1, 0.1]] * 5 + [[9, -0.9]] * 4 + [[-1, 0], [0, 0]])
    model = kf.KMeans(1, init=[[1, 0]], metric="cosine", trim=0.1).fit(X)
    assert model.labels_.tolist() == model.predict(X).tolist() == [0] * 9 + [-1, 0]
    assert model.cutoff_ == pytest.approx(model.transform(X)[5, 0])


@pytest.mark.parametrize("values", [(-1, 1), (0.1, 0.1)])
def test_equal_rows_are_all_kept(values):
    model = kf.KMeans(1, init=[[np.mean(values)]], trim=0.01).fit(np.repeat(values, 50)[:, None])
    assert not model.labels_.any()
    assert model.cluster_centers_.item() == np.mean(values)


@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
def test_seeds_avoid_outliers(init):
    rng = np.random.default_rng(0)
    X = np.vstack([reference.blobs(2000, 2, 5, spread=0.3), rng.uniform(-1e3, 1e3, (40, 2))])
    for seed in range(10):
        model = kf.KMeans(5, init=init, n_init=1, trim=0.02, random_state=seed).fit(X)
        assert np.abs(model.cluster_centers_).max() < 20


def test_reseeding_takes_an_outlier_only_as_a_last_resort():
    X = np.array([0.0] * 8 + [1, 500])[:, None]
    assert kf.KMeans(2, init=[[0], [-9]], trim=0.1).fit(X).cluster_centers_.tolist() == [[0], [1]]
    assert kf.KMeans(3, init=[[0], [-9], [-8]], trim=0.1).fit(X).cluster_sizes_.tolist() == [
        8,
        1,
        1,
    ]


@pytest.mark.parametrize("strain", ["plain", "lattice", "outliers", "offset", "float32 denormals"])
@pytest.mark.parametrize("p", [2, 1, 3])
def test_every_paths_bounds_find_the_same_outliers(isa, strain, p):
    X, found = reference.strained(strain, 2100, 3), set()
    model = kf.KMeans(9, init=X[:9], metric="minkowski", p=p, trim=0.05, max_iter=4, tol=0)
    for path in forcing.every_path(3, p):
        with forcing.path(path):
            model.fit(X)
        found.add((model.labels_.tobytes(), model.cluster_centers_.tobytes(), model.cutoff_))
    assert len(found) == 1


def test_a_weighted_cut_sorts_few_rows(monkeypatch):
    """Ctrl-C cannot stop a sort."""
    X, sizes, argsort = reference.blobs(20_000, 2, 3), [], np.argsort
    monkeypatch.setattr(np, "argsort", lambda a, **k: sizes.append(len(a)) or argsort(a, **k))
    kf.KMeans(3, init=X[:3], trim=0.5, max_iter=2).fit(X, None, X[:, 0] ** 2)
    assert 0 < max(sizes) <= cut.SORTED_ROWS
