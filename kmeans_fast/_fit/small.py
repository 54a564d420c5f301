"""Makes small default fits in one call of the kernels (see csrc/kernels/fit/small.h).

The result is the one that `best_fit` would give, without the cost of its many calls.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import cast

import numpy as np

from kmeans_fast import _kernels
from kmeans_fast._backends.cpu.planning import MOST_BUNDLED_COLUMNS
from kmeans_fast._backends.cpu.rows import Rows
from kmeans_fast._core import sums
from kmeans_fast._core.checks import is_auto
from kmeans_fast._core.seam import Options, Report, Source
from kmeans_fast._fit.start.search import SAFE_EXPONENT, capped, search_seed, search_work

from .lloyd import Outcome, lloyd
from .restarts import Best, Plan, Result, require_finite, result_of, tolerance

# A small fit has at most this many rows, and this much of rows * (columns + 16) * (k + 32).
MOST_ROWS, MOST_TERMS = 2**14, 2**25


def is_default(plan: Plan, options: Options) -> bool:
    """Says whether a fit is one run from the default start, by plain Euclidean distances."""
    return (
        is_auto(plan.init)
        and plan == Plan(plan.k, "auto", 1, plan.max_iter, plan.tol, plan.effort)
        and options == Options(random_ties=options.random_ties, n_threads=options.n_threads)
    )


def seed_for(rng: np.random.Generator, k: int) -> int:
    """Returns the seed that `search` would use, which first draws k spare centres."""
    rng.random(k)
    return search_seed(rng)


def posed(rows: Source, plan: Plan, seed: Callable[[int], int]) -> _kernels.SmallFit | None:
    """Checks the values, and returns a default fit for `_kernels.fit_small` to make.

    It returns None unless the rows are few, dense and in memory, and need no rescaling.
    """
    n, d, k, limit = rows.n, rows.d, plan.k, 2.0**SAFE_EXPONENT
    if type(rows) is not Rows or rows.sparse or rows.options.budget is not None:
        return None
    if not k <= n <= MOST_ROWS or n * (d + 16) * (k + 32) > MOST_TERMS or d > MOST_BUNDLED_COLUMNS:
        return None
    matrix, weights = rows.matrix_of(rows.array, rows.weights), rows.weights
    survey = sums.Survey(n, sums.Range(*matrix.range()), sums.range_of_weights(weights, 1))
    if not 1 / limit <= survey.values.largest < limit or (survey.weights or sums.ONES)[0] >= limit:
        return None
    start: _kernels.Line | _kernels.Matrix = matrix
    if d == 1:
        start = rows.sorted_line()
    elif weights is not None:
        start = rows.matrix_of(rows.array, capped(weights, k))
    binning, work = sums.binning_for(matrix, d, survey), int(search_work(n, d, k, plan.effort))
    return _kernels.SmallFit(
        matrix, binning, start, k, work, seed(k), rows.options.random_ties, rows.dtype
    )


def finished(rows: Source, plan: Plan, fit: _kernels.SmallFit) -> Result:
    if not fit.converged:
        partition = (ready := rows.prepared()).partition(fit.centres)
        outcome = lloyd(partition, plan.max_iter, tolerance(ready, plan))
        inertia = require_finite(partition.inertia())
        return result_of(Best(partition.centres, inertia, outcome), partition)
    outcome = Outcome(1, "converged", np.zeros(plan.k, bool))
    best = Best(fit.centres, math.fsum(fit.costs.tolist()), outcome)
    return Result(best, Report(fit.labels, fit.sizes, fit.weights, math.inf), fit.mean, plan.k)


def small_fit(rows: Source, plan: Plan, rng: np.random.Generator) -> Result | None:
    """Makes the fit, if it is a small default one."""
    if not is_default(plan, rows.options):
        return None
    fit = posed(rows, plan, functools.partial(seed_for, rng))
    if fit is None:
        return None
    _kernels.fit_small([fit], cast(Rows, rows).threads)
    return finished(rows, plan, fit)
