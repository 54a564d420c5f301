"""The benchmark command."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import kmeans_fast as kf

from . import (
    batch,
    choosing,
    embeddings,
    many,
    metrics,
    picture,
    quality,
    scale,
    scaling,
    shapes,
    sizes,
    slowest,
    small,
    tables,
    traps,
)
from .compare import US, compare
from .contenders import JOBS
from .measure import Trial
from .workloads import RECIPES, Workload, available

SUITES = {
    "iterate": "20 iterations from the same start",
    "avx2": "the same on AVX2 alone, against scikit-learn",
    "seed": "k-means++ alone",
    "predict": "labels for given centres",
    "shapes": "20 iterations on random shapes",
    "default": "a whole fit with each library's defaults, and ours from k-means++",
    "minibatch": "MiniBatchKMeans.fit at its defaults, against scikit-learn's",
    "embeddings": "whole fits of sentence embeddings, at each effort, with up to 16,384 centres",
    "recall": "an IVF index on our centres and on faiss's own, and the time of `nearest`",
    "giant": "100,000 centres for two million embeddings in float16",
    "quality": "how often the defaults find the best clusters of small sets",
    "traps": "the default fit's inertia on random problems, over the best peer's",
    "traps-k": "how often choose_k finds the true k of random problems",
    "picture": "inertia against time, with every library at its defaults",
    "manhattan": "20 iterations of k-medians",
    "minkowski": "20 iterations with p = 3, 1.5 and 2.7",
    "cosine": "20 iterations of spherical k-means",
    "trim": "20 iterations with and without trimming",
    "sparse": "20 iterations on TF-IDF",
    "silhouette": "exact and estimated silhouettes",
    "choose": "how often and how fast choose_k finds the true k",
    "batch": "the command, from Parquet and CSV to labelled Parquet",
    "tables": "the command on mixed columns and on Parquet embeddings",
    "disk": "a file larger than the cap on memory",
    "dask": "a local Dask cluster",
    "stream": "partial_fit over shuffled batches",
    "slowest": "every public call on fresh inputs, beside what a user would call instead",
    "small": "tiny calls, and the import",
    "groups": "2,000 fits of 40 to 400 rows, against a loop of scikit-learn",
    "codebooks": "product quantisation of 65,536 embeddings, against faiss",
    "column": "the optimum in one column, against ckmeans",
    "sizes": "fits under size limits, against k-means-constrained and the free fit",
    "threads": "20 iterations from one thread to all",
    "rows": "time and memory from 2 to 20 million rows",
    "gpu": "20 iterations on an NVIDIA GPU",
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench",
        epilog="suites:\n" + "\n".join(f"  {name:12}{text}" for name, text in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suite", nargs="?", choices=SUITES, default="iterate", metavar="SUITE")
    parser.add_argument("--workloads", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--peers", nargs="*", help="default: all that do the suite's job")
    parser.add_argument("--data", type=Path, help="your own .npy file, instead of the workloads")
    parser.add_argument("-k", type=int, default=100, help="clusters to find in --data")
    parser.add_argument("--sets", type=Path, default=Path("sets"), help="folder of public sets")
    parser.add_argument("--seeds", type=int, help="random starts to average over")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes or problems")
    parser.add_argument("--draws", type=int, default=40, help="how many of them")
    parser.add_argument("--limit", type=float, default=3600, help="seconds a peer's call may take")
    parser.add_argument("--output", type=Path, default=Path("picture.png"), help="of the picture")
    return parser.parse_args()


def workloads(args: argparse.Namespace) -> Iterator[Workload]:
    if args.data:
        return iter([Workload(args.data.name, args.data, args.k)])
    return available(args.workloads)


def trials(args: argparse.Namespace, job: str) -> Iterator[tuple[str, Trial]]:
    avx2 = {"KMEANS_FAST_ISA": "avx2", "OPENBLAS_CORETYPE": "Haswell"}
    for workload in workloads(args):
        X = np.load(workload.path, mmap_mode="r")
        trial = Trial(job, "", str(workload.path), workload.k, seeds=args.seeds or 1)
        trial.environment = avx2 if args.suite == "avx2" else {}
        yield f"{workload.name} {len(X):,} x {X.shape[1]} {X.dtype}, k={workload.k}", trial


def main() -> None:
    args = parse()
    print(f"{SUITES[args.suite]}; kmeans_fast {kf.info()}", flush=True)
    if args.suite == "small":
        return small.run()
    if args.suite in ("groups", "codebooks", "column"):
        return many.run(args.suite)
    if args.suite == "sizes":
        return sizes.run(args.sets, args.peers != [])
    if args.suite == "silhouette":
        return choosing.silhouettes(args.sets)
    if args.suite == "choose":
        return choosing.choices(args.sets)
    if args.suite == "embeddings":
        return embeddings.run(args.limit)
    if args.suite == "recall":
        return embeddings.recall()
    if args.suite == "giant":
        return embeddings.giant(args.limit)
    if args.suite == "traps":
        return traps.run(args.seed, args.draws)
    if args.suite == "traps-k":
        return traps.choices(args.seed, args.draws)
    if args.suite == "batch":
        return batch.run(args.peers != [])
    if args.suite == "tables":
        return tables.run(args.peers != [])
    if args.suite == "dask":
        return scale.dask(args.peers != [], args.limit)
    if args.suite in ("disk", "stream"):
        return getattr(scale, args.suite)(args.peers != [])
    if args.suite == "slowest":
        return slowest.run(args.seed)
    if args.suite == "threads":
        return scaling.threads(workloads(args), args.peers != [])
    if args.suite == "rows":
        return scaling.rows()
    if args.suite == "gpu":
        from . import gpu

        return gpu.run(workloads(args), args.peers)
    if args.suite == "picture":
        return picture.run(list(workloads(args)), args.output, args.limit)
    if args.suite == "quality":
        peers = ["sklearn", "bkmeans"] if args.peers is None else args.peers
        return quality.run(args.sets, peers, args.seeds or 20)
    if args.suite in ("manhattan", "minkowski", "cosine", "trim", "sparse"):
        return metrics.run(args.suite, args.sets, args.limit)
    job = args.suite if args.suite in JOBS else "iterate"
    known = [name for name in JOBS[job] if name != US]
    usual = {"avx2": ["sklearn"], "shapes": ["faiss", "sklearn"]}.get(args.suite, known)
    peers = usual if args.peers is None else args.peers
    if unknown := set(peers) - set(known):
        raise SystemExit(f"unknown peers {sorted(unknown)}; this suite has {known}")
    if args.suite == "shapes":
        return compare(shapes.random_trials(args.seed, args.draws), peers, [], args.limit)
    in_full = [] if job == "seed" else ["sklearn", "e-means", "k-means++"]
    return compare(trials(args, job), peers, in_full, args.limit)


main()
