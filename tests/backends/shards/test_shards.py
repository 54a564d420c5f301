"""Rows on disk and on Dask give the bits that rows in memory do."""

import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

import forcing
import kmeans_fast as kf
import kmeans_fast.sklearn
import reference
from kmeans_fast._backends import sources
from kmeans_fast._backends.shards import sample
from kmeans_fast._backends.shards.partition import ShardedPartition
from kmeans_fast._backends.shards.shard import Shard

N, CAP = 9000, "200KB"
X = reference.blobs(N, 6, 9, spread=3).astype(np.float32)
X[::1000] = 0
WEIGHTS = np.random.default_rng(0).integers(4, size=N) / 3
# The last centre starts empty.
START = np.vstack([X[1:8], np.full((1, 6), 1e4)])
MEANS = [{}, {"metric": "cosine"}, {"metric": "cosine", "center": "mean"},
         {"metric": "manhattan", "center": "mean"}, {"standardize": True}]  # fmt: skip
CHUNKINGS = [(N, 6), (1700, 4), ((0, 1, 4000, 0, 4999), (6,))]


def fit(data, weights=None, **params):
    model = kf.KMeans(8, **{"init": START, "max_iter": 8} | params)
    return model.fit(data, sample_weight=weights)


def assert_same(model, expected):
    assert model.cluster_centers_.tobytes() == expected.cluster_centers_.tobytes()
    assert (np.asarray(model.labels_) == expected.labels_).all()
    assert (model.n_iter_, model.stop_reason_) == (expected.n_iter_, expected.stop_reason_)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-14)
    assert (model.cluster_sizes_ == expected.cluster_sizes_).all()
    np.testing.assert_allclose(model.cluster_weights_, expected.cluster_weights_, rtol=1e-13)
    np.testing.assert_allclose(model.overall_mean_, expected.overall_mean_, rtol=1e-13)


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    np.save(path := tmp_path_factory.mktemp("mapped") / "X.npy", X)
    return np.load(path, mmap_mode="r")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", silence_logs=50, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    with dask.config.set(scheduler=client):
        yield client


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("cap", ["100KB", "2MB"])
@pytest.mark.parametrize(
    "params", [*MEANS, {"metric": "manhattan"}, {"metric": "minkowski", "p": 1.5}], ids=str
)
def test_a_map_under_a_cap(mapped, params, cap, weights):
    assert_same(fit(mapped, weights, max_memory=cap, **params), fit(X, weights, **params))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("chunks", CHUNKINGS, ids=str)
@pytest.mark.parametrize("params", MEANS, ids=str)
def test_dask_arrays(params, chunks, weights):
    assert_same(fit(da.from_array(X, chunks), weights, **params), fit(X, weights, **params))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_zarr_and_hdf5_are_read_in_parts(tmp_path, metric):
    expected = fit(X, WEIGHTS, metric=metric)
    stored = zarr.create_array(tmp_path / "zarr", data=X, chunks=(2500, 3))
    assert_same(fit(stored, WEIGHTS, metric=metric, max_memory="1MB"), expected)
    sizes = []

    class Watched(h5py.Dataset):
        def __getitem__(self, which):
            sizes.append(len(part := super().__getitem__(which)))
            return part

    with h5py.File(tmp_path / "h5", "w") as file:
        watched, weights = (
            Watched(file.create_dataset("X", data=X).id),
            file.create_dataset("w", data=WEIGHTS),
        )
        model = fit(watched, weights, metric=metric, max_memory="1MB")
        with pytest.raises(ValueError, match="pass one of its arrays"):
            fit(file)
        assert_same(model, expected)
        assert_same(fit(file["X"].astype("f4"), weights.astype("f8"), metric=metric), expected)
        assert (model.predict(watched) == expected.labels_).all()
    assert max(sizes) < N / 4


