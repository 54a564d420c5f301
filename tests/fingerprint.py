"""Prints a digest of many fits from given starts. It must be the same on every system."""

import hashlib

import numpy as np
import scipy.sparse

import kmeans_fast as kf
from kmeans_fast import _kernels

OPTIONS = [
    {}, {"metric": "cosine"}, {"metric": "manhattan"}, {"metric": "minkowski", "p": 2.7},
    {"trim": 0.1}, {"standardize": True},
]  # fmt: skip


def fits():
    rng = np.random.default_rng(0)
    for n, d, k in [(6000, 2, 40), (3000, 7, 5), (1500, 60, 40)]:
        X, weights = rng.random((n, d)) + rng.integers(4, size=(n, 1)), rng.random(n)
        sparse = scipy.sparse.csr_array(X * (X > 0.3))
        for rows in (X, X.astype(np.float32), (X * 50).astype(np.uint8), sparse):
            start = X[:k] * (50 if rows.dtype == np.uint8 else 1)
            for options in OPTIONS[:2] if rows is sparse else OPTIONS:
                model = kf.KMeans(k, init=start, max_iter=5, **options)
                yield (
                    f"{d} {type(rows).__name__} {rows.dtype} {options}",
                    model.fit(rows, None, weights),
                )


for name in _kernels.instruction_sets():
    _kernels.use(name)
    for title, model in fits():
        found = model.cluster_centers_.tobytes() + model.labels_.tobytes()
        print(name, title, hashlib.sha256(found).hexdigest()[:16])
