import inspect
import os
import pickle
import subprocess
import sys
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.cluster
import sklearn.exceptions
import sklearn.metrics
from sklearn.base import clone
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kmeans_fast as kf
import reference
from kmeans_fast.sklearn import KMeans, MiniBatchKMeans, k_means, patch_sklearn, unpatch_sklearn

X = reference.blobs(300, 3, 4)

# scikit-learn excuses its own KMeans from these: a random start depends on how rows are listed.
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "the start is random"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks([KMeans(2), MiniBatchKMeans(2)], expected_failed_checks=lambda _: EXCUSED)
def test_estimator_checks(estimator, check):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        check(estimator)


@pytest.mark.parametrize("estimator", [kf.KMeans, KMeans])
def test_clone_pipeline_and_grid_search(estimator):
    assert clone(estimator(3, tol=0).fit(X)).get_params() == estimator(3, tol=0).get_params()
    pipeline = make_pipeline(StandardScaler(), estimator(random_state=0))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [1, 4]}).fit(X)
    assert search.best_params_ == {"kmeans__n_clusters": 4}
    assert len(set(search.predict(X))) == 4


def test_same_parameters_as_the_base():
    assert KMeans().get_params() == kf.KMeans().get_params() | {
        "algorithm": "lloyd",
        "copy_x": True,
    }


def test_set_output():
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(300) + 7)
    model = KMeans(2, algorithm="elkan", copy_x=False).set_output(transform="pandas")
    for result in (model.fit_transform(frame), model.transform(frame)):
        assert list(result.columns) == ["kmeans0", "kmeans1"]
        assert result.index.equals(frame.index)


def test_sklearn_exceptions_and_warnings():
    with pytest.raises(sklearn.exceptions.NotFittedError):
        KMeans().predict(X)
    for params in [{"algorithm": "full"}, {"n_clusters": 0}, {"copy_x": 2}]:
        with pytest.raises(ValueError, match="parameter of KMeans must be"):
            KMeans(**params).fit(X)
    with pytest.warns(sklearn.exceptions.ConvergenceWarning):
        KMeans(2).fit(np.zeros((3, 1)))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        KMeans(2).fit(pd.DataFrame(X, columns=list("abc"))).predict(X)


@pytest.mark.parametrize("wrap", [pd.DataFrame, pa.table, pa.record_batch, dd.from_pandas])
def test_the_drop_in_checks_the_names_of_any_frame(wrap):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = KMeans(2).fit(wrap(frame))
    assert (np.asarray(model.predict(wrap(frame))) == model.predict(frame)).all()
    with pytest.raises(ValueError, match="must be in the same order as they were in fit"):
        model.predict(wrap(frame[list("bac")]))


def test_a_pipeline_routes_weights():
    weights = np.arange(len(X))
    with sklearn.config_context(enable_metadata_routing=True):
        asking = KMeans(1).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        for model in (kf.KMeans(1), asking):
            pipeline = make_pipeline(model).fit(X, sample_weight=weights)
            np.testing.assert_allclose(model.cluster_centers_[0], np.average(X, 0, weights))
            assert pipeline.score(X) == model.score(X)
            assert pipeline.score(X, sample_weight=weights) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("ours", [KMeans, MiniBatchKMeans, k_means])
def test_scikit_learns_arguments_and_defaults(ours):
    theirs = inspect.signature(getattr(sklearn.cluster, ours.__name__)).parameters
    mine = inspect.signature(ours).parameters
    assert all(mine[name].kind == theirs[name].kind for name in theirs)
    assert {name for name in theirs if mine[name].default != theirs[name].default} <= {
        "init",
        "tol",
    }


def test_mini_batch_is_a_fit_at_low_effort():
    rows = np.random.default_rng(0).normal(size=(3000, 5))
    model = MiniBatchKMeans(20, batch_size=100, random_state=0).fit(rows)
    plain = kf.KMeans(20, effort="low", max_iter=100, random_state=0).fit(rows)
    assert (model.cluster_centers_ == plain.cluster_centers_).all()
    assert model.n_steps_ == 30 * model.n_iter_
    assert model.inertia_ < sklearn.cluster.MiniBatchKMeans(20, random_state=0).fit(rows).inertia_
    assert model.set_params(max_no_improvement=None).fit(rows).stop_reason_ == "converged"
    assert not hasattr(model.set_params(compute_labels=False).fit(rows), "labels_")
    assert not hasattr(model.partial_fit(rows), "labels_")


@pytest.mark.parametrize(
    "name", ["batch_size", "init_size", "max_no_improvement", "compute_labels"]
)
def test_mini_batch_checks_its_own_parameters(name):
    with pytest.raises(ValueError, match=f"'{name}' parameter of MiniBatchKMeans must be"):
        MiniBatchKMeans(**{name: -1}).fit(X)


@pytest.mark.parametrize(
    "wrap", [np.array, scipy.sparse.csr_array, lambda a: pd.DataFrame(a, columns=list("abc"))]
)
def test_small_first_batches_are_held(wrap):
    model, buffer, weights = MiniBatchKMeans(5, random_state=0), np.empty((2, 3)), np.arange(1.0, 7)
    for start in (0, 2, 4):
        with pytest.raises(sklearn.exceptions.NotFittedError):
            model.predict(wrap(X))
        buffer[:] = X[start : start + 2]
        model = pickle.loads(pickle.dumps(model))
        model.partial_fit(wrap(buffer), sample_weight=weights[start : start + 2])
    whole = MiniBatchKMeans(5, random_state=0).partial_fit(wrap(X[:6]), sample_weight=weights)
    assert (model.predict(wrap(X)) == whole.predict(wrap(X))).all()
    assert (model.labels_ == whole.labels_[4:]).all()
    assert model.partial_fit(wrap(X[6:7])).n_steps_ == 2
    assert model.cluster_weights_.sum() == 22


