"""Rows on disk, on a Dask cluster, and in a stream."""

from __future__ import annotations

import mmap
import os
import signal
import threading
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import kmeans_fast as kf
from kmeans_fast._backends.shards.disk import DiskShards
from kmeans_fast._backends.shards.shards import Shards

from .measure import resident_megabytes, timed
from .workloads import CACHE, available

COLUMNS, K, BLOCK = 16, 100, 10**6
# Each fit that the Dask suite compares is repeated for this long.
DASK_SECONDS = 5


def blob_block(index: int) -> np.ndarray:
    rng = np.random.default_rng([1, index])
    means = np.random.default_rng(0).uniform(-10, 10, (K, COLUMNS)).astype(np.float32)
    return means[rng.integers(K, size=BLOCK)] + 2 * rng.standard_normal(
        (BLOCK, COLUMNS), np.float32
    )


def blob_file(blocks: int) -> Path:
    if not (path := CACHE / f"blobs-{blocks}-million.npy").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        shape = blocks * BLOCK, COLUMNS
        with (unfinished := path.with_suffix(".part")).open("wb") as file:
            header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(blob_block(index).data for index in range(blocks))
            os.fsync(file.fileno())
        unfinished.replace(path)
    return path


def with_anonymous_peak(call: Callable[[], Any]) -> tuple[float, Any, float]:
    before, done = resident_megabytes("RssAnon"), threading.Event()
    seen = [before]

    def watch() -> None:
        while not done.wait(0.02):
            seen.append(resident_megabytes("RssAnon"))

    (watcher := threading.Thread(target=watch)).start()
    seconds, result = timed(call, 0)
    done.set()
    watcher.join()
    return seconds, result, max(seen) - before


def bytes_from_disk() -> int:
    return int(Path("/proc/self/io").read_text().partition("read_bytes:")[2].split()[0])


def counting_passes(kind: type[Shards], before_each: Callable[[], object]) -> Any:
    """A patch that runs something before each pass over a kind of shards."""

    def preceded(method: Any) -> Any:
        return lambda *args, **options: (before_each(), method(*args, **options))[1]

    return mock.patch.multiple(kind, **{n: preceded(getattr(kind, n)) for n in ("each", "total")})


def disk(with_peer: bool) -> None:
    from sklearn.cluster import MiniBatchKMeans

    X = np.load(path := blob_file(100), mmap_mode="r")

    def evict() -> None:
        X.base.madvise(mmap.MADV_DONTNEED)
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def mini_batches() -> Any:
        """Its `fit` works through all the weights at every step, and is far slower than this."""
        peer = MiniBatchKMeans(K, compute_labels=False, random_state=0)
        for start in range(0, len(X), size := 2**14):
            peer.partial_fit(X[start : start + size])
        peer.predict(X)
        return peer

    fit = partial(kf.KMeans(K, max_memory="1GB", random_state=0).fit, X)
    for name, action in (("evicted before each pass", evict), ("in the page cache", None)):
        passes, read = mock.Mock(side_effect=action), bytes_from_disk()
        if action is None:
            X[::16, 0].max()
            read = bytes_from_disk()
        with counting_passes(DiskShards, passes):
            ours, model, peak = with_anonymous_peak(fit)
        print(
            f"{X.nbytes / 1e9:.1f} GB {name}: {ours:.1f} s, {passes.call_count} passes, "
            f"{(bytes_from_disk() - read) / 1e9:.1f} GB from disk, {peak:.0f} MB anonymous with "
            f"{model.labels_.nbytes / 2**20:.0f} MB of labels, {model.n_iter_} iterations, "
            f"inertia {model.inertia_:.6g}",
            flush=True,
        )
        del model.labels_
    if with_peer:
        theirs, peer, peak = with_anonymous_peak(mini_batches)
        inertia = -kf.KMeans.from_centers(peer.cluster_centers_).score(X)
        print(
            f"MiniBatchKMeans {theirs:.1f} s ({theirs / ours:.1f}x), {peak:.0f} MB, "
            f"{peer.n_steps_} batches, inertia {inertia:.6g}"
        )


