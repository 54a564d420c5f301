"""Weighs the scores of a sweep, and says which k to take and how far to trust that."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .elbow import SHARPNESS, sharpness

# A cluster is a handful of outliers if it has under this share of the mean cluster's rows, but
# between these numbers of them. That holds only where clusters have TYPICAL_ROWS on average.
OUTLIER_SHARE, OUTLIER_ROWS, TYPICAL_ROWS = 0.03, (2, 10), 10
# An elbow this sharp stands whatever its silhouette. A milder one needs this share of the best.
CLEAR_ELBOW, NEAR_PEAK = 2.0, 0.9
# The favoured k needs a valley of this many standard errors between its clusters. Failing that,
# this many of the least k are tried, and need a deeper one.
VALLEY, OTHER_K_TRIED, SURE_VALLEY = 1.0, 7, 2.5
# Among this many clusters, a shallow valley is likely by chance, so only an elbow may rest on one.
MANY_CLUSTERS = 10
# Where the rows are too few to show a valley, a silhouette this high stands in for one.
STRONG_SILHOUETTE = 0.7
# A split in two whose smaller part has under this share may be only a tail.
TAIL_SHARE = 0.15


class Scores(NamedTuple):
    """Holds the scores of n rows for each k, in ascending order from 1."""

    k: np.ndarray
    asked: np.ndarray  # The sweep fits k=1 even if the user did not ask for it.
    wss: np.ndarray
    silhouette: np.ndarray  # It is NaN where it is undefined.
    smallest: np.ndarray  # The smallest cluster has this many rows.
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


def _has_outlier_cluster(scores: Scores) -> np.ndarray:
    handful = np.clip(OUTLIER_SHARE * scores.n / scores.k, *OUTLIER_ROWS)
    return (
        (scores.smallest > 0) & (scores.smallest <= handful) & (scores.n >= TYPICAL_ROWS * scores.k)
    )


def _elbow(scores: Scores) -> tuple[int | None, float]:
    sharp = sharpness(scores.k, scores.wss)
    if scores.k[min(1, len(sharp) - 1)] > 2:
        sharp[1] = 0  # k=1 was not asked for, and its slope spans values that were not tried.
    return (int(sharp.argmax()) if sharp.max() >= SHARPNESS else None), float(sharp.max())


def advise(scores: Scores, valley: Callable[[int], float], skewed: Callable[[], bool]) -> Advice:
    """Picks k. `valley` gives the `separation` of the clusters at some k."""
    # `elbow`, `peak`, `fallback` and `best` are indices into the scores.
    ks, silhouette, outlying = scores.k.tolist(), scores.silhouette, _has_outlier_cluster(scores)
    elbow, sharp = _elbow(scores)
    peak = _peak(scores, scores.asked)
    tail = (scores.k == 2) & (scores.smallest < TAIL_SHARE * scores.n) & (elbow != 1)
    sound_peak = _peak(scores, ~outlying & ~tail)
    fallback = peak if sound_peak is None else sound_peak
    others = [at for at in range(1, min(len(ks), OTHER_K_TRIED + 1)) if not outlying[at]]
    notes = []
    if fallback is None:
        best = int(scores.asked.argmax())
        reason = f"k={ks[best]}, since no k that was tried has a silhouette."
    elif (
        elbow is not None
        and (sharp >= CLEAR_ELBOW or silhouette[elbow] >= NEAR_PEAK * silhouette[fallback])
        and (scores.wss[elbow] == 0 or not valley(ks[elbow]) <= VALLEY)
    ):
        best = elbow
        how = "the silhouette peaks there at" if best == peak else "its silhouette is"
        score = "" if np.isnan(silhouette[best]) else f", and {how} {silhouette[best]:.2f}"
        reason = f"k={ks[best]} is the elbow of WSS{score}."
    elif valley(ks[fallback]) > (VALLEY if ks[fallback] < MANY_CLUSTERS else SURE_VALLEY) or (
        np.isnan(valley(ks[fallback])) and silhouette[fallback] >= STRONG_SILHOUETTE
    ):
        best = fallback
        among = "" if best == peak else " among the sound clusterings"
        reason = (
            f"k={ks[best]} has the highest silhouette{among}, {silhouette[best]:.2f}, and WSS has "
            "no clear elbow at separate clusters."
        )
    elif separated := next((at for at in others if valley(ks[at]) > SURE_VALLEY), None):
        best = separated
        reason = (
            f"k={ks[best]} is the least k at which the rows thin out between clusters. The "
            f"silhouette is higher at k={ks[fallback]}, which only cuts up their tails."
        )
    else:
        best, is_skewed = 0 if scores.asked[0] else fallback, skewed()
        reason = (
            f"The data shows no clusters: it is one {'skewed ' * is_skewed}population. The "
            f"silhouette is {silhouette[fallback]:.2f} at k={ks[fallback]}, but the rows do not "
            "thin out between those clusters."
        )
        if is_skewed:
            notes.append("Skewed columns can hide clusters in long tails; try their logarithms.")
        notes.append("Any k will still cut the rows into segments; choose it by what they are for.")
    if best > 0 and elbow is not None and peak is not None and elbow != peak:
        notes.append(
            f"The criteria disagree: the elbow is at k={ks[elbow]}, and the silhouette peaks at "
            f"k={ks[peak]} ({silhouette[peak]:.2f} against {silhouette[elbow]:.2f})."
        )
    if peak is not None and 0 < best != peak and tail[peak] and not outlying[peak]:
        notes.append(
            f"k=2 scores {silhouette[peak]:.2f}, but only splits {scores.smallest[peak]:,} rows "
            f"from {scores.n - scores.smallest[peak]:,}, as a long tail does. If the columns are "
            "skewed, cluster their logarithms."
        )
    if outlying.any():
        notes.append(
            f"At k={_runs(scores.k[outlying].tolist())} a cluster is only a handful of outliers; "
            "`trim` leaves outliers out."
        )
    tried = scores.k[scores.asked]
    if len(tried) > 1 and (ks[best] == tried[-1] < scores.n - 1 or ks[best] == tried[0] > 2):
        notes.append(f"k={ks[best]} lies at the edge of the range; try a wider one.")
    elbow_k, peak_k = (None if at is None else ks[at] for at in (elbow, peak))
    return Advice(ks[best], elbow_k, peak_k, reason, notes)


def _runs(values: list[int]) -> str:
    """Writes [2, 3, 4, 7] as "2-4, 7"."""
    firsts = [value for value in values if value - 1 not in values]
    lasts = [value for value in values if value + 1 not in values]
    return ", ".join(f"{a}-{b}" if a < b else f"{a}" for a, b in zip(firsts, lasts, strict=True))
