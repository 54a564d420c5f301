import os
import subprocess
import sys
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn.exceptions
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kmeans_fast as kf
import reference
from kmeans_fast.sklearn import KMeans

X = reference.blobs(300, 3, 4)

# scikit-learn excuses its own KMeans from these: a random start depends on how rows are listed.
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "the start is random"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks([KMeans(2)], expected_failed_checks=lambda _: EXCUSED)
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


def test_scikit_learns_own_tests(tmp_path):
    modules = (
        "sklearn.cluster.tests.test_k_means",
        "sklearn.metrics.cluster.tests.test_unsupervised",
    )
    options = ["-q", "-p", "upstream", "-p", "no:cacheprovider", "--pyargs"]
    child = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *modules],
        cwd=tmp_path, capture_output=True, text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([os.path.dirname(__file__), *sys.path])},
    )  # fmt: skip
    assert child.returncode == 0, child.stdout[-5000:]
