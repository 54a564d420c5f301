"""For `make test-wheel`: kmeans_fast beside three other OpenMP users, in every import order."""

import itertools
import subprocess
import sys

JOB = """
import numpy as np
X = np.random.default_rng(0).random((50_000, 16), np.float32)
fit = lambda: kmeans_fast.KMeans(20, max_iter=5, random_state=0, n_threads=2).fit(X).inertia_
before = fit()
sklearn.cluster.KMeans(5, max_iter=3).fit(X)
faiss.Kmeans(16, 5, niter=3).train(X)
torch.from_numpy(X).square().sum()
assert fit() == before
print(before)
"""

results = {
    subprocess.check_output(
        [sys.executable, "-c", f"import {', '.join(order)}\n{JOB}"], timeout=120
    )
    for order in itertools.permutations(["kmeans_fast", "sklearn.cluster", "faiss", "torch"])
}
assert len(results) == 1, results
print("The same result in all 24 import orders.")
