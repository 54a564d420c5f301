"""Saved models and checkpoints."""

import io
import json
import logging
import os
import pickle
import threading
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kmeans_fast as kf
import reference
from kmeans_fast._storage import checkpoint

X = reference.blobs(600, 3, 5, spread=3)
FRAME = pd.DataFrame(X, columns=["größe", "a\0b", ""])
FORMATS = Path(__file__).parents[1] / "formats"


def full_model():
    first = kf.KMeans(4, standardize=True, random_state=0).fit(FRAME)
    model = kf.KMeans(4, init=first, metric="minkowski", p=3, trim=0.02, tie_break="first")
    model.fit(FRAME).fill_values_ = np.array([1.0, 2, 3])
    return model


def saved(model, folder):
    model.save(path := folder / "model.npz")
    return path


@pytest.mark.parametrize(
    "make",
    [
        full_model,
        lambda: kf.KMeans(np.int64(3), metric="cosine", random_state=np.random.default_rng(0)).fit(
            X.astype("f4")
        ),
        lambda: kf.KMeans.from_centers(X[:3], max_memory="1GB"),
        lambda: kf.KMeans(3).partial_fit(X[:300]).partial_fit(X[300:]),
    ],
)
def test_a_model_comes_back_whole(make, tmp_path):
    model = make()
    loaded = kf.load(saved(model, tmp_path))
    expected = {name: v for name, v in model._fitted().items() if name != "labels_"}
    np.testing.assert_equal(loaded._fitted(), expected)
    np.testing.assert_equal(loaded._storable_params(), model._storable_params())
    assert loaded.cluster_centers_.dtype == model.cluster_centers_.dtype
    assert (loaded.predict(X) == model.predict(X)).all()
    assert os.listdir(tmp_path) == ["model.npz"]
    with np.load(tmp_path / "model.npz", allow_pickle=False) as plain:
        assert json.loads(plain["header"].item())["version"] == 1


@pytest.mark.parametrize(
    ("name", "labels"), [("plain", [1, 0]), ("standardized", [0, 1]), ("streamed", [1, 0])]
)
def test_a_pickle_from_an_earlier_release_still_predicts(name, labels):
    """Release 2d92e4f wrote this file. Only scaling lets the first column decide these labels."""
    model = pickle.loads((FORMATS / "models-1.pickle").read_bytes())[name]
    assert type(model) is kf.KMeans
    assert model.cluster_centers_.tolist() == [[0.5, 50], [10.5, 1050]]
    assert model.predict([[0, 600], [11, 500]]).tolist() == labels
    assert model.summary()["size"].tolist() == [4, 4, 8]


def test_format_1_still_opens():
    model = kf.load(FORMATS / "model-1.npz")
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.cluster_centers_.tolist() == [[0, 0], [10, 1000]]
    assert (model.metric, model.trim, model.cutoff_) == (
        "manhattan",
        0.2,
        pytest.approx(0.2, abs=0.1),
    )
    assert model.predict([[0.1, 3], [np.nan, 1001], [5, 500]]).tolist() == [0, 1, -1]
    assert model.summary()["size"].tolist() == [4, 4, 8]


def test_fill_values_stand_for_nan_only():
    model = full_model()
    assert model.transform([[np.nan, 5, np.nan]]).tolist() == model.transform([[1, 5, 3]]).tolist()
    with pytest.raises(ValueError, match="infinity at row 0, column 1"):
        model.predict([[np.nan, np.inf, 0]])


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return saved(full_model(), tmp_path_factory.mktemp("sound")).read_bytes()


def load_bytes(content, folder):
    (folder / "other.npz").write_bytes(content)
    return kf.load(folder / "other.npz")


