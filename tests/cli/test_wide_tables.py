"""Reading and writing columns in stacks gives what handling them one at a time gives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kmeans_fast._columns import choosing, encoding, stacks


@pytest.fixture
def wide(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 40)).round(3)).add_prefix("g").astype(str)
    odd = {
        "count": rng.poisson(3, 30),
        "store_key": rng.integers(999, size=30),
        "padded": [f"{i:05}" for i in rng.integers(999, size=30)],
        "note": ['a "b", c', "=1+1", "two\nlines"] * 10,
        "gaps": ["1.5", "", "2.25", "NA", "-9999"] * 6,
        "price": [f"${i:,.2f}" for i in rng.uniform(0, 3000, 30)],
        "grouped": [f"{i:,.1f}" for i in rng.integers(1000, 3000, 30)],
    }
    for at, (name, cells) in enumerate(odd.items()):
        frame.insert(5 * at + 2, name, cells)
    frame.to_csv("wide.csv", index=False)
    return frame


@pytest.mark.parametrize("cells", [100, stacks.STACK_CELLS])
def test_the_report_and_the_output_do_not_depend_on_the_stacks(run, wide, monkeypatch, cells):
    def fit():
        report = run("fit wide.csv -k 3 --seed 0 --missing mean --na -9999 -o out.csv")
        return report, Path("out.csv").read_bytes()

    monkeypatch.setattr(stacks, "STACK_CELLS", cells)
    stacked = fit()
    assert "left out: store_key (a key or code), padded (digits kept as text), note" in stacked[0]
    monkeypatch.setattr(stacks, "STACK_CELLS", 1)
    for module in (choosing, encoding):
        monkeypatch.setattr(module, "with_plain_numbers", lambda head, na: (head, 0))
    assert fit() == stacked


@pytest.mark.parametrize(
    ("cell", "problem"), [("oops", "'oops' is not"), ("", "the value is missing"), ("\xe9", "")]
)
def test_an_error_names_the_cell_within_its_stack(run, wide, cell, problem):
    wide.loc[25, "g37"] = cell
    wide.filter(regex=r"g\d").to_csv("wide.csv", index=False, encoding="cp1252")
    assert f"row 27, column 'g37': {problem}" in run("fit wide.csv -k 3", status=1)


def test_only_text_that_can_be_read_one_way_becomes_floats():
    texts = [["1.234", "0.5", ""], ["7", "-2", "3e2"], ["1.234", "5", "6"], ["007", "8", "9"]]
    columns, points = stacks.with_plain_numbers(list(map(pa.array, texts)), ())
    np.testing.assert_array_equal(columns[:2], [[1.234, 0.5, np.nan], [7, -2, 300]])
    assert [column.to_pylist() for column in columns[2:]] == texts[2:]
    assert points == 1
