import contextlib
import logging
import logging.handlers
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import forcing
from customers import CLEAN
from kmeans_fast import _kernels
from kmeans_fast._cli.main import main

# Otherwise a team of threads rests on a busy machine, and the tests of threads would miss it.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=8)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run every estimator on the GPU")
    parser.addoption("--build", help="fail unless the kernels are imported from this folder")


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("Windows has no such feature")


@pytest.fixture(autouse=True, scope="session")
def _the_intended_build(request):
    if folder := request.config.getoption("--build"):
        assert Path(_kernels.__file__).resolve().is_relative_to(Path(folder).resolve())


@pytest.fixture(autouse=True)
def _chosen_device(request):
    with forcing.gpu() if request.config.getoption("--gpu") else contextlib.nullcontext():
        yield


@pytest.fixture(autouse=True)
def _no_dask_key_names_two_tasks():
    """Dask's scheduler only logs this fault, although it can deadlock a cluster."""
    logger = logging.getLogger("distributed.scheduler")
    log = logging.handlers.BufferingHandler(capacity=sys.maxsize)
    logger.addHandler(log)
    yield
    logger.removeHandler(log)
    assert not [r.getMessage() for r in log.buffer if "different `run_spec`" in r.getMessage()]


@pytest.fixture(params=forcing.INSTRUCTION_SETS)
def every_isa(request):
    with forcing.instruction_set(request.param):
        yield request.param


# Unless they are the CPU's best, these differ from another build only in their dot products.
NEAR_TWINS = {"avxvnni", "avx512"} - {forcing.INSTRUCTION_SETS[0]}


@pytest.fixture(
    params=[
        pytest.param(name, marks=[pytest.mark.slow] * (name in NEAR_TWINS))
        for name in forcing.INSTRUCTION_SETS
    ]
)
def isa(request):
    with forcing.instruction_set(request.param):
        yield request.param


@pytest.fixture
def run_python(tmp_path):
    """Runs code in a new interpreter, and returns what it printed."""

    def run(code, env=None):
        code = "import numpy as np, kmeans_fast as kf\n" + textwrap.dedent(code)
        child = subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path, env=env,
            timeout=300,
        )  # fmt: skip
        assert child.returncode == 0, child.stderr
        return child.stdout.strip()

    return run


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
