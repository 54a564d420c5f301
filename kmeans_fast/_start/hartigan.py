"""Moves single rows where that lowers the objective though their own centre is the nearest."""

from __future__ import annotations

import numpy as np

from .._core.partition import Partition
from .._core.rows import Rows

MOST_SWEEPS = 20


def applies(rows: Rows) -> bool:
    return rows.metric.p == 2 and not (rows.metric.cosine or rows.options.trim)


def move_single_rows(partition: Partition) -> None:
    """Hartigan's rule, which counts how a row pulls the mean it joins and frees the one it leaves.

    Makes an n x k array, so it is for small data.
    """
    rows = partition.rows
    everyone = np.arange(rows.n)
    w = rows.copy_of_weights()
    for _ in range(MOST_SWEEPS):
        labels, totals = partition.labels(), partition.weights()
        centres = partition.relocated()
        costs = rows.transform(centres) ** 2
        left = totals[labels] - w
        saved = costs[everyone, labels] * totals[labels] / np.where(left > 0, left, np.inf)
        costs *= totals / (totals + w[:, None])
        costs[everyone, labels] = np.inf
        gains = w * (saved * (1 - 1e-6) - costs.min(axis=1))
        movers = np.flatnonzero(gains > 0)
        # Gains stay exact while no two moves share a cluster.
        busy: set[int] = set()
        for i in movers[np.argsort(-gains[movers])].tolist():
            old, new = int(labels[i]), int(costs[i].argmin())
            if old not in busy and new not in busy:
                busy.update((old, new))
                row = rows.dense(np.array([i]))[0]
                centres[old] -= (row - centres[old]) * (w[i] / left[i])
                centres[new] += (row - centres[new]) * (w[i] / (totals[new] + w[i]))
        partition.assign(centres)
        if not busy:
            return
