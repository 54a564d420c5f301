"""Labels are exact, and ties fall as promised."""

import numpy as np
import pytest

import kmeans_fast as kf

TIED = np.column_stack([np.zeros(10_000), np.arange(10_000)])
PAIR = [[-1, 0], [1, 0]]


def test_large_offset(isa):
    centres = np.float32([[200_000], [200_002], [-200_000], [-200_002]])
    steps = np.delete(np.arange(17), 8) / 8
    probes = np.tile(np.float32(np.r_[200_000 + steps, -200_000 - steps]), 50)
    labels = kf.KMeans.from_centers(centres).predict(probes[:, None])
    assert labels.tolist() == np.repeat([0, 1, 2, 3], 8).tolist() * 50


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1e20, "f4"), (1e-30, "f4"), (1e150, "f8"), (1e-170, "f8")]
)
@pytest.mark.parametrize("seed", range(3))
def test_huge_and_tiny_values(scale, dtype, seed):
    X = (np.array([[-2], [-1], [1], [2]]) * scale).astype(dtype)
    model = kf.KMeans(2, random_state=seed).fit(X)
    assert model.labels_.tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])
    np.testing.assert_allclose(model.transform(X).min(axis=1), scale / 2, rtol=1e-6)


def test_overflowing_objective_is_an_error():
    with pytest.raises(ValueError, match="overflows"):
        kf.KMeans(2).fit(np.array([[-2], [-1], [1], [2]]) * 1e170)


def test_differences_that_overflow():
    assert kf.KMeans.from_centers([[-1.7e308], [-1.6e308]]).predict([[1.7e308]]) == 1


def test_ties_are_even_and_repeatable(isa):
    model = kf.KMeans.from_centers(PAIR)
    labels = model.predict(TIED)
    assert 4800 < labels.sum() < 5200
    assert model.predict(TIED[::-1]).tolist() == labels[::-1].tolist()
    assert model.predict(TIED.astype(np.int16)).tolist() == labels.tolist()
    assert model.predict(TIED * [-1, 1]).tolist() == labels.tolist()  # Negative zeros.
    assert [model.predict(row[None]).item() for row in TIED[:20]] == labels[:20].tolist()


def test_ties_fall_as_in_every_release():
    """The hash is part of what a fitted model means."""

    def mix(bits, index):
        z = (bits + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    hashes = [mix(bits, 1) for bits in TIED[1:200, 1].view(np.uint64).tolist()]
    expected = [int(mix(row, 1) > mix(row, 0)) for row in hashes]
    assert kf.KMeans.from_centers(PAIR).predict(TIED[1:200]).tolist() == expected


def test_first_rule_takes_the_lowest_index():
    assert not kf.KMeans.from_centers(PAIR, tie_break="first").predict(TIED).any()


def test_identical_centres_count_once():
    labels = kf.KMeans.from_centers([*PAIR, *PAIR[1:] * 30]).predict(TIED)
    assert labels.tolist() == kf.KMeans.from_centers(PAIR).predict(TIED).tolist()


@pytest.mark.parametrize("copies", [1, 5])
def test_the_first_of_the_nearest_is_the_label(copies):
    centres = np.tile([[0, 1e9], *PAIR], (copies, 1))
    model = kf.KMeans.from_centers(np.vstack([centres, [[0, -1e9]]]))
    indices = model.nearest(TIED[:500], 2)[0]
    assert indices[:, 0].tolist() == model.predict(TIED[:500]).tolist()
    assert indices[:, 1].tolist() == (3 - indices[:, 0]).tolist()
