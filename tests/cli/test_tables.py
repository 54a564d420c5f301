"""The files that the command reads and writes."""

import csv
import gzip
import io
import json
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kmeans_fast as kf
import reference
from customers import BODY, CLEAN, EXPECTED, NAMES, ROWS, X, edited, read_rows, write
from kmeans_fast._cli.main import main
from kmeans_fast._cli.tables import blocks, text

SEMICOLONS = CLEAN.replace(",", ";")
VARIANTS = {
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252 in the cells": CLEAN.replace("Größe", "Size").encode("cp1252"),
    "Windows-1252 in a name": CLEAN.encode("cp1252"),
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
    cells = [b'"a;""b""\nc"', b"caf\xe9", b"-1+1", b" pad ", b""]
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


@pytest.mark.parametrize("name", ["x.npy", "x.parquet", "x.csv"])
def test_a_model_keeps_the_order_of_its_columns(run, name):
    frame = pd.DataFrame(X, columns=["column1", "column2", "column3"])
    np.save("x.npy", X), frame.to_parquet("x.parquet"), frame.to_csv("x.csv", index=False)
    run(f"fit {name} -k 3 --seed 0 --columns column3,column1,column2 --model m.npz -o a.csv")
    run(f"predict m.npz {name} -o b.csv")
    run(f"fit {name} --init m.npz --model n.npz")
    run(f"predict n.npz {name} -o c.csv")
    labels = [pd.read_csv(f"{which}.csv")["cluster"].tolist() for which in "abc"]
    assert labels == [EXPECTED.labels_.tolist()] * 3


def test_the_end_of_a_doubling_series_is_no_total(run):
    write("size,seconds\n" + "".join(f"{2**i},{i % 3 + 0.5}\n" for i in range(22)))
    run("fit other.csv -k 2 -o out.csv")
    assert pd.read_csv("out.csv")["cluster"].notna().all()


def test_a_glob_may_name_a_folder_with_an_underscore(run):
    os.mkdir("_raw")
    pd.DataFrame(X, columns=NAMES).to_parquet("_raw/a.parquet")
    run("fit _r*/*.parquet -k 3 --seed 0 -o out.csv")
    assert pd.read_csv("out.csv")["cluster"].tolist() == EXPECTED.labels_.tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_quoted_line_break_survives_the_edge_of_a_block(run, monkeypatch, encoding, end):
    cells = ["a\r\nb", "\r\r\n"] * 40
    content = f"note,x{end}" + "".join(f'"{cell}",1.5{end}' for cell in cells)
    write(content.encode(encoding))
    monkeypatch.setattr(text, "ROWS_IN_A_BLOCK", 1)
    for size in range(64, 76):
        monkeypatch.setattr(text, "BLOCK_BYTES", size)
        run("fit other.csv -k 1 -o out.parquet")
        assert pq.read_table("out.parquet")["note"].to_pylist() == cells


def parsed(content):
    return list(csv.reader(io.StringIO(content.decode(), newline="")))


@settings(max_examples=1000)
@given(st.text('a,""\r\n', max_size=40), st.integers(1, 12), st.integers(0, 4))
def test_blocks_hold_whole_rows(content, size, skipped):
    below = b"".join(content.encode().splitlines(keepends=True)[skipped:])
    found = list(map(bytes, blocks.row_blocks(io.BytesIO(content.encode()), size, skipped, ",")))
    assert b"".join(found) == below
    assert [row for block in found for row in parsed(block)] == parsed(below)
    if size == 1 and not skipped:  # Each row then comes as soon as it ends.
        assert len(found) >= len(parsed(below)) - 3


@pytest.mark.parametrize(
    ("last", "message"),
    [(b"a,x", "row 403, column 'x'"), (b"a,1,2", "row 403: 'a,1,2'"), (b"\xfc,1,2", "Row #403")],
)
def test_rows_are_counted_across_blocks(run, monkeypatch, last, message):
    monkeypatch.setattr(text, "ROWS_IN_A_BLOCK", 1)
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    content = b'"my\nnote",x\n' + b'"a\nb",1.5\n' * 200 + b" \n" * 200 + b'5" disk,2.5\n' + last
    assert message in run("fit -k 1", write(content), status=1)


FORMULAS = ["=1+1", '=HYPERLINK("a","b")', "+SUM(A1)", "-2+3|cmd", "@a\nSheet1!A1"]
HARMLESS = ["-1.5", "+4712345678", "@handle", "-", "a=b", "f(x)", "'=1", "-1e-3"]


@pytest.mark.parametrize("name", ["notes.csv", "notes.parquet"])
def test_text_does_not_become_a_formula(run, capsys, name):
    frame = pd.DataFrame({"note": pd.Categorical(FORMULAS + HARMLESS), "=x": -1.5})
    frame.to_csv("notes.csv", index=False), frame.to_parquet("notes.parquet")
    escaped = ["'" + cell for cell in FORMULAS] + HARMLESS
    run("fit -k 1 --model m.npz -o out.tsv", name)
    rows = read_rows("out.tsv", delimiter="\t")
    assert [row[:2] for row in rows] == [["note", "'=x"], *([cell, "-1.5"] for cell in escaped)]
    assert main(["predict", "m.npz", name]) == 0
    out, err = capsys.readouterr()
    assert "\n'=1+1,-1.5," in out
    assert "as formulas: 6," in err
    run("predict m.npz out.tsv -o again.csv")
    assert pd.read_csv("again.csv").note.tolist() == escaped
    for command in ("fit -k 1", "predict m.npz"):
        run(command, name, "--verbatim -o out.csv")
        assert pd.read_csv("out.csv").iloc[:, :2].to_dict() == frame.to_dict()
    run("fit -k 1 -o out.parquet", name)
    assert pd.read_parquet("out.parquet").note.tolist() == FORMULAS + HARMLESS


def with_gaps(**lacking):
    """Writes the measurements, and a column for each keyword that is empty in those rows."""
    frame = pd.DataFrame(X, columns=NAMES)
    for name, rows in lacking.items():
        frame[name] = np.where(np.isin(range(60), rows), np.nan, 1.5)
    return write(frame.to_csv(index=False))


@pytest.mark.parametrize("command", ["fit -k 2", "choose-k"])
def test_dropping_most_rows_stops_and_names_the_columns(run, command):
    name = with_gaps(year=[3], speed=range(57))
    error = run(command, name, "--missing drop", status=1)
    assert "would drop 57 of 60 rows" in error
    assert "in 'speed' (57 rows)." in error
    assert "rows: 59\n" in run(command, name, "--missing drop --exclude speed")


def test_columns_may_share_the_blame_and_half_of_the_rows_may_go(run):
    error = run("fit -k 2 --missing drop", with_gaps(a=range(11), b=range(11, 31)), status=1)
    assert "in 'b' (20 rows), 'a' (11 rows)." in error
    assert "30, dropped" in run("fit -k 2 --missing drop", with_gaps(a=range(30)))


def test_predict_says_which_columns_left_rows_unlabelled(run, capsys):
    run("fit -k 2 --model m.npz", with_gaps(speed=[]))
    assert main(["predict", "m.npz", with_gaps(speed=range(57)), "--missing", "drop"]) == 0
    assert "57 of 60, for values missing in 'speed' (57 rows)" in capsys.readouterr().err
