from decimal import Decimal

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kmeans_fast as kf
import reference
from kmeans_fast._input import as_matrix, result_dtype
from reference import LAYOUTS

WHOLE = np.random.default_rng(0).integers(0, 100, (700, 11))


def outcome(X, k=12):
    model = kf.KMeans(k, init="k-means++", random_state=0, max_iter=1).fit(X)
    return model.cluster_centers_.astype("f4").tolist(), model.predict(X).tolist()


@pytest.mark.parametrize("dtype", ["e", "f", "d", "g", "b", "h", "i", "q", "B", "H", "I", "Q"])
@pytest.mark.parametrize("d", [1, 3, 8, 11])
def test_every_dtype_and_layout(isa, dtype, d):
    X = (WHOLE[:, :d] - (0 if dtype.isupper() else 50)).astype(dtype)
    expected = outcome(X.astype("f4" if dtype == "f" else "f8"))
    for name, layout in LAYOUTS.items():
        assert outcome(layout(X)) == expected, name
    assert kf.KMeans(2).fit(X).cluster_centers_.dtype == ("f4" if dtype == "f" else "f8")


def test_every_float16():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)][:, None]
    distances = kf.KMeans.from_centers([[-70_000]]).transform(values)
    assert distances.tolist() == (values.astype(float) + 70_000).tolist()


def test_every_float16_in_whole_vectors():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = values[np.isfinite(values)].reshape(-1, 32)
    model = kf.KMeans.from_centers(np.random.default_rng(0).normal(size=(3, 32)))
    np.testing.assert_array_equal(model.transform(X), model.transform(X.astype(float)))
    for value in np.inf, -np.inf, np.nan:
        X[0, 5] = value
        with pytest.raises(ValueError, match=r"(?i)inf|nan"):
            model.transform(X)


def test_other_containers():
    expected = outcome(WHOLE)
    frame = pd.DataFrame(WHOLE)
    for X in [
        WHOLE.tolist(),
        WHOLE.astype(object),
        frame,
        frame.astype("Int64"),
        pl.DataFrame(WHOLE),
    ]:
        assert outcome(X) == expected
    assert outcome(WHOLE > 50) == outcome((WHOLE > 50) * 1.0)
    assert outcome(frame.assign(flag=True)) == outcome(frame.assign(flag=1))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4])
def test_dtypes_that_numpy_lacks(dtype):
    assert outcome((WHOLE % 8).astype(dtype)) == outcome((WHOLE % 8).astype("f4"))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.int8])
