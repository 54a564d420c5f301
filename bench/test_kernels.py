"""Micro-benchmarks for pytest-benchmark: `make microbench`."""

from typing import Any

import numpy as np
import pytest

import kmeans_fast as kf
from kmeans_fast import _kernels


def rows(n: int, d: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((n, d), dtype=np.float32)


@pytest.mark.parametrize("precision", ["int8", "int16", "float32"])
@pytest.mark.parametrize(("d", "k"), [(8, 16), (32, 64), (256, 256)])
def test_screen(benchmark: Any, precision: str, d: int, k: int) -> None:
    X = rows(20_000, d)
    matrix = _kernels.Matrix(X, None, 2, 1)
    screen, centres = _kernels.Screen(matrix, precision, True), _kernels.Centres(matrix, X[:k])
    tiles, ledger = _kernels.Tiles(screen, centres, k, False), _kernels.Ledger(matrix, k, None)
    benchmark(tiles.assign, ledger, True, np.inf)
    assert ledger.labels[:k].tolist() == list(range(k))


@pytest.mark.parametrize("d", [1, 2, 4])
def test_boxes(benchmark: Any, d: int) -> None:
    X = rows(200_000, d)
    matrix = _kernels.Matrix(X, None, 2, 1)
    boxes, ledger = _kernels.Boxes(matrix, None), _kernels.Ledger(matrix, 64, None)
    benchmark(boxes.assign, _kernels.Centres(matrix, X[:64]), ledger, True, True)
    boxes.publish_labels(ledger)
    assert ledger.labels[:64].tolist() == list(range(64))


def test_tiny_fit(benchmark: Any) -> None:
    model = benchmark(kf.KMeans(3, init="k-means++", random_state=0).fit, rows(150, 4))
    assert model.cluster_sizes_.sum() == 150


def test_predict_one_row(benchmark: Any) -> None:
    X = rows(8, 16)
    assert benchmark(kf.KMeans.from_centers(X).predict, X[3:4]) == 3