@given(share=st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_refused(sound, tmp_path, share):
    with pytest.raises(kf.FileFormatError):
        load_bytes(sound[: int(share * len(sound))], tmp_path)


@given(seed=st.integers(0, 2**32))
def test_an_altered_file_is_refused_or_is_the_same_model(sound, tmp_path, seed):
    rng, expected = np.random.default_rng(seed), vars(load_bytes(sound, tmp_path))
    for place in rng.integers(len(sound), size=20):
        altered = bytearray(sound)
        altered[place] ^= int(rng.integers(1, 256))
        try:
            found = vars(load_bytes(altered, tmp_path))
        except kf.FileFormatError:
            continue
        np.testing.assert_equal(found, expected)  # Only ZIP's spare fields go unchecked.


def rewritten(sound, header=None, **arrays):
    members = dict(np.load(io.BytesIO(sound)))
    text = json.dumps(json.loads(members["header"].item()) | (header or {})).encode()
    np.savez(file := io.BytesIO(), **members | {"header": np.array(text)} | arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"header": {"version": 3}}, "format version 3.*Upgrade"),
        ({"header": {"format": "kmeans_fast checkpoint"}}, "not a kmeans_fast model"),
        ({"header": {"cutoff": -1}}, "cut-off"),
        ({"header": {"columns": ["a"]}}, "column names"),
        ({"header": {"n_iter": "many"}}, "n_iter"),
        ({"header": {"params": {"init": None, "metric": "other"}}}, "metric"),
        ({"header": {"params": {"init": None, "checkpoint": "victim"}}}, "checkpoint"),
        ({"scale": np.zeros(3)}, "scale holds"),
        ({"mean": np.zeros(2)}, "mean has shape"),
        ({"cluster_centers": np.full((4, 3), np.nan)}, "cluster_centers holds"),
        ({"cluster_centers": np.full((4, 3), None)}, "damaged"),
        ({"stranger": np.zeros(1)}, "members"),
    ],
)
def test_a_sound_archive_of_an_unsound_model_is_refused(sound, tmp_path, change, message):
    with pytest.raises(kf.FileFormatError, match=message):
        load_bytes(rewritten(sound, **change), tmp_path)