def test_a_bad_batch_is_refused_and_the_held_rows_stay():
    model = MiniBatchKMeans(3).partial_fit(pd.DataFrame(X[:1], columns=list("abc")))
    swapped = pd.DataFrame(X[:1], columns=list("bac"))
    for batch, message in [(X[:1, :2], "2 features"), (X[:1] * np.nan, "NaN"), (swapped, "names")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(batch)
    assert model.partial_fit(X[1:3]).cluster_sizes_.tolist() == [1, 1, 1]


@pytest.fixture
def patched():
    patch_sklearn()
    yield
    unpatch_sklearn()


def test_patching_is_asked_for_and_can_be_undone():
    def owners():
        found = sklearn.cluster.KMeans, sklearn.cluster.k_means, sklearn.metrics.silhouette_score
        return {one.__module__.partition(".")[0] for one in found}

    assert owners() == {"sklearn"}
    saved = pickle.dumps(sklearn.cluster.KMeans(2).fit(X))
    patch_sklearn()
    patch_sklearn()
    assert owners() == {"kmeans_fast"}
    model, original = sklearn.cluster.KMeans(2).fit(X), pickle.loads(saved)
    unpatch_sklearn()
    assert owners() == {"sklearn"}
    assert type(original) is sklearn.cluster.KMeans
    assert (pickle.loads(pickle.dumps(model)).predict(X) == model.labels_).all()


@pytest.mark.parametrize(
    "user",
    [
        GaussianMixture(4),
        GaussianMixture(4, init_params="k-means++"),
        sklearn.cluster.SpectralClustering(4, gamma=1e-3),
        KBinsDiscretizer(3, strategy="kmeans"),
    ],
    ids=repr,
)
def test_the_patch_reaches_inside_other_estimators(patched, user):
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_globals.get("__name__", "")))
    try:
        clone(user).fit(X)
    finally:
        sys.setprofile(None)
    assert any(name.startswith("kmeans_fast._fit") for name in files)
    assert "sklearn.cluster._kmeans" not in files


@pytest.mark.parametrize(
    ("wrap", "options"),
    [
        (np.array, {"metric": "l1", "n_jobs": -2}),
        (np.array, {"metric": "minkowski", "p": 3}),
        (np.array, {"metric": "minkowski", "w": [1, 9]}),
        (np.array, {"metric": "chebyshev"}),
        (np.array, {"metric": "haversine"}),
        (np.array, {"metric": lambda a, b: abs(a[0] - b[0])}),
        (scipy.sparse.csr_array, {"metric": "manhattan"}),
    ],
)
def test_patched_silhouettes_take_every_metric(request, wrap, options):
    def results():
        rows, labels = wrap(X[:40, :2] / 30), np.arange(40) % 3
        score = sklearn.metrics.silhouette_score(
            rows, labels, sample_size=30, random_state=0, **options
        )
        return [score, *sklearn.metrics.silhouette_samples(rows, labels, **options)]

    expected = results()
    request.getfixturevalue("patched")
    np.testing.assert_allclose(results(), expected, atol=1e-12)


@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_a_pipeline_converts_with_skl2onnx(estimator):
    import onnxruntime
    import skl2onnx

    pipeline = make_pipeline(StandardScaler(), estimator(4, random_state=0)).fit(X)
    graph = skl2onnx.to_onnx(pipeline, X[:1]).SerializeToString()
    labels, distances = onnxruntime.InferenceSession(graph).run(None, {"X": X})
    assert (labels == pipeline.predict(X)).all()
    np.testing.assert_allclose(distances, pipeline.transform(X), atol=1e-6)


@pytest.mark.parametrize(
    "params",
    [{"metric": "cosine"}, {"standardize": True}, {"trim": 0.1}, {"size_max": 100}],
    ids=str,
)
def test_skl2onnx_refuses_what_it_would_get_wrong(params):
    import skl2onnx

    with pytest.raises(ValueError, match=r"use its to_onnx\(\)"):
        skl2onnx.to_onnx(KMeans(3, random_state=0, **params).fit(X), X[:1])


@pytest.mark.slow
def test_other_libraries_work_unedited(run_python):
    code = """
        from kmeans_fast.sklearn import patch_sklearn
        patch_sklearn()
        import shap
        from imblearn.under_sampling import ClusterCentroids
        X, y = np.random.default_rng(0).random((500, 4)), np.arange(500) < 50
        sampler, summary = ClusterCentroids(random_state=0), shap.kmeans(X, 7)
        print(np.bincount(sampler.fit_resample(X, y)[1]), sampler.estimator_.stop_reason_ > "")
        print(summary.data.shape, shap.utils._legacy.KMeans.__module__.split(".")[0])
    """
    assert run_python(code).splitlines() == ["[50 50] True", "(7, 4) kmeans_fast"]


@pytest.mark.parametrize(
    "modules",
    [
        ["cluster.tests.test_k_means", "metrics.cluster.tests.test_unsupervised"],
        pytest.param(
            [
                "cluster.tests.test_spectral",
                "mixture.tests.test_gaussian_mixture",
                "preprocessing.tests.test_discretization",
            ],
            marks=pytest.mark.slow,
        ),
    ],
    ids=["the drop-ins", "their users"],
)
def test_scikit_learns_own_tests(tmp_path, modules):
    modules = [f"sklearn.{name}" for name in modules]
    options = ["-q", "-p", "upstream", "-p", "no:cacheprovider", "--pyargs"]
    child = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *modules],
        cwd=tmp_path, capture_output=True, text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([os.path.dirname(__file__), *sys.path])},
    )  # fmt: skip
    assert child.returncode == 0, child.stdout[-5000:]
