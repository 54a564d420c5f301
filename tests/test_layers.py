"""Imports point only downward, and a plain fit takes a short way to its kernel."""

import ast
import importlib.util
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

import pytest

import kmeans_fast as kf
import reference
from kmeans_fast import _kernels

PACKAGE = Path(kf.__file__).parent
# From the top down. The empty name is the top package, which only the command may import.
LAYERS = [
    ["__main__"], ["_cli"], [""], ["sklearn", "plot"], ["_choose"], ["_estimator"], ["_export"],
    ["_storage"], ["_silhouette"], ["_fit"], ["_columns"], ["_backends"], ["_input"], ["_core"],
    ["_kernels"],
]  # fmt: skip
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}


class Import(NamedTuple):
    """The two modules are named from inside the package, as in `_fit.lloyd`."""

    importer: str
    scope: str  # The class and function that hold the statement.
    imported: str


def folder_of(module):
    return module.partition(".")[0]


def is_module(name):
    path = PACKAGE.parent.joinpath(*name.split("."))
    # The listing, unlike `exists`, tells upper case from lower on every file system.
    entries = path.parent.iterdir() if path.parent.is_dir() else []
    return any(entry.name.partition(".")[0] == path.name for entry in entries)


def imports_under(node, package, scope=()):
    """Yields the scope and the full name of every module that is imported, at any depth."""
    if isinstance(node, ast.Import):
        yield from ((scope, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        for alias in node.names:
            yield scope, name if is_module(name := f"{base}.{alias.name}") else base
    elif isinstance(node, ast.ClassDef | ast.FunctionDef):
        scope = (*scope, node.name)
    for child in ast.iter_child_nodes(node):
        yield from imports_under(child, package, scope)


@pytest.fixture(scope="module")
def imports():
    found = set()
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        importer = ".".join(part for part in parts if part != "__init__")
        package = ".".join(["kmeans_fast", *parts[:-1]])
        for scope, name in imports_under(ast.parse(path.read_text("utf-8")), package):
            top, _, imported = name.partition(".")
            if top == "kmeans_fast":
                found.add(Import(importer, ".".join(scope), imported))
    assert {folder_of(name) for one in found for name in (one.importer, one.imported)} == {*DEPTH}
    return found


def test_imports_point_downward(imports):
    upward = set()
    for importer, scope, imported in imports:
        source, target = folder_of(importer), folder_of(imported)
        if source != target and DEPTH[target] <= DEPTH[source]:
            upward.add((source, scope or importer, target))
    # This method is a convenience. It imports matplotlib, through `plot`, only when it is called.
    assert upward == {("_choose", "KChoice.plot", "plot")}


@pytest.mark.parametrize("folder", ["_fit", "_silhouette"])
def test_the_algorithms_know_neither_shards_nor_the_gpu(imports, folder):
    used = {one.imported for one in imports if folder_of(one.importer) == folder}
    assert used
    assert not {name for name in used if name.startswith(("_backends.shards", "_backends.cuda"))}


def test_only_a_trimmed_fit_imports_trimming(run_python):
    """Code that was never imported cannot have run."""
    code = """
        import sys
        X = np.random.default_rng(0).random((3000, 5))
        for trim in (0, 0.1):
            kf.KMeans(8, trim=trim, random_state=0).fit(X).predict(X)
            print(any(name.endswith(".trimming") for name in sys.modules))
    """
    assert run_python(code).split() == ["False", "True"]


@pytest.mark.parametrize(
    ("kernel", "n", "d", "k"),
    [("Bundles", 3000, 6, 5), ("Boxes", 5000, 2, 40), ("Tiles", 3000, 60, 40)],
)
def test_a_plain_fit_reaches_its_kernel_through_six_files(monkeypatch, kernel, n, d, k):
    stacks = []

    class Watched(getattr(_kernels, kernel)):
        def assign(self, *arguments):
            frames = traceback.walk_stack(sys._getframe())
            files = {Path(frame.f_code.co_filename) for frame, _ in frames}
            stacks.append({file for file in files if file.is_relative_to(PACKAGE)})
            return super().assign(*arguments)

    monkeypatch.setattr(_kernels, kernel, Watched)
    X = reference.blobs(n, d, k, spread=3)
    kf.KMeans(k, init=X[:k], device="cpu").fit(X)
    longest = max(stacks, key=len)
    assert 0 < len(longest) <= 6, sorted(str(file.relative_to(PACKAGE)) for file in longest)
