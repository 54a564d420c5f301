"""Draws inertia against time, with every library at its defaults."""

from __future__ import annotations

from pathlib import Path

from .compare import US, show
from .contenders import JOBS
from .measure import Trial, measure
from .workloads import Workload

MARKERS = "*osD^vP"


def run(workloads: list[Workload], path: Path, limit: float) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FormatStrFormatter, NullFormatter

    figure = Figure(figsize=(3.6 * len(workloads), 3.8), layout="constrained")
    panels = figure.subplots(1, len(workloads), squeeze=False)[0]
    legend = {}
    for axes, workload in zip(panels, workloads, strict=True):
        print(workload.name)
        timings = {
            name: measure(Trial("picture", name, str(workload.path), workload.k, limit=limit))
            for name in JOBS["picture"]
        }
        best = min(timing.inertia for timing in timings.values() if timing.inertia)
        for index, (name, timing) in enumerate(timings.items()):
            show(name, timing, timings[US])
            if timing.inertia:
                excess, size = 100 * (timing.inertia / best - 1), 220 if name == US else 45
                legend[name] = axes.scatter(
                    timing.seconds, excess, size, f"C{index}", marker=MARKERS[index]
                )
        axes.set(title=f"{workload.name}, k={workload.k}", xlabel="seconds", xscale="log")
        axes.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
        axes.margins(0.1)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("inertia above the lowest, %")
    figure.legend(
        legend.values(), legend.keys(), loc="outside lower center", ncols=6, frameon=False
    )
    figure.savefig(path, dpi=110)
