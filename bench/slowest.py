"""Times each public call beside what a user would call instead, to find the worst ratio."""

from __future__ import annotations

import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import kmeans_fast as kf

from .measure import timed

# Typical rows, columns and clusters. The seed moves each by up to SPREAD times either way.
SIZES = {
    "tiny": (200, 5, 4),
    "small": (2000, 12, 8),
    "medium": (20_000, 24, 12),
    "large": (300_000, 40, 30),
}
SPREAD = 1.7
# The peers' quadratic calls get at most this many rows.
FEW = 5000
# Each side's call is repeated for this long.
REPEAT_SECONDS = 0.2

Race = tuple[str, Callable[[], object], Callable[[], object]]


def problem(size: str, seed: int) -> tuple[np.ndarray, int, np.random.Generator]:
    rng = np.random.default_rng([seed, *SIZES[size]])
    n, d, k = (round(typical * SPREAD ** rng.uniform(-1, 1)) for typical in SIZES[size])
    return overlapping_rows(rng, n, d, k), k, rng


def overlapping_rows(rng: np.random.Generator, n: int, d: int, k: int) -> np.ndarray:
    """Heavy-tailed clusters of uneven sizes, in correlated columns."""
    members = rng.choice(2 * k, n, p=rng.dirichlet(np.ones(2 * k)))
    X = 1.5 * rng.normal(size=(2 * k, d))[members] + rng.standard_t(5, (n, d))
    return X @ (np.eye(d) + rng.normal(size=(d, d)) / d**0.5)


