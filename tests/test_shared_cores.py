"""Threads give way when other work has taken the cores."""

import os
import sys

import pytest

from kmeans_fast import _kernels

TEAMS_ON_ONE_CORE = """
    import os
    from kmeans_fast import _kernels
    X = np.random.default_rng(0).normal(size=(8000, 8))
    matrix = _kernels.Matrix(X, None, 2, 2)
    tiles = _kernels.Tiles(
        _kernels.Screen(matrix, "float32", 0), _kernels.Centres(matrix, X[:32]), 32, False
    )
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # New threads inherit this.
    teams = set()
    for _ in range(40):
        tiles.assign(_kernels.Ledger(matrix, 32, None), True, np.inf)
        teams.add(tiles.counts()["threads"])
    print(min(teams))
"""


@pytest.mark.skipif(
    sys.platform != "linux" or _kernels.openmp_cpus() < 2, reason="needs OpenMP on two Linux cores"
)
@pytest.mark.parametrize(("policy", "least"), [({}, "1"), ({"OMP_WAIT_POLICY": "passive"}, "2")])
def test_a_team_that_spins_on_one_core_rests(run_python, policy, least):
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    assert run_python(TEAMS_ON_ONE_CORE, env | policy) == least
