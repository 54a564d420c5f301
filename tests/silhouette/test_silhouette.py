"""Silhouettes equal the direct reference, on every route to them."""

import time
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
import sklearn.metrics
from hypothesis import assume, given
from hypothesis import strategies as st

import forcing
import kmeans_fast as kf
import reference
from kmeans_fast._silhouette import bounds, exact, manhattan, precomputed, scoring

METRICS = [("euclidean", None), ("manhattan", None), ("minkowski", 3), ("minkowski", 1.7)]


@pytest.fixture(autouse=True, scope="module")
def _bounds_on_few_rows():
    with mock.patch.object(bounds, "BOUNDED_WORK", 0):
        yield


def labels_for(X, k, seed):
    """Mostly by the nearest of some rows, so that bounds prune, but some at random."""
    rng = np.random.default_rng(seed)
    labels = reference.distances(X, X[rng.integers(len(X), size=k)]).argmin(axis=1)
    return np.where(rng.random(len(X)) < 0.1, rng.integers(k, size=len(X)), labels)


@given(
    n=st.integers(3, 200),
    d=st.integers(1, 20),
    k=st.integers(2, 12),
    strain=st.sampled_from(list(reference.STRAINS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    metric=st.sampled_from([*METRICS, METRICS[0], ("minkowski", 50)]),
)
def test_equals_the_reference(isa, n, d, k, strain, dtype, metric):
    X = reference.strained(strain, n, d, n + d, dtype)
    labels = labels_for(X, k, n)
    assume(1 < len(set(labels)) < n)
    found = kf.silhouette_samples(X, labels, metric=metric[0], p=metric[1])
    tolerance = 1e-5 if dtype == np.float32 else 1e-9
    np.testing.assert_allclose(found, reference.silhouettes(X, labels, *metric), atol=tolerance)


@pytest.mark.parametrize("strain", reference.STRAINS)
@pytest.mark.parametrize(("k", "spare"), [(3, 10**7), (19, 200_000), (30, 200_000)])
def test_sorted_columns_equal_pairs(isa, strain, k, spare):
    X = reference.strained(strain, 2100, 3)
    labels = labels_for(X, k, 0) - 1
    weights = np.random.default_rng(0).integers(4, size=len(X)) / 2

    def both():
        options = {"metric": "manhattan", "ignore_label": -1}
        score = kf.silhouette_score(X, labels, sample_weight=weights, **options)
        return [score, *kf.silhouette_samples(X, labels, **options)]

    with (
        mock.patch.multiple(manhattan, PIECE=700, _spare_bytes=lambda rows: spare),
        forcing.called(exact, "manhattan_silhouettes"),
    ):
        swept = both()
    with mock.patch.object(exact, "sorting_pays", return_value=False) as refused:
        np.testing.assert_allclose(swept, both(), atol=1e-9)
    assert refused.called


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("strain", ["mostly zero", "duplicates", "offset", "lattice", "huge"])
def test_sparse_rows_and_the_cosine(isa, metric, strain, sparse):
    X = reference.strained(strain, 150, 6)
    labels = labels_for(X, 4, 0)
    found = kf.silhouette_samples(scipy.sparse.csr_array(X) if sparse else X, labels, metric=metric)
    # Directions that differ in the eighth digit are known to the eighth.
    tolerance = 1e-7 if (metric, strain) == ("cosine", "offset") else 1e-9
    np.testing.assert_allclose(found, reference.silhouettes(X, labels, metric), atol=tolerance)


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e300])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_any_magnitude(scale, convert):
    X = reference.blobs(100, 3, 4)
    labels = labels_for(X, 4, 0)
    expected = reference.silhouettes(X, labels)
    np.testing.assert_allclose(
        kf.silhouette_samples(convert(X * scale), labels), expected, atol=1e-9
    )


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "precomputed"])
def test_weights_are_copies(metric):
    X, weights = reference.blobs(90, 3, 4), np.random.default_rng(0).integers(4, size=90)
    labels, copies = labels_for(X, 4, 0), np.repeat(np.arange(90), weights)
    repeated = X[copies]
    if metric == "precomputed":
        X, repeated = reference.distances(X, X), reference.distances(repeated, repeated)
    expected = kf.silhouette_score(repeated, labels[copies], metric=metric)
    assert kf.silhouette_score(X, labels, metric=metric, sample_weight=weights) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, np.float32, scipy.sparse.csr_array]
)
@pytest.mark.parametrize("k", [2, 40])
def test_precomputed_distances(isa, form, k):
    X = reference.strained("duplicates", 131, 3)
    labels, between = labels_for(X, k, 0), reference.distances(X, X)
    labels[:5], expected = -1, np.full(len(X), np.nan)
    expected[5:] = reference.silhouettes(X[5:], labels[5:])
    options = {"metric": "precomputed", "ignore_label": -1}
    with forcing.threads_on_small_jobs(), mock.patch.object(precomputed, "CHUNK", 1000):
        found = kf.silhouette_samples(form(between), labels, **options)
        np.testing.assert_allclose(found, expected, atol=1e-6 if form is np.float32 else 1e-12)
        for bad, message in [
            (-1, "Negative"),
            (np.nan, "NaN at row 99, column 2"),
            (np.inf, "inf"),
        ]:
            between[99, 2] = bad
            with pytest.raises(ValueError, match=message):
                kf.silhouette_samples(form(between), labels, **options)


