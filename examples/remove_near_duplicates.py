"""Finds near-duplicate embeddings: python remove_near_duplicates.py embeddings.npy kept.npy [0.95]

It saves the numbers of the rows to keep. A row is dropped if its cosine with an earlier row is
above the threshold. Only rows that share one of their two nearest centres are compared, so a few
pairs may be missed, but no row is dropped wrongly.
"""

import sys

import numpy as np

import kmeans_fast as kf

if len(sys.argv) not in (3, 4):
    sys.exit(__doc__)
X = np.load(sys.argv[1], mmap_mode="r")
threshold = float(sys.argv[3]) if len(sys.argv) == 4 else 0.95

k = 2 + len(X) // 200
model = kf.KMeans(k, metric="cosine", effort="low", random_state=0).fit(X)
clusters = model.nearest(X, 2)[0].ravel()
rows_by_cluster = np.argsort(clusters, kind="stable") // 2
dropped = np.zeros(len(X), bool)
for rows in np.split(rows_by_cluster, np.bincount(clusters).cumsum()):
    unit = X[rows].astype(np.float32)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True).clip(1e-30)
    for start in range(0, len(rows), 256):  # A cluster of many duplicates can be large.
        similar = unit[start : start + 256] @ unit[: start + 256].T > threshold
        dropped[rows[start : start + 256]] |= np.tril(similar, start - 1).any(axis=1)
np.save(sys.argv[2], np.flatnonzero(~dropped))
print(f"dropped {dropped.sum():,} of {len(X):,} rows")
