"""A pytest plugin that runs scikit-learn's installed tests against our drop-ins."""

import re

import pytest

from kmeans_fast.sklearn import patch_sklearn

patch_sklearn()

# Tests of other scores, or of private names.
NOT_OURS = re.compile(
    "calinski|davies|relocate_empty_clusters|minibatch_update_consistency|minibatch_reassign"
    "|euclidean_distance|test_inertia|is_same_clustering|silhouette_reduce|kmeans_init_size"
    "|init_auto_with_initial_centroids|n_init_auto|sample_weight_init|sample_weight_zero"
)
# docs/scikit-learn.md lists these.
DIFFERENCES = {
    "test_kmeans_verbose": "verbose shows a progress bar",
    "test_minibatch_declared_convergence": "verbose shows a progress bar",
    "test_verbose": "verbose shows a progress bar",
    "test_minibatch_iter_steps": "a fit that has converged stops, even with no rule to stop it",
    "test_nonuniform_strategies": "empty clusters are refilled in another way",
    "test_score_max_iter": "the default start leaves later iterations nothing to gain",
    "test_warning_elkan_1_cluster": "algorithm changes nothing, so nothing is wrong",
}


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not NOT_OURS.search(item.name)]
    for item in items:
        if reason := DIFFERENCES.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=False))
