"""Groups texts by meaning: python cluster_texts.py texts.txt embeddings.npy K

Line i of the UTF-8 text file belongs to row i of the embeddings, from any model.
"""

import sys
from pathlib import Path

import numpy as np

import kmeans_fast as kf

if len(sys.argv) != 4:
    sys.exit(__doc__)
texts = Path(sys.argv[1]).read_text("utf-8").removesuffix("\n").split("\n")
embeddings = np.load(sys.argv[2], mmap_mode="r")
if len(texts) != len(embeddings):
    sys.exit(f"There are {len(texts):,} texts, but {len(embeddings):,} embeddings.")

# Only an embedding's direction has meaning. Trimming leaves out the texts that fit nowhere.
model = kf.KMeans(int(sys.argv[3]), metric="cosine", trim=0.02, random_state=0).fit(embeddings)
by_distance = np.argsort(model.nearest(embeddings)[1][:, 0])
labels = model.labels_[by_distance]
for topic in np.argsort(-model.cluster_sizes_):
    typical = " | ".join(texts[i][:40] for i in by_distance[labels == topic][:4])
    print(f"{model.cluster_sizes_[topic]:7,}  {typical}")
print(f"{(labels == -1).sum():7,}  fit no topic")
