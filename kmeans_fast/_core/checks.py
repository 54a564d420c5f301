"""Checks on parameters' types and values."""

from __future__ import annotations

import math
import re
from typing import Any, NoReturn

import numpy as np

from .errors import ParameterError

# No job gets more threads than this, whatever `n_threads` or OpenMP's limit allows.
MAX_THREADS = 1024


def refuse(name: str, value: Any, expected: str) -> NoReturn:
    raise ParameterError(f"The {name!r} parameter must be {expected}. Got {value!r} instead.")


def is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def integer(name: str, value: Any, least: int = 1, alternative: str = "") -> int:
    if not is_integer(value) or value < least:
        refuse(name, value, f"{alternative}an integer of at least {least}")
    return int(value)


def real(
    name: str, value: Any, least: float, below: float = math.inf, alternative: str = ""
) -> float:
    if (
        not isinstance(value, float | int | np.floating | np.integer)
        or not least <= float(value) < below
    ):
        limit = "" if below == math.inf else f" and below {below:g}"
        refuse(name, value, f"{alternative}a finite number of at least {least:g}{limit}")
    return float(value)


def choice(name: str, value: Any, *options: str) -> str:
    if not isinstance(value, str) or value not in options:
        refuse(name, value, "one of " + ", ".join(map(repr, options)))
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        refuse(name, value, "a bool")
    return bool(value)


def byte_count(name: str, value: Any) -> int | None:
    """Reads a number, or text such as "2GB" (in powers of 1000) or "512 MiB" (of 1024)."""
    if value is None:
        return None
    size = value
    if isinstance(value, str):
        found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", value.lower())
        power = " kmgt".index(found[2] or " ") if found else 0
        size = float(found[1]) * (1024 if found[3] else 1000) ** power if found else None
    if not (is_integer(size) or isinstance(size, float)) or not 1 <= size < math.inf:
        refuse(name, value, 'None, a number of bytes, or text such as "2GB"')
    return int(size)


def device(value: Any) -> str:
    """Reads text, or an object such as `torch.device` that prints as it."""
    name = str(value)
    if name != "auto" and not re.fullmatch(r"cpu|cuda(:\d{1,4})?", name):
        refuse("device", value, "'auto', 'cpu', 'cuda', or such as 'cuda:1'")
    return name


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def thread_limit(n_threads: Any) -> int | None:
    """Returns None for the default. -1 means that too, as `n_jobs=-1` does elsewhere."""
    if n_threads is None or (is_integer(n_threads) and n_threads == -1):
        return None
    return min(integer("n_threads", n_threads, alternative="None or "), MAX_THREADS)


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None or isinstance(random_state, np.random.RandomState):
        source = np.random if random_state is None else random_state
        return np.random.default_rng(source.randint(2**63, dtype=np.int64))
    others = "None, a NumPy Generator or RandomState, or "
    return np.random.default_rng(integer("random_state", random_state, 0, others))
