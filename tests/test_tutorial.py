"""The tutorial's code and commands run, and do what its text says."""

import re
from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parent.parent / "docs" / "tutorial.md"


def test_the_tutorial(run):
    text, names = PAGE.read_text("utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
    model, segments = names["model"], names["segments"].tolist()
    assert names["choice"].best_k == 3
    assert [column.name for column in model.columns_.columns if column.log] == ["spend"]
    assert names["scored"]["cluster"].tolist() == segments
    predict, fit, export = re.findall(r"^kmeans-fast (.*)", text, re.MULTILINE)
    run(predict)
    assert pd.read_csv("scored.csv")["cluster"].tolist() == segments
    january = names["january"]
    cents = january["spend"].str.replace("[$,.]", "", regex=True).astype(int)
    january.assign(spend=cents).to_csv("february.csv", index=False)
    assert "over --max-drift" in run(predict, status=1)
    assert "left out: customer_id" in run(fit)
    run(export)
    assert Path("segments.sql").read_text("utf-8").endswith('FROM "customers" AS t\n')