def test_a_map_larger_than_memory_is_capped_unasked(mapped, monkeypatch):
    monkeypatch.setattr(sources, "memory_limit", lambda: 400_000)
    with pytest.raises(ValueError, match="trim is not supported with rows beyond max_memory"):
        fit(mapped, trim=0.1)
    assert_same(fit(mapped), fit(X))


@pytest.mark.parametrize("where", ["map", "dask"])
def test_every_method(mapped, where):
    data, cap = (mapped, CAP) if where == "map" else (da.from_array(X, CHUNKINGS[2]), None)
    expected = fit(X, standardize=True)
    model = fit(data, standardize=True, max_memory=cap)
    found = model.predict(data), model.transform(data), *model.nearest(data, 2)
    assert all(
        isinstance(array, da.Array) == (where == "dask") for array in (*found, model.labels_)
    )
    np.testing.assert_equal(
        dask.compute(*found), (expected.labels_, expected.transform(X), *expected.nearest(X, 2))
    )
    assert model.score(data, sample_weight=WEIGHTS) == pytest.approx(
        expected.score(X, sample_weight=WEIGHTS)
    )
    for metric in ("euclidean", "manhattan", "cosine"):
        options = {"metric": metric, "sample_weight": WEIGHTS}
        estimate = kf.estimate_silhouette(
            data, model.labels_, precision=0.02, max_memory=cap, random_state=0, **options
        )
        assert abs(estimate.score - kf.silhouette_score(X, expected.labels_, **options)) < 0.03


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("where", ["map", "dask"])
def test_the_default_start_finds_what_its_sample_misses(where, weighted, monkeypatch):
    monkeypatch.setattr(sample, "LEAST_ROWS", 500)
    monkeypatch.setattr(sample, "ROWS_A_CENTRE", 1)
    rows = np.vstack([reference.blobs(20_000, 5, 6, spread=0.5), np.full((3, 5), 300)])
    weights = np.random.default_rng(0).random(len(rows)) if weighted else None
    data, cap = (rows, "1MB") if where == "map" else (da.from_array(rows, (3000, 5)), None)
    model = kf.KMeans(7, random_state=0, max_memory=cap).fit(data, sample_weight=weights)
    expected = kf.KMeans(7, random_state=0).fit(rows, sample_weight=weights)
    assert model.inertia_ == pytest.approx(expected.inertia_)
    assert model.cluster_sizes_.min() == 3


def test_bad_values_are_placed_among_all_the_rows():
    rows, weights = X.copy(), WEIGHTS.copy()
    rows[8765, 2], weights[7654] = np.nan, -1
    for wrap, cap in ((np.asarray, CAP), (lambda a: da.from_array(a, 1000), None)):
        with pytest.raises(ValueError, match="NaN at row 8765, column 2"):
            fit(wrap(rows), max_memory=cap)
        with pytest.raises(ValueError, match="NaN at row 8765, column 2"):
            np.asarray(fit(X, max_memory=cap).predict(wrap(rows)))
        with pytest.raises(ValueError, match="at row 7654"):
            fit(wrap(X), wrap(weights), max_memory=cap)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            {"metric": "manhattan"},
            "metric='manhattan' with center='auto' is not supported with Dask",
        ),
        ({"trim": 0.1}, "trim is not supported with Dask"),
        ({"max_memory": "1GB"}, "max_memory does not apply to Dask"),
    ],
)
def test_dask_refuses_before_it_computes(params, message):
    unreadable = da.from_delayed(dask.delayed(lambda: 1 / 0)(), (np.nan, 6), float)
    with pytest.raises(ValueError, match=message):
        fit(unreadable, **params)


@pytest.mark.parametrize("cap", ["lots", 0, True, "1KB"])
def test_bad_caps(cap):
    with pytest.raises(ValueError, match="max_memory"):
        fit(X, max_memory=cap)


