"""Being a good guest: threads, signals, fork, memory and imports."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import forcing
import kmeans_fast as kf
import reference

needs_openmp = pytest.mark.skipif(not kf.info()["openmp"], reason="built without OpenMP")
measures_memory = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs Linux's own memory accounting",
)


@pytest.mark.parametrize(
    ("n", "d"), [(30_000, 2), (20_000, 12), pytest.param(500_000, 8, marks=pytest.mark.slow)]
)
def test_same_bits_on_any_number_of_threads(n, d):
    X, weights = reference.blobs(n, d, 9, spread=3), np.random.default_rng(0).random(n)
    results = set()
    for threads in (1, 2, 3, 8, 400):
        with forcing.threads_on_small_jobs():
            model = kf.KMeans(20, random_state=0, n_threads=threads, max_iter=20).fit(
                X, None, weights
            )
        results.add((model.cluster_centers_.tobytes(), model.labels_.tobytes(), model.inertia_))
    assert len(results) == 1


def test_threads_may_share_a_model():
    X = reference.blobs(40_000, 20, 30)
    model = kf.KMeans(30, random_state=0).fit(X)
    with ThreadPoolExecutor(4) as pool:
        assert all((labels == model.labels_).all() for labels in pool.map(model.predict, [X] * 12))


@needs_openmp
def test_thread_limits_are_followed_and_left_alone(run_python):
    before = threadpoolctl.threadpool_info()
    with threadpoolctl.threadpool_limits(1):
        assert kf.info()["threads"] == 1
    kf.KMeans(30, n_threads=3).fit(reference.blobs(40_000, 20, 30))
    assert threadpoolctl.threadpool_info() == before
    assert run_python("print(kf.info()['threads'])", os.environ | {"OMP_NUM_THREADS": "5"}) == "5"


def test_forcing_an_instruction_set(run_python):
    code = "print(kf.info()['instruction_set'])"
    assert run_python(code, os.environ | {"KMEANS_FAST_ISA": "baseline"}) == "baseline"
    with pytest.raises(AssertionError, match="KMEANS_FAST_ISA is 'mmx'"):
        run_python(code, os.environ | {"KMEANS_FAST_ISA": "mmx"})


def test_a_small_fit_imports_nothing_optional(run_python):
    code = """
        import sys
        kf.KMeans(2).fit(np.eye(3))
        print({"sklearn", "scipy", "pandas", "joblib", "tqdm", "matplotlib"} & set(sys.modules))
    """
    assert run_python(code) == "set()"


@pytest.mark.parametrize("before", ["", "import sklearn.cluster as c; c.KMeans(9).fit(X)"])
def test_fork(run_python, before):
    code = f"""
        import os, signal
        X = np.random.default_rng(0).random((50_000, 8))
        {before}
        fit = lambda: kf.KMeans(20, random_state=0, n_threads=2, max_iter=5).fit(X).inertia_
        expected = fit()
        if os.fork() == 0:
            signal.alarm(100)
            os._exit(0 if fit() == expected else 1)
        print(os.wait()[1], fit() == expected)
    """
    assert run_python(code) == "0 True"


@pytest.mark.parametrize("phase", ["seeding", "iterating", "predict"])
def test_ctrl_c_stops_any_phase_and_changes_nothing(phase):
    """Left alone, each call would run for minutes. Only a handler run from inside can end it."""
    base = np.random.default_rng(0).random(4_000_000, np.float32)
    X = np.lib.stride_tricks.sliding_window_view(base, 256)[
        : 4_000_000 if phase == "predict" else 200_000
    ]
    model = kf.KMeans.from_centers(X[:50_000])
    model.set_params(init="k-means++" if phase == "seeding" else X[:50_000])
    before = dict(vars(model))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.7)
    start = time.thread_time()
    with pytest.raises(KeyboardInterrupt):
        (model.predict if phase == "predict" else model.fit)(X)
    signal.signal(signal.SIGALRM, previous)
    assert time.thread_time() - start < 0.7 + 1  # CPU time, so a busy machine cannot fail this.
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
    assert model.set_params(n_clusters=2, init="auto").fit([[0], [1]]).inertia_ == 0


def working_megabytes(run_python, X, call):
    code = f"""
        import joblib, pathlib, re
        peak = lambda: int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
        rng = np.random.default_rng(0)
        X = {X}
        pathlib.Path("/proc/self/clear_refs").write_text("5")
        before = peak()
        {call}
        print((peak() - before) / 1024)
    """
    return float(run_python(code))


@measures_memory
def test_large_k_needs_little_memory(run_python):
    call = "kf.KMeans(5000, max_iter=5, n_threads=2).fit(X).predict(X)"
    assert working_megabytes(run_python, "rng.random((200_000, 2))", call) < 75


@measures_memory
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [
        (400_000, 96, 40, "uint8"),
        pytest.param(20_000_000, 4, 30, "float32", marks=pytest.mark.slow),
        pytest.param(10_000_000, 12, 200, "float32", marks=pytest.mark.slow),
        pytest.param(500_000, 200, 500, "float32", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("init", ["auto", "k-means++"])
def test_working_memory_is_as_promised(run_python, n, d, k, dtype, init):
    X = f"np.asfortranarray(rng.integers(0, 256, ({n}, {d}), np.uint8), '{dtype}')"
    call = f"kf.KMeans({k}, init='{init}', max_iter=3, n_init=2, n_threads=2).fit(X, None, X[:, 0])"
    assert working_megabytes(run_python, X, call) < (2 * n * d + 48 * n) / 2**20 + 64


@measures_memory
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_a_cap_holds(run_python, metric):
    X = "rng.integers(0, 256, (2_000_000, 8), np.uint8)"
    fit = f"kf.KMeans(20, metric='{metric}', max_iter=3, max_memory='24MB', n_threads=2).fit(X)"
    spilled = (8 + 12) * 2e6 * (metric == "manhattan")  # Mapped files count as resident.
    assert working_megabytes(run_python, X, fit) < (24e6 + 4 * 2e6 + spilled) / 2**20 + 4


@measures_memory
def test_failed_allocation_is_a_memory_error(run_python):
    code = """
        import resource
        X = np.broadcast_to(np.float32(1), (20_000_000, 16))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 300 * 2**20,) * 2)
        try:
            kf.KMeans(8, init="k-means++", n_threads=1).fit(X)
        except MemoryError as error:
            print(error)
    """
    assert "could not allocate" in run_python(code)
