"""Which Parquet files the command reads, and that its output holds the same values."""

import datetime
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

FRAME = pd.DataFrame({"x": [0.5, 1.5], "y": [2.5, 4.5]})


def save(path, table=FRAME, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)


@pytest.fixture
def copied(run):
    """Labels the folder `parts`, after adding these tables to it. Returns the output's name."""

    def copied(*tables, **options):
        for number, table in enumerate(tables):
            save(f"parts/{number}.parquet", table, **options)
        run("fit parts -k 1 --columns x -o out.parquet")
        return "out.parquet"

    return copied


@pytest.mark.parametrize("data", ["lake", "lake/t", "lake/t/data/day=1", "lake/**/*.parquet"])
@pytest.mark.parametrize(
    ("kind", "marker"),
    [
        ("Delta Lake", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Iceberg", "metadata/00001-5f0e.gz.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_a_table_with_a_log_of_its_files_is_refused(run, data, kind, marker):
    save("lake/t/data/day=1/0.parquet")
    (log := Path("lake/t", marker)).parent.mkdir()
    log.touch()
    assert f"lake{os.sep}t is a table of {kind}" in run("fit -k 1", data, status=1)
    assert "rows: 2\n" in run("fit -k 1 lake/t/data/day=1/0.parquet")


@pytest.mark.parametrize("data", ["_raw", "_raw/**", "_raw/*/*", "_*/**/*.parquet", "./_raw/**/*"])
def test_a_glob_skips_what_a_folder_skips(run, data):
    for name in ("a/0", "_day=1/0", "_temporary/0", "a/_temporary/1/0", "a/_0", ".staging/0"):
        save(f"_raw/{name}.parquet")
    save("_raw/a/1.parquet._COPYING_")
    assert "rows: 4\n" in run("fit -k 1 --columns x", data)


@pytest.mark.parametrize("data", ["parts", "parts/*/*.parquet"])
def test_parts_are_read_in_natural_order(run, data):
    names = [f"parts/day={day}/part.{i}.parquet" for day in (2, 10) for i in (0, 1, 2, 10, 11)]
    for number, name in enumerate(names):
        save(name, {"x": [number + 0.5]})
    run("fit -k 1 --columns x -o out.csv", data)
    assert pd.read_csv("out.csv").x.tolist() == [number + 0.5 for number in range(10)]


@pytest.mark.parametrize(
    ("spelt", "values"),
    [
        (["01234", "98765"], ["01234", "98765"]),
        (["0x10", "7"], ["0x10", "7"]),
        (["-3", "12", "__HIVE_DEFAULT_PARTITION__"], [-3, 12, None]),
        (["1", "9" * 20], ["1", "9" * 20]),
        (["__HIVE_DEFAULT_PARTITION__"], [None]),
        (["a%2Fb%20c"], ["a/b c"]),
    ],
)
def test_a_partition_keeps_its_value(copied, spelt, values):
    for number, text in enumerate(spelt):
        save(f"parts/zip={text}/0.parquet", {"x": [number + 0.5]})
    assert pq.read_table(copied()).sort_by("x")["zip"].to_pylist() == values


def test_a_partition_that_the_files_also_hold_keeps_their_type(copied):
    save("parts/day=1/0.parquet", {"x": [0.5], "day": ["1"]})
    assert pq.read_table(copied())["day"].to_pylist() == ["1"]


@pytest.mark.parametrize(
    "labels",
    [
        [3, 7],
        pd.to_datetime(["2026-01-01", "2026-02-01"]),
        pd.MultiIndex.from_tuples([("a", "u"), ("a", "v")]),
        pd.CategoricalIndex(["a", "b"]),
    ],
    ids=["integers", "dates", "levels", "categories"],
)
def test_pandas_reads_the_output_whatever_the_column_labels(run, labels):
    index = pd.Index(["p", "q"], name="who")
    save("in.parquet", FRAME.set_axis(labels, axis=1).set_axis(index))
    run("fit in.parquet -k 1 -o out.parquet")
    found = pd.read_parquet("out.parquet")
    assert found.columns.tolist() == [*map(str, labels), "cluster", "distance"]
    assert found.iloc[:, :2].to_numpy().tolist() == FRAME.to_numpy().tolist()
    pd.testing.assert_index_equal(found.index, index)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1, None], "Int64", [1, None]),
        ([True, False], "boolean", ["true", "false"]),
        ([0.5, 1.5], "Float64", ["0.5", "1.5"]),
        (["1", "2"], "string", ["1", "2"]),
    ],
)
def test_pandas_reads_a_nullable_partition_column(run, copied, values, dtype, expected):
    FRAME.assign(p=pd.array(values, dtype)).to_parquet("parts", partition_cols=["p"])
    found = pd.read_parquet(copied()).sort_values("x").p
    assert [None if pd.isna(value) else value for value in found] == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pd.array([1, 2], "Int8"), pd.array([2**60 + 1, None], "Int64")),
        (pd.array([1, 2], "Int64"), [0.5, 1.5]),
        (pd.array([1, 2], "Float32"), [0.1, 1e300]),
        ([None, None], ["a", "b"]),
    ],
)
@pytest.mark.parametrize("as_index", [False, True])
def test_pandas_reads_a_type_that_widens(copied, first, second, as_index):
    frames = [FRAME.assign(v=values) for values in (first, second)]
    if as_index:
        frames = [frame.fillna({"v": 3}) if frame.v.any() else frame for frame in frames]
    expected = [value for frame in frames for value in frame.v.dropna().tolist()]
    found = pd.read_parquet(copied(*(f.set_index("v") if as_index else f for f in frames)))
    assert (found.index if as_index else found.v).dropna().tolist() == expected


