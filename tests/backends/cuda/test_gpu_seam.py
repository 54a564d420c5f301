"""Runs the GPU's rows, partitions and shards without a GPU, over stand-ins for their kernels."""

import importlib.util
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import kmeans_fast as kf
from kmeans_fast import _kernels

PACKAGE = "kmeans_fast._backends.cuda"


class Array:
    """Like CuPy's array, this becomes a NumPy array only through `get`."""

    __module__, __array_ufunc__, device = "cupy", None, SimpleNamespace(id=0)

    def __init__(self, host):
        self.host = host

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getattr__(self, name):
        if name in ("max", "sum", "reshape"):
            return lambda *args, **kwargs: Array(getattr(self.host, name)(*args, **kwargs))
        if name in ("shape", "ndim", "dtype", "size", "nbytes"):
            return getattr(self.host, name)
        raise AttributeError(name)

    def __len__(self):
        return len(self.host)

    def __getitem__(self, key):
        return Array(self.host[key.host if isinstance(key, Array) else key])

    def __eq__(self, value):
        return Array(self.host == value)

    def __ge__(self, value):
        return Array(self.host >= value)

    def get(self, out=None):
        out = np.empty(self.shape, self.dtype) if out is None else out
        out[...] = self.host
        return out


class Gpu:
    device = nullcontext()

    def free_bytes(self):
        return 2**34

    def empty(self, shape, dtype=np.float64):
        return Array(np.empty(shape, dtype))

    def filled(self, shape, byte, dtype=np.float64):
        return Array(np.full(shape, -1 if byte else 0, dtype))

    def upload(self, array):
        return array if isinstance(array, Array) else Array(np.array(array))


class Matrix:
    def __init__(self, gpu, array, weights, unit, adjustment):
        self.n, self.d = array.shape
        self.weights = None if weights is None else weights.host
        self.cpu = cpu = _kernels.Matrix(array.host, self.weights, 2, 1, unit, adjustment)
        self.range, self.extents, self.moments = cpu.range, cpu.extents, cpu.moments
        self.rank_nearest = cpu.rank_nearest
        shift = 0 if adjustment is None else adjustment[1, : self.d]
        self.units = Array((array.host != shift).any(axis=1, keepdims=True)) if unit else None

    def finish(self):
        pass

    def costs(self, centres, labels):
        return self.cpu.costs(centres.values, labels.host)

    def transform(self, centres, dtype):
        return self.cpu.transform(centres.values, dtype)

    def pairs(self, centres, dtype, cosine):
        norms = self.transform(centres, dtype)
        return Array(np.where(self.units.host, norms * norms / 2, 1) if cosine else norms)

    def on_rows(self, name, items, first, count, centres, labels, kind, out):
        assert name == "measure_rows"
        norms = self.cpu.distances(centres, labels.host)
        weights = 1 if self.weights is None else self.weights
        figures = (norms, norms * (weights > 0), norms * norms * weights)[kind]
        out.host[:count] = figures[first : first + count]


class Centres:
    def __init__(self, matrix, k):
        self.matrix = matrix

    def load(self, centres, before=None):
        self.given = np.array(centres)
        self.values = _kernels.Centres(self.matrix.cpu, (before or self).given)
        self.values.update(self.given)
        self.shifts = self.values.shifts()
        return self


class Ledger:
    buckets = None

    def __init__(self, summand, k, binning, labels):
        self.cpu = _kernels.Ledger(summand.cpu, k, binning)
        self.totals, self.labels = Array(self.cpu.totals), labels

    def follow(self, first, count, found, scratch):
        self.labels.host[:] = found.host
        self.cpu.follow(found.host)

    def find_means(self, now, to, dtype):
        self.weights, means = self.cpu.weights(), now.given.astype(dtype)
        self.cpu.means(means)
        to.load(means, now)
        return means


class Labeller:
    def __init__(self, screen, k, random_ties):
        self.matrix, self.k, self.random_ties = screen.matrix, k, random_ties
        self.chunk_rows = self.matrix.n

    def pack(self, centres):
        self.packed = centres

    def chunks(self):
        return [(0, self.chunk_rows)]

    def label(self, centres, first, count, found, scratch, buckets):
        assert centres is self.packed
        ledger = _kernels.Ledger(self.matrix.cpu, self.k, None)
        self.matrix.cpu.assign_plainly(centres.values, ledger, self.random_ties)
        found.host[:] = ledger.labels


def seeder(matrix, heaviest):
    cpu = _kernels.Seeder(_kernels.Screen(matrix.cpu, "float32", 0), K)
    return SimpleNamespace(
        draw=cpu.draw,
        best_trial=lambda trials: cpu.best_trial(trials.values),
        add_seed=lambda trials, trial: cpu.add_seed(trials.values, trial),
    )


STAND_INS = {
    "gpu": SimpleNamespace(Gpu=Gpu, gpu_numbered=lambda ordinal: Gpu()),
    "matrix": SimpleNamespace(Matrix=Matrix, Centres=Centres),
    "ledger": SimpleNamespace(Ledger=Ledger, NO_BUCKETS=None),
    "seeder": SimpleNamespace(Seeder=seeder),
    "screen": SimpleNamespace(
        Screen=lambda matrix, budget, repeated: SimpleNamespace(matrix=matrix),
        Labeller=Labeller,
        MOST_SCRATCH=2**20,
        SCRATCH_BYTES=36,
    ),
}


