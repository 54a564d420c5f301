"""Grows many centres in many columns (see csrc/kernels/start/growth)."""

import math
from typing import NamedTuple

import numpy as np

from kmeans_fast._backends.cpu.prepared import PreparedRows
from kmeans_fast._core.metrics import is_sparse
from kmeans_fast._core.seam import Prepared, Source
from kmeans_fast._input.arrays import FIXED_BYTES, promised_bytes

from .search import search_seed, weights_for_squares
from .summary import draw_by_weight, ready_to_search


class Effort(NamedTuple):
    rounds: int  # The clusters are refined at least this many times at the full k.
    rows: int  # The sample has up to this many rows a centre.
    least_gain: float  # An exact pass follows only if it takes this share off the inertia.


EFFORTS = {
    "low": Effort(2, 2048, 1e-2),
    "auto": Effort(7, 2048, 5e-4),
    "high": Effort(30, 8192, 4e-5),
}
# Growth beats the search from any of these numbers of columns, centres and columns times centres.
# At low effort it also does from the last.
GROWN_FROM, LOW_EFFORT_FROM = [(64, 16, 0), (8, 0, 30_000)], (4, 128, 0)
# It is not tried for fewer rows times columns times centres than the first. Below the second, a
# pass is too cheap to be worth saving, and usually leaves each centre exactly on its mean.
LEAST_TERMS, COSTLY_TERMS = 2**25, 1e10
# From this many rows a centre, a second exact pass seldom repays itself.
ONE_PASS_ROWS = 64
# Under `trim` the search finds better clusters in heavy tails, and is affordable up to this many.
LEAST_TRIMMED_TERMS = 2e9
# A sample has at least this many rows. One of fewer values than this, where each row counts as
# ROW_BYTES more, can afford up to this many times the rounds.
LEAST_ROWS, SMALL_SAMPLE, MOST_ROUNDS_FACTOR = 2**16, 4e7, 3
# A row of the sample takes this many bytes, besides one for each column up to a multiple of 64.
ROW_BYTES = 64
# Under `trim`, outliers are judged by at most one random centre for this many rows.
ROWS_A_RANDOM_CENTRE = 20
# Rows that weigh less than this share of the heaviest are left out.
LIGHTEST = 2.0**-60


def suits_growth(rows: Source, k: int, effort: str) -> bool:
    """Growth codes dense rows as bytes, and minimises their squared distances."""
    n, d = rows.n, rows.d
    if n * d * k < (LEAST_TRIMMED_TERMS if rows.options.trim else LEAST_TERMS) or n >= 2**31:
        return False
    shapes = [*GROWN_FROM, LOW_EFFORT_FROM] if effort == "low" else GROWN_FROM
    large = any(
        d >= columns and k >= centres and k * d >= both for columns, centres, both in shapes
    )
    return large and rows.metric.p == 2 and not is_sparse(rows.array)


def rationed(rows: Prepared, k: int, effort: str) -> tuple[Prepared, float]:
    """Returns the rows to fit, and the share of the inertia that a further pass must gain, if any.

    Where one pass will probably do, the rows keep nothing for later ones.
    """
    costly = effort == "low" or rows.n * rows.d * k >= COSTLY_TERMS
    other_centres = rows.metric.cosine and rows.metric.plain_mean  # They are not those that grew.
    if other_centres or not costly or not suits_growth(rows, k, effort):
        return rows, 0
    one_pass = effort == "low" or (effort == "auto" and rows.n >= ONE_PASS_ROWS * k)
    return rows.for_one_pass() if one_pass else rows, EFFORTS[effort].least_gain


def sample_size(rows: PreparedRows, k: int, effort: str) -> int:
    """The size must not depend on the threads, or the start would."""
    budget = min(promised_bytes(rows.array) - FIXED_BYTES // 2, rows.options.budget or math.inf)
    affordable = int(budget) // (rows.d + -rows.d % 64 + ROW_BYTES)
    return max(min(max(EFFORTS[effort].rows * k, LEAST_ROWS), affordable), 2 * k)


def grow(
    rows: PreparedRows, k: int, size: int, effort: str, rng: np.random.Generator
) -> np.ndarray | None:
    """Returns centres for up to `size` of the rows, or None if bytes cannot tell those apart.

    Under `trim`, outliers are lightened: first those of random centres, then those of rough ones.
    """
    if not rows.options.trim:
        return _grow(rows, k, size, effort, rng)
    drawn = draw_by_weight(rows, min(k, rows.n // ROWS_A_RANDOM_CENTRE + 1), rng)
    weights = weights_for_squares(rows.for_one_pass(), rows.take(drawn))
    weights[drawn] *= LIGHTEST  # An outlier among these lies on a centre, and so looks like none.
    rough = _grow(ready_to_search(rows, rows.array, weights, k), k, size, "low", rng)
    if rough is None:
        return None
    weights += weights_for_squares(rows.for_one_pass(), rough)
    return _grow(ready_to_search(rows, rows.array, weights, k), k, size, effort, rng)


def _grow(
    rows: PreparedRows, k: int, size: int, effort: str, rng: np.random.Generator
) -> np.ndarray | None:
    weights = None
    if rows.n > size:
        sample = draw_by_weight(rows, size, rng).astype(np.int32)
    elif rows.weights is None:
        sample = np.arange(rows.n, dtype=np.int32)
    else:
        sample = np.flatnonzero(rows.weights > LIGHTEST * rows.weights.max()).astype(np.int32)
        weights = (rows.weights[sample] / rows.weights.max()).astype(np.float32)
    factor = (SMALL_SAMPLE / (len(sample) * (rows.d + ROW_BYTES))) ** 0.4
    rounds = round(EFFORTS[effort].rounds * min(max(factor, 1), MOST_ROUNDS_FACTOR))
    matrix, sample = rows.sample_on_host(sample)
    found = matrix.grow(k, sample, weights, rounds, search_seed(rng))
    if found is None:
        return None
    centres = (rows.metric.scaling.undo(found) if rows.metric.scaling else found).astype(rows.dtype)
    # A centre can overflow its type, or under the cosine have no direction.
    lost = not np.isfinite(centres).all()
    lost |= rows.metric.cosine and (centres == rows.metric.origin).all(axis=1).any()
    return None if lost else rows.metric.as_centres(centres, "X")
