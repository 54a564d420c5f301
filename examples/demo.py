"""Clusters two million points around 100 hidden centres."""

import time

import numpy as np

import kmeans_fast as kf

rng = np.random.default_rng(0)
truth = rng.uniform(-10, 10, (100, 16)).astype(np.float32)
X = truth[rng.integers(100, size=2_000_000)] + rng.standard_normal((2_000_000, 16), np.float32)

start = time.perf_counter()
model = kf.KMeans(100, random_state=0).fit(X)
seconds = time.perf_counter() - start

found = (model.transform(truth).min(axis=1) < 0.5).sum()
machine = kf.info()
print(f"Clustered {len(X):,} points of {X.shape[1]} dimensions in {seconds:.2f} s")
print(f"on {machine['threads']} threads with {machine['instruction_set']} kernels.")
print(f"Found {found} of the {len(truth)} true centres; inertia {model.inertia_:,.0f}.")
print(f"Clusters hold {model.cluster_sizes_.min():,} to {model.cluster_sizes_.max():,} points.")
print(f"Stopped after iteration {model.n_iter_}: {model.stop_reason_}.")