@pytest.fixture(autouse=True)
def _without_a_gpu(monkeypatch):
    """Loads private copies of the real modules, so that no other test meets the stand-ins."""
    cupy = SimpleNamespace(ndarray=Array, flatnonzero=lambda a: Array(np.flatnonzero(a.host)))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    for name, module in STAND_INS.items():
        monkeypatch.setitem(sys.modules, f"{PACKAGE}.{name}", module)
    for name in ("partition", "rows", "shards", "source"):
        spec = importlib.util.find_spec(f"{PACKAGE}.{name}")
        monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)


def blobs(n, d=5, k=6):
    """The first row is zero, so the cosine gives it no direction."""
    rng = np.random.default_rng(n)
    rows = rng.normal(size=(n, d)) + 2 * rng.normal(size=(k, d))[rng.integers(k, size=n)]
    rows[0] = 0
    return rows


K, X = 6, blobs(2000)
WEIGHTS = np.random.default_rng(0).integers(4, size=len(X)) / 2
PLACES = {
    "device": (Array, {}),
    "host": (np.asarray, {"device": "cuda"}),
    "streamed": (np.asarray, {"device": "cuda", "max_memory": 200_000}),
}
METRICS = [
    {},
    {"standardize": True},
    {"metric": "cosine"},
    {"metric": "cosine", "center": "mean"},
    {"metric": "cosine", "standardize": True},
]


def on_host(value):
    return value.get() if isinstance(value, Array) else value


def assert_same(found, expected):
    """Only the inertia may differ, because shards round their costs apart."""
    assert found.inertia_ == pytest.approx(expected.inertia_, rel=1e-14)
    for name in {name for name in vars(expected) if name.endswith("_")} - {"inertia_"}:
        np.testing.assert_equal(on_host(getattr(found, name)), getattr(expected, name), name)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("params", METRICS, ids=str)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
def test_every_method_gives_the_cpus_results(place, params, weights, tmp_path):
    move, where = PLACES[place]
    # The repeated centre starts empty, so it is reseeded.
    params = params | {"init": X[[1, 1, 2, 3, 4, 5]], "tol": 1e-4, "checkpoint": tmp_path / "fit"}
    cpu = kf.KMeans(K, device="cpu", **params).fit(X, None, weights)
    gpu = kf.KMeans(K, **where, **params).fit(move(X), None, weights)
    assert_same(gpu, cpu)
    assert type(gpu.labels_) is type(gpu.predict(move(X))) is type(move(X))
    for method in ("predict", "transform"):
        np.testing.assert_equal(on_host(getattr(gpu, method)(move(X))), getattr(cpu, method)(X))
    for count in (1, 3):
        found = tuple(map(on_host, gpu.nearest(move(X), count)))
        np.testing.assert_equal(found, cpu.nearest(X, count))
    assert gpu.score(move(X), None, weights) == pytest.approx(cpu.score(X, None, weights))
    if place != "streamed":
        for batch in (X + 9, X):  # The first is surprising enough to move some centres.
            gpu.partial_fit(move(batch), None, weights)
            assert_same(gpu, cpu.partial_fit(batch, None, weights))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
@pytest.mark.parametrize(("params", "weights"), [({}, None), (METRICS[4], WEIGHTS)], ids=["", "w"])
def test_named_starts(place, init, params, weights):
    move, where = PLACES[place]
    params = params | {"init": init, "n_init": 2, "random_state": 0}
    cpu = kf.KMeans(K, device="cpu", **params).fit(X, None, weights)
    gpu = kf.KMeans(K, **where, **params).fit(move(X), None, weights)
    if place == "streamed":  # It starts from a sample.
        assert gpu.inertia_ < 1.5 * cpu.inertia_
    else:
        assert_same(gpu, cpu)


@pytest.mark.parametrize("values", [600, 50_000], ids=["thin sample", "summary"])
@pytest.mark.parametrize("params", METRICS[:3], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_default_start_on_rows_too_many_to_search(values, params, weighted, monkeypatch):
    monkeypatch.setattr("kmeans_fast._fit.start.auto.MOST_VALUES", values)
    monkeypatch.setattr("kmeans_fast._fit.small.MOST_ROWS", 0)
    rows, weights = blobs(10_000), np.tile(WEIGHTS, 5) if weighted else None
    params = params | {"random_state": 0}
    cpu = kf.KMeans(K, device="cpu", **params).fit(rows, None, weights)
    assert_same(kf.KMeans(K, **params).fit(Array(rows), None, weights), cpu)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_kmeans_plusplus(metric):
    params = {"sample_weight": WEIGHTS, "metric": metric, "random_state": 0}
    found = kf.kmeans_plusplus(Array(X), K, **params)
    np.testing.assert_equal(found, kf.kmeans_plusplus(X, K, **params))


@pytest.mark.parametrize("place", PLACES)
def test_errors(place):
    (move, where), rows = PLACES[place], X.copy()
    rows[1500, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 1500, column 2"):
        kf.KMeans(K, **where).fit(move(rows))
    with pytest.raises(ValueError, match="trim is not supported on the GPU"):
        kf.KMeans(K, trim=0.1, **where).fit(move(X))
