"""Saves a fit's stage as it goes, so that a killed fit can end with the same bits."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from typing import Any

import numpy as np

from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core.progress import logger
from kmeans_fast._core.seam import Source
from kmeans_fast._fit.lloyd import Outcome, Step
from kmeans_fast._fit.restarts import Best, Plan, Stage
from kmeans_fast._input import as_centres

from .archive import reading_archive, write_archive
from .atomic import Path, require_writable

KIND, VERSION = "kmeans_fast checkpoint", 1
# Work goes on for this many times as long as the last write took.
WORK_A_WRITE = 20


def digest(*arrays: Any) -> str:
    sha = hashlib.sha256()
    for array in map(np.ascontiguousarray, arrays):
        sha.update(f"{array.dtype}{array.shape}".encode())
        sha.update(array.reshape(-1).view(np.uint8).data)
    return sha.hexdigest()


def _digest_of_rows(rows: Rows) -> str:
    array, weights = rows.array, rows.given_weights
    if rows.sparse:
        parts = [digest(array.data, array.indices, array.indptr)]
    else:
        parts = [digest(rows.host_part(part)) for part in rows.slices(rows.d)]
    return digest(np.array([*parts, "" if weights is None else digest(weights)]))


def identity(rows: Source, plan: Plan, seed: Any) -> dict[str, Any]:
    """Returns everything that the result depends on, as JSON will give it back."""
    metric, init = rows.metric, plan.init
    if callable(init):
        init = getattr(init, "__qualname__", type(init).__qualname__)
    elif not isinstance(init, str):
        init = digest(as_centres(init, "init", np.dtype(np.float64)))
    return {
        "data": [rows.n, rows.d, digest(np.array(rows.gather(_digest_of_rows)))],
        "n_clusters": plan.k,
        "init": init if plan.effort == "auto" else [init, plan.effort],
        "n_init": plan.restarts,
        "max_iter": plan.max_iter,
        "tol": plan.tol,
        "metric": [metric.name, metric.p],
        "center": metric.plain_mean,
        "standardize": metric.scaling and digest(*metric.scaling),
        "trim": rows.options.trim,
        "tie_break": rows.options.random_ties,
        "random_state": json.loads(json.dumps(seed, default=lambda array: array.tolist())),
    }


class Checkpoint:
    def __init__(
        self, path: Path, rows: Source, plan: Plan, rng: np.random.Generator, seeded: bool
    ) -> None:
        require_writable(path)
        self.path, self.rng, self._next_write = path, rng, 0.0
        self._k, self._centres_layout = plan.k, ((plan.k, rows.d), rows.dtype)
        self._identity = identity(rows, plan, rng.bit_generator.state if seeded else None)

    def resume(self) -> Stage | None:
        """Returns the stage on disk, if there is one, and restores the random state."""
        if not os.path.exists(self.path):
            return None
        with reading_archive(self.path, KIND, VERSION) as (header, arrays):
            changed = [key for key, value in self._identity.items() if header["fit"][key] != value]
            if not changed:
                stage = self._stage(header, arrays)
                self.rng.bit_generator.state = header["random_state"]
        if changed:
            raise ValueError(
                f"The checkpoint {os.fspath(self.path)} is of a fit with other "
                f"{', '.join(changed)}. Delete it to start afresh."
            )
        logger.info("resuming restart %d at iteration %d", stage.restart + 1, stage.step.iteration)
        return stage

    def _stage(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Stage:
        flags = (self._k,), bool
        layouts = {"memory": ((2, self._k), np.float64), "reseeded": flags, "best_reseeded": flags}
        for name, array in arrays.items():
            if (array.shape, array.dtype) != layouts.get(name, self._centres_layout):
                raise ValueError(f"{name} has shape {array.shape} and dtype {array.dtype}")
        restart, iteration = header["restart"], header["iteration"]
        fit = self._identity
        if restart not in range(fit["n_init"]) or iteration - 1 not in range(fit["max_iter"]):
            raise ValueError("its counters are out of range")
        best = None
        if header["best"]:
            inertia, n_iter, reason = header["best"]
            outcome = Outcome(int(n_iter), str(reason), arrays["best_reseeded"])
            best = Best(arrays["best"], float(inertia), outcome)
        step = Step(int(iteration), *(arrays[name] for name in Step._fields[1:]))
        return Stage(int(restart), step, arrays.get("memory"), best)

    def save(self, stage: Stage) -> None:
        if (began := time.monotonic()) < self._next_write:
            return
        arrays, best = stage.step._asdict(), stage.best
        fields = {
            "fit": self._identity,
            "restart": stage.restart,
            "iteration": arrays.pop("iteration"),
            "random_state": self.rng.bit_generator.state,
            "best": best and [best.inertia, best.outcome.n_iter, best.outcome.stop_reason],
        }
        if stage.memory is not None:
            arrays["memory"] = stage.memory
        if best:
            arrays |= {"best": best.centres, "best_reseeded": best.outcome.reseeded}
        write_archive(self.path, KIND, VERSION, fields, arrays)
        ended = time.monotonic()
        self._next_write = ended + WORK_A_WRITE * (ended - began)

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.realpath(self.path))
