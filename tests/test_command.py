"""The command: its results, its files and its mistakes."""

import csv
import gzip
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kmeans_fast as kf
import reference
from kmeans_fast._cli.main import main
from kmeans_fast._cli.tables import text

X = np.round(reference.blobs(60, 3, 3), 2)
NAMES = ["height", "Größe (m)", "z"]
ROWS = [["CustomerID", "city", *NAMES]] + [
    [f"{i + 1:04}", "Málaga" if i % 2 else "Oslo", *map(str, row)]
    for i, row in enumerate(X.tolist())
]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)
EXPECTED = kf.KMeans(3, random_state=0).fit(X)
COMMAND = [sys.executable, "-m", "kmeans_fast"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in a folder that holds data.csv. Returns stdout, or stderr on failure."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text(CLEAN, "utf-8")

    def run(*arguments, status=0):
        try:
            found = main(
                [
                    str(a)
                    for part in arguments
                    for a in (part.split() if isinstance(part, str) else part)
                ]
            )
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    return run


def write(content, name="other.csv"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def edited(row, column, cell, delimiter=","):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = cell
    return "".join(delimiter.join(cells) + "\n" for cells in rows)


def read_rows(name, **options):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **options))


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


SEMICOLONS = CLEAN.replace(",", ";")
BODY = CLEAN.partition("\n")[2]
VARIANTS = {
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252 in the cells": CLEAN.replace("Größe", "Size").encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas, no header": BODY.replace(",", ";").replace(".", ","),
    "quoted decimal commas": "".join(
        ",".join(f'"{c.replace(".", ",")}"' for c in r) + "\n" for r in ROWS
    ),
    "padded": CLEAN.replace(",", " ,  "),
    "no header": BODY,
    "title": "Customers, 2026\n\n" + CLEAN,
    "title from a spreadsheet": "Customers;;;;\r\n;;;;\r\n" + SEMICOLONS,
    "title with a date": "Exported,,2026,,\n" + CLEAN,
    "line break in the header": CLEAN.replace("city", '"home\ncity"'),
    "a long cell": CLEAN.replace("0040,Málaga", "0040," + "x" * 3_000_000),
    "totals": CLEAN + "Sum,," + ",".join(f"{total:.2f}" for total in X.sum(axis=0)) + "\n",
    "an index with repeats": pd.DataFrame(X, index=np.arange(60) % 7).to_csv(),
    "an address in the last cell": CLEAN.replace("\n", ",x\n")[:-2] + '"1 A St, B,C,D,E,F,\nG"\n',
    "labelled before": CLEAN.replace("\n", ",1,0.5\n").replace(",1,0.5", ",cluster,distance", 1),
    "empty rows": CLEAN.replace("\n0003", "\n\n  \n,,,,\n0003") + ",,,,\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters below the header": CLEAN.replace(BODY, BODY.replace("\n", ",\n")),
    "pandas index": pd.DataFrame(X).to_csv(),
    "numbered header": pd.DataFrame(X).to_csv(index=False),
    "years in the header": CLEAN.replace(",".join(NAMES), "2019,2020,2021"),
    "savetxt": "# a b c\n" + "".join(" ".join(row[2:]) + "\n" for row in ROWS[1:]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(run, variant):
    found = json.loads(run("fit -k 3 --seed 0 --json", write(VARIANTS[variant], "other.CSV")))
    assert (found["n_rows"], found["inertia"]) == (60, EXPECTED.inertia_)


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        (CLEAN.encode("cp1252"), "column 4 is not UTF-8; give --encoding", "--encoding cp1252"),
        (
            edited(7, 2, "n.a."),
            "row 8, column 'height': 'n.a.' is not a number",
            "--exclude height",
        ),
        (edited(1, 2, "#DIV/0!"), "row 2, column 'height': '#DIV/0!'", "--exclude height"),
        (edited(7, 4, "NA"), "row 8, column 'z': the value is missing", "--missing drop"),
        (edited(7, 4, "-inf"), "row 8, column 'z': the value is infinite", "--columns height"),
        (
            edited(7, 4, "1,5", ";"),
            "row 8, column 'z': '1,5' is not a number with the decimal mark",
            None,
        ),
        (edited(7, 4, "1,5"), "row 8: .* has 6 cells, but the table has 5", None),
        ("a,b\n\n \n1,2\n3,4\n5,x\n", "row 6, column 'b'", None),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "row 3: a quote is never closed", None),
        (
            "a;b\n1,234;1\n5,678;3\n",
            "'1,234' could have a decimal or a thousands mark",
            "--decimal ,",
        ),
        ("a,b\n12.669,1\n214,3\n", "'12.669' could have a decimal or a thousands", "--decimal ,"),
        (CLEAN.replace("0009,", '0009,"').replace("0019,", '0019,5" '), "row 10: a quote", None),
        (CLEAN.replace(",".join(NAMES), "400,410,425"), "could be the header or data", "--header"),
        ("1,2,3\n" + "1.5,2.5,0.5\n3.5,1.5,9.5\n" * 9, "could be the header", "--no-header"),
        ('a,b\n51.037,"1,1"\n52.125,"2,5"\n', "'51.037' could have a decimal", "--exclude b"),
        (b"a,b\n1,2\n3,4\nM\xfcller, H,5\n", "Expected 2 columns, got 3", None),
        ("x\n1,5\n2,5\n3,25\n", "row 1: 'x' has 1 cells where most rows have 2", "--delimiter ;"),
        ("abc,1.5,2\n1,2.5,3\n4,5.5,6\n7,8,9\n", "could be the header or data", "--header"),
        ("a,a\n1,2\n3,5\n", "2 columns named 'a'", None),
        ("a,b\nx,y\nz,w\n", r"no numeric columns.*a \(text\)", None),
        ("a,b\n", "no rows", None),
        ("", "no rows", None),
        (b"PK\x03\x04 and more", "a ZIP archive", None),
        (gzip.compress(CLEAN.encode())[:-30], "cannot be read", None),
        (b"PAR1 and no more", "cannot be read as Parquet", None),
        (b"\x93NUMPY and no more", "is damaged", None),
        ("1," * 70_000 + "1\n", "70,001 columns; the limit", None),
        ("1" * (2 * text.MAX_LINE_BYTES), "which is the limit", None),
        (CLEAN + BODY * 200 + "1" * (3 * text.MAX_LINE_BYTES) + "\n", "which is the limit", None),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_unclear_files_get_the_cause_and_the_cure(run, content, message, cure):
    with pytest.raises(AssertionError, match=message):
        run("fit -k 2", write(content))
    assert run("fit other.csv -k 2", status=1).count("\n") == 1
    assert not cure or "inertia" in run("fit other.csv -k 2", cure)


def test_a_row_of_totals_stays_unlabelled(run):
    assert "sums the others" in run("fit -k 3 -o out.csv", write(VARIANTS["totals"]))
    assert [bool(row[-2]) for row in read_rows("out.csv")] == [True] * 61 + [False]


def test_a_pandas_index_in_parquet_is_left_out(run):
    frame = pd.DataFrame(X, columns=NAMES, index=pd.Index(np.arange(60) ** 2 % 59, name="customer"))
    frame.to_parquet("indexed.parquet")
    assert "left out: customer (the index)" in run("fit indexed.parquet -k 3")


def test_names_follow_the_columns_that_were_used(run):
    run("fit -k 3 --model bare.npz", write(BODY))
    assert len(run("predict bare.npz data.csv").splitlines()) == 61
    run("fit data.csv -k 3 --exclude z --model a.npz")
    run("fit data.csv --init a.npz --columns height,z --model b.npz")
    assert kf.load("b.npz").feature_names_in_.tolist() == ["height", "z"]


def test_a_row_without_a_weight_is_dropped_from_the_output_too(run):
    run("fit -k 1 --weights w --missing drop -o out.csv", write("x,w\n1.5,1\n2.5,\n3.5,2\n"))
    assert [row[2] for row in read_rows("out.csv")] == ["cluster", "0", "", "0"]


def test_thousands(run):
    for content in (
        'a,b\n"1,234.5",1\n"2,000",1\n',
        "a;b\n1.234,5;1\n2.000;1\n",
        "a;b\n1 234,5;1\n2 000;1\n",
    ):
        assert json.loads(run("fit -k 1 --json", write(content)))["centers"] == [[1617.25, 1]]


def test_output_keeps_every_cells_bytes(run):
    cells = [b'"a;""b""\nc"', b"caf\xe9", b"=1+1", b" pad ", b""]
    content = b"note;distance;x\n" + b"".join(
        cell + b";%d;0%d,50\n" % (i % 2, i) for i, cell in enumerate(cells)
    )
    run("fit -k 1 --columns x -o out.csv.gz", write(content))
    with gzip.open("out.csv.gz") as file:
        assert file.read() == b"note;distance;x;cluster;distance_1\n" + b"".join(
            cell + b";%d;0%d,50;0;%d\n" % (i % 2, i, abs(i - 2)) for i, cell in enumerate(cells)
        )
    assert "row 3, column 1 is not UTF-8" in run("fit other.csv -k 1 -o out.parquet", status=1)
    run("fit other.csv -k 1 -o out.parquet --encoding cp1252")
    assert pq.read_table("out.parquet").to_pylist()[1]["note"] == "café"


@pytest.mark.parametrize("memory", ["", "--max-memory 1MB"])
def test_missing_values(run, memory):
    write(edited(7, 4, ""))
    assert "1, dropped" in run("fit other.csv -k 3 --missing drop -o out.tsv --model m.npz", memory)
    assert read_rows("out.tsv", delimiter="\t")[7][-3:] == ["", "", ""]
    assert "is missing" in run("predict m.npz other.csv", status=1)
    run("fit other.csv -k 3 --missing mean -o out.csv --model m.npz", memory)
    model, rows = kf.load("m.npz"), pd.read_csv("other.csv")[NAMES]
    np.testing.assert_allclose(model.fill_values_, rows.mean())
    assert model.predict(rows).tolist() == pd.read_csv("out.csv").cluster.tolist()
    assert run("predict m.npz other.csv").splitlines() == [
        ",".join(r) for r in read_rows("out.csv")
    ]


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


def test_parquet_files_folders_and_globs(run):
    frame = pd.DataFrame(X, columns=["a.b", "c", "d"]).assign(
        when=pd.Timestamp("2026-01-02", tz="Europe/Oslo"),
        kind=pd.Categorical(["x", "y"] * 30),
        tags=[[1]] * 60,
    )
    frame.to_parquet("one [1].parquet")
    for day, part in enumerate((frame[:25], frame[25:])):
        os.makedirs(f"parts/day=d{day}")
        part.to_parquet(f"parts/day=d{day}/0.parquet", index=False)
    write("", "parts/_SUCCESS")
    for name in ("one [1].parquet", "parts/*/*.parquet", "parts"):
        run("fit -k 3 --seed 0 -o out.parquet", [name])
        found = pd.read_parquet("out.parquet")
        assert found.cluster.tolist() == EXPECTED.labels_.tolist()
        assert found.dtypes[frame.columns].equals(frame.dtypes)
    assert found.day.tolist() == ["d0"] * 25 + ["d1"] * 35
    assert "write it to .parquet" in run("fit parts -k 3 -o out.csv", status=1)
    assert "input folder" in run("fit parts -k 3 -o parts/out.parquet", status=2)
    assert "next time" in run("fit parts/*/*.parquet -k 3 -o parts/day=d0/1.parquet", status=2)
    pq.write_table(pa.table({"x": ["1", "2.5", "oops", "4"]}), "texts.parquet")
    assert "row 3, column 'x': 'oops'" in run("fit texts.parquet -k 2", status=1)


@pytest.mark.parametrize("memory", ["", "--max-memory 100KB"])
def test_arrays(run, memory):
    rows = reference.blobs(5000, 3, 3).astype(np.float32)
    np.save("X.npy", np.asfortranarray(rows))
    run("fit X.npy -k 3 --model m.npz -o out.parquet", memory)
    labels = kf.load("m.npz").predict(rows).tolist()
    assert pd.read_parquet("out.parquet").cluster.tolist() == labels
    assert [
        int(line.split(",")[3]) for line in run("predict m.npz X.npy").splitlines()[1:]
    ] == labels
    assert json.loads(run("fit X.npy -k 3 --exclude column2 --json", memory))["columns"] == [
        "column1",
        "column3",
    ]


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


@pytest.mark.slow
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
