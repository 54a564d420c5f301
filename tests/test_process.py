"""Being a good guest: threads, signals, fork, memory and imports."""

import os
import platform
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
from kmeans_fast import _kernels
from kmeans_fast._core import machine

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
    with forcing.threads_on_small_jobs():
        for threads in (1, 2, 3, 8, 400):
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


def test_the_environment_sets_the_threads(run_python):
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


@pytest.mark.posix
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
    start = time.thread_time()
    with pytest.raises(KeyboardInterrupt), forcing.ctrl_c_after(0.7):
        (model.predict if phase == "predict" else model.fit)(X)
    assert time.thread_time() - start < 0.7 + 1  # CPU time, so a busy machine cannot fail this.
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
    assert model.set_params(n_clusters=2, init="auto").fit([[0], [1]]).inertia_ == 0


def working_megabytes(run_python, X, call):
    code = f"""
        import pathlib, re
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


CALLS = {
    "wide": "kf.KMeans(2, init='k-means++', max_iter=2, n_threads=2).fit(X)",
    "silhouette": "kf.silhouette_score(X, X[:, 0] < 0.5, metric='manhattan', n_threads=2)",
    "trim": "kf.KMeans(8, init='k-means++', trim=0.7, max_iter=1, n_threads=2).fit(X, None, w)",
}


@measures_memory
@pytest.mark.parametrize(
    ("n", "d", "name"),
    [
        (300, 90_000, "wide"),
        (1_000_000, 2, "silhouette"),
        (2_000_000, 2, "trim"),
        pytest.param(700, 100_000, "wide", marks=pytest.mark.slow),
        pytest.param(3_000_000, 2, "silhouette", marks=pytest.mark.slow),
        pytest.param(15_000_000, 2, "trim", marks=pytest.mark.slow),
    ],
)
def test_the_promise_holds_for_wide_rows_silhouettes_and_trimming(run_python, n, d, name):
    X = f"rng.random(({n}, {d}), np.float32); w = X[:, 0].astype(float)"
    assert working_megabytes(run_python, X, CALLS[name]) < (2 * n * d + 48 * n) / 2**20 + 64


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


@pytest.mark.slow
@pytest.mark.posix
def test_ctrl_c_never_waits_for_a_weighted_cut():
    rng, times = np.random.default_rng(0), []
    X, weights = rng.random((25_000_000, 2), np.float32), rng.random(25_000_000)
    previous = signal.signal(signal.SIGALRM, lambda *_: times.append(time.thread_time()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        kf.KMeans(8, init=X[:8], trim=0.5, max_iter=1).fit(X, None, weights)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert np.diff(times).max() < 1


def without_openmp_settings():
    return {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}


@needs_openmp
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "cores"}], ids=str)
def test_binding_threads_to_cores_keeps_them_all(run_python, binding):
    code, plain = "print(kf.info()['threads'])", without_openmp_settings()
    assert run_python(code, plain | binding) == run_python(code, plain)


@needs_openmp
@measures_memory
@pytest.mark.parametrize(
    "settings", [{}, {"OMP_STACKSIZE": "1G"}, {"OMP_NUM_THREADS": "1000000"}], ids=str
)
def test_a_fit_runs_on_the_threads_that_can_be_had(run_python, settings):
    code = """
        import os, resource
        X = np.random.default_rng(0).random((5000, 8))
        fit = lambda limit: kf.KMeans(9, init=X[:9], max_iter=2, n_threads=limit).fit(X).inertia_
        expected, kf._core.machine.WORK_PER_THREAD = fit(1), 2000
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20,) * 2)
        print(fit(10**6) == fit(None) == expected, kf.info()["threads"] <= 1024)
    """
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | settings
    assert run_python(code, env) == "True True"


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/slice/job/step",
            {
                "slice/memory.max": "5000",
                "slice/job/memory.max": "7000",
                "slice/job/step/memory.max": "max",
                "slice/cpu.max": "250000 100000",
                "slice/job/cpu.max": "max 100000",
                "other/memory.max": "10",
            },
        ),
        (
            "4:memory:/slurm/job\n2:cpu,cpuacct:/slurm/job\n1:name=systemd:/other\n0::/",
            {
                "memory/memory.limit_in_bytes": "9223372036854771712",
                "memory/slurm/job/memory.limit_in_bytes": "5000",
                "memory/other/memory.limit_in_bytes": "10",
                "cpu/slurm/cpu.cfs_quota_us": "150000",
                "cpu/slurm/cpu.cfs_period_us": "50000",
                "cpu/slurm/job/cpu.cfs_quota_us": "-1",
                "cpu/slurm/job/cpu.cfs_period_us": "100000",
            },
        ),
        ("0::/not/mounted/here", {"memory.max": "5000", "cpu.max": "3 1"}),
    ],
    ids=["version 2", "version 1", "container"],
)
def test_limits_of_nested_cgroups(monkeypatch, tmp_path, own, files):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUP_FOLDER", tmp_path)
    monkeypatch.setattr(_kernels, "openmp_cpus", lambda: 64)
    assert (machine.memory_limit.__wrapped__(), machine._cpu_quota.__wrapped__()) == (5000, 3)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's layout of fenv_t")
def test_the_callers_flush_to_zero_changes_nothing_and_stays_set(run_python):
    """The threads start while the mode is set, so they inherit it."""
    code = """
        import ctypes, platform
        libm, env = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        word, bits = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}[platform.machine()]
        kf._core.machine.WORK_PER_THREAD = 1
        normal = np.random.default_rng(0).normal(size=(4000, 20))
        inputs = (1e-36 + 3e-38 * normal).astype(np.float32), 1e-300 * (10 + normal[:, :2])

        def results(limit):
            models = [kf.KMeans(9, init=X[:9], max_iter=4, n_threads=limit).fit(X) for X in inputs]
            return [(m.labels_.tobytes(), m.cluster_centers_.tobytes()) for m in models]

        expected, tiny = results(1), np.float32(2e-38)
        libm.fegetenv(env)
        env[word] |= bits
        libm.fesetenv(env)
        print(results(1) == expected, results(3) == expected, not any((tiny / 4).tobytes()))
    """
    assert run_python(code) == "True True True"
