from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forcing
import kmeans_fast as kf
import reference
from kmeans_fast._backends.cpu import paths, planning
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.seam import Options
from kmeans_fast._fit.start.classical import random_rows


@given(
    n=st.integers(200, 900),
    d=st.integers(1, 40),
    k=st.integers(1, 25),
    trials=st.sampled_from([1, 3, 8, 9, 16, 40]),
    strain=st.sampled_from(["plain", "blobs", "offset", "two offsets", "uneven columns", "huge"]),
)
def test_equals_the_plain_greedy_algorithm(isa, n, d, k, trials, strain):
    X, weights = reference.strained(strain, n, d), np.random.default_rng(0).random(n)
    expected = reference.greedy_seeds(X, k, weights, trials, n)
    for path in [path for path in forcing.every_path(d) if isinstance(path, paths.Tiles)][::4]:
        with mock.patch.object(
            planning, "plan_tiles", return_value=replace(path, cached=n % 2)
        ) as used:
            centres, indices = kf.kmeans_plusplus(
                X, k, sample_weight=weights, n_local_trials=trials, random_state=n
            )
        assert used.called
        assert indices.tolist() == expected
        assert centres.tolist() == X[expected].tolist()


@pytest.mark.parametrize("precision", ["int8", "int16", "float32"])
@pytest.mark.parametrize("trials", [3, 13])
def test_wide_rows_are_scored_along_the_row(every_isa, precision, trials):
    """Even as bytes in the widest vectors, these rows are long enough for score_lines.h."""
    X, weights = reference.blobs(203, 801, 9), np.ones(203)
    tiles = paths.Tiles(precision, True, 16)
    with mock.patch.object(planning, "plan_tiles", return_value=tiles) as used:
        indices = kf.kmeans_plusplus(X, 12, n_local_trials=trials, random_state=0)[1]
    assert used.called
    assert indices.tolist() == reference.greedy_seeds(X, 12, weights, trials, 0)


def test_weights_steer_seeding():
    for seed in range(20):
        model = kf.KMeans(2, random_state=seed).fit([[0], [10], [500]], None, [1e6, 1e6, 1e-6])
        assert sorted(model.cluster_centers_.ravel()) == pytest.approx([0, 10], abs=1e-6)


@pytest.mark.parametrize("init", ["auto", "k-means++", "random", np.array([[0.0], [1e6], [2e6]])])
def test_a_row_of_weight_zero_is_never_a_centre(init):
    X, weights = np.vstack([reference.blobs(60, 1, 2), [[1e6]]]), np.r_[np.ones(60), 0]
    for seed in range(10):
        model = kf.KMeans(3, init=init, n_init=1, random_state=seed).fit(X, sample_weight=weights)
        assert model.cluster_centers_.max() < 100
        assert model.labels_[-1] == model.cluster_centers_.argmax()


def test_random_init_draws_by_weight():
    rows = Rows(np.eye(4), np.array([1.0, 0, 3, 6]), 2, Options()).prepared()
    rng = np.random.default_rng(0)
    first = np.bincount([random_rows(rows, 2, rng)[0] for _ in range(2000)]) / 2000
    assert first == pytest.approx([0.1, 0, 0.3, 0.6], abs=0.03)


def test_seeds_are_distinct_rows_even_among_duplicates():
    assert sorted(kf.kmeans_plusplus([[1], [1], [1], [2]], 4)[1]) == [0, 1, 2, 3]


def test_far_outliers_become_seeds():
    X = reference.strained("outliers", 3000, 12)
    assert np.abs(X).argmax() // 12 in kf.kmeans_plusplus(X, 5, random_state=0)[1]