def test_threads_and_blocks_change_no_bit():
    X = reference.blobs(3000, 5, 6, spread=4)
    labels = labels_for(X, 6, 0)
    expected = kf.silhouette_samples(X, labels, n_threads=1)
    with forcing.threads_on_small_jobs(), mock.patch.object(scoring, "BLOCK_PAIRS", 1000):
        assert kf.silhouette_samples(X, labels, n_threads=3).tobytes() == expected.tobytes()


def test_labels_of_any_kind():
    X, expected = [[0], [2], [10]], [0.8, 0.75, 0]
    for labels in (
        [4, 4, 9],
        ["b", "b", "a"],
        [-1, -1, 2**40],
        [0.5, 0.5, -3.0],
        [True, True, False],
    ):
        assert kf.silhouette_samples(X, labels).tolist() == expected
    found = kf.silhouette_samples([*X, [99]], [4, 4, 9, -1], ignore_label=-1)
    np.testing.assert_array_equal(found, [*expected, np.nan])
    assert kf.silhouette_score([*X, [99]], [4, 4, 9, -1], ignore_label=-1) == np.mean(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [1, 1, 1]}, "Number of labels is 1"),
        ({"labels": [1, 2, 3]}, "Number of labels is 3"),
        ({"labels": [1, 2]}, "one for each row"),
        ({"labels": [1, np.nan, 1]}, "NaN at row 1"),
        ({"labels": ["a", None, "a"]}, "none missing"),
        ({"X": [[0], [1], [np.nan]]}, "NaN at row 2, column 0"),
        ({"X": [[-1.7e308], [1.7e308], [0]]}, "overflow"),
        ({"ignore_label": "1"}, "ignore_label"),
        ({"ignore_label": [1]}, "ignore_label"),
        ({"metric": "chebyshev"}, "'metric' parameter"),
        ({"metric": "precomputed"}, "must be square"),
        ({"metric": "precomputed", "X": np.ones((3, 3))}, "diagonal"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        kf.silhouette_score(**{"X": [[0], [2], [10]], "labels": [1, 1, 2]} | arguments)


@pytest.mark.parametrize(
    "options",
    [
        {"sample_size": 60, "random_state": 3},
        {"metric": "l1"},
        {"metric": "minkowski", "p": 3},
        {"metric": "cosine", "n_jobs": -1},
        {"metric": "precomputed", "sample_size": 60, "random_state": 3},
    ],
)
def test_scikit_learns_call_forms(options):
    X = reference.blobs(200, 3, 4)
    labels = labels_for(X, 4, 0) - 1
    X = reference.distances(X, X) if options.get("metric") == "precomputed" else X
    expected = sklearn.metrics.silhouette_score(X, labels, **options)
    assert kf.silhouette_score(X, labels, **options) == pytest.approx(expected)


def test_ctrl_c():
    X = np.random.default_rng(0).random((1_000_000, 8))
    labels = np.arange(len(X)) % 2
    start = time.thread_time()
    with pytest.raises(KeyboardInterrupt), forcing.ctrl_c_after(0.5):
        kf.silhouette_score(X, labels)
    assert time.thread_time() - start < 0.5 + 1


@pytest.mark.parametrize("weighted", [False, True])
def test_the_estimate_counts_a_tiny_cluster_and_covers_the_score(weighted):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(12_000, 2)), rng.normal(3, 0.3, size=(10, 2))])
    labels, weights = np.repeat([0, 1], [12_000, 10]), rng.random(len(X)) if weighted else None
    exact = kf.silhouette_score(X, labels, sample_weight=weights)
    estimates = [
        kf.estimate_silhouette(X, labels, precision=0.03, sample_weight=weights, random_state=seed)
        for seed in range(100)
    ]
    assert sum(e.low <= exact <= e.high for e in estimates) >= 90
    assert all(e.high - e.low <= 0.06 + 1e-12 and not e.exact for e in estimates)


