"""Finds where a curve of WSS against k stops falling steeply."""

import itertools
from typing import Any

import numpy as np

from kmeans_fast._input import as_numbers

# An elbow's incoming slope is at least this many times every later one.
SHARPNESS = 1.5
# A step flatter than this gains nothing, however flat the later ones are.
LEAST_SLOPE = 0.05
# One or two later slopes may be shallow by chance, so the last candidates need this much more.
END_FACTORS = (1.2, 1.6)


def sharpness(k_values: np.ndarray, wss: np.ndarray) -> np.ndarray:
    """Divides the log-log slope into each ascending k by the steepest later one. Ends get 0."""
    ratios = np.zeros(len(wss))
    if len(wss) < 3 or wss[0] == 0:
        return ratios
    # A perfect fit lies far down the axis, and nothing falls after it.
    heights = np.log(np.maximum(np.minimum.accumulate(wss) / wss[0], 1e-300))
    slopes = (heights[:-1] - heights[1:]) / np.diff(np.log(k_values))
    later = np.maximum.accumulate(slopes[::-1])[::-1][1:]
    ratios[1:-1] = slopes[:-1] * (slopes[:-1] >= LEAST_SLOPE) / np.maximum(later, 1e-9)
    ends = ratios[1:-1][-len(END_FACTORS) :]
    ends /= END_FACTORS[-len(ends) :]
    return ratios


def find_elbow(k_values: Any, wss: Any) -> int | None:
    """Find the k after which more clusters gain clearly less, or None if there is no such k.

    On log-log axes, data without clusters gives a nearly straight line. The elbow is the k whose
    incoming slope most exceeds every later slope, if by at least half. It does not depend on the
    units of WSS or the spacing of k, and is never the first or last k.

    Parameters
    ----------
    k_values : sequence of distinct positive integers
    wss : sequence of float
        The within-cluster sum of squares at each k.

    Examples
    --------
    >>> find_elbow([1, 2, 3, 4, 8, 16, 32], [1000, 600, 300, 50, 40, 30, 25])
    4
    >>> find_elbow(range(1, 9), [100 / k for k in range(1, 9)]) is None
    True
    """
    ks, curve = checked_k_values(k_values), as_numbers(list(wss), "wss").astype(np.float64)
    if curve.shape != ks.shape or len(set(ks.tolist())) < len(ks):
        raise ValueError("k_values must be distinct, and wss must have one value for each")
    if not ((curve >= 0) & (curve < np.inf)).all():
        raise ValueError("wss must be finite and not negative")
    order = np.argsort(ks)
    ratios = sharpness(ks[order], curve[order])
    return int(ks[order][ratios.argmax()]) if ratios.max() >= SHARPNESS else None


def checked_k_values(k_values: Any, most: int | None = None) -> np.ndarray:
    listed = list(itertools.islice(k_values, most and most + 1)) if np.iterable(k_values) else None
    if listed and most and len(listed) > most:
        raise ValueError(
            f"k_values may hold at most {most:,} values. Space them out, as in range(10, 5000, 10)."
        )
    ks = np.asarray(listed)
    are_numbers = ks.ndim == 1 and len(ks) > 0 and ks.dtype.kind in "iuf"
    if not (are_numbers and (ks >= 1).all() and not (ks % 1).any()):
        raise ValueError(
            f"k_values must be positive integers, such as range(1, 21). Got {k_values!r:.80}."
        )
    return ks.astype(np.int64)
