"""The command: its results, its files and its mistakes."""

import gzip
import json
import os
import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import pandas as pd
import pytest

import kmeans_fast as kf
import reference
from customers import BODY, CLEAN, COMMAND, EXPECTED, NAMES, ROWS, X, read_rows, write


def test_fit_then_predict(run):
    out = run("fit data.csv -k 3 --seed 0 --model m.npz --output out.csv")
    assert "columns: height, Größe (m), z" in out
    assert "left out: CustomerID (an ID or row number), city (text)" in out
    assert "stop reason: converged" in out
    rows = read_rows("out.csv")
    assert [row[:-2] for row in rows] == ROWS
    assert rows[0][-2:] == ["cluster", "distance"]
    assert [int(row[-2]) for row in rows[1:]] == EXPECTED.labels_.tolist()
    np.testing.assert_allclose(
        [float(row[-1]) for row in rows[1:]], EXPECTED.transform(X).min(axis=1)
    )
    assert (kf.load("m.npz").predict(pd.DataFrame(X, columns=NAMES)) == EXPECTED.labels_).all()
    write("".join(",".join(row[::-1]).upper() + "\n" for row in ROWS))
    assert [line.split(",")[-2] for line in run("predict m.npz other.csv").splitlines()] == [
        row[-2] for row in rows
    ]
    assert sorted(os.listdir()) == ["data.csv", "m.npz", "other.csv", "out.csv"]


def test_json(run):
    assert json.loads(run("fit data.csv -k 3 --seed 0 --json")) == {
        "metric": "euclidean",
        "n_rows": 60,
        "columns": NAMES,
        "n_clusters": 3,
        "sizes": EXPECTED.cluster_sizes_.tolist(),
        "weights": EXPECTED.cluster_weights_.tolist(),
        "centers": EXPECTED.cluster_centers_.tolist(),
        "inertia": EXPECTED.inertia_,
        "n_iter": EXPECTED.n_iter_,
        "stop_reason": "converged",
    }
    assert json.loads(run("info --json")) == kf.info()


def test_options_reach_the_estimator(run):
    frame = pd.DataFrame(X, columns=["a,b", 'c"; --', "d"]).assign(w=np.arange(60) % 3)
    frame.to_csv("other.csv", index=False)
    options = "--standardize --metric minkowski -p 3 --trim 0.1 --init random --n-init 2 --seed 4"
    run(
        "fit other.csv -k 3 --weights w --model m.npz -o out.csv",
        ["--columns", "a,b", "--columns", 'c"; --'],
        options,
    )
    params = {"standardize": True, "metric": "minkowski", "p": 3, "trim": 0.1, "init": "random"}
    expected = kf.KMeans(3, n_init=2, random_state=4, **params).fit(X[:, :2], sample_weight=frame.w)
    assert pd.read_csv("out.csv").cluster.tolist() == expected.labels_.tolist()
    out = run("fit other.csv --init m.npz --weights w --model next.npz")
    assert "moved" in out
    assert kf.load("next.npz").inertia_ == pytest.approx(expected.inertia_, rel=1e-4)


def test_choosing_k(run):
    assert json.loads(run("fit data.csv -k auto --json"))["n_clusters"] == 3
    assert "k=3 is the elbow" in run("choose-k data.csv --k 2:6 --plot k.png")
    assert json.loads(run("choose-k data.csv --k 1,3,4:8:2 --json"))["scores"]["k"] == [
        1,
        3,
        4,
        6,
        8,
    ]
    assert os.path.getsize("k.png") > 10_000


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("fit data.csv", 2, "give -k"),
        ("fit data.csv -k 0", 2, "positive number"),
        ("fit data.csv -k 3 --trim 2", 2, "'trim' parameter"),
        ("fit data.csv -k 3 --seed -1", 2, "random_state"),
        ("fit data.csv -k 3 --columns nope", 2, "'nope', but the columns of data.csv are"),
        ("fit data.csv -k 3 -o ./data.csv", 2, "would overwrite an input"),
        ("fit data.csv -k 3 --model c --checkpoint c", 2, "would overwrite the file of --model"),
        ("fit data.csv -k 3 -o none/out.csv", 2, "Cannot write in the folder"),
        ("fit data.csv -k 3 -o out.xlsx", 2, "must end in"),
        ("fit data.csv -k 3 --model .", 2, "Not a regular file"),
        ("fit data.csv -k 3 --init best", 2, "--init best is not"),
        ("fit data.csv -k 99", 1, "60 rows to cluster, fewer than k=99"),
        ("fit none.csv -k 3", 1, "none.csv: no such file"),
        ("predict data.csv data.csv", 1, "is not a kmeans_fast model"),
        ("predict none.npz data.csv", 1, "none.npz: No such file"),
    ],
)
def test_mistakes(run, arguments, status, message):
    assert message in run(arguments, status=status)
    assert os.listdir() == ["data.csv"]


