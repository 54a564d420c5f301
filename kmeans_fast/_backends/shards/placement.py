"""Turns Dask's chunks into shards in which each row stays with its weight and its label.

After a shuffle, such as `merge` or `set_index`, each compute may order a partition's rows anew. So
rows, weights and labels come from one compute, and that compute's result serves every pass.
"""

import asyncio
import math
import shutil
import tempfile
import weakref
from contextlib import ExitStack
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import compute, get_scheduler, persist
from dask.delayed import delayed

from kmeans_fast._input import as_matrix, as_numbers, library_of, one_a_row

from .shard import Shard


def current_client() -> Any:
    """Returns the cluster's client, or None under a local scheduler."""
    scheduler = getattr(get_scheduler(), "__self__", None)
    return scheduler if library_of(scheduler) == "distributed" else None


def _release(client: Any, shards: list[Any]) -> None:
    """Makes the scheduler forget the shards, and all that was released before, ahead of new work.

    Dask may optimise one key into different tasks in two computes, so these must not overlap. A
    release waits in the client's event loop, where a new graph could otherwise overtake it.
    """
    if client.status == "running" and not client.asynchronous:
        for future in client.futures_of(shards):
            future.release()
        client.sync(asyncio.sleep, 0)


def opaque(value: Any) -> Any:
    """Puts one copy in the graph for all the tasks, which Dask neither walks nor hashes."""
    return delayed(value, traverse=False, pure=False)


def _as_array(chunk: Any, name: str) -> np.ndarray:
    return np.asarray(chunk) if name == "labels" else as_numbers(chunk, name)


def _write(chunk: np.ndarray, folder: str) -> str:
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        np.save(file, chunk.astype(str) if chunk.dtype == object else chunk)  # Labels may be text.
    return file.name


def _cut(chunks: list[Any], sizes: list[int], starts: np.ndarray, name: str) -> list[Any]:
    """Gives each shard its part of a column, which may be chunked differently from the rows."""
    one_a_row(np.broadcast_to(0, sum(sizes)), int(starts[-1]), name)
    parts = [da.from_delayed(c, (size,), object) for c, size in zip(chunks, sizes, strict=True)]
    column = da.concatenate(parts).rechunk((tuple(np.diff(starts).tolist()),), method="tasks")
    return column.to_delayed(optimize_graph=False).tolist()


class Placed(NamedTuple):
    starts: np.ndarray
    shards: list[Any]


class Placement:
    """Makes the shards, once something needs more than a lazy result."""

    def __init__(self, X: Any, weights: Any) -> None:
        self._inputs = {"X": X, "sample_weight": weights, "labels": None}
        self._placed: Placed | None = None
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)

    def release(self) -> None:
        """Frees the workers' memory and the temporary files. The next use makes new shards."""
        self._placed = None
        self._cleanup.close()

    def placed(self) -> Placed:
        self._placed = self._placed or self._place()
        return self._placed

    def split(self, labels: Any) -> list[Any]:
        """Returns each shard's labels. The rows are computed again, together with new labels."""
        if labels is not self._inputs["labels"]:
            self._inputs["labels"] = labels
            self.release()
        return [shard.given_labels for shard in self.placed().shards]

    def _place(self) -> Placed:
        if client := current_client():
            _release(client, [])
        chunks, sizes = self._chunks()
        # This refuses an X without rows.
        as_matrix(np.broadcast_to(0.0, (sum(sizes["X"]), self._inputs["X"].shape[1])))
        nonempty = np.flatnonzero(sizes["X"]).tolist()
        starts = np.cumsum([0, *(sizes["X"][i] for i in nonempty)])

        def parts(name: str) -> list[Any]:
            if (values := self._inputs[name]) is None:
                return [None] * len(nonempty)
            if name not in chunks:
                values = values if name == "labels" else one_a_row(values, int(starts[-1]), name)
                return [opaque(part) for part in np.split(values, starts[1:-1])]
            if sizes[name] == sizes["X"]:
                return [chunks[name][i] for i in nonempty]
            return _cut(chunks[name], sizes[name], starts, name)

        shards = [
            delayed(Shard, pure=False)(rows, weights, first, labels)
            for rows, weights, labels, first in zip(
                *map(parts, self._inputs), starts[:-1].tolist(), strict=True
            )
        ]
        if client:  # A local scheduler would hold what is persisted in this process's memory.
            shards = list(persist(*shards))
            self._cleanup.callback(_release, client, shards)
        return Placed(starts, shards)

    def _chunks(self) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
        """Returns the chunks of each Dask input, and their numbers of rows."""
        lazy = {
            name: values
            for name, values in self._inputs.items()
            if name == "X" or (library_of(values) == "dask" and values.ndim == 1)
        }
        chunks, sizes = {}, {}
        for name, values in lazy.items():
            array = isinstance(values, da.Array)
            # Optimised apart, the columns of one frame would each get a shuffle of their own.
            blocks = values.to_delayed(optimize_graph=len(lazy) == 1)
            blocks = blocks.ravel() if array else blocks
            chunks[name] = [delayed(_as_array, pure=False)(block, name) for block in blocks]
            sizes[name] = list(values.chunks[0]) if array else [math.nan]
        unknown = math.isnan(sum(map(sum, sizes.values())))
        if current_client():
            (chunks,) = persist(chunks)
        elif unknown:  # Any frame is among these, and so is an array that is made from one.
            chunks = self._in_files(chunks)
        if unknown:
            (sizes,) = compute({name: [*map(delayed(len), c)] for name, c in chunks.items()})
        return chunks, sizes

    def _in_files(self, chunks: dict[str, list[Any]]) -> dict[str, list[Any]]:
        """Computes the chunks into temporary files."""
        folder = tempfile.mkdtemp(prefix="kmeans_fast-", dir=dask.config.get("temporary-directory"))
        self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        write, read = delayed(_write, pure=False), delayed(np.load, pure=False)
        (paths,) = compute({name: [write(c, folder) for c in chunks[name]] for name in chunks})
        return {name: [read(path, mmap_mode="r") for path in paths[name]] for name in paths}
