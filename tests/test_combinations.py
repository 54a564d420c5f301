"""Every combination of features keeps the promises, or is refused by name as docs/api.md says."""

import itertools

import numpy as np
import pytest
import scipy.sparse

import kmeans_fast as kf
import reference

X = np.round(reference.blobs(2400, 5, 4, spread=3).clip(0), 3)
METRICS = [
    {"metric": "euclidean"},
    {"metric": "manhattan"},
    {"metric": "minkowski", "p": 3},
    {"metric": "cosine"},
    {"metric": "cosine", "center": "mean"},
]


def refusal(params, sparse):
    if sparse and params["max_memory"] == "100KB":
        return "Sparse X needs max_memory of at least"
    if sparse and params["metric"] in ("manhattan", "minkowski"):
        return f"metric='{params['metric']}' needs dense X"
    if sparse and params["metric"] == "cosine" and params["standardize"]:
        return "standardize=True with metric='cosine' needs dense X"
    if params["trim"] and params["max_memory"] == "100KB":
        return "trim is not supported with rows beyond max_memory"
    return None


@pytest.mark.parametrize("cap", [None, "1MB", "100KB"])
@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_combinations(metric, sparse, cap, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    data = scipy.sparse.csr_array(X) if sparse else X
    for weights, trim, standardize, init in itertools.product(
        [None, np.arange(len(X)) % 3],
        [0, 0.05],
        [False, True],
        ["auto", "k-means++", "random", X[:4] + 0.1],
    ):
        params = metric | {"trim": trim, "standardize": standardize, "max_memory": cap}
        model = kf.KMeans(4, init=init, n_init=1, max_iter=4, random_state=0, **params)
        if message := refusal(params, sparse):
            with pytest.raises(ValueError, match=message):
                model.fit(data, sample_weight=weights)
            continue
        centres = model.fit(data, sample_weight=weights).cluster_centers_
        model.set_params(checkpoint=tmp_path / "checkpoint").fit(data, sample_weight=weights)
        assert model.cluster_centers_.tobytes() == centres.tobytes()
        model.save(tmp_path / "model.npz")
        loaded, labels = kf.load(tmp_path / "model.npz"), model.labels_
        assert (loaded.predict(data) == labels).all()
        assert -loaded.score(data, sample_weight=weights) == pytest.approx(model.inertia_)
        assert model.cluster_sizes_.tolist() == np.bincount(labels[labels >= 0]).tolist()
        assert model.cluster_weights_.all()
        distances = loaded.transform(data)[labels >= 0]
        own = distances[np.arange(len(distances)), labels[labels >= 0]]
        np.testing.assert_allclose(own, distances.min(axis=1), atol=1e-12)