def test_a_frame_of_unknown_sizes_on_a_cluster(cluster, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(w=WEIGHTS)
    kept = ~frame.index.isin(range(2000, 4500))
    lazy = dd.from_pandas(frame.assign(kept=kept), npartitions=9)
    lazy = lazy[lazy.kept]
    data = lazy[list("abcdef")]
    model = fit(data, lazy.w, checkpoint=tmp_path / "checkpoint")
    assert_same(model, fit(X[kept], WEIGHTS[kept]))
    assert model.feature_names_in_.tolist() == list("abcdef")
    assert (lazy.assign(c=model.predict(data)).c.compute() == model.labels_.compute()).all()
    with pytest.raises(ValueError, match="Out of order"):
        model.predict(lazy[list("bacdef")])


def test_restarts_and_choose_k_on_a_cluster(cluster):
    rows = reference.blobs(6000, 4, 4, spread=0.3)
    data = da.from_array(rows, (2000, 4))
    model = kf.KMeans(4, init="random", n_init=3, random_state=0).fit(data)
    assert model.inertia_ == pytest.approx(
        kf.KMeans(4, init="random", n_init=3, random_state=0).fit(rows).inertia_
    )
    found = kf.choose_k(data, [3, 4, 5], precision=0.05, random_state=0)
    assert found.best_k == 4
    assert isinstance(found.model().labels_, da.Array)


@pytest.fixture(params=["sync", "threads", "processes", "distributed"])
def scheduler(request):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        config = {"scheduler": request.param}
        if request.param == "processes":
            config["pool"] = pool  # Without it, each compute would start new processes.
        elif request.param == "distributed":
            config["scheduler"] = request.getfixturevalue("client")
        with dask.config.set(config):
            yield


def two_groups():
    """Half the rows have x = 0 and no weight. The others have x = 10."""
    x = np.random.default_rng(0).permutation(np.repeat([0.0, 10], 200))
    return dd.from_pandas(pd.DataFrame({"x": x, "w": x / 10, "key": np.arange(400) % 3}), 4)


def reordered(frame):
    """Stands for the worst shuffle: each compute gives each partition's rows in a new order."""
    return frame.map_partitions(lambda part: part.sample(frac=1), meta=frame)


SHUFFLES = {
    "shuffle": lambda frame: frame.shuffle("key"),
    "set_index": lambda frame: frame.set_index("key", divisions=[0, 1, 2, 2]),
    "merge": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"key": [0, 1, 2], "other": 0}), 2), on="key", broadcast=False
    ),
}


def assert_rows_keep_their_weights_and_labels(frame):
    data = frame[["x"]]
    assert kf.KMeans(1).fit(data, sample_weight=frame.w).cluster_centers_.tolist() == [[10]]
    model = kf.KMeans(2, init=[[0], [10]]).fit(data)
    labelled = frame.assign(label=model.labels_).compute()
    assert (labelled.x == 10 * labelled.label).all()
    estimate = kf.estimate_silhouette(data, model.labels_, sample_weight=frame.w + 1, precision=0.1)
    assert estimate.score == pytest.approx(1)


def test_rows_weights_and_labels_stay_together_on_every_scheduler(scheduler):
    assert_rows_keep_their_weights_and_labels(reordered(SHUFFLES["shuffle"](two_groups())))


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_rows_weights_and_labels_stay_together_after_any_shuffle(shuffle):
    assert_rows_keep_their_weights_and_labels(SHUFFLES[shuffle](two_groups()))


def test_every_method_on_a_frame_whose_order_changes():
    frame = reordered(two_groups())
    data, model = frame[["x"]], kf.KMeans.from_centers([[0], [10]])
    indices, distances = model.nearest(data, 2)
    found = frame.assign(
        to_first=model.transform(data)[0], nearest=indices.indices_0, far=distances.distances_1
    ).compute()
    assert (found.to_first == found.x).all()
    assert (found.nearest == found.w).all()
    assert (found.far == 10).all()
    assert kf.KMeans.from_centers([[10]]).score(data, sample_weight=frame.w) == 0
    choice = kf.choose_k(data, [2], precision=0.1, sample_weight=frame.w + 1)
    assert choice.columns["silhouette"][0] == pytest.approx(1)
    array = frame[["x", "w"]].to_dask_array()
    assert kf.KMeans(1).fit(array[:, :1], sample_weight=array[:, 1]).inertia_ == 0


