"""Every path on every instruction set gives the arbiter's labels and the same bits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forcing
import kmeans_fast as kf
import reference
from kmeans_fast._backends.cpu import paths, planning
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.metrics import metric_named
from kmeans_fast._core.seam import Options
from reference import LAYOUTS


def steps(X, start, weights, options, count=4):
    """The labels and centres of a few Lloyd steps."""
    partition = Rows(X, weights, len(start), options).prepared().partition(start)
    trace = []
    for _ in range(count):
        trace.append((partition.centres, partition.labels().copy(), partition.weights()))
        partition.assign(partition.relocated())
    return trace


def assert_paths_agree(X, k, weights=None, p=2):
    """Returns the paths that ran."""
    options = Options(metric_named("minkowski", p), n_threads=2)
    start = X[np.random.default_rng(k).integers(len(X), size=k)]
    with forcing.instruction_set(forcing.INSTRUCTION_SETS[-1]), forcing.path(paths.Plain()):
        expected = steps(X, start, weights, options)
    for centres, labels, _ in expected[::3]:
        reference.assert_nearest(X, centres, labels, p)
    ran = []
    for path in forcing.every_path(X.shape[1], p):
        with forcing.path(path) as used:
            np.testing.assert_equal(steps(X, start, weights, options), expected, err_msg=str(path))
        ran += used
    return ran


def counts_of_bounded_tiles(X, k, count, p=2):
    """Checks that bounds change none of `count` steps, and returns what those tiles counted."""
    options, traces = Options(metric_named("minkowski", p)), []
    for bounded in (False, True):
        with forcing.path(paths.Tiles("int16" if p == 2 else "float32", True, 16, bounded)) as used:
            traces.append(steps(X, X[:k], None, options, count))
    np.testing.assert_equal(*traces)
    return forcing.tile_counts(*used)


@given(
    n=st.integers(1, 700),
    d=st.one_of(st.integers(1, 9), st.integers(1, 70)),
    k=st.integers(1, 110),
    strain=st.sampled_from(list(reference.STRAINS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    weighted=st.booleans(),
)
@pytest.mark.parametrize("powers", [[2], [1, 1, 1.5, 2.7, 3, 50]], ids=["euclidean", "others"])
def test_ragged_shapes(isa, powers, n, d, k, strain, dtype, weighted):
    p = powers[(n + d + k) % len(powers)]
    k = k if p in (1, 2) else 1 + k // 3
    weights = np.random.default_rng(n).random(n) if weighted else None
    assert_paths_agree(reference.strained(strain, n, d, n + d, dtype), k, weights, p)


@pytest.mark.parametrize("strain", reference.STRAINS)
@pytest.mark.parametrize(("n", "d", "dtype"), [(9000, 2, "f8"), (5000, 3, "f4"), (1500, 37, "f4")])
def test_hard_data_on_threads(isa, strain, n, d, dtype):
    with forcing.threads_on_small_jobs():
        ran = assert_paths_agree(reference.strained(strain, n, d, dtype=dtype), 50)
    teams = {forcing.tile_counts(path)["threads"] for path in ran if isinstance(path, paths.Tiles)}
    assert teams == {2}


@pytest.mark.parametrize("scale", [1e-320, 1e-170, 1e150, 1e306])
def test_extreme_magnitudes(every_isa, scale):
    assert_paths_agree(reference.strained("plain", 300, 3) * scale, 20)


def test_wide_rows(isa):
    assert_paths_agree(reference.strained("mostly zero", 150, 2048, dtype="f4"), 18)


@pytest.mark.parametrize("d", [2, 34])
def test_bounds_survive_centres_that_jump(every_isa, d):
    rng = np.random.default_rng(0)
    X = reference.blobs(2600, d, 30)
    for path in forcing.every_path(d):
        with forcing.path(path):
            partition = Rows(X, None, 40, Options()).prepared().partition(X[:40])
            for jump in [1e-9, 1e30, 0.1, 1, 1e200, 3, 0]:
                centres = X[:40].copy()
                centres[rng.integers(40, size=3)] += jump
                partition.assign(centres)
                reference.assert_nearest(X, centres, partition.labels())


@pytest.mark.parametrize("strain", ["plain", "blobs", "heavy tails"])
def test_bounds_that_outlive_their_stamps(isa, strain):
    """There are enough rows and columns for past centres to be kept."""
    counts = counts_of_bounded_tiles(reference.strained(strain, 9000, 40, dtype="f4"), 130, 30)
    assert counts["reused_stamps"] > 0


def test_tiles_are_regrouped_when_their_bounds_rule_out_little(isa):
    counts = counts_of_bounded_tiles(reference.strained("plain", 9000, 40, dtype="f4"), 130, 6)
    assert counts["regroupings"] > 0


@pytest.mark.parametrize("strain", ["blobs", "lattice", "duplicates", "outliers", "two offsets"])
@pytest.mark.parametrize("p", [1, 2])
def test_gaps_between_centres(isa, strain, p):
    """There are enough rows a centre for the gaps to be measured."""
    counts = counts_of_bounded_tiles(reference.strained(strain, 9000, 6), 70, 10, p)
    assert counts["gap_passes"] > 0
    # Identical centres have no gap between them, and int16 cannot resolve one beside a far offset.
    if strain != "duplicates" and (strain, p) != ("two offsets", 2):
        assert counts["gap_skips"] > 0


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("d", "k"), [(1, 2), (5, 7), (16, 9), (19, 256)])
def test_bundles_read_every_layout(isa, layout, dtype, d, k):
    X = (8 * reference.strained("blobs", 1013, d)).astype(dtype)
    traces = []
    for path, rows in [(paths.Plain(), X), (paths.Bundles(), LAYOUTS[layout](X))]:
        with forcing.path(path):
            traces.append(steps(rows, X[:k].astype("f8"), None, Options(), 2))
    np.testing.assert_equal(*traces)


@pytest.mark.parametrize("d", [2, 30, 700])
@pytest.mark.parametrize("reach", [0.01, 1, 1e4])
def test_rows_just_off_the_plane_between_two_centres(every_isa, d, reach):
    rng = np.random.default_rng(d)
    centres, X = 1 + rng.random((2, d)), reach * rng.random((3000, d))
    axis = (centres[1] - centres[0]) / np.linalg.norm(centres[1] - centres[0])
    sides = rng.choice([-1, 1], len(X)) * reach * 10.0 ** rng.uniform(-11, -3, len(X))
    X += np.outer(sides - (X - centres.mean(axis=0)) @ axis, axis)
    with forcing.path(paths.Plain()):
        expected = steps(X, centres, None, Options(), 1)
    for path in forcing.every_path(d):
        with forcing.path(path):
            np.testing.assert_equal(steps(X, centres, None, Options(), 1), expected, str(path))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("strain", ["blobs", "mostly zero", "two offsets"])
def test_the_score_has_the_same_bits_on_every_path(isa, metric, strain):
    X, weights = reference.strained(strain, 5000, 7), np.arange(5000) % 4
    model = kf.KMeans.from_centers(X[X.any(axis=1)][:9], metric=metric)
    with forcing.threads_on_small_jobs():
        expected = model.score(X, sample_weight=weights)
        for path in forcing.every_path(7):
            with forcing.path(path):
                assert model.score(X, sample_weight=weights) == expected


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, np.float16])
def test_bundles_report_values_that_are_not_finite(isa, value, form):
    X = reference.blobs(500, 9, 3)
    X[321, 8] = value
    with forcing.path(paths.Bundles()), pytest.raises(ValueError, match="row 321, column 8"):
        kf.KMeans.from_centers(X[:5]).predict(form(X))


@pytest.mark.parametrize(("d", "first"), [(40, paths.Tiles), (12, paths.Bundles)])
def test_a_coarse_screen_steps_up(isa, d, first):
    X = reference.strained("two offsets", 6000, d)
    rows = Rows(X, None, 32, Options()).prepared()
    assert type(planning.choose_path(planning.shape_of(rows, 32))) is first
    partition = rows.partition(X[:32])
    assert partition.path.precision == "float64"
    reference.assert_nearest(X, X[:32], partition.labels())
    assert partition.report().sizes.tolist() == np.bincount(partition.labels()).tolist()


@given(
    n=st.integers(10**4, 10**10),
    d=st.integers(5, 4000),
    k=st.integers(2, 10**6),
    spare=st.integers(20, 3000),
)
def test_tiles_stay_within_their_budget(n, d, k, spare):
    path = planning.plan_tiles(planning.Shape(n, d, k, 2, True, n * spare), "int16")
    cache = path.cached * (12 + 2 * d)
    bounds = path.bounded * 4 * (1 + -(-k // path.tile_size))
    assert cache + bounds <= spare
    assert path.tile_size <= planning.MAX_TILE
