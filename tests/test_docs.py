"""Every example in the docstrings, the README and the manual runs."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def having(text, paths):
    found = [path for path in sorted(paths) if text in path.read_text("utf-8")]
    assert found, f"No file holds {text}, so pytest would skip the test."
    return found


@pytest.mark.parametrize(
    "path", having(">>>", ROOT.glob("kmeans_fast/**/*.py")), ids=lambda p: p.name
)
def test_docstrings(path):
    failed, attempted = doctest.testmod(
        importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    )
    assert attempted
    assert not failed


@pytest.mark.parametrize(
    "page", having("```python", [ROOT / "README.md", *ROOT.glob("docs/*.md")]), ids=lambda p: p.name
)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert len(examples) == text.count("```python"), "A malformed fence hides an example."
    for example in examples:
        exec(compile(example, page.name, "exec"), names)
    assert names.keys() - {"__builtins__"}, "The examples defined nothing."
