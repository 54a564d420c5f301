"""Times whole fits of sentence embeddings with many centres, and tests the centres in an index."""

from __future__ import annotations

import statistics
from dataclasses import replace
from functools import partial

import numpy as np

import kmeans_fast as kf

from .compare import HOPELESS, US, show
from .measure import Timing, Trial, measure, timed
from .workloads import CACHE, EMBEDDINGS, available, workload

KS = (256, 4096, 16_384)
INDEX_PEERS = ("superkmeans", "rabitqlib-graph", "rabitqlib")
QUERIES, NEIGHBOURS, SCANNED_SHARES = 2000, 10, (0.002, 0.01, 0.05)


def run(limit: float) -> None:
    results: dict[str, list[tuple[float, float]]] = {"auto": [], "low": [], "high": []}
    for rows in available(list(EMBEDDINGS)):
        for k in KS:
            print(f"{rows.name}, k={k}")
            trial = Trial("embeddings", US, str(rows.path), k, limit=limit)
            ours = {e: measure(replace(trial, options={"effort": e})) for e in results}
            peers = {"e-means": measure(replace(trial, contender="e-means"))}
            for name in INDEX_PEERS:
                peers[name] = measure(replace(trial, contender=name))
                trial.limit = min(trial.limit, HOPELESS * peers[name].seconds + 1)
            for name, timing in (ours | peers).items():
                show(name, timing, ours["auto"])
            fastest = min(peers[name].seconds for name in INDEX_PEERS)
            hierarchy = replace(peers["superkmeans"], seconds=fastest)
            for effort, ratios in results.items():
                ratios.append(
                    _ratios(ours[effort], hierarchy if effort == "low" else peers["e-means"])
                )
    for effort, ratios in results.items():
        speeds, inertias = zip(*ratios, strict=True)
        peer = "the fastest of the others, and the hierarchy" if effort == "low" else "e-means"
        print(
            f"{effort} against {peer}: geometric mean {statistics.geometric_mean(speeds):.1f}x, "
            f"worst {min(speeds):.1f}x; inertia ratio {min(inertias):.4f} to {max(inertias):.4f}"
        )


def _ratios(ours: Timing, peer: Timing) -> tuple[float, float]:
    return peer.seconds / ours.seconds, (ours.inertia or np.nan) / (peer.inertia or np.nan)


def _recall(base: np.ndarray, queries: np.ndarray, truth: np.ndarray, centres: np.ndarray) -> str:
    """Gives the share of the true neighbours that are found by scanning shares of the rows."""
    model = kf.KMeans.from_centers(centres)
    labels, order = model.predict(base), np.argsort(model.transform(queries))
    scanned = np.bincount(labels, minlength=len(centres))[order].mean(axis=0).cumsum() / len(base)
    probes = np.take_along_axis(np.argsort(order), labels[truth], axis=1)
    found = np.bincount(probes.ravel(), minlength=len(centres)).cumsum() / probes.size
    return "  ".join(
        f"{value:.4f}" for value in np.interp(SCANNED_SHARES, [0, *scanned], [0, *found])
    )


def recall() -> None:
    import faiss

    print(f"recall of {NEIGHBOURS} neighbours, scanning {SCANNED_SHARES} of the rows")
    for rows in available(list(EMBEDDINGS)):
        queries, base = np.split(rows.rows(), [QUERIES])
        truth = faiss.knn(queries, base, NEIGHBOURS)[1]
        for metric, code in ("euclidean", faiss.METRIC_L2), ("cosine", faiss.METRIC_INNER_PRODUCT):
            quantizer = faiss.IndexFlat(base.shape[1], code)
            faiss.IndexIVFFlat(quantizer, base.shape[1], rows.k, code).train(base)
            centres = quantizer.reconstruct_n(0, rows.k)
            print(f"{rows.name}, {metric}\n  faiss  {_recall(base, queries, truth, centres)}")
            for effort in ("low", "auto"):
                model = kf.KMeans(rows.k, metric=metric, effort=effort, random_state=0).fit(base)
                print(f"  {effort:6} {_recall(base, queries, truth, model.cluster_centers_)}")
        model, some = kf.KMeans(KS[-1], effort="low", random_state=0).fit(base), base[:100_000]
        predict = timed(partial(model.predict, some))[0]
        for count in (2, 10, 32):
            ratio = timed(partial(model.nearest, some, count))[0] / predict
            print(f"  with k={KS[-1]}, nearest(X, {count}) takes {ratio:.2f} times predict's time")


def giant(limit: float) -> None:
    """Each row is the mean direction of two sentences, as the embedding of both would be."""
    if not (path := CACHE / "sentence-pairs.npy").exists():
        X, rng = workload("sentences-256").rows(), np.random.default_rng(0)
        pairs = (X + X[rng.permutation(len(X))] for _ in range(4))
        parts = [(part / np.linalg.norm(part, axis=1)[:, None]).astype("f2") for part in pairs]
        np.save(path, np.concatenate(parts))
    trial = Trial("embeddings", US, str(path), 100_000, limit=limit)
    ours = measure(trial)
    show(US, ours, ours)
    show("superkmeans", measure(replace(trial, contender="superkmeans")), ours)
