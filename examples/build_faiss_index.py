"""Builds a faiss IVF index on our centres: python build_faiss_index.py embeddings.npy out.index

The index finds neighbours by their cosine. It needs the package faiss-cpu.
"""

import sys

import faiss
import numpy as np

import kmeans_fast as kf

if len(sys.argv) != 3:
    sys.exit(__doc__)
X = np.ascontiguousarray(np.load(sys.argv[1]), np.float32)
faiss.normalize_L2(X)
n, d = X.shape
k = min(int(4 * n**0.5), n)

model = kf.KMeans(k, metric="cosine", random_state=0).fit(X)
quantizer = faiss.IndexFlatIP(d)
quantizer.add(model.cluster_centers_)
# An index whose quantizer already holds k centres needs no training.
index = faiss.IndexIVFFlat(quantizer, d, k, faiss.METRIC_INNER_PRODUCT)

# The fit has already found each row's list, so faiss need not search for it again.
lists = model.labels_.astype(np.int64)
index.add_core(n, faiss.swig_ptr(X), None, faiss.swig_ptr(lists))
index.nprobe = 16
faiss.write_index(index, sys.argv[2])
print(
    f"{index.ntotal:,} rows in {k:,} lists; row 0's neighbours are {index.search(X[:1], 5)[1][0]}"
)
