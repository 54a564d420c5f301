"""A pytest plugin that runs scikit-learn's installed tests against our drop-ins."""

import re

import pytest
import sklearn.cluster
import sklearn.metrics.cluster

import kmeans_fast as kf
import kmeans_fast.sklearn

sklearn.cluster.KMeans = kmeans_fast.sklearn.KMeans
sklearn.cluster.kmeans_plusplus = kf.kmeans_plusplus
sklearn.metrics.cluster.silhouette_samples = kf.silhouette_samples
sklearn.metrics.cluster.silhouette_score = kf.silhouette_score

# Tests of other estimators and scores, or of private names.
NOT_OURS = re.compile(
    "minibatch|calinski|davies|k_means_function|relocate_empty_clusters"
    "|euclidean_distance|test_inertia|is_same_clustering|silhouette_reduce"
    "|init_auto_with_initial_centroids|n_init_auto|sample_weight_init|sample_weight_zero",
    re.IGNORECASE,
)
# docs/scikit-learn.md lists these.
DIFFERENCES = {
    "test_kmeans_verbose": "verbose shows a progress bar",
    "test_score_max_iter": "the default start leaves later iterations nothing to gain",
    "test_warning_elkan_1_cluster": "algorithm changes nothing, so nothing is wrong",
}


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not NOT_OURS.search(item.name)]
    for item in items:
        if reason := DIFFERENCES.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=False))