def test_a_pipe_and_a_temporary_file_leave_nothing(tmp_path):
    child = subprocess.run(
        [*COMMAND, "fit", "-", "-k", "3", "--json", "--max-memory", "200KB", "-o", "out.csv"],
        input=gzip.compress((CLEAN + BODY * 2000).encode()),
        capture_output=True, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)},
    )  # fmt: skip
    assert json.loads(child.stdout)["n_rows"] == len(read_rows(tmp_path / "out.csv")) - 1 == 120_060
    assert os.listdir(tmp_path) == ["out.csv"]


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.posix
def test_a_write_that_runs_out_of_room_leaves_the_old_file(run_python, tmp_path, output):
    np.save(tmp_path / "X.npy", reference.blobs(5000, 3, 3))
    (tmp_path / output).write_text("old")
    code = f"""
        import resource
        from kmeans_fast._cli.main import main
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        print(main("fit X.npy -k 3 -o {output}".split()))
    """
    assert run_python(code) == "3"
    assert sorted(os.listdir(tmp_path)) == ["X.npy", output]
    assert (tmp_path / output).read_text() == "old"


SIGNALS = ["SIGHUP", "SIGTERM", "SIGUSR1", "SIGXCPU", "SIGBREAK"]


def signalled_while_writing(tmp_path, name, handler="SIG_DFL"):
    """Runs a fit that gets the signal once its output is written, and again as it cleans up."""
    (tmp_path / "data.csv").write_text(CLEAN, "utf-8")
    code = f"""
        import os, signal, sys
        from kmeans_fast._cli.main import main
        def fsync(descriptor):
            os.unlink = lambda path, unlink=os.unlink: (signal.raise_signal(number), unlink(path))
            signal.raise_signal(number)
        os.fsync, number = fsync, signal.{name}
        signal.signal(number, signal.{handler})
        sys.exit(main("fit data.csv -k 3 -o out.csv".split()))
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode


@pytest.mark.parametrize("name", [name for name in SIGNALS if hasattr(signal, name)])
def test_a_signal_leaves_no_unfinished_file(tmp_path, name):
    status = signalled_while_writing(tmp_path, name)
    assert os.listdir(tmp_path) == ["data.csv"]
    assert status == 128 + getattr(signal, name)


@pytest.mark.posix
def test_a_job_under_nohup_survives_a_hangup(tmp_path):
    assert signalled_while_writing(tmp_path, "SIGHUP", "SIG_IGN") == 0
    assert len(read_rows(tmp_path / "out.csv")) == 61


@pytest.mark.slow
@pytest.mark.posix
def test_killed_at_random_moments(tmp_path):
    rows = np.random.default_rng(0).normal(size=(400_000, 8))
    pd.DataFrame(rows, columns=list("abcdefgh")).to_parquet(tmp_path / "X.parquet")
    options = "fit X.parquet -k 30 --seed 0 --init random --n-init 2 --max-iter 60 --checkpoint c"
    command = [*COMMAND, *options.split(), "--model", "m.npz", "-o", "out.csv"]
    start = time.perf_counter()
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    whole, labelled = time.perf_counter() - start, (tmp_path / "out.csv").read_bytes()
    centres, checkpoints = kf.load(tmp_path / "m.npz").cluster_centers_, 0
    for share in np.random.default_rng(0).uniform(0.1, 1, 20):
        child = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
        time.sleep(share * whole)
        child.send_signal(signal.SIGKILL)
        assert child.wait() in (0, -signal.SIGKILL)
        checkpoints += (tmp_path / "c").exists()
        assert (kf.load(tmp_path / "m.npz").cluster_centers_ == centres).all()
        assert (tmp_path / "out.csv").read_bytes() == labelled
    assert checkpoints
