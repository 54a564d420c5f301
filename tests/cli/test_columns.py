"""The command describes a table's columns as Python does, and says what it did."""

import io
import json
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest

import kmeans_fast as kf
from customers import CLEAN, write
from kmeans_fast._cli.main import main
from kmeans_fast._cli.tables import text
from segments import GROUPS, NAMED_CODES, UNNAMED_CODES, N, finds_groups, segments

AMOUNTS = np.random.default_rng(0).normal(1500 * (GROUPS - 1), 100).round(1)


def saved(frame, name="t.csv"):
    frame.to_parquet(name) if name.endswith(".parquet") else frame.to_csv(name, index=False)
    return name


def clusters(name="out.csv"):
    return (pd.read_csv if name.endswith(".csv") else pd.read_parquet)(name)["cluster"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_codes_are_left_out_and_listed(run, name):
    report = run("fit -k 3 -o out.csv", saved(segments(**NAMED_CODES), name))
    assert "columns: a, b\nleft out: store_key (a key or code)" in report
    assert "opened (a date)" in report
    assert finds_groups(clusters())


def test_a_code_that_no_name_gives_away_stops_an_unscaled_fit(run):
    name = saved(segments(konto=UNNAMED_CODES["konto"]))
    assert "'konto' looks like a code" in run("fit -k 3", name, status=1)
    for cure in ("--exclude konto", "--columns a,b,konto", "--standardize"):
        assert "inertia" in run("fit -k 3", name, cure)


def test_markers_are_found_named_and_remembered(run):
    frame = segments().astype(object)
    frame.loc[[3, 299], "a"] = "-9999.0"
    assert "give --na -9999" in run("fit -k 3", saved(frame), status=1)
    frame.loc[5, "b"] = "Unknown"
    assert "row 5, column 'a': the value is missing" in run(
        "fit -k 3 --na -9999 --na unknown", saved(frame), status=1
    )
    assert "3, filled" in run(
        "fit t.csv -k 3 --na -9999 --na unknown --missing mean --model m.npz -o out.csv"
    )
    assert pd.read_csv(io.StringIO(run("predict m.npz t.csv")))["cluster"].equals(clusters())
    assert kf.load("m.npz").predict(frame).tolist() == clusters().tolist()


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "spell",
    [
        "${:,.2f}".format,
        lambda v: f"{'-' * int(v < 0)}£{abs(v):,.1f}",
        lambda v: f" $ {v:,.2f} " if v > 0 else f" $ ({-v:,.2f})",
        "{:.2f} €".format,
        lambda v: german(f"{v:,.2f}\u00a0€"),
        "CHF {:.2f}".format,
        "{}%".format,
        "{} mm".format,
        "{} m²".format,
        "{}km/h".format,
        "{} sq ft".format,
    ],
)
def test_cells_with_one_unit_are_numbers(run, spell):
    name = saved(pd.DataFrame({"note": "x", "amount": map(spell, AMOUNTS)}))
    assert "units: amount (" in run("fit -k 3 --tol 0 --model m.npz -o out.csv", name)
    model = kf.load("m.npz")
    np.testing.assert_allclose(
        model.cluster_centers_[:, 0], pd.Series(AMOUNTS).groupby(clusters()).mean()
    )
    assert model.predict(pd.read_csv(name)).tolist() == clusters().tolist()
    assert model.predict(pd.DataFrame({"amount": AMOUNTS})).tolist() == clusters().tolist()


def test_whole_dollars_need_no_decimal_option(run):
    found = run("fit -k 1 --json", write('pay\n"$1,000"\n$500\n"$3,000"\n'))
    assert json.loads(found)["centers"] == [[1500]]


def test_a_unit_that_is_not_utf8_asks_for_the_encoding(run):
    name = write("a;price\n1;1.200,50 €\n4;3,50 €\n".encode("cp1252"))
    assert "give --encoding" in run("fit -k 1", name, status=1)
    assert json.loads(run("fit -k 1 --json --encoding cp1252", name))["centers"] == [[2.5, 602]]


def test_units_that_differ_are_never_mixed(run):
    assert "c (several units: $, €)" in run("fit -k 1", saved(segments(c=["$5", "6 €"] * 150)))
    assert "c (text)" in run("fit -k 1", saved(segments(c=[f"A{i}" for i in range(N)])))
    late = pd.DataFrame({"c": ["5 mm"] * 2000 + ["6 cm"]})
    assert "row 2002, column 'c': '6 cm' is not in mm" in run("fit -k 1", saved(late), status=1)
    assert "'500' is not in k" in run("fit -k 1", write("c\n2k\n0\n3k\n500\n"), status=1)
    run("fit -k 1 --model m.npz", write("c\n$2\n$3\n"))
    assert "is not in $" in run("predict m.npz", write("c\n2 €\n3 €\n"), status=1)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_the_command_and_python_agree(run, capsys, monkeypatch, name):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(text, "ROWS_IN_A_BLOCK", 1)
    frame = segments(
        plan=["a", "b", None] * 99 + ["late"] * 3,
        paid=lambda rng: rng.lognormal(3, 2, N),
        vip=GROUPS == 1,
    )
    options = "-k 3 --seed 0 --standardize --categorical auto --log auto --missing mean"
    report = run("fit --model m.npz -o out.csv", options, saved(frame, name))
    assert "categorical: plan (3 values), vip (2 values)\nlogarithms: paid\n" in report
    loaded = kf.load("m.npz")
    model = kf.KMeans(**loaded.get_params()).fit(frame)
    assert model.columns_ == loaded.columns_
    assert model.labels_.tolist() == clusters().tolist()
    np.testing.assert_allclose(model.cluster_centers_, loaded.cluster_centers_)
    assert (
        main(
            [
                "predict",
                "m.npz",
                saved(later := frame.replace("late", "new"), name),
                "-o",
                "out.csv",
            ]
        )
        == 0
    )
    assert "'plan' that the fit did not see: 3" in capsys.readouterr().err
    assert clusters().tolist() == model.predict(later).tolist()
    run("fit --init m.npz --missing mean --model n.npz", name)
    assert kf.load("n.npz").columns_ == loaded.columns_


