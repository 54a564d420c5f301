"""Checks, before any work, that every output can be written and harms no input."""

from __future__ import annotations

import os
import sys
from pathlib import PurePath

from kmeans_fast._storage.atomic import require_writable

from .errors import UsageError

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
SUFFIXES = {"--output": TABLE_SUFFIXES, "--plot": (".png", ".svg", ".pdf")}


def _same(a: str, b: str) -> bool:
    if a == "-":  # Standard input may be the very file.
        return os.path.exists(b) and os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(b))
    both = os.path.exists(a) and os.path.exists(b)
    return os.path.samefile(a, b) if both else os.path.realpath(a) == os.path.realpath(b)


def check_outputs(outputs: dict[str, str | None], inputs: list[str]) -> None:
    """`outputs` maps each option to its path. An input may be a folder or a glob."""
    taken = dict.fromkeys(inputs, "an input")
    for option, path in outputs.items():
        if path is None:
            continue
        if option in SUFFIXES and not path.lower().endswith(SUFFIXES[option]):
            raise UsageError(f"{option} {path} must end in one of {', '.join(SUFFIXES[option])}")
        for other, role in taken.items():
            if _same(other, path):
                raise UsageError(f"{option} {path} would overwrite {role}; give another name")
            if not os.path.exists(other) and PurePath(os.path.abspath(path)).match(
                os.path.abspath(other)
            ):
                raise UsageError(f"{option} {path} would be read as {other} next time")
            if os.path.realpath(path).startswith(os.path.join(os.path.realpath(other), "")):
                raise UsageError(f"{option} {path} lies in the input folder; give another place")
        try:
            require_writable(path)
        except OSError as error:
            raise UsageError(f"{option} {path}: {error.strerror}") from None
        taken[path] = f"the file of {option}"
