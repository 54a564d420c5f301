"""Runs kmeans_fast and its peers on each problem, and prints the ratios."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable
from dataclasses import replace

from .measure import Timing, Trial, measure

US = "kmeans_fast"
OUR_VARIANTS = ("k-means++", "euclidean", "untrimmed")
# A peer is stopped once it is this much slower than the fastest peer so far.
HOPELESS = 1.2
# These workloads have two or three columns, where our lead is far larger than elsewhere. They would
# carry a mean, so each mean is also given without them.
FAVOURABLE = ("pixels", "cities")


def show(name: str, timing: Timing, ours: Timing) -> None:
    if timing.skipped:
        print(f"  {name:20} skipped: {timing.skipped}", flush=True)
        return
    over = ">" if timing.stopped else ""
    line = f"  {name:20} {over + f'{timing.seconds:.4g}':>9} s"
    line += f" {over + f'{timing.seconds / ours.seconds:.1f}':>8}x"
    if timing.calls:
        line += f" {timing.calls:5} {'call ' if timing.calls == 1 else 'calls'}"
    if timing.iterations is not None:
        line += f"  iterations {timing.iterations:.4g}"
    if timing.inertia is not None:
        line += f"  inertia {timing.inertia:.7g}"
        line += f" ({timing.inertia / ours.inertia:.4f})" if ours.inertia else ""
    if timing.megabytes is not None:
        line += f"  peak {timing.megabytes:.0f} MB"
    print(line + (f"  OpenBLAS {timing.blas}" if timing.blas and name != US else ""), flush=True)


def summarise(label: str, ratios: dict[str, float]) -> None:
    """The ratios are by title, and a title's first word names its workload."""
    others = {title: ratio for title, ratio in ratios.items() if title.split()[0] not in FAVOURABLE}
    show_mean(f"against {label}", ratios)
    if len(others) < len(ratios):
        show_mean(f"against {label}, without {' and '.join(FAVOURABLE)}", others)


def show_mean(heading: str, ratios: dict[str, float]) -> None:
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        print(f"{heading}: geometric mean {mean:.1f}x, worst {ratios[worst]:.1f}x ({worst})")


def compare(
    trials: Iterable[tuple[str, Trial]], peers: list[str], in_full: list[str], limit: float
) -> None:
    """Peers named in `in_full` run up to `limit`; others only while they may be the fastest."""
    against: dict[str, dict[str, float]] = {name: {} for name in [*in_full, "the fastest peer"]}
    for title, trial in trials:
        print(title)
        ours = measure(replace(trial, contender=US))
        show(US, ours, ours)
        if ours.skipped:
            raise SystemExit(1)
        fastest = math.inf
        for peer in peers:
            allowed = limit if peer in in_full else min(limit, max(1, HOPELESS * fastest))
            timing = measure(replace(trial, contender=peer, limit=allowed))
            show(peer, timing, ours)
            if not timing.skipped:
                fastest = fastest if peer in OUR_VARIANTS else min(fastest, timing.seconds)
                against.get(peer, {})[title] = timing.seconds / ours.seconds
        if fastest < math.inf:
            against["the fastest peer"][title] = fastest / ours.seconds
    for label, ratios in against.items():
        summarise(label, ratios)
