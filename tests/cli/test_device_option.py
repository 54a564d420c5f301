"""A GPU that is missing, or cannot do the job, is a mistake in the command line."""

import sys
from unittest import mock

import pytest

SOURCE = "kmeans_fast._backends.cuda.source"


@pytest.mark.parametrize("command", ["fit data.csv -k 2", "predict model.npz data.csv"])
def test_a_missing_extra(run, monkeypatch, command):
    run("fit data.csv -k 2 --model model.npz --device cpu")
    monkeypatch.setitem(sys.modules, SOURCE, None)
    assert "`cuda` extra" in run(command, "--device cuda", status=2)


def test_a_missing_gpu(run, monkeypatch):
    source = mock.Mock(**{"open_on_gpu.side_effect": RuntimeError("found no NVIDIA GPU")})
    monkeypatch.setitem(sys.modules, SOURCE, source)
    assert "no NVIDIA GPU" in run("fit data.csv -k 2 --device cuda:1", status=2)


def test_a_metric_that_the_gpu_lacks_is_refused_before_any_reading(run):
    error = run("fit absent.csv -k 2 --metric manhattan --device cuda", status=2)
    assert "metric='manhattan' is not supported on the GPU. Pass --device cpu." in error