def test_a_small_estimate_is_exact():
    X = reference.blobs(300, 3, 4)
    labels = labels_for(X, 4, 0)
    widths, found = reference.silhouettes(X, labels), kf.estimate_silhouette(X, labels)
    assert found == pytest.approx((*[widths.mean()] * 3, (widths < 0).mean(), 300, True))


@pytest.mark.parametrize(
    "params",
    [{}, {"metric": "manhattan"}, {"metric": "minkowski", "p": 3}, {"metric": "cosine"}],
    ids=str,
)
@pytest.mark.parametrize("n", [300, 2100])
def test_a_model_lends_its_scaling_metric_and_trimming(params, n):
    X = reference.blobs(n, 3, 4) * [1, 30, 1000] + 50
    model = kf.KMeans(4, standardize=True, trim=0.05, random_state=0, **params).fit(X)
    scaled, kept = (X - model.mean_) / model.scale_, model.labels_ >= 0
    expected = kf.silhouette_samples(scaled, model.labels_, ignore_label=-1, **params)
    assert np.isnan(expected).sum() == n // 20
    np.testing.assert_allclose(kf.silhouette_samples(X, model), expected, atol=1e-9)
    assert kf.silhouette_score(X, model) == pytest.approx(expected[kept].mean())
    estimate = kf.estimate_silhouette(X, model, precision=0.02, random_state=0)
    assert estimate.score == pytest.approx(expected[kept].mean(), abs=0.03)


def test_a_model_scores_new_rows_and_takes_another_metric():
    X = reference.blobs(400, 3, 4)
    model = kf.KMeans(4, metric="minkowski", p=3, random_state=0).fit(X[:200])
    expected = reference.silhouettes(X[200:], model.predict(X[200:]), "manhattan").mean()
    assert kf.silhouette_score(X[200:], model, metric="l1") == pytest.approx(expected)
    with pytest.raises(ValueError, match="cannot label precomputed"):
        kf.silhouette_score(np.zeros((3, 3)), model, metric="precomputed")
    with pytest.raises(kf.NotFittedError):
        kf.silhouette_score(X, kf.KMeans(4))


def test_the_diagram_follows_a_model():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    from kmeans_fast import plot

    X = reference.blobs(300, 3, 4) * [1, 30, 1000]
    model = kf.KMeans(4, standardize=True, trim=0.05, random_state=0).fit(X)
    for given_X in (X, kf.silhouette_samples(X, model)):
        ax = plot.silhouette_diagram(given_X, model, figure.add_subplot())
        assert ax.lines[0].get_xdata()[0] == pytest.approx(kf.silhouette_score(X, model))
        assert [name.get_text() for name in ax.get_yticklabels()] == list("0123")


def test_a_sample_of_one_cluster_points_to_the_estimate():
    X, labels = np.arange(1000.0)[:, None], np.arange(1000) == 0
    with pytest.raises(ValueError, match=r"Number of labels is 1 .* estimate_silhouette"):
        kf.silhouette_score(X, labels, sample_size=10, random_state=0)


def test_a_limit_on_the_threads_leaves_the_bounds_as_tight():
    X, labels = reference.blobs(900, 24, 4), np.arange(900) % 3
    with mock.patch.object(exact, "silhouettes", wraps=exact.silhouettes) as spy:
        for n_threads in (None, 1):
            kf.silhouette_score(X, labels, n_threads=n_threads)
    free, limited = (call.args[2].moments for call in spy.call_args_list)
    assert (free == limited).all()
    covariance = np.cov(X[labels == 0].T, bias=True)
    assert limited[3, 0] == pytest.approx(np.linalg.norm(covariance @ covariance) ** 0.5)