@given(
    rows=st.integers(5, 2**62),
    compression=st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]),
)
def test_claims_of_size_allocate_nothing(sound, tmp_path, rows, compression):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f8", "fortran_order": False, "shape": (rows, 3)}
    )
    with (
        zipfile.ZipFile(io.BytesIO(sound)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            if name == "cluster_centers.npy":
                new.writestr(name, claim.getvalue() + bytes(96), compression)
            else:
                new.writestr(name, old.read(name))
    with pytest.raises(kf.FileFormatError):
        load_bytes(file.getvalue(), tmp_path)


@pytest.mark.parametrize(("size", "message"), [(2**32, "damaged"), (2**34, "the limit is")])
def test_a_huge_file_is_refused_unread(sound, tmp_path, size, message):
    (path := tmp_path / "huge.npz").write_bytes(sound)
    os.truncate(path, size)
    with pytest.raises(kf.FileFormatError, match=message):
        kf.load(path)


@pytest.mark.posix
def test_a_failed_write_leaves_the_old_file(run_python, tmp_path):
    code = """
        import os, resource
        kf.KMeans.from_centers(np.eye(2)).save("m.npz")
        os.chmod("m.npz", 0o600)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        try:
            kf.KMeans.from_centers(np.eye(100)).save("m.npz")
        except OSError as error:
            print(error.filename, os.listdir(), kf.load("m.npz").n_features_in_)
        kf.KMeans.from_centers(np.eye(3)).save("m.npz")
    """
    assert run_python(code) == "m.npz ['m.npz'] 2"
    assert (tmp_path / "m.npz").stat().st_mode & 0o777 == 0o600


@pytest.mark.posix
@pytest.mark.skipif(
    os.name == "posix" and os.geteuid() != 0, reason="only root can give a file away"
)
@pytest.mark.parametrize(
    ("groups", "expected"),
    [(None, (1234, 5678, 0o664)), ([5678], (4321, 5678, 0o664)), ([], (4321, 4321, 0o644))],
    ids=["root", "a member of the group", "an outsider"],
)
def test_a_replaced_file_keeps_its_owner_and_group(run_python, groups, expected):
    code = f"""
        import os, tempfile
        model = kf.KMeans.from_centers(np.eye(2))
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            os.chmod(folder, 0o777)
            model.save(path := folder + "/m.npz")
            os.chown(path, 1234, 5678)
            os.chmod(path, 0o664)
            if (groups := {groups}) is not None:
                os.setgroups(groups), os.setegid(4321), os.seteuid(4321)
            model.save(path)
            os.seteuid(0)
            found = os.stat(path)
        print((found.st_uid, found.st_gid, found.st_mode & 0o777))
    """
    assert run_python(code) == str(expected)


@pytest.mark.posix
def test_the_file_is_synced_before_the_rename_and_its_folder_after(monkeypatch, tmp_path):
    path, synced = tmp_path / "model.npz", []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    kf.KMeans.from_centers(X[:3]).save(path)
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@pytest.mark.skipif(os.name != "nt", reason="other systems can replace an open file")
def test_an_open_file_is_waited_for_and_then_left_as_it_was(tmp_path):
    path = tmp_path / "model.npz"
    kf.KMeans.from_centers(X[:2]).save(path)
    with open(path, "rb") as reader:
        with pytest.raises(PermissionError, match="open in another program"):
            kf.KMeans.from_centers(X[:3]).save(path)
        assert (os.listdir(tmp_path), kf.load(path).n_clusters) == (["model.npz"], 2)
        threading.Timer(0.1, reader.close).start()
        kf.KMeans.from_centers(X[:3]).save(path)
    assert kf.load(path).n_clusters == 3


class Killed(BaseException):
    pass


def killed_fit(monkeypatch, after, X, **params):
    """Dies just after a checkpoint's write. Returns the model if it finishes first."""
    write, left = checkpoint.write_archive, iter(range(after))

    def write_then_die(*arguments):
        write(*arguments)
        if next(left, None) is None:
            raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "WORK_A_WRITE", 0)
        patch.setattr(checkpoint, "write_archive", write_then_die)
        patch.setattr(os, "fsync", lambda _: None)
        try:
            return kf.KMeans(**params).fit(X)
        except Killed:
            return None


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"metric": "minkowski", "p": 1.5, "trim": 0.03, "tol": 0},
        {"metric": "cosine", "standardize": True, "tol": 1e-3},
        {"metric": "manhattan", "max_memory": "1MB"},
        {"init": "auto", "max_iter": 3, "n_clusters": 30},
    ],
    ids=str,
)
def test_a_fit_killed_at_every_step_ends_with_the_same_bits(params, monkeypatch, tmp_path):
    X = reference.blobs(30_000 if "init" in params else 2500, 3, 5, spread=4)
    params = {"n_clusters": 7, "init": "random", "n_init": 3, "random_state": 1} | params
    deaths, path = 0, tmp_path / "checkpoint"
    while not (model := killed_fit(monkeypatch, 1, X, checkpoint=path, **params)):
        deaths += 1
    np.testing.assert_equal(model._fitted(), kf.KMeans(**params).fit(X)._fitted())
    assert deaths >= 2
    assert os.listdir(tmp_path) == []


def test_only_the_same_fit_resumes(monkeypatch, tmp_path, caplog):
    params = {"n_clusters": 7, "init": "random", "checkpoint": tmp_path / "checkpoint"}
    assert killed_fit(monkeypatch, 3, X, **params) is None
    assert params["checkpoint"].stat().st_size < X.nbytes / 3
    changed = X.copy()
    changed[321, 1] += 1e-9
    for data, weights in ((changed, None), (X, np.full(600, 2))):
        with pytest.raises(ValueError, match="other data"):
            kf.KMeans(**params).fit(data, sample_weight=weights)
    for name, value in {
        "trim": 0.1,
        "random_state": 1,
        "n_clusters": 6,
        "standardize": True,
    }.items():
        with pytest.raises(ValueError, match=f"other {name}"):
            kf.KMeans(**params | {name: value}).fit(X)
    with caplog.at_level(logging.INFO, "kmeans_fast"):
        kf.KMeans(**params).fit(X)
    assert "resuming restart 1 at iteration 4" in caplog.text
    assert "restart 10/10, iterating: " in caplog.text


def test_a_checkpoint_never_replaces_another_file(tmp_path):
    path = saved(full_model(), tmp_path)
    with pytest.raises(kf.FileFormatError, match="not a kmeans_fast checkpoint"):
        kf.KMeans(checkpoint=path).fit(X)
    assert kf.load(path).n_features_in_ == 3
    with pytest.raises(OSError, match="Cannot write in the folder"):
        kf.KMeans(checkpoint=tmp_path / "none" / "c").fit(X)