def dask(with_peer: bool, limit: float) -> None:
    import dask.array as da
    import distributed
    from dask.delayed import delayed

    X = np.vstack([blob_block(index) for index in range(20)])
    alone, model = timed(partial(kf.KMeans(K, random_state=0).fit, X), DASK_SECONDS)
    print(
        f"one process: {alone:.2f} s, {model.n_iter_} iterations, inertia {model.inertia_:.6g}",
        flush=True,
    )
    options: dict[str, Any] = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        parts = [
            da.from_delayed(delayed(blob_block)(i), (BLOCK, COLUMNS), np.float32) for i in range(20)
        ]
        distributed.wait(rows := client.persist(da.concatenate(parts)))
        kf.KMeans(2).fit(rows[:: BLOCK // 10])
        ours, model = timed(partial(kf.KMeans(K, random_state=0).fit, rows), DASK_SECONDS)
        labelling = timed(partial(client.compute, model.labels_.max(), sync=True), 0)[0]
        print(
            f"two workers: {ours:.2f} s ({ours / alone:.2f} times one process), "
            f"{model.n_iter_} iterations, inertia {model.inertia_:.6g}; "
            f"computing the lazy labels takes {labelling:.2f} s more"
        )
        (short, _), (long, model) = (
            timed(partial(kf.KMeans(K, init=X[:K], max_iter=steps, tol=0).fit, rows), 0)
            for steps in (1, 21)
        )
        print(
            f"from random rows: {short:.2f} s for one iteration, and "
            f"{(long - short) / (model.n_iter_ - 1):.3f} s for each of {model.n_iter_ - 1} more",
            flush=True,
        )
        if with_peer:
            from dask_ml.cluster import KMeans

            warnings.simplefilter("ignore")
            signal.signal(signal.SIGALRM, signal.default_int_handler)

            def fit_within_limit() -> Any:
                signal.setitimer(signal.ITIMER_REAL, limit)
                return KMeans(K, max_iter=20, random_state=0).fit(rows)

            try:
                theirs, peer = timed(fit_within_limit, DASK_SECONDS)
            except KeyboardInterrupt:
                print(f"dask-ml: stopped at {limit:.0f} s (>{limit / ours:.0f}x)")
                return
            signal.setitimer(signal.ITIMER_REAL, 0)
            inertia = -kf.KMeans.from_centers(peer.cluster_centers_).score(X)
            print(
                f"dask-ml: {theirs:.1f} s ({theirs / ours:.1f}x), {peer.n_iter_} iterations of at "
                f"most 20, inertia {inertia:.6g}"
            )


def stream(with_peer: bool) -> None:
    from sklearn.cluster import MiniBatchKMeans

    def learn(kind: Any, k: int, batches: list[np.ndarray]) -> np.ndarray:
        model = kind(k, random_state=0)
        for batch in batches:
            model.partial_fit(batch)
        return model.cluster_centers_

    for source in available(["pixels", "flights", "blobs", "noise", "patches", "fashion-256"]):
        X = np.random.default_rng(0).permutation(source.rows())
        for size in (1024, 16_384):
            batches, found = np.split(X, range(size, len(X), size)), []
            for kind in (kf.KMeans, MiniBatchKMeans)[: 1 + with_peer]:
                seconds, centres = timed(partial(learn, kind, source.k, batches), 0.5)
                found.append((seconds, -kf.KMeans.from_centers(centres).score(X)))
            speed, inertia = np.divide(found[-1], found[0])
            print(
                f"{source.name:12} batches of {size:6}: {len(X) / found[0][0] / 1e6:5.2f} million "
                f"rows a second, {speed:.1f}x MiniBatchKMeans, whose inertia is {inertia:.4f} "
                "of ours",
                flush=True,
            )
