"""Chooses the haversine metric for a table of places."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import numpy as np

from kmeans_fast._columns.places import BOUNDS, latitude_place

from .data import Data
from .report import tell


def _objection(args: Namespace) -> str | None:
    """Returns an option that was given and that the haversine metric cannot take."""
    given = {
        "--standardize": args.standardize,
        "--log": args.log,
        "--categorical": args.categorical not in (None, ["auto"]),
        "--missing mean": args.missing == "mean",
        "--center mean": args.center == "mean",
        f"--device {args.device}": (args.device or "").startswith("cuda"),
    }
    return next((option for option, chosen in given.items() if chosen), None)


def latitude_first(args: Namespace, names: list[str]) -> Namespace | None:
    """Returns the options to choose the columns again with, if the metric needs them swapped."""
    wanted = args.metric == "haversine" or not (args.metric or _objection(args))
    if wanted and latitude_place(names) == 1:
        return Namespace(**vars(args) | {"columns": names[::-1]})
    return None


def metric_for(args: Namespace, data: Data) -> dict[str, Any]:
    """Returns the metric as a parameter, if the columns are places and the user has named none."""
    if args.metric or latitude_place(data.names) is None:
        return {}
    columns = " and ".join(map(repr, data.names))
    sizes = np.maximum(data.X.max(axis=0, initial=0), -data.X.min(axis=0, initial=0))
    if objection := _objection(args):
        tell(f"{columns} are clustered as plain numbers and not as places, because of {objection}")
    elif len(sizes) != 2 or (sizes > list(BOUNDS.values())).any():
        tell(f"{columns} are clustered as plain numbers, because not all their values are degrees")
    else:
        tell(
            f"{columns} are a latitude and a longitude, so the metric is haversine and distances "
            "are in kilometres; --metric euclidean takes them as plain numbers"
        )
        return {"metric": "haversine"}
    return {}
