"""Exported SQL, run on DuckDB and SQLite, gives the labels that `predict` gives."""

import contextlib
import json
import sqlite3

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sqlglot

import exported
import kmeans_fast as kf
from exported import CASES, TABLE, case
from kmeans_fast._export import sql


@contextlib.contextmanager
def database(dialect, rows):
    if dialect == "duckdb":
        with duckdb.connect(config={"threads": 1}) as connection:
            connection.register(TABLE, pa.Table.from_pandas(rows, preserve_index=False))
            yield connection
    else:
        with contextlib.closing(sqlite3.connect(":memory:")) as connection:
            exported.fill(cursor := connection.cursor(), rows, "?", "TEXT", json.dumps)
            yield cursor


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_labels_and_distances(dialect, name):
    model, rows = case(name)
    with database(dialect, rows) as cursor:
        exported.assert_sql_like_predict(cursor, dialect, model, rows)


def test_a_large_model_gives_duckdb_a_table_of_centres(monkeypatch):
    monkeypatch.setattr(sql, "MOST_INLINE_VALUES", 0)
    model, rows = case("trimmed")
    assert "VALUES" in model.to_sql(TABLE)
    with database("duckdb", rows) as cursor:
        exported.assert_sql_like_predict(cursor, "duckdb", model, rows)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_a_missing_value_without_a_mean_gives_no_cluster(dialect):
    model, rows = case("mixed")
    rows = exported.with_gaps(rows)
    lacking = rows.isna().any(axis=1) | (rows["euros"] == "N/A") | (rows[exported.PLAN] == "")
    with database(dialect, rows) as cursor:
        found = exported.labelled(cursor, model.to_sql(TABLE, dialect))
    assert found["cluster"].isna().tolist() == found["distance"].isna().tolist() == lacking.tolist()


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_a_column_with_units_may_have_become_numbers(dialect):
    rows = exported.table(60, 1)
    model = kf.KMeans(3, columns=["euros", "age"]).fit(rows)
    euros = rows["euros"].str[:-2].str.replace(".", "").str.replace(",", ".").astype(float)
    with database(dialect, rows.assign(euros=euros)) as cursor:
        exported.assert_sql_like_predict(cursor, dialect, model, rows)


def test_a_model_without_names_is_given_the_tables():
    rows = exported.table(60, 1)
    X = np.stack(rows["vector"])
    rows = rows.assign(a=X[:, 0], b=X[:, 1], cluster=X[:, 2])
    model = kf.KMeans(3).fit(X)
    for columns in (["a", "b", "cluster"], ["vector"]):
        with database("duckdb", rows) as cursor:
            query = model.to_sql(TABLE, columns=columns, names=("segment", "gap"))
            found = exported.labelled(cursor, query)
        exported.assert_like_predict(model, X, found["segment"], found["gap"])


@pytest.mark.parametrize("dialect", ["bigquery", "databricks", "snowflake"])
def test_other_warehouses_get_one_statement_with_the_names_intact(dialect):
    rows = exported.table(40, 0).rename(columns={exported.PLAN: "plan's"})
    model = kf.KMeans(2, columns=["age", "plan's"], categorical="auto").fit(rows)
    (query,) = sqlglot.parse(model.to_sql("sales.customers", dialect), dialect)
    assert "plan's" in {column.name for column in query.find_all(sqlglot.exp.Column)}
    assert set(exported.PLANS) <= {text.name for text in query.find_all(sqlglot.exp.Literal)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": "t"}, "no names"),
        ({"table": "t", "columns": ["a", "b"]}, "3 names"),
        ({"table": "t", "columns": ["v"], "dialect": "oracle"}, "dialect"),
        ({"table": "a..b", "columns": ["v"]}, "table"),
        ({"table": "t", "columns": ["v"], "names": ["a", "a"]}, "two different names"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        kf.KMeans.from_centers(np.eye(3)).to_sql(**arguments)


def test_too_large_or_unfitted_models_are_refused():
    with pytest.raises(ValueError, match="up to 1,600 features"):
        kf.KMeans.from_centers(np.eye(2, 1601)).to_sql("t", columns=["v"])
    with pytest.raises(kf.NotFittedError):
        kf.KMeans().to_sql("t")


def test_the_command_writes_what_python_does(run):
    model = case("mixed")[0]
    model.save("m.npz")
    assert run("export m.npz --table s.t --dialect sqlite") == model.to_sql("s.t", "sqlite") + "\n"
    run("export m.npz -o m.onnx")
    with open("m.onnx", "rb") as file:
        assert file.read() == model.to_onnx().SerializeToString()
    assert "give --table" in run("export m.npz -o m.sql", status=2)
    assert ".sql or .onnx" in run("export m.npz -o m.npz", status=2)
