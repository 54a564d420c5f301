"""Finds each row's few nearest centres."""

import contextlib

import numpy as np

from kmeans_fast import _kernels

from . import planning
from .rows import Rows

# A screen pays if there are about this many centres for each that is wanted.
SCREENED_CENTRES = 16
# A needless exact distance costs this many times less than for a label, as nothing is scored again.
CHEAPER_RECHECKS = 12
# For up to this many centres, picking the least again and again beats sorting.
FEW = 64
# Where the two least distances differ by a smaller share, rounding may have ordered them, so the
# arbiter picks the first.
CLOSE = 2.0**-20


def nearest_centres(rows: Rows, centres: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """The first of them is the row's label. Later ties go to the lowest index."""
    if count == 1:
        partition = rows.prepared("label").partition(centres, trim=0)
        distances = rows.as_distances(partition.norms()).astype(rows.dtype, copy=False)
        return {"indices": partition.labels()[:, None], "distances": distances[:, None]}
    indices, distances = np.empty((rows.n, count), np.int32), np.empty((rows.n, count), rows.dtype)
    loaded = rows.load(centres)
    few = count <= min(_kernels.MAX_NEAREST, len(centres) / SCREENED_CENTRES - 2)
    if few and rows.screens and _screen(rows, loaded, indices, distances):
        if rows.dtype == np.float64:
            _require_finite(distances)
        return {"indices": indices, "distances": rows.as_distances(distances)}
    for part in rows.slices(len(centres)):
        norms = rows.matrix_of(rows.part(part)).transform(loaded, np.dtype(np.float64))
        zero = rows.zero_rows - part.start  # They are as far from one centre as from another.
        norms[zero[(zero >= 0) & (zero < len(norms))]] = 1
        ranked, picked = _ranked(rows, norms, count)
        close = np.flatnonzero(picked[:, 1] * (1 - CLOSE) <= picked[:, 0])
        if len(close):
            labels = rows.select(part.start + close, len(centres)).labels(centres)
            ranked[close] = _led_by(labels, ranked[close])
        indices[part], distances[part] = ranked, rows.metric.distances(picked)
    distances[rows.zero_rows] = 1
    return {"indices": indices, "distances": distances}


def _screen(
    rows: Rows, loaded: _kernels.Centres, indices: np.ndarray, distances: np.ndarray
) -> bool:
    """Measures only the centres that a screen cannot rule out. Fails if every one is too coarse."""
    shape = planning.shape_of(rows.prepared("label"), len(loaded.shifts()))
    precision = planning.first_precision(shape)
    while precision in planning.FINER:
        screen = _kernels.Screen(rows.matrix, precision, rows.n * rows.sparse)
        most = CHEAPER_RECHECKS * planning.max_rechecks(precision, shape.k, shape.d)
        with contextlib.suppress(_kernels.TooCoarse):
            screen.find_nearest(loaded, indices, distances, rows.options.random_ties, most)
            return True
        precision = planning.FINER[precision]
    return False


def _ranked(rows: Rows, norms: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    if count > FEW:
        order = np.argsort(norms, axis=1, kind="stable")[:, :count]
        return order, np.take_along_axis(norms, order, axis=1)
    ranked = np.empty((len(norms), count), np.int32)
    picked = rows.matrix.rank_nearest(norms, ranked)
    _require_finite(picked)
    return ranked, picked


def _require_finite(distances: np.ndarray) -> None:
    if distances.max() == np.inf:
        raise ValueError("X's values are so far apart that distances overflow; scale X down")


def _led_by(labels: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    others = np.argsort(ranked == labels[:, None], axis=1, kind="stable")[:, :-1]
    return np.column_stack([labels, np.take_along_axis(ranked, others, axis=1)])