def test_auto_leaves_out_dates_and_what_turns_out_to_have_many_values(run):
    town = [f"town {i // 20}" for i in range(3000)]
    saved(pd.DataFrame({"x": np.arange(3000) % 7 / 2, "town": town, "day": "2026-01-02"}))
    report = run("fit t.csv -k 2 --categorical auto")
    assert "left out: town (too many values), day (a date)" in report
    assert "more than 100 values" in run("fit t.csv -k 2 --categorical town", status=1)


def test_na_in_a_text_file_can_be_a_category(run):
    name = saved(segments(region=["EU", "NA", "None"] * 100))
    assert "--na '' if NA is a category" in run("fit -k 3 --categorical region", name, status=1)
    assert "region=NA" in run("fit -k 3 --categorical region --model m.npz", name, ["--na", ""])
    assert len(run("predict m.npz", name).splitlines()) == N + 1


@pytest.mark.parametrize("missing", ["mean", "drop"])
def test_a_row_of_totals_needs_no_category(run, missing):
    frame = segments(plan=["x", "y"] * 150)
    saved(pd.concat([frame, frame[["a", "b"]].sum().to_frame().T]))
    assert "rows: 300\n" in run("fit t.csv -k 3 --categorical auto --missing", missing)


def test_true_and_false_are_numbers_when_named(run):
    name = write("x,on\n1.5,True\n2.5,FALSE\n3.5,true\n4.5,True\n")
    assert "left out: on (true or false)" in run("fit -k 1", name)
    assert json.loads(run("fit -k 1 --json --columns on", name))["centers"] == [[0.75]]


def test_a_lone_vector_column_is_what_gets_clustered(run):
    vectors = np.random.default_rng(0).normal(5 * np.eye(3, 8)[GROUPS], 0.5).astype("f4")
    frame = pd.DataFrame({"n_tokens": np.arange(N) * 7 % 500, "embedding": list(vectors)})
    report = run("fit -k 3 --model m.npz -o out.parquet", saved(frame, "t.parquet"))
    assert "n_tokens (beside a column of vectors)" in report
    assert finds_groups(labels := clusters("out.parquet"))
    np.save("v.npy", vectors)
    run("predict m.npz v.npy -o out.csv")
    assert clusters().tolist() == labels.tolist()
    run("fit v.npy -k 3 --model bare.npz")
    run("predict bare.npz t.parquet -o out.parquet")
    assert finds_groups(clusters("out.parquet"))
    saved(frame.assign(title=list(vectors)), "t.parquet")
    assert "Choose with --columns" in run("fit t.parquet -k 3", status=1)
    assert "title (8 values)" in run("fit t.parquet -k 3 --columns title")


def test_a_name_that_is_not_utf8_still_finds_its_column(run):
    name = write(CLEAN.replace("Málaga", "Rome").encode("cp1252"))
    run("fit -k 3 --model m.npz -o out.parquet", name, ["--columns", "z,Größe (m)"])
    run("predict m.npz data.csv -o out.csv")
    assert clusters().tolist() == clusters("out.parquet").tolist()


def test_workbooks(run):
    book, frame = openpyxl.Workbook(), segments(c=[1.234, 5] * 150, when=pd.Timestamp("2026-01-02"))
    for row in [["Customers"], [], list(frame), *frame.itertuples(index=False)]:
        book.active.append(list(row))
    book.create_sheet("Cover", 0).append(["Exported in", 2026])
    other = book.create_sheet("Next year")
    for row in (["x"], [1.5], [2.5], ["oops"]):
        other.append(row)
    book.save("t.xlsx")
    found = json.loads(run("fit t.xlsx -k 3 --seed 0 --json -o out.csv"))
    assert found["inertia"] == kf.KMeans(3, random_state=0).fit(frame[["a", "b", "c"]]).inertia_
    assert pd.read_csv("out.csv", parse_dates=["when"])["when"].eq(frame["when"]).all()
    for sheet in ("next YEAR", "3"):
        assert "sheet 'Next year', row 4, column 'x'" in run(
            "fit t.xlsx -k 1 --sheet", [sheet], status=1
        )
    assert "has: Cover, Sheet, Next year" in run("fit t.xlsx -k 1 --sheet x", status=2)
    assert "needs a workbook" in run("fit data.csv -k 1 --sheet x", status=2)


@pytest.mark.parametrize("options", ["", "--trim 0.1", "--metric manhattan"])
def test_drift_is_reported_and_can_fail_the_job(run, capsys, options):
    run("fit -k 3 --standardize --model m.npz", saved(segments()), options)
    assert main(["predict", "m.npz", "t.csv", "--max-drift", "1.5"]) == 0
    assert "in the fit (1.00 times)" in capsys.readouterr().err
    cents = saved(segments().eval("a = 100 * a"))
    assert "over --max-drift 2" in run("predict m.npz --max-drift 2 -o out.csv", cents, status=1)
    assert not os.path.exists("out.csv")
    run("predict m.npz -o out.csv", cents)