def test_pandas_keeps_its_own_types_and_attributes(copied):
    frame = FRAME.assign(n=pd.array([1, None], "Int16"), when=pd.Period("2026-01"))
    frame = frame.set_axis(pd.RangeIndex(5, 7, name="row")).rename_axis(columns="measure")
    frame.attrs = {"source": "survey"}
    found = pd.read_parquet(copied(frame))
    pd.testing.assert_frame_equal(found.iloc[:, :-2], frame)
    assert found.attrs == frame.attrs


def test_an_index_that_only_a_later_file_stores_is_not_clustered(run):
    save("parts/0.parquet")
    save("parts/1.parquet", FRAME.set_axis(pd.Index([7.5, 3.5], name="key")))
    assert "left out: key (the index)" in run("fit parts -k 1")


@pytest.mark.parametrize("nested", [False, True])
def test_files_may_have_different_categories(copied, nested):
    words = [[f"{letter}{i}" for i in range(100)] for letter in "ab"]
    columns = [pa.array(pd.Categorical(some)) for some in words]
    if nested:
        columns = [pa.StructArray.from_arrays([column], ["word"]) for column in columns]
    output = copied(*({"x": np.arange(100.0), "c": column} for column in columns))
    found = pd.read_parquet(output).c
    assert [cell["word"] if nested else cell for cell in found] == words[0] + words[1]
    assert nested or found.dtype == "category"


def test_a_required_column_that_a_file_lacks_is_null_there(copied):
    schema = pa.schema([("x", pa.float64()), pa.field("n", pa.int64(), nullable=False)])
    output = copied(pa.table({"x": [0.5], "n": [7]}, schema), {"x": [1.5]})
    assert pq.read_table(output)["n"].to_pylist() == [7, None]


def test_sparks_copy_of_the_schema_is_not_passed_on(copied):
    metadata = {"org.apache.spark.sql.parquet.row.metadata": "{}", "owner": "sales"}
    output = copied(pa.table({"x": [0.5]}, metadata=metadata))
    assert pq.read_schema(output).metadata == {b"owner": b"sales"}


NOON = datetime.datetime(2026, 1, 2, 12, 0, 0, 123456)
FOREVER = datetime.datetime(9999, 12, 31)
PRECISE = pd.Timestamp("2026-01-02 12:00:00.123456789")


@pytest.mark.parametrize(
    "values",
    [
        pa.array([NOON, FOREVER]),
        pa.array([None, datetime.datetime(1, 1, 1)]),
        pa.array([[NOON], [None, FOREVER]]),
        pa.array([{"until": NOON}, {"until": FOREVER}]),
        pa.array([[("a", NOON)], [("b", FOREVER)]], pa.map_(pa.string(), pa.timestamp("us"))),
        pa.array([NOON, PRECISE], pa.timestamp("ns")),
    ],
    ids=lambda values: str(values.type),
)
def test_int96_timestamps_keep_their_values(copied, values):
    parts = [{"x": [0.5], "t": values[i : i + 1]} for i in range(2)]
    output = copied(*parts, use_deprecated_int96_timestamps=True, store_schema=False)
    assert pq.read_table(output)["t"].to_pylist() == values.to_pylist()


def test_pandas_reads_distant_int96_timestamps_that_had_a_time_zone(copied):
    frame = FRAME.assign(t=pa.array([NOON, FOREVER], pa.timestamp("us", "UTC")).to_pandas())
    output = copied(frame, use_deprecated_int96_timestamps=True)
    assert pd.read_parquet(output).t.tolist() == [NOON, FOREVER]


def test_int96_timestamps_that_no_unit_holds_are_not_copied(run):
    table = {"x": [0.5], "t": [FOREVER], "u": pa.array([PRECISE], pa.timestamp("ns"))}
    save("in.parquet", table, use_deprecated_int96_timestamps=True)
    assert "'u' has nanoseconds" in run("fit in.parquet -k 1 -o out.parquet", status=1)
    assert "rows: 1\n" in run("fit in.parquet -k 1")