def forms(X: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    import pandas as pd
    import polars as pl
    import scipy.sparse

    names, n = [f"x{j}" for j in range(X.shape[1])], min(len(X), 100_000)
    words = np.minimum(rng.zipf(1.3, (n, 20)), 5000) - 1
    sparse = scipy.sparse.csr_array(
        (
            rng.random(words.size),
            words.ravel().astype(np.int32),
            np.arange(0, words.size + 1, 20, dtype=np.int32),
        ),
        (n, 5000),
    )
    sparse.sum_duplicates()
    return {
        "float64": X,
        "float32": X.astype(np.float32),
        "int64": (10 * X).astype(np.int64),
        "column-major": np.asfortranarray(X),
        "strided": X[::2, ::2],
        "pandas": pd.DataFrame(X, columns=names),
        "polars": pl.DataFrame(X, schema=names),
        "sparse": sparse,
    }


def estimator_races(X: np.ndarray, k: int, rng: np.random.Generator) -> Iterator[Race]:
    from sklearn import cluster, pipeline, preprocessing
    from sklearn.metrics import pairwise_distances_argmin
    from sklearn.neighbors import NearestNeighbors

    def pair(**params: Any) -> list[Any]:
        return [library.KMeans(k, random_state=0, **params) for library in (kf, cluster)]

    for form, data in forms(X, rng).items():
        ours, theirs = pair()
        for method in ("fit", "predict", "transform", "score"):
            yield (
                f"{method}, {form}",
                partial(getattr(ours, method), data),
                partial(getattr(theirs, method), data),
            )
    variants: dict[str, dict[str, Any]] = {
        "k-means++": {"init": "k-means++"},
        "restarts": {"init": "random", "n_init": 3, "max_iter": 30},
        "numeric tol": {"init": X[:k], "tol": 1e-4},
    }
    for name, params in variants.items():
        yield f"fit, {name}", *(partial(model.fit, X) for model in pair(**params))  # type: ignore[misc]
    ours, theirs = pair()
    weights = rng.random(len(X))
    yield "fit, weights", partial(ours.fit, X, None, weights), partial(theirs.fit, X, None, weights)
    for method in ("fit_predict", "fit_transform"):
        yield method, *(partial(getattr(model, method), X) for model in pair())  # type: ignore[misc]
    steps = {"standardize": preprocessing.StandardScaler(), "metric": preprocessing.Normalizer()}
    for (name, step), value in zip(steps.items(), (True, "cosine"), strict=True):
        model = pair()[0].set_params(**{name: value})
        yield (
            f"fit, {name}={value}",
            partial(model.fit, X),
            partial(pipeline.make_pipeline(step, pair()[1]).fit, X),
        )
    yield (
        "kmeans_plusplus",
        partial(kf.kmeans_plusplus, X, k),
        partial(cluster.kmeans_plusplus, X, k),
    )
    centres = ours.cluster_centers_
    neighbours = NearestNeighbors(algorithm="brute").fit(centres)
    for count in (1, 3):
        yield (
            f"nearest, n={count}",
            partial(ours.nearest, X, count),
            partial(neighbours.kneighbors, X, count),
        )
    for metric in ("manhattan", "cosine"):
        model = kf.KMeans.from_centers(centres, metric=metric)
        yield (
            f"predict, {metric}",
            partial(model.predict, X),
            partial(pairwise_distances_argmin, X, centres, metric=metric),
        )
    streams = (
        kf.KMeans(k, random_state=0).fit(X[:FEW]),
        cluster.MiniBatchKMeans(k, random_state=0).fit(X[:FEW]),
    )
    yield "partial_fit", partial(streams[0].partial_fit, X), partial(streams[1].partial_fit, X)


def silhouette_races(X: np.ndarray, k: int, rng: np.random.Generator) -> Iterator[Race]:
    from sklearn import cluster, metrics

    labels = kf.KMeans(k, random_state=0).fit_predict(X)
    yield (
        "estimate_silhouette",
        partial(kf.estimate_silhouette, X, labels, random_state=0),
        partial(metrics.silhouette_score, X, labels, sample_size=2 * FEW, random_state=0),
    )
    X = X[:FEW]
    labels, every = kf.KMeans(k, random_state=0).fit_predict(X), forms(X, rng)
    cases: dict[str, tuple[Any, dict[str, Any]]] = {
        "float64": (X, {}),
        "float32": (every["float32"], {}),
        "sparse": (every["sparse"], {}),
        "sparse cosine": (every["sparse"], {"metric": "cosine"}),
        "manhattan": (X, {"metric": "manhattan"}),
        "cosine": (X, {"metric": "cosine"}),
        "minkowski": (X[:1000], {"metric": "minkowski", "p": 2.5}),
        "precomputed": (metrics.pairwise_distances(X), {"metric": "precomputed"}),
    }
    for name, (data, options) in cases.items():
        ours, theirs = (
            partial(m.silhouette_score, data, labels[: data.shape[0]], **options)
            for m in (kf, metrics)
        )
        yield f"silhouette, {name}", ours, theirs

    yield "silhouette_samples", *(partial(m.silhouette_samples, X, labels) for m in (kf, metrics))  # type: ignore[misc]

    def loop() -> None:
        for count in range(2, 9):
            metrics.silhouette_score(X, cluster.KMeans(count, random_state=0).fit_predict(X))

    yield "choose_k", partial(kf.choose_k, X, range(2, 9), random_state=0), loop


def model_races(X: np.ndarray, k: int, rng: np.random.Generator) -> Iterator[Race]:
    import joblib
    import pandas as pd
    from kneed import KneeLocator
    from sklearn.cluster import KMeans

    ours, theirs = kf.KMeans(k, max_iter=2).fit(X), KMeans(k, max_iter=2).fit(X)
    groups = partial(pd.DataFrame(X).groupby, theirs.labels_)
    yield "summary", lambda: ours.summary().to_frame(), lambda: (groups().mean(), groups().size())
    ks = np.arange(1, 2 * k + 1)
    wss = np.maximum(k / ks, 1) / ks**0.2
    yield (
        "find_elbow",
        partial(kf.find_elbow, ks, wss),
        partial(KneeLocator, ks, wss, curve="convex", direction="decreasing"),
    )
    with tempfile.TemporaryDirectory() as name:
        saved, dumped = Path(name) / "m.npz", Path(name) / "m.joblib"
        yield "save", partial(ours.save, saved), partial(joblib.dump, theirs, dumped)
        yield "load", partial(kf.load, saved), partial(joblib.load, dumped)


def file_races(X: np.ndarray, k: int, rng: np.random.Generator) -> Iterator[Race]:
    import pandas as pd
    from sklearn.cluster import KMeans

    from .batch import measure

    job = (
        "import sys, pandas as pd, sklearn.cluster as c; a, b = sys.argv[1:]; f = pd.read_csv(a); "
        "m = {}; f.assign(cluster=m.predict(f), distance=m.transform(f).min(axis=1)).to_csv(b, "
        "index=False)"
    )
    with tempfile.TemporaryDirectory() as name:
        source, output, saved, pickled = (
            Path(name) / n for n in ("a.csv", "b.csv", "m.npz", "m.pickle")
        )
        frame = pd.DataFrame(X[:100_000].round(5)).add_prefix("x")
        frame.to_csv(source, index=False)
        pickled.write_bytes(pickle.dumps(KMeans(k, max_iter=2).fit(frame)))
        commands: dict[str, tuple[list[Any], str]] = {
            "fit": (["-k", str(k), "--model", saved], f"c.KMeans({k}, random_state=0).fit(f)"),
            "predict": ([saved], f"pd.read_pickle({str(pickled)!r})"),
        }
        for command, (arguments, model) in commands.items():
            ours = partial(measure, "-m", "kmeans_fast", command, *arguments, source, "-o", output)
            yield (
                f"command {command}",
                ours,
                partial(measure, "-c", job.format(model), source, output),
            )
        frame[:FEW].to_csv(source, index=False)
        loop = (
            "import sys, pandas as pd, sklearn.cluster as c, sklearn.metrics as m; "
            "f = pd.read_csv(sys.argv[1]); "
            "[m.silhouette_score(f, c.KMeans(k).fit_predict(f)) for k in range(2, 9)]"
        )
        yield (
            "command choose-k",
            partial(measure, "-m", "kmeans_fast", "choose-k", source, "-k", "2:8"),
            partial(measure, "-c", loop, source),
        )


def iterations_done(fit: Any) -> int:
    """`fit` is a partial call of a model's or a pipeline's method, and has been called."""
    model = fit.func.__self__
    return (model[-1] if hasattr(model, "steps") else model).n_iter_


def run(seed: int) -> None:
    warnings.simplefilter("ignore")
    ratios = {}
    for size in SIZES:
        X, k, rng = problem(size, seed)
        print(f"{size}: {len(X):,} x {X.shape[1]}, k={k}")
        for races in (estimator_races, silhouette_races, model_races, file_races):
            for name, ours, theirs in races(X, k, rng):
                seconds = timed(ours, REPEAT_SECONDS)[0]
                ratios[f"{size} {name}"] = ratio = timed(theirs, REPEAT_SECONDS)[0] / seconds
                line = f"{size:7}{name:28}{1e3 * seconds:10.3f} ms {ratio:6.1f}x"
                if name.startswith("fit"):
                    line += (
                        f"  iterations {iterations_done(ours)}, theirs {iterations_done(theirs)}"
                    )
                print(line, flush=True)
    worst = sorted(ratios, key=ratios.__getitem__)
    slow = [f"{name} {ratios[name]:.1f}x" for name in worst if ratios[name] < 2]
    print(
        f"{len(ratios)} calls, median {np.median(list(ratios.values())):.1f}x; under 2x: "
        f"{'; '.join(slow)}"
    )
