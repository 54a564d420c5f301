"""Weighs the scores of a sweep, and says which k to take and how far to trust that."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .elbow import SHARPNESS, sharpness

# A cluster of at most this many rows is outliers, where clusters have this many on average.
OUTLIER_ROWS, TYPICAL_ROWS = 2, 10
# An elbow this sharp stands whatever the silhouette says. A milder one may trail it by this much.
CLEAR_ELBOW, TRAILING = 2.0, 0.05
# Clusters must beat the silhouette of shapeless data by this much.
MARGIN = 0.04
# A split in two whose smaller part has under this share may be only a tail.
TAIL_SHARE = 0.15


class Scores(NamedTuple):
    """By ascending k, from 1."""

    k: np.ndarray
    asked: np.ndarray  # k=1 is fitted even if it is not
    wss: np.ndarray
    silhouette: np.ndarray  # NaN where undefined
    smallest: np.ndarray
    n: int


class Advice(NamedTuple):
    best_k: int
    elbow_k: int | None
    silhouette_k: int | None
    reason: str
    notes: list[str]


def _peak(scores: Scores, among: np.ndarray) -> int | None:
    among = among & ~np.isnan(scores.silhouette)
    return int(np.where(among, scores.silhouette, -2).argmax()) if among.any() else None


def _outlying(scores: Scores) -> np.ndarray:
    return (scores.smallest <= OUTLIER_ROWS) & (scores.n >= TYPICAL_ROWS * scores.k)


def _elbow(scores: Scores) -> tuple[int | None, float]:
    sharp = sharpness(scores.k, scores.wss)
    if scores.k[min(1, len(sharp) - 1)] > 2:
        sharp[1] = 0  # k=1 was not asked for, and its slope spans values that were not tried.
    return (int(sharp.argmax()) if sharp.max() >= SHARPNESS else None), float(sharp.max())


def advise(scores: Scores, shapeless: Callable[[int], float]) -> Advice:
    """`shapeless` gives the silhouette that k clusters would have in data without any."""
    ks, silhouette, outlying = scores.k.tolist(), scores.silhouette, _outlying(scores)
    elbow, sharp = _elbow(scores)
    peak = _peak(scores, scores.asked)
    tail = (scores.k == 2) & (scores.smallest < TAIL_SHARE * scores.n) & (elbow != 1)
    sound = _peak(scores, ~outlying & ~tail)
    fallback = peak if sound is None else sound
    notes = []
    if fallback is None:
        best = int(scores.asked.argmax())
        reason = f"k={ks[best]}, since no k that was tried has a silhouette."
    elif elbow is not None and (
        sharp >= CLEAR_ELBOW or silhouette[elbow] >= silhouette[fallback] - TRAILING
    ):
        best = elbow
        how = "the silhouette peaks there at" if best == peak else "its silhouette is"
        reason = f"k={ks[best]} is the elbow of WSS, and {how} {silhouette[best]:.2f}."
    elif silhouette[fallback] < (floor := shapeless(ks[fallback])) + MARGIN:
        best = 0 if scores.asked[0] else fallback
        reason = (
            f"The data shows no clusters: WSS has no clear elbow, and the silhouette of "
            f"{silhouette[fallback]:.2f} at k={ks[fallback]} is about that of shapeless data "
            f"({floor:.2f})."
        )
        notes.append("Any k will still cut the rows into segments; choose it by what they are for.")
    else:
        best = fallback
        among = "" if best == peak else " among the sound clusterings"
        reason = (
            f"k={ks[best]} has the highest silhouette{among}, {silhouette[best]:.2f}, and WSS has "
            "no clear elbow."
        )
    if elbow is not None and peak is not None and elbow != peak:
        notes.append(
            f"The criteria disagree: the elbow is at k={ks[elbow]}, and the silhouette peaks at "
            f"k={ks[peak]} ({silhouette[peak]:.2f} against {silhouette[elbow]:.2f})."
        )
    if peak is not None and peak != best and tail[peak] and not outlying[peak]:
        notes.append(
            f"k=2 scores {silhouette[peak]:.2f}, but only splits {scores.smallest[peak]:,} rows "
            f"from {scores.n - scores.smallest[peak]:,}, as a long tail does. If the columns are "
            "skewed, cluster their logarithms."
        )
    if outlying.any():
        notes.append(
            f"At k={_runs(scores.k[outlying].tolist())} a cluster is only an outlier or two; "
            "`trim` leaves outliers out."
        )
    tried = scores.k[scores.asked]
    if len(tried) > 1 and (ks[best] == tried[-1] < scores.n - 1 or ks[best] == tried[0] > 2):
        notes.append(f"k={ks[best]} lies at the edge of the range; try a wider one.")
    return Advice(
        ks[best],
        None if elbow is None else ks[elbow],
        None if peak is None else ks[peak],
        reason,
        notes,
    )


def _runs(values: list[int]) -> str:
    """[2, 3, 4, 7] is "2-4, 7"."""
    firsts = [value for value in values if value - 1 not in values]
    lasts = [value for value in values if value + 1 not in values]
    return ", ".join(f"{a}-{b}" if a < b else f"{a}" for a, b in zip(firsts, lasts, strict=True))
