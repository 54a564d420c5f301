"""Limits on the sizes of the clusters, as the user gave them."""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from . import checks
from .errors import ParameterError

# The graph of the clusters takes 40 bytes for each pair of them, which is 4 GB at this many.
MOST_CLUSTERS = 10_000


class SizeLimits(NamedTuple):
    """These are each cluster's least and greatest total weight."""

    least: np.ndarray
    most: np.ndarray


def size_limits(size_min: Any, size_max: Any, k: int) -> SizeLimits | None:
    if size_min is None and size_max is None:
        return None
    if k > MOST_CLUSTERS:
        checks.refuse("n_clusters", k, f"at most {MOST_CLUSTERS:,} with size_min or size_max")
    least = _by_cluster("size_min", 0 if size_min is None else size_min, k)
    most = _by_cluster("size_max", math.inf if size_max is None else size_max, k)
    if (least > most).any():
        j = int((least > most).argmax())
        raise ParameterError(
            f"size_min must not exceed size_max, but for cluster {j} they are "
            f"{least[j]:.12g} and {most[j]:.12g}."
        )
    return SizeLimits(least, most)


def _by_cluster(name: str, value: Any, k: int) -> np.ndarray:
    try:
        values = np.asarray(value)
    except ValueError:
        values = np.array(None)
    lowest = "at least 0" if name == "size_min" else "above 0"
    sound = values.dtype.kind in "iuf" and values.shape in ((), (k,))
    if not (
        sound and ((values >= 0) & (values < np.inf) if name == "size_min" else values > 0).all()
    ):
        checks.refuse(name, value, f"None, a number {lowest}, or one for each of the {k} clusters")
    return np.broadcast_to(values, k).astype(np.float64)


def refuse_limits(other: str, advice: str = "") -> NoReturn:
    raise ParameterError(f"size_min and size_max are not supported with {other}.{advice}")
