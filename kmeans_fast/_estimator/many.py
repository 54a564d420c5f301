"""Fits one model to each of many parts, and gives the threads whole parts."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple, NoReturn

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._columns.description import Encoded
from kmeans_fast._core import checks, errors
from kmeans_fast._core.machine import default_threads
from kmeans_fast._core.progress import Progress
from kmeans_fast._core.seam import Source
from kmeans_fast._fit import small
from kmeans_fast._fit.restarts import Plan
from kmeans_fast._input import as_matrix, locating_bad_values
from kmeans_fast._input.parts import Parts, as_parts, weights_of

from .kmeans import KMeans, restored

# Small fits reach the kernels this many at a time.
BATCH = 512
# A part with more work than this gets all the threads. It would take one thread about a second,
# and only the calling thread notices Ctrl-C.
MOST_WORK_FOR_A_THREAD = 2**31
# A part with less work than this spends its time in Python, where threads only wait for each other.
LEAST_WORK_FOR_A_THREAD = 2**19
# A part with fewer rows than k has no use for starting centres, and may be unable to meet limits.
ONE_CLUSTER_A_ROW = {"init": "auto", "n_init": "auto", "size_min": None, "size_max": None}
# A warning names at most this many parts.
NAMED_PARTS = 5


def fit_many(parts: Any, n_clusters: int = 8, *, sample_weight: Any = None, **params: Any) -> Any:
    """Fit one `KMeans` to each of many parts. Each is the model that a separate fit would give.

    Parameters
    ----------
    parts : sequence, 3-D array, mapping or groupby
        Each part is an X for `KMeans.fit`. A groupby of pandas or Polars leaves out its keys.
    n_clusters : int, default=8
        A part with fewer rows than this gets one cluster for each row.
    sample_weight : optional
        Each part's weights, in the same form as `parts`.
    **params
        Those of `KMeans`, except `checkpoint`. Every part gets the same seed.

    Returns
    -------
    list of KMeans, or dict of KMeans for a mapping or a groupby

    Examples
    --------
    >>> models = fit_many({"north": [[1], [2], [8]], "south": [[0], [6], [7]]}, 2)
    >>> {shop: model.breaks_.tolist() for shop, model in models.items()}
    {'north': [4.75], 'south': [3.25]}
    """
    if params.get("checkpoint") is not None:
        raise ValueError("fit_many does not take checkpoint: it makes many fits, one for each part")
    if len(shape := getattr(parts, "shape", ())) == 2:
        raise ValueError(f"parts must hold one matrix for each fit, but has shape {shape}")
    job = Job(KMeans(n_clusters).set_params(**params))
    found = as_parts(parts, "parts")
    weights = weights_of(found, sample_weight)
    opened = [job.open(key, X, weights[key]) for key, X in job.tables(found).items()]
    if opened:
        max(opened, key=lambda part: part.rows.n).rows.require_supported()
    job.fit(opened)
    if short := [part.key for part in opened if part.key in job.short_of_clusters]:
        more = f" and {len(short) - NAMED_PARTS:,} more" if len(short) > NAMED_PARTS else ""
        warnings.warn(
            "Fewer distinct rows than clusters, so some clusters are empty, in part "
            f"{', '.join(map(repr, short[:NAMED_PARTS]))}{more}.",
            errors.ConvergenceWarning,
            stacklevel=2,
        )
    return {p.key: p.model for p in opened} if found.keyed else [p.model for p in opened]


def load_many(path: str | os.PathLike[str]) -> dict[str, KMeans]:
    """Read the models that the command's `fit --by` saved, by the text of each group's key.

    Raises
    ------
    FileFormatError
        If the file is damaged, too large, of a newer format, or holds a single model.
    """
    from kmeans_fast._storage.groups import read_groups

    return read_groups(path, restored)[1]


class Part(NamedTuple):
    key: Hashable
    table: Encoded
    rows: Source
    plan: Plan
    model: KMeans

    def work(self) -> int:
        return self.rows.n * (self.rows.row_size + 16) * (self.plan.k + 32) * self.plan.restarts


class Job:
    """This holds what the fits share, so that the parameters are checked only once."""

    def __init__(self, template: KMeans) -> None:
        self.plan, self.options = template._plan(), template._options()
        self.verbose, self.template = bool(template.verbose), template
        rng, seed = checks.generator(template.random_state), template.random_state
        seed = seed if checks.is_integer(seed) else int(rng.integers(2**63))
        template.set_params(random_state=seed, verbose=0)
        self.learn = template._learner()
        self.search_seed = functools.cache(lambda k: small.seed_for(checks.generator(seed), k))
        self.threads = self.options.n_threads or default_threads()
        self.short_of_clusters: set[Hashable] = set()

    def tables(self, parts: Parts) -> dict[Hashable, Any]:
        """Returns each part's X. Groups are read together, unless each has something to learn."""
        frame, groups = parts.frame, parts.by_key.items()
        if frame is None or not groups:
            return parts.by_key
        if self.template._choices().prepares:
            return {key: getattr(frame, "iloc", frame)[rows] for key, rows in groups}
        whole = self.learn(frame, None, 1)[0]
        matrix = as_matrix(whole.matrix)
        return {key: whole._replace(matrix=matrix[rows]) for key, rows in groups}

    def open(self, key: Hashable, X: Any, weights: Any) -> Part:
        plan, model = self.plan, object.__new__(KMeans)
        vars(model).update(vars(self.template))
        try:
            table, rows = self.learn(X, weights, plan.k)
        except Exception as error:
            _raise_for(key, error)
        if rows.n < plan.k:
            plan = model.set_params(n_clusters=rows.n, **ONE_CLUSTER_A_ROW)._plan()
        return Part(key, table, rows, plan, model)

    def fit(self, parts: list[Part]) -> None:
        parts = sorted(parts, key=Part.work, reverse=True)
        with Progress(self.verbose) as progress:
            progress.begin("fitting parts", len(parts))
            if small.is_default(self.plan, self.options) and not self.template.standardize:
                batches = [parts[at : at + BATCH] for at in range(0, len(parts), BATCH)]
                parts = [left for batch in batches for left in self._fit_small(batch, progress)]
            self._fit_others(parts, progress)

    def _fit_small(self, parts: list[Part], progress: Progress) -> list[Part]:
        """Fits the parts that are small, and returns the others."""
        posed, others = [], []
        try:
            for part in parts:
                with locating_bad_values(part.rows.array, part.table.source):
                    fit = small.posed(part.rows, part.plan, self.search_seed)
                if fit:
                    posed.append((part, fit))
                else:
                    others.append(part)
            if posed:
                _kernels.fit_small([fit for _, fit in posed], self.threads)
            for part, fit in posed:
                result = small.finished(part.rows, part.plan, fit)
                part.model._adopt(result, part.rows, part.table)
                if result.filled < part.plan.k:
                    self.short_of_clusters.add(part.key)
        except ValueError as error:
            _raise_for(part.key, error)
        progress.step(len(posed))
        return others

    def _fit_others(self, parts: list[Part], progress: Progress) -> None:
        """Parts that would hold up the rest, or overrun `max_memory` together, go one at a time."""
        shared, left = [], sum(map(Part.work, parts))
        for part in parts:
            most = min(left / self.threads, MOST_WORK_FOR_A_THREAD)
            alone = not LEAST_WORK_FOR_A_THREAD <= part.work() <= most
            in_memory = type(part.rows) is Rows and self.template.max_memory is None
            if alone or not in_memory or self.threads == 1:
                self._fit_one(part)
                left -= part.work()
                progress.step()
            else:
                shared.append(part)
        if not shared:
            return
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(self.threads)
        try:
            for _ in pool.map(self._fit_on_one_thread, shared):
                progress.step()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _fit_on_one_thread(self, part: Part) -> None:
        rows = part.rows
        assert isinstance(rows, Rows)
        options = rows.options._replace(n_threads=1)
        self._fit_one(part._replace(rows=Rows(rows.array, rows.given_weights, rows.k, options)))

    def _fit_one(self, part: Part) -> None:
        def note_empty_clusters(filled: int) -> None:
            self.short_of_clusters.add(part.key)

        try:
            part.model._fit(part.table, part.rows, part.plan, note_empty_clusters)
        except Exception as error:
            _raise_for(part.key, error)


def _raise_for(key: Hashable, error: Exception) -> NoReturn:
    if type(error) in (ValueError, TypeError):
        raise type(error)(f"Part {key!r}: {error}") from None
    error.add_note(f"This happened in part {key!r}.")
    raise error
