"""What can be checked of the GPU back end without a GPU."""

import importlib.util

import numpy as np
import pytest
import scipy.sparse

import kmeans_fast as kf

X = np.arange(20.0).reshape(10, 2)


@pytest.mark.parametrize(
    ("architecture", "dtype", "d", "changed"),
    [("sm_90a", "f4", 100, False), ("sm_80", "f2", 3, True), ("sm_120", "u1", 9, False)],
)
def test_kernels_compile_without_warnings(architecture, dtype, d, changed):
    pytest.importorskip("cuda.bindings")
    from kmeans_fast._backends.cuda import compiler

    variant = compiler.variant_for(np.dtype(dtype), d, changed)
    code, warnings = compiler.compile_kernels(variant, architecture)
    assert (code[:4], warnings.strip()) == (b"\x7fELF", "")


def test_asking_for_a_gpu_that_is_not_there():
    error = RuntimeError if importlib.util.find_spec("cupy") else ImportError
    with pytest.raises(error, match="NVIDIA"):
        kf.KMeans(2, device="cuda:99").fit(X)


@pytest.mark.parametrize("device", ["gpu", "cuda:", None, 0])
def test_unknown_devices(device):
    with pytest.raises(ValueError, match="'device' parameter"):
        kf.KMeans(2, device=device).fit(X)


def test_what_the_gpu_does_not_do_is_refused_by_name():
    with pytest.raises(ValueError, match="metric='manhattan' is not supported on the GPU"):
        kf.KMeans(2, metric="manhattan", device="cuda").fit(X)
    with pytest.raises(ValueError, match="Sparse X is not supported on the GPU"):
        kf.KMeans(2, device="cuda").fit(scipy.sparse.csr_array(X))
    with pytest.raises(ValueError, match="choose_k is not supported on the GPU"):
        kf.choose_k(X, device="cuda")


def test_a_saved_model_is_tied_to_no_device(tmp_path):
    kf.KMeans.from_centers(X[:2], device="cuda").save(tmp_path / "model.npz")
    assert kf.load(tmp_path / "model.npz").predict(X[:2]).tolist() == [0, 1]
