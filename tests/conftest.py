import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings

import forcing

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("emulated", settings.get_profile("seeded"), max_examples=8)
settings.load_profile("seeded")


@pytest.fixture(params=forcing.INSTRUCTION_SETS)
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
