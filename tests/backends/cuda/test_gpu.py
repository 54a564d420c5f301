"""The GPU gives the CPU's bits. `make test-gpu` also runs the other hard cases on it."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kmeans_fast as kf
import reference

cupy = pytest.importorskip("cupy")
gpu = pytest.importorskip("kmeans_fast._backends.cuda.gpu")
screen = pytest.importorskip("kmeans_fast._backends.cuda.screen")
try:
    GPU = gpu.gpu_numbered(None)
except RuntimeError as error:
    pytest.skip(str(error), allow_module_level=True)


def fitted(model):
    return {
        name: value.get() if isinstance(value, cupy.ndarray) else value
        for name, value in vars(model).items()
        if name.endswith("_")
    }


def assert_same_fit(X, k, weights=None, given=None, **params):
    """`given` is X as the GPU gets it."""
    start = np.float64(X[np.random.default_rng(k).integers(len(X), size=k)])
    start[~start.any(axis=1)] = 1
    params = {"init": start, "max_iter": 4, "tol": 0} | params
    with warnings.catch_warnings(action="ignore", category=kf.ConvergenceWarning):
        found = kf.KMeans(k, device="cuda", **params).fit(
            X if given is None else given, None, weights
        )
        expected = kf.KMeans(k, device="cpu", **params | {"max_memory": None}).fit(X, None, weights)
    np.testing.assert_equal(fitted(found), fitted(expected))
    return found


@given(
    n=st.integers(1, 900),
    d=st.one_of(st.integers(1, 14), st.integers(1, 100)),
    k=st.integers(1, 300),
    strain=st.sampled_from(list(reference.STRAINS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    weighted=st.booleans(),
    tie_break=st.sampled_from(["random", "first"]),
)
def test_ragged_shapes(n, d, k, strain, dtype, weighted, tie_break):
    weights = np.random.default_rng(n).random(n) if weighted else None
    X = reference.strained(strain, n, d, n + d, dtype)
    assert_same_fit(X, min(k, n), weights, tie_break=tie_break)


@pytest.mark.parametrize("strain", reference.STRAINS)
@pytest.mark.parametrize(("n", "d", "dtype"), [(3000, 2, "f8"), (1500, 37, "f4")])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_hard_data(strain, n, d, dtype, metric):
    assert_same_fit(reference.strained(strain, n, d, dtype=dtype), 50, metric=metric)


@pytest.mark.parametrize("scale", [1e-320, 1e-170, 1e150])
@pytest.mark.parametrize("d", [3, 9])
def test_extreme_magnitudes(scale, d):
    assert_same_fit(reference.strained("plain", 300, d) * scale, 20)


@pytest.mark.parametrize("d", [76, 77, 128, 384, 784, 2**15 + 1])
def test_wide_rows(d):
    n, k = (600, 140) if d < 1000 else (20, 3)
    assert_same_fit(reference.strained("mostly zero", n, d, dtype="f4"), k, max_iter=2)


@pytest.mark.parametrize(("d", "k"), [(2, 2000), (12, 700), (500, 130)])
def test_rows_on_the_borders_between_centres(d, k):
    """All-positive terms give the tensor cores their largest errors."""
    rng = np.random.default_rng(d)
    centres = rng.random((k, d)) * rng.choice([-1, 1], (k, 1)) + rng.choice([-3, 3], (k, 1))
    nearest = kf.KMeans.from_centers(centres).nearest(centres, 2)[0][:, 1]
    ends = rng.integers(k, size=4000)
    shares = 0.5 + rng.choice([-1, 1], (4000, 1)) * 10 ** rng.uniform(-12, -1, (4000, 1))
    X = shares * centres[ends] + (1 - shares) * centres[nearest[ends]]
    labels = [kf.KMeans.from_centers(centres, device=on).predict(X) for on in ("cuda", "cpu")]
    np.testing.assert_equal(*labels)


@pytest.mark.parametrize("shared_bytes", [101_376, 166_912])
@pytest.mark.parametrize("d", [5, 100, 500])
def test_the_kernels_of_other_gpus(shared_bytes, d):
    """Without Hopper's matrix instructions, and with an RTX's or an A100's shared memory."""
    architecture, shared_bytes = GPU.architecture.rstrip("a"), min(shared_bytes, GPU.shared_bytes)
    with mock.patch.multiple(
        GPU, architecture=architecture, shared_bytes=shared_bytes, _kernels={}
    ):
        assert_same_fit(reference.strained("blobs", 1000, d, dtype="f4"), 200, max_iter=2)