def test_every_short_value_is_read_exactly_and_in_place(isa, dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    values = values[np.isfinite(values.astype("f4"))]
    X = values[: len(values) // 11 * 11].reshape(-1, 11)
    assert as_matrix(X) is X
    model = kf.KMeans.from_centers(np.arange(22.0).reshape(2, 11), metric="manhattan")
    for laid_out in (X, np.asfortranarray(X)):
        np.testing.assert_array_equal(
            model.transform(laid_out), model.transform(laid_out.astype(result_dtype(X)))
        )


def test_bfloat16_works_wherever_rows_are_read():
    X = reference.blobs(900, 6, 4).astype(ml_dtypes.bfloat16)
    for params in ({"metric": "manhattan"}, {"standardize": True}, {"max_memory": "1MB"}):
        fits = [kf.KMeans(4, random_state=0, **params).fit(x) for x in (X, X.astype("f4"))]
        np.testing.assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)
        assert kf.silhouette_score(X, fits[0]) == kf.silhouette_score(X.astype("f4"), fits[1])
    X[3, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 3, column 2"):
        kf.KMeans(4).fit(X)


def test_decimals():
    table = pa.table({"a": [Decimal("0.1"), Decimal("2.7"), None], "b": [1, 2, 3]})
    for X in (table, table.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(table)):
        assert kf.KMeans(1).fit(X[1:2]).cluster_centers_.tolist() == [[2.7, 2]]
        with pytest.raises(ValueError, match=r"NaN at row 2, column 0 \('a'\)"):
            kf.KMeans(1).fit(X)


def test_pandas_may_repeat_a_name():
    model = kf.KMeans(2).fit(pd.DataFrame(WHOLE[:, :3], columns=list("aab")))
    with pytest.raises(ValueError, match="Out of order"):
        model.predict(pd.DataFrame(WHOLE[:, :3], columns=list("aba")))


def test_arrays_and_lists_do_not_import_narwhals(run_python):
    code = """
        import sys
        kf.KMeans(2).fit(np.eye(3)).predict([[1, 2, 3]])
        print("narwhals" in sys.modules)
    """
    assert run_python(code) == "False"


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(WHOLE, dtype=torch.float32)
    for X in [tensor, tensor.clone().requires_grad_(), tensor.bfloat16()]:
        assert outcome(X) == outcome(WHOLE.astype("f4"))


@pytest.mark.parametrize(("fitted", "predicted"), [("f4", "f8"), ("f8", "f4"), ("f4", "i2")])
def test_mixed_dtypes(fitted, predicted):
    X = 10 * reference.blobs(900, 6, 9)
    model = kf.KMeans(9, random_state=0).fit(X.astype(fitted))
    X = X.astype(predicted)
    reference.assert_nearest(X, model.cluster_centers_, model.predict(X))


def test_read_only_everything(tmp_path):
    np.save(tmp_path / "X.npy", WHOLE * 1.0)
    X, weights, init = np.load(tmp_path / "X.npy", mmap_mode="r"), np.ones(700), WHOLE[:4] * 1.0
    weights.flags.writeable = init.flags.writeable = False
    model = kf.KMeans(4, init=init).fit(X, sample_weight=weights)
    model.cluster_centers_.flags.writeable = False
    assert model.predict(X).tolist() == model.transform(X).argmin(axis=1).tolist()
    assert model.score(X, sample_weight=weights) == -model.inertia_


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize(("n", "d", "k"), [(5, 2, 2), (3000, 2, 200), (3000, 40, 40), (900, 7, 1)])
def test_bad_values_are_located(isa, value, word, n, d, k):
    X = reference.blobs(n, d, 5)
    model = kf.KMeans(k, max_iter=1).fit(X)
    X[-1, 1] = value
    for call in [model.fit, model.predict, model.transform, model.score]:
        with pytest.raises(ValueError, match=f"X contains {word} at row {n - 1}, column 1"):
            call(X)
    with pytest.raises(ValueError, match=f"row {n - 1}, column 1"):
        kf.kmeans_plusplus(X, k)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([1, 2, 3], r"reshape\(-1, 1\)"),
        (pd.Series([1, 2, 3]), r"reshape\(-1, 1\)"),
        (np.zeros((2, 2, 2)), "must be 2-D"),
        (np.zeros((0, 2)), "0 sample"),
        (np.zeros((2, 0)), "0 feature"),
        ([[1, 2], [3]], "equal length"),
        ([[1, 2], [3, None]], "NaN at row 1, column 1"),
        ([["a"], ["b"]], "real numbers"),
        ([[1j], [2]], "Complex"),
        ([[1.0]], "n_samples=1 should be >= n_clusters=2"),
        (np.ma.masked_equal([[1.0, 2], [3, 4]], 3), "masked value at row 1, column 0"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "'b'"),
        (pd.DataFrame({"a": [1, 2], "b": pd.to_datetime(["2020", "2021"])}), "'b'"),
        (pd.DataFrame({"a": pd.array([1, None])}), r"NaN at row 1, column 0 \('a'\)"),
        (pl.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "'b'"),
        (pl.DataFrame({"a": [1, None]}), r"NaN at row 1, column 0 \('a'\)"),
        (np.broadcast_to(0.0, (2, 2**23)), "limit"),
    ],
)
def test_bad_input(X, message):
    with pytest.raises(ValueError, match=message):
        kf.KMeans(2).fit(X)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -1], "row 1"), ([np.nan, 1], "row 0"), ([0, 0], "non-zero"), ([1], "one for each row"),
     ([1e308, 1e308], "too large")],
)  # fmt: skip
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        kf.KMeans(1).fit([[0], [1]], sample_weight=weights)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_column_names_are_kept_and_checked(frame):
    a, b, c = WHOLE.T[:3]
    model = kf.KMeans(2).fit(frame({"a": a, "b": b, "c": c}))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match=r"Out of order: \['b', 'a'\]"):
        model.predict(frame({"b": b, "a": a, "c": c}))
    with pytest.raises(ValueError, match=r"Missing: \['c'\].*\['z'\]"):
        model.predict(frame({"a": a, "b": b, "z": c}))
    assert not hasattr(model.fit(WHOLE), "feature_names_in_")


@pytest.mark.slow
def test_more_than_two_billion_values(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.uint8, (17_000_000, 128))
    X[-1000:] = 1
    model = kf.KMeans(2, random_state=0).fit(X)
    assert model.inertia_ == 0
    assert np.flatnonzero(model.labels_ != model.labels_[0]).tolist() == list(
        range(16_999_000, len(X))
    )
