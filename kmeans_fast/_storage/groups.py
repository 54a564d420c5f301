"""Reads and writes a file with one model for each group. docs/batch-jobs.md gives the format."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .archive import reading_archive, write_archive
from .atomic import Path
from .model import Model, packed, shape_of, unpacked

KIND, VERSION = "kmeans_fast model for each group", 1

State = tuple[dict[str, Any], dict[str, Any]]  # These are the parameters and the fitted attributes.


def write_groups(path: Path, by: str, states: dict[str, State]) -> None:
    """Saves models that have the same columns, and a named `init`."""
    headers, arrays = zip(*(packed(*state) for state in states.values()), strict=True)
    for header, own in zip(headers, arrays, strict=True):
        header["arrays"] = sorted(own)
    shared = headers[0]  # The other groups store only the fields in which they differ.
    groups = [
        {
            "key": key,
            "k": len(own["cluster_centers"]),
            "header": {name: v for name, v in header.items() if shared.get(name, ...) != v},
        }
        for key, header, own in zip(states, headers, arrays, strict=True)
    ]
    fields = {"by": by, "d": arrays[0]["cluster_centers"].shape[1], "shared": shared}
    joined = {
        name: np.concatenate([own[name].ravel() for own in arrays if name in own])
        for name in set().union(*arrays)
    }
    write_archive(path, KIND, VERSION, fields | {"groups": groups}, joined)


def read_groups(
    path: Path, build: Callable[[dict[str, Any], dict[str, Any]], Model]
) -> tuple[str, dict[str, Model]]:
    """Returns the name of the column that holds the groups, and the models."""
    with reading_archive(path, KIND, VERSION) as (header, joined):
        models = {}
        for group in header["groups"]:
            own, arrays = header["shared"] | group["header"], {}
            for name in own["arrays"]:
                rest = joined[name]
                size = math.prod(shape := shape_of(name, group["k"], header["d"]))
                arrays[name], joined[name] = rest[:size].reshape(shape), rest[size:]
            models[group["key"]] = build(*unpacked(own, arrays))
        if any(map(len, joined.values())) or not 0 < len(models) == len(header["groups"]):
            raise ValueError("its arrays do not match its groups")
        if not all(type(name) is str for name in (header["by"], *models)):
            raise ValueError("the name of a group, or of their column, is not text")
        return header["by"], models