def test_a_frame_is_computed_once_and_leaves_no_file(tmp_path):
    seen, frame = [], two_groups()
    frame = frame.map_partitions(lambda part: (seen.append(len(part)), part)[1], meta=frame)
    with dask.config.set(temporary_directory=str(tmp_path)):
        kf.KMeans(1).fit(frame[["x"]], sample_weight=frame.w)
    assert sum(seen) == 400
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("where", ["memory", "map", "dask"])
def test_dask_weights_and_labels_go_with_any_rows(mapped, where):
    data = {"memory": X, "map": mapped, "dask": da.from_array(X, CHUNKINGS[2])}[where]
    cap, expected = CAP if where == "map" else None, fit(X, WEIGHTS)
    series = dd.from_pandas(pd.Series(WEIGHTS), 5)
    assert_same(fit(data, series, max_memory=cap), expected)
    names = np.array(list("abcdefgh"))[expected.labels_]
    options = {"precision": 0.1, "random_state": 0, "max_memory": cap}
    lazy_names = dd.from_pandas(pd.Series(names), 5)
    assert kf.estimate_silhouette(data, lazy_names, **options) == kf.estimate_silhouette(
        data, names, **options
    )
    with pytest.raises(ValueError, match="one for each row"):
        fit(data, series[series > 0], max_memory=cap)
    with pytest.raises(ValueError, match="sample_weight has a masked value"):
        fit(data, da.ma.masked_equal(da.from_array(WEIGHTS, 2000), 0), max_memory=cap)


@pytest.mark.parametrize("estimator", [kf.KMeans, kmeans_fast.sklearn.KMeans])
def test_a_pickle_holds_no_training_rows(estimator):
    for data in (da.from_array(X, (3000, 6)), dd.from_array(X, 3000)):
        init = data[1:9] if isinstance(data, da.Array) else START
        model = estimator(8, init=init, max_iter=1).fit(data)
        assert len(pickled := pickle.dumps(model)) < X.nbytes / 20
        assert (pickle.loads(pickled).predict(X) == np.asarray(model.labels_)).all()


def test_lazy_labels_reuse_no_key_of_the_fit(cluster):
    """A fixture in conftest.py fails the test if the scheduler sees one key as two tasks."""
    data = da.from_array(X, (3000, 4)) * 2 + 1
    for weights in (None, abs(data[:, 0])):
        model = fit(data, weights, max_iter=1)
        assert (model.labels_.compute() == model.predict(2 * X + 1)).all()


def test_a_task_that_runs_twice_counts_once(monkeypatch):
    ask = Shard.ask
    monkeypatch.setattr(Shard, "ask", lambda *arguments: (ask(*arguments), ask(*arguments))[1])
    with forcing.called(Shard, "ask"):
        assert_same(fit(X, max_memory="2MB"), fit(X))


def test_a_worker_killed_in_mid_fit_changes_nothing(cluster, monkeypatch):
    assign, calls, killed = ShardedPartition.assign, iter(range(99)), threading.Event()

    def assign_after_a_death(self, centres):
        if next(calls) == 3:
            holder = max(cluster.has_what().items(), key=lambda held: len(held[1]))[0]
            os.kill(cluster.run(os.getpid)[holder], getattr(signal, "SIGKILL", signal.SIGTERM))
            killed.set()
        return assign(self, centres)

    monkeypatch.setattr(ShardedPartition, "assign", assign_after_a_death)
    assert_same(fit(da.from_array(X, (1500, 6))), fit(X))
    assert killed.is_set()