@pytest.mark.parametrize(
    "params",
    [
        {"standardize": True},
        {"metric": "cosine", "standardize": True},
        {"metric": "cosine", "center": "mean"},
        {"tol": 1e-2, "max_iter": 50},
        {"tol": "auto", "max_iter": 50},
        {"init": "random", "n_init": 2, "random_state": 0},
        {"init": "k-means++", "random_state": 0},
        {"init": "k-means++", "random_state": 0, "metric": "cosine"},
        {"init": "auto", "random_state": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_options(params, weighted):
    X = reference.blobs(3000, 11, 12, spread=3)
    X[::100] = 0
    assert_same_fit(X, 9, np.arange(3000.0) % 4 if weighted else None, **params)


@pytest.mark.parametrize("dtype", ["f2", "u1", "i8", "?", ">f4", "g"])
def test_dtypes(dtype):
    assert_same_fit(np.abs(np.round(reference.blobs(500, 9, 5) / 3)).astype(dtype), 5)


@pytest.mark.parametrize("view", [np.s_[::-1, ::2], np.s_[5:, 1:]])
@pytest.mark.parametrize("order", ["C", "F"])
def test_layouts(view, order):
    X = np.asarray(reference.blobs(500, 19, 5), order=order)
    assert_same_fit(X[view], 5, given=cupy.asarray(X)[view])
    assert_same_fit(X[view], 5)
    assert_same_fit(X, 5)


def test_chunks_and_rows_that_are_packed_anew():
    X = reference.blobs(3000, 20, 30)
    with mock.patch.object(screen, "MOST_SCRATCH", 20_000):
        assert_same_fit(X, 30)
    assert_same_fit(X, 30, given=cupy.asarray(X), max_memory=200_000)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_streaming(metric):
    X, weights = reference.blobs(6000, 20, 6), np.arange(6000.0) % 3
    model = assert_same_fit(X, 6, weights, metric=metric, max_memory=1_000_000)
    assert model.predict(X).tolist() == model.labels_.tolist()
    best = kf.KMeans(6, metric=metric, random_state=0, device="cpu").fit(X).inertia_
    assert model.set_params(init="auto", random_state=0).fit(X).inertia_ == pytest.approx(best)


def test_a_default_fit_on_samples_and_batches():
    X = np.vstack([reference.blobs(40_000, 7, 8), np.full((5, 7), 300.0)])
    model = kf.KMeans(9, random_state=0, device="cuda").fit(X)
    assert model.inertia_ == pytest.approx(
        kf.KMeans(9, random_state=0, device="cpu").fit(X).inertia_
    )
    assert model.cluster_sizes_.min() == 5


@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_results_stay_where_the_rows_are(library, metric):
    X = reference.blobs(700, 9, 20).astype(np.float32)
    X[3] = 0
    if library == "torch":
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("PyTorch has no GPU")
        rows = torch.tensor(X, device="cuda", requires_grad=True)
    else:
        rows = cupy.asarray(X)
    model = kf.KMeans(20, metric=metric, init=rows[10:30]).fit(
        rows, sample_weight=rows[:, 0] >= -99
    )
    on_cpu = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    pairs = [(model.labels_, on_cpu.predict(X)), (model.predict(rows), on_cpu.predict(rows))]
    pairs += [(model.transform(rows), on_cpu.transform(X))]
    for n in (1, 3):
        pairs += zip(model.nearest(rows, n), on_cpu.nearest(X, n), strict=True)
    for found, expected in pairs:
        assert type(found) is type(rows)
        np.testing.assert_allclose(cupy.asarray(found).get(), expected, rtol=1e-5, atol=1e-7)
    assert model.score(rows) == on_cpu.score(X)
    assert kf.silhouette_score(rows, model.labels_) == kf.silhouette_score(X, on_cpu.predict(X))
    seeds = [kf.kmeans_plusplus(data, 8, random_state=0, metric=metric) for data in (rows, X)]
    np.testing.assert_equal(*seeds)


def test_partial_fit():
    models = [kf.KMeans(6, random_state=0, device=on) for on in ("cuda", "cpu")]
    for batch in np.split(reference.blobs(3000, 9, 6), 10):
        np.testing.assert_equal(*(fitted(model.partial_fit(batch)) for model in models))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_bad_values_are_located(bad, metric):
    X = reference.blobs(500, 9, 3)
    model = kf.KMeans(3, metric=metric).fit(X)
    X[-1, 2] = bad
    for call in (model.fit, model.predict, model.transform, lambda X: kf.kmeans_plusplus(X, 1)):
        with pytest.raises(ValueError, match="row 499, column 2"):
            call(cupy.asarray(X))


def test_trim_is_refused_but_a_trimmed_model_predicts():
    X = reference.strained("heavy tails", 500, 9)
    with pytest.raises(ValueError, match="trim is not supported on the GPU"):
        kf.KMeans(3, trim=0.1).fit(cupy.asarray(X))
    model = kf.KMeans(3, trim=0.1).fit(X)
    assert model.predict(cupy.asarray(X)).get().tolist() == model.labels_.tolist()


def test_threads_share_a_model():
    X = reference.blobs(2000, 9, 30)
    model = kf.KMeans(30, init=X[:30], max_iter=2, device="cuda").fit(X)
    with ThreadPoolExecutor(4) as pool:
        labels = np.concatenate(list(pool.map(model.predict, np.split(X, 20))))
    assert labels.tolist() == model.labels_.tolist()


@pytest.mark.slow
@pytest.mark.parametrize(("n", "d", "k"), [(3_000_000, 3, 64), (400_000, 100, 3000)])
def test_many_rows_within_the_memory_promise(n, d, k):
    X, pool = reference.strained("blobs", n, d, dtype="f4"), cupy.cuda.MemoryPool()
    rows = cupy.asarray(X)
    with cupy.cuda.using_allocator(pool.malloc):
        assert_same_fit(X, k, given=rows)
    assert pool.total_bytes() < n * (2 * d + 48) + 64 * k * d + 64 * 2**20


@pytest.mark.slow
def test_past_two_billion_values():
    X = cupy.zeros((17_000_000, 128), np.uint8)
    X[-1000:] = 1
    model = kf.KMeans(2, random_state=0).fit(X)
    assert (sorted(model.cluster_sizes_), model.inertia_) == ([1000, 16_999_000], 0)


@pytest.mark.slow
def test_drifting_totals():
    model = kf.KMeans(1).fit(cupy.asarray(np.tile(np.float32([-0.5, 0.5]), 20_000_000)[:, None]))
    assert (model.cluster_centers_.item(), model.inertia_) == (0, 1e7)
