"""The search ends where no single row can move to lower the objective."""

import numpy as np
import pytest
import scipy.sparse

import forcing
import kmeans_fast as kf
import reference
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.metrics import metric_named
from kmeans_fast._core.seam import Options


def objective(X, weights, labels, cosine):
    total = 0
    for cluster in np.unique(labels[weights > 0]):
        x, w = X[labels == cluster], weights[labels == cluster]
        if cosine:
            total += w.sum() - np.linalg.norm(w @ (x / np.linalg.norm(x, axis=1)[:, None]))
        else:
            total += w @ np.square(x - w @ x / w.sum()).sum(axis=1)
    return total


def searched(X, weights, metric, work, k=5):
    rows = Rows(X, weights, k, Options(metric_named(metric, None))).prepared()
    return rows.matrix.search(k, work, True, 1, 0)[0]


def very_sparse(X):
    """Each row also gets a small value in a column of its own, so the search keeps it sparse."""
    return scipy.sparse.hstack([scipy.sparse.csr_array(X), 1e-9 * scipy.sparse.eye(len(X))], "csr")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array, very_sparse]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_no_move_helps(isa, metric, form, weighted):
    X, weights = reference.blobs(60, 4, 9), (np.arange(60.0) + 1) % 7 if weighted else np.ones(60)
    X[::2, 1] = 0
    labels = searched(form(X), weights if weighted else None, metric, 10**7)
    assert ((labels < 0) == (weights == 0)).all()
    cost = objective(X, weights, labels, metric == "cosine")
    for row, cluster in np.ndindex(60, 5):
        moved = np.where(np.arange(60) == row, cluster, labels)
        assert objective(X, weights, moved, metric == "cosine") > cost * (1 - 1e-6)


@pytest.mark.parametrize("far", [0, 1e9, 1e30, 1e140])
def test_every_cluster_is_found_beside_an_outlier(isa, far):
    means = 6.0 * np.array(list(np.ndindex(5, 5)))
    X = means.repeat(40, axis=0) + np.random.default_rng(0).normal(size=(1000, 2))
    X = np.vstack([X, [[far, -far]]]) if far else X
    for seed in range(10):
        centres = kf.KMeans(25 + bool(far), random_state=seed).fit(X).cluster_centers_
        assert reference.distances(means, centres).min(axis=1).max() < 1


@pytest.mark.parametrize(
    ("form", "d", "k", "metric"),
    [
        (np.asarray, 2, 40, "euclidean"),
        (np.asarray, 21, 19, "cosine"),
        (very_sparse, 5, 19, "euclidean"),
    ],
)
def test_instruction_sets_and_threads_search_alike(form, d, k, metric):
    X, found = form(reference.strained("plain", 3333, d)), set()
    for name in forcing.INSTRUCTION_SETS:
        with forcing.instruction_set(name):
            found.add(searched(X, None, metric, 10**7, k).tobytes())
    with forcing.threads_on_small_jobs():
        found.add(searched(X, None, metric, 10**7, k).tobytes())
    assert len(found) == 1


@pytest.mark.parametrize("case", ["sparse offset", "cosine offset", "tiny", "one heavy row"])
def test_offsets_and_extreme_values_hide_no_cluster(case):
    X, weights = reference.blobs(300, 3, 10, spread=0.3), np.ones(300)
    rows, metric = X, "cosine" if case == "cosine offset" else "euclidean"
    if case == "sparse offset":
        rows = scipy.sparse.csr_array(X + 1e9)
    elif case == "cosine offset":
        rows = np.column_stack([X, np.full(300, 1e9)])
    elif case == "tiny":
        rows = X * 1e-150
    else:
        weights[0] = 1e20
    expected = sorted(kf.KMeans(10, random_state=0).fit(X).cluster_sizes_)
    for seed in range(12):
        model = kf.KMeans(10, metric=metric, random_state=seed).fit(rows, sample_weight=weights)
        assert sorted(model.cluster_sizes_) == expected


def test_clusters_too_fine_for_floats_are_still_found(isa):
    """The search begins on a sheet of floats, and must give that up once the far groups part."""
    fine = reference.blobs(120, 2, 3, spread=0.01)
    X = np.vstack([fine, fine + 1e9])
    expected = 2 * kf.KMeans(3, random_state=0).fit(fine).inertia_
    assert kf.KMeans(6, random_state=0).fit(X).inertia_ == pytest.approx(expected, rel=1e-3)
