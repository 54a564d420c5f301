import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import forcing
import kmeans_fast as kf
from kmeans_fast import _kernels


def documents(n, d, density=0.2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, d)) * (rng.random((n, d)) < density)
    X[:, 0] += 0.01 * rng.random(n)  # Rows with nothing in common would tie under the cosine.
    return X


@given(
    n=st.integers(60, 1500),
    d=st.integers(4, 400),
    k=st.integers(1, 50),
    params=st.sampled_from([{}, {"metric": "cosine"}, {"metric": "cosine", "center": "mean"}]),
    scale=st.sampled_from([1, 1, 1e-170, 1e120]),
    weighted=st.booleans(),
)
def test_same_clustering_as_the_dense_form(isa, n, d, k, params, scale, weighted):
    X = documents(n, d, seed=n) * scale
    X[:, 1] += 0.01 * scale * np.random.default_rng(1).random(n)
    X[-3:] = 0
    weights = np.random.default_rng(0).random(n) if weighted else None
    dense, sparse = (
        kf.KMeans(k, init=X[:k], max_iter=4, **params).fit(rows, None, weights)
        for rows in (X, sp.csr_array(X))
    )
    assert (
        sparse.labels_.tolist()
        == dense.labels_.tolist()
        == sparse.predict(sp.csr_array(X)).tolist()
    )
    np.testing.assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, rtol=1e-13)
    np.testing.assert_allclose(sparse.overall_mean_, dense.overall_mean_, rtol=1e-13)
    assert sparse.inertia_ == pytest.approx(dense.inertia_, rel=1e-12)
    expected = dense.transform(X)
    np.testing.assert_allclose(
        sparse.transform(sp.csr_array(X)), expected, 1e-12, 1e-15 * expected.max()
    )


def scrambled(X):
    """Unsorted indices, with every value split in two."""
    X = sp.csr_matrix(X[:, ::-1])
    indices = (X.shape[1] - 1 - X.indices).repeat(2)
    return sp.csr_matrix((X.data.repeat(2) / 2, indices, 2 * X.indptr), X.shape)


def with_wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize(
    "form", [sp.csr_matrix, sp.csc_array, sp.coo_array, sp.lil_matrix, scrambled, with_wide_indices]
)
@pytest.mark.parametrize("params", [{}, {"init": "k-means++", "tol": 1e-3}, {"init": "random"}])
def test_every_form(form, params):
    X = documents(400, 30).astype(np.float32)
    matrix = form(X)
    before = getattr(matrix, "indices", np.empty(0)).copy()
    found, expected = (kf.KMeans(5, random_state=0, **params).fit(rows) for rows in (matrix, X))
    assert found.cluster_centers_.tolist() == expected.cluster_centers_.tolist()
    assert found.cluster_centers_.dtype == np.float32
    assert getattr(matrix, "indices", before).tolist() == before.tolist()


def test_a_large_offset_cancels_nothing():
    X = documents(500, 20)
    X[:, 3] += 1e12
    model = kf.KMeans(8, init=X[:8], max_iter=3).fit(sp.csr_array(X))
    assert model.labels_.tolist() == model.predict(X).tolist()
    assert model.inertia_ == pytest.approx(-model.score(X), rel=1e-12)


def test_ties_fall_as_for_dense_rows():
    X = np.column_stack([np.zeros(3000), np.arange(3000)])
    model = kf.KMeans.from_centers([[-1, 0], [1, 0]])
    assert model.predict(sp.csr_array(X)).tolist() == model.predict(X).tolist()


def test_a_million_columns_stay_sparse():
    X = sp.csr_array((np.ones(20_000), np.arange(20_000) % 2 * 999_999, np.arange(20_001)))
    assert kf.KMeans(2).fit(X).cluster_sizes_.tolist() == [10_000, 10_000]


def test_refusals():
    X = sp.csr_array(documents(50, 9))
    with pytest.raises(ValueError, match="'manhattan' needs dense X"):
        kf.KMeans(metric="manhattan").fit(X)
    model = kf.KMeans().fit(X)
    X.data[X.indptr[7]] = np.nan
    for call in (model.fit, model.predict, model.transform):
        with pytest.raises(ValueError, match="NaN at row 7, column 0"):
            call(X)
    X.indices[0] = 99
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        model.predict(X)


@given(
    n=st.integers(1, 30) | st.just(9000),
    density=st.sampled_from([0, 0.02, 0.3, 1]),
    damaged=st.sampled_from(["indices", "indptr"]),
    change=st.sampled_from([0, 1, -1, -40, 40, 2**30]),
    place=st.floats(0, 1, exclude_max=True),
)
@pytest.mark.parametrize("seed", range(4))
def test_the_check_of_indices(isa, seed, n, density, damaged, change, place):
    X = sp.csr_array(np.random.default_rng(seed).random((n, 40)) < density)
    if len(array := getattr(X, damaged)):
        array[int(place * len(array))] += change
    starts, columns = X.indptr, X.indices
    whole = starts[0] == 0 and starts[-1] == len(columns) and (np.diff(starts) >= 0).all()
    expected = whole and ((columns >= 0) & (columns < 40)).all()
    if expected:
        expected = (np.diff(np.arange(n).repeat(np.diff(starts)) * 40 + columns) > 0).all()
    assert _kernels.is_canonical(starts, columns, 40) == expected


@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_matrix, sp.csr_array])
def test_a_callable_gets_an_array(form):
    def init(X, k, random_state):
        assert type(X) is sp.csr_array
        return X[:k].toarray()

    assert kf.KMeans(3, init=init, n_init=1).fit(form(documents(200, 12))).n_iter_ > 0


def test_a_stale_flag_is_neither_trusted_nor_changed():
    X = documents(300, 20)
    model, matrix = kf.KMeans.from_centers(X[:7]), scrambled(X)
    matrix.has_canonical_format = True
    np.testing.assert_allclose(model.transform(matrix), model.transform(X), atol=1e-12)
    (matrix := sp.csr_matrix(X)).has_canonical_format = False
    assert model.predict(matrix).tolist() == model.predict(X).tolist()
    assert not matrix.has_canonical_format


def test_instruction_sets_give_the_same_bits():
    X, found = sp.csr_array(documents(500, 203)), set()
    for name in forcing.INSTRUCTION_SETS:
        with forcing.instruction_set(name):
            model = kf.KMeans(9, random_state=0).fit(X)
            found.add((model.inertia_, model.cluster_centers_.tobytes()))
    assert len(found) == 1


def test_no_stored_values():
    model = kf.KMeans(1).fit(sp.csr_array((5000, 3)))
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0, 0, 0]], 0)
