"""Clusters eight million points that only Dask's workers ever hold. Needs the `dask` extra."""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import kmeans_fast as kf

if __name__ == "__main__":
    with LocalCluster(n_workers=2, dashboard_address=None) as cluster, Client(cluster):
        rng = da.random.default_rng(0)
        corners = rng.integers(0, 2, (8_000_000, 4), chunks=(1_000_000, 4))
        X = (10 * corners + rng.standard_normal(corners.shape, chunks=corners.chunks)).astype(
            np.float32
        )

        model = kf.KMeans(16, random_state=0).fit(X)
        print(model.summary())
        print("Rows in cluster 0, counted on the workers:", (model.labels_ == 0).sum().compute())
