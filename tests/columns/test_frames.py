"""A fit learns a frame's columns, and every method applies what it learnt."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kmeans_fast as kf
from kmeans_fast import sklearn as drop_in
from kmeans_fast._columns import frames
from segments import GROUPS, MEASUREMENTS, NAMED_CODES, UNNAMED_CODES, N, finds_groups, segments

MIXED = segments(
    spend=lambda rng: np.where(rng.random(N) < 0.05, np.nan, rng.lognormal(4 + GROUPS, 1) + 1),
    plan=lambda rng: np.where(rng.random(N) < 0.05, None, rng.choice(["basic", "None", "NA"], N)),
    member=GROUPS == 2,
    fee=lambda rng: [f"${value:,.2f}" for value in rng.uniform(500, 2000, N)],
)
PREPARED = {"categorical": "auto", "log": "auto", "missing": "mean", "standardize": True}
LIBRARIES = {
    "pandas": lambda frame: frame,
    "pandas categories": lambda frame: frame.astype({"plan": "category"}),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.concat_tables([pa.table(frame)[:100], pa.table(frame)[100:]]),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=2),
}


def by_hand(frame):
    """Returns MIXED as the matrix that the distances should see."""
    fee = frame["fee"].str.replace("[$,]", "", regex=True).astype(float)
    numbers = frame[["a", "b"]].assign(spend=np.log1p(frame["spend"]), fee=fee)
    numbers = numbers.fillna(numbers.mean())
    plans = pd.get_dummies(frame["plan"], dtype=float).where(frame["plan"].notna())
    parts = [(numbers - numbers.mean()) / numbers.std(ddof=0), plans.fillna(plans.mean())]
    return np.column_stack([*parts, frame["member"], ~frame["member"]])


@pytest.fixture(scope="module")
def model():
    return kf.KMeans(3, tol=0, random_state=0, **PREPARED).fit(MIXED)


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_clusters_of_a_matrix_made_by_hand(library, monkeypatch):
    monkeypatch.setattr(frames, "LEAST_BATCH_ROWS", 128)
    monkeypatch.setattr(frames, "BATCH_VALUES", 1000)
    X, matrix = LIBRARIES[library](MIXED), by_hand(MIXED)
    model = kf.KMeans(3, tol=0, random_state=0, **PREPARED).fit(X)
    labels = np.asarray(model.labels_)
    assert finds_groups(labels)
    assert np.asarray(model.predict(X)).tolist() == labels.tolist()
    centres = np.array([matrix[labels == i].mean(axis=0) for i in range(3)])
    expected = np.linalg.norm(matrix[:, None] - centres, axis=2)
    np.testing.assert_allclose(np.asarray(model.transform(X)), expected)
    assert -model.score(X) == pytest.approx((expected.min(axis=1) ** 2).sum())
    typical = model.typical(X, 2)
    assert type(typical) is (pd.DataFrame if library == "dask" else type(X))
    rows = np.concatenate([np.argsort(expected[:, i])[:2] for i in range(3)])
    assert np.asarray(typical["a"]).tolist() == MIXED["a"][rows].tolist()
    assert np.asarray(typical["cluster"]).tolist() == [0, 0, 1, 1, 2, 2]


def test_centres_are_in_the_inputs_units(model):
    centres = pd.DataFrame(model.cluster_centers_, columns=model.columns_.features)
    logs = np.log1p(MIXED["spend"])
    means = logs.fillna(logs.mean()).groupby(model.labels_).mean()
    np.testing.assert_allclose(centres["spend"], np.expm1(means))
    np.testing.assert_allclose(
        centres["member=true"], MIXED["member"].groupby(model.labels_).mean()
    )
    again = kf.KMeans(3, init=model.cluster_centers_, max_iter=1, **PREPARED).fit(MIXED)
    np.testing.assert_allclose(again.cluster_centers_, model.cluster_centers_)


def test_columns_are_found_by_name(model):
    shuffled = MIXED[MIXED.columns[::-1]].assign(note="x")
    assert model.predict(shuffled).tolist() == model.labels_.tolist()
    assert model.predict(shuffled[7:8]).tolist() == model.labels_[7:8].tolist()
    plain = kf.KMeans(3, columns=["b", "a"]).fit(MIXED)
    assert plain.predict(shuffled).tolist() == plain.predict(MIXED[["b", "a"]].to_numpy()).tolist()
    with pytest.raises(ValueError, match=r"needs the columns \['fee'\]"):
        model.predict(MIXED.drop(columns="fee"))
    with pytest.raises(ValueError, match="needs a data frame"):
        model.predict(by_hand(MIXED))


def test_an_unseen_category_is_equally_far_from_every_known_one():
    model = kf.KMeans(3, categorical=["c"]).fit(pd.DataFrame({"c": [1, 2, 3]}))
    assert model.transform(pd.DataFrame({"c": [4]})).tolist() == [[1, 1, 1]]
    for same in ([2.0], [" 2"]):
        assert sorted(model.transform(pd.DataFrame({"c": same}))[0] ** 2) == pytest.approx(
            [0, 2, 2]
        )


def test_intervals_are_categories():
    frame = pd.DataFrame({"band": pd.cut([1, 5, 9, 9], [0, 4, 10])})
    model = kf.KMeans(2, categorical="auto").fit(frame)
    assert model.columns_.features == ["band=(0, 4]", "band=(4, 10]"]


def test_the_description_is_saved_and_pickled(model, tmp_path):
    model.save(tmp_path / "m.npz")
    for twin in (kf.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model))):
        assert twin.get_params() == model.get_params()
        assert twin.transform(MIXED).tolist() == model.transform(MIXED).tolist()
        assert str(twin.summary()) == str(model.summary())


@pytest.mark.parametrize(
    ("params", "version"),
    [({}, 1), ({"missing": "mean"}, 1), ({"na": [-99]}, 2), ({"categorical": "auto"}, 2)],
)
def test_a_file_has_format_2_only_if_it_must(tmp_path, params, version):
    kf.KMeans(3, columns=["a", "member"], **params).fit(MIXED).save(tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as file:
        header = json.loads(file["header"].item())
    assert header["version"] == version
    assert "columns" not in header["params"]  # A reader of format 1 would refuse it.
    assert finds_groups(kf.load(tmp_path / "m.npz").predict(MIXED))


def test_a_file_of_format_2_still_opens(model):
    loaded = kf.load(Path(__file__).parent.parent / "formats" / "model-2.npz")
    assert loaded.columns_ == model.columns_
    assert finds_groups(loaded.predict(MIXED))


def test_other_work_follows_the_description(model):
    matrix = by_hand(MIXED)
    assert kf.silhouette_score(MIXED, model) == pytest.approx(kf.silhouette_score(matrix, GROUPS))
    choice = kf.choose_k(MIXED, range(1, 5), random_state=0, **PREPARED)
    assert choice.model(3).inertia_ == pytest.approx(model.inertia_)
    later = kf.KMeans(3, init=model, missing="mean").fit(MIXED[:200].assign(other=1))
    assert later.columns_ == model.columns_
    assert later.labels_.tolist() == model.labels_[:200].tolist()
    stream = kf.KMeans(3, **PREPARED).partial_fit(MIXED[:150]).partial_fit(MIXED[150:])
    assert finds_groups(stream.predict(MIXED))
    assert stream.scale_[3:8].tolist() == [1] * 5
    parts = kf.fit_many(MIXED.groupby(np.arange(N) // 150), 3, random_state=0, **PREPARED)
    assert parts[1].inertia_ == kf.KMeans(3, random_state=0, **PREPARED).fit(MIXED[150:]).inertia_


def test_the_input_is_never_changed_and_weights_act_as_copies():
    frame, weights = MIXED[["a", "spend"]], np.arange(N) % 3
    before = frame.copy()
    for X in (frame, frame.to_numpy()):
        model = kf.KMeans(2, missing="mean").fit(X, sample_weight=weights)
        np.testing.assert_allclose(
            model.fill_values_, frame.loc[frame.index.repeat(weights)].mean()
        )
    pd.testing.assert_frame_equal(frame, before)


def test_small_values_get_a_logarithm_that_bends_them():
    small = pd.DataFrame({"x": np.random.default_rng(0).normal(-14 + 4 * GROUPS, 0.2)}).map(np.exp)
    assert finds_groups(kf.KMeans(3, log=["x"]).fit(small).labels_)


@pytest.mark.parametrize("name", [*NAMED_CODES, *UNNAMED_CODES])
def test_a_code_is_refused(name):
    frame = segments(**{name: (NAMED_CODES | UNNAMED_CODES)[name]})
    with pytest.raises(ValueError, match=f"{name}.*columns="):
        kf.KMeans(3).fit(frame)
    assert kf.KMeans(3, columns=list(frame)).fit(frame).n_features_in_ == 3
    assert drop_in.KMeans(3).fit(frame).n_features_in_ == 3


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_amounts_and_counts_are_clustered(name):
    assert kf.KMeans(3).fit(segments(**{name: MEASUREMENTS[name]})).n_features_in_ == 3


@pytest.mark.parametrize("marker", [-9999, 99999, -999.9, -1e30, -3.4028234663852886e38])
def test_a_marker_stops_the_fit_until_it_is_named(marker):
    frame = segments()
    frame.loc[[40, 299], "b"] = marker
    text = str(marker).replace("+", "[+]")
    with pytest.raises(ValueError, match=rf"'b' holds {text}.*na=\[{text}\]"):
        kf.KMeans(3).fit(frame)
    assert finds_groups(kf.KMeans(3, na=[marker], missing="mean").fit(frame).predict(frame))
    assert kf.KMeans(3, na=[]).fit(frame).cluster_sizes_.min() == 2


def test_nines_among_other_values_are_no_marker():
    frame = segments(cost=lambda rng: np.append(rng.lognormal(4, 0.7, N - 1), 999))
    assert kf.KMeans(1).fit(frame).cluster_centers_[0, 2] == pytest.approx(frame["cost"].mean())


VECTORS = np.random.default_rng(0).normal(5 * np.eye(3, 8)[GROUPS], 0.5).astype(np.float32)
LISTS = pa.table({"n_tokens": np.arange(N) * 7 % 500, "text": ["x"] * N, "v": list(VECTORS)})
FIXED = LISTS.set_column(2, "v", pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 8))


@pytest.mark.parametrize(
    "X",
    [
        LISTS,
        LISTS.to_pandas(),
        LISTS.to_pandas().assign(v=VECTORS.tolist()),
        LISTS.to_pandas(types_mapper=pd.ArrowDtype),
        dd.from_pandas(LISTS.to_pandas(types_mapper=pd.ArrowDtype), npartitions=2),
        pl.from_arrow(LISTS),
        pl.from_arrow(FIXED),
        FIXED.to_batches()[0],
        pa.concat_tables([FIXED[:9], FIXED[9:]]),
    ],
    ids=lambda X: type(X).__module__.partition(".")[0],
)
def test_a_lone_vector_column_is_what_gets_clustered(X):
    model = kf.KMeans(3, tol=0).fit(X)
    labels = np.asarray(model.predict(X))
    assert finds_groups(labels)
    assert model.predict(VECTORS).tolist() == labels.tolist()
    np.testing.assert_allclose(model.cluster_centers_[0], VECTORS[labels == 0].mean(0), atol=1e-5)


@pytest.mark.parametrize(
    "X", [FIXED, FIXED[5:], pl.from_arrow(FIXED), FIXED.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_vectors_are_read_in_place(X):
    assert np.shares_memory(kf.KMeans(3)._learner()(X, None, 3)[1].array, VECTORS)


@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        (
            segments(ref=[f"{i * 7919 % 1000}" for i in range(N)]).astype({"ref": object}),
            {},
            "'ref' .digits.*columns=",
        ),
        (MIXED, {}, r"'plan' \(text\).*categorical="),
        (MIXED, {"columns": ["plan"]}, "'plan' holds text.*categorical="),
        (MIXED, {"categorical": "auto"}, "column 'spend': the value is missing"),
        (MIXED, {"columns": ["a", "z"]}, r"\['z'\], but X's columns"),
        (MIXED, {"columns": "a"}, "list of different column names"),
        (MIXED, {"columns": ["a"], "log": ["b"]}, "'b', which is not among"),
        (MIXED, {"columns": ["a"], "log": ["a"]}, "not negative"),
        (MIXED, {"columns": ["a"], "categorical": ["a"]}, "more than 100 values"),
        (MIXED, {"missing": "drop"}, "'missing' parameter"),
        (MIXED[:0], PREPARED, "0 sample"),
        (LISTS, {"categorical": ["v"]}, "is nested"),
        (segments(cluster=GROUPS, distance=0.5), {}, "'cluster' .from an earlier run"),
        (segments(), {"init": kf.KMeans.from_centers(np.eye(2)), "log": "auto"}, "init's model"),
        (VECTORS, {"log": "auto"}, "An array is clustered as it is"),
        (LISTS.append_column("w", LISTS["v"]), {}, "several columns of vectors.*columns="),
        (pd.DataFrame({"v": [[1, 2]] * 1000 + [[3]]}), {}, "row 1000.*has 1 values, not 2"),
        (pd.DataFrame({"v": [[1, 2], None, [3, 4]]}), {}, "row 1.*missing"),
    ],
)
def test_what_cannot_be_described_is_refused(X, params, message):
    with pytest.raises(ValueError, match=message):
        kf.KMeans(2, **params).fit(X)


def test_given_centres_can_pick_columns_but_not_prepare_them():
    centres = [[0, 0], [10, 10], [0, 20]]
    assert finds_groups(kf.KMeans.from_centers(centres, columns=["b", "a"]).predict(MIXED))
    with pytest.raises(kf.NotFittedError, match="only centres"):
        kf.KMeans.from_centers(centres, log=["a"]).predict(segments())


def test_the_drop_in_prepares_nothing():
    with pytest.raises(ValueError, match="clusters X as it is"):
        drop_in.KMeans(2, log="auto").fit(segments())


def test_a_coordinate_that_counts_up_is_no_row_number():
    frame = pd.DataFrame({"x": range(50), "y": np.arange(50) ** 0.5})
    assert kf.KMeans(2).fit(frame).n_features_in_ == 2
    with pytest.raises(ValueError, match="row number"):  # R calls its row numbers X.
        kf.KMeans(2).fit(frame.rename(columns={"x": "X"}))


def test_a_negative_marker_stops_the_fit_where_the_other_values_are_all_equal():
    frame = pd.DataFrame({"warmth": np.linspace(0, 1, 50), "snow": [0] * 48 + [-9999] * 2})
    with pytest.raises(ValueError, match=r"na=\[-9999\]"):
        kf.KMeans(2).fit(frame)
    assert kf.KMeans(2).fit(frame.assign(snow=[0] * 48 + [99] * 2)).cluster_sizes_.min() == 2
