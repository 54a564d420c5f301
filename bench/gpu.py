"""20 iterations on an NVIDIA GPU, from rows that are already on it. Needs PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch

import kmeans_fast as kf

from .compare import summarise
from .contenders import ITERATIONS, Problem
from .measure import timed
from .workloads import Workload

REPEAT_SECONDS = 0.15


def waited(call: Callable[[], Any]) -> tuple[float, Any]:
    def whole() -> Any:
        result = call()
        torch.cuda.synchronize()
        return result

    whole()
    return timed(whole, REPEAT_SECONDS)


def flash_kmeans(X: Any, start: Any) -> Any:
    """It does not label with its last centres, so it makes one pass fewer than we do."""
    from flash_kmeans import batch_kmeans_Euclid

    return batch_kmeans_Euclid(X[None], len(start), ITERATIONS, 0.0, start[None].clone())[1][0]


def torch_loop(X: Any, centres: Any) -> Any:
    wide = X.float()
    for iteration in range(ITERATIONS + 1):
        labels = torch.addmm((centres * centres).sum(1), X, centres.T, alpha=-2).argmin(1)
        if iteration < ITERATIONS:
            sums = torch.zeros_like(centres, dtype=wide.dtype).index_add_(0, labels, wide)
            sizes = torch.bincount(labels, minlength=len(centres))[:, None]
            centres = torch.where(sizes > 0, (sums / sizes).to(X.dtype), centres)
    return centres


# Each is approximate: float32 goes through the tensor cores as TF32.
PEERS = {
    "flash-kmeans-f16": (flash_kmeans, torch.float16),
    "flash-kmeans-f32": (flash_kmeans, torch.float32),
    "torch-f16": (torch_loop, torch.float16),
}


def ceilings() -> tuple[float, float]:
    """Operations a second in a large float16 product, and bytes a second in a large copy."""
    square, line = torch.randn(8192, 8192, device="cuda").half(), torch.ones(2**28, device="cuda")
    return 2 * 8192**3 / waited(lambda: square @ square)[0], 2**31 / waited(line.clone)[0]


def run(workloads: Iterable[Workload], peers: list[str] | None) -> None:
    torch.backends.cuda.matmul.allow_tf32 = True
    operations, bandwidth = ceilings()
    print(
        f"{torch.cuda.get_device_name()}: {operations / 1e12:.0f} TFLOP/s, "
        f"{bandwidth / 1e12:.2f} TB/s"
    )
    ratios = {}
    for workload in workloads:
        problem = Problem(workload.rows(), workload.k)
        (n, d), k = problem.X.shape, problem.k
        X, start = (torch.from_numpy(array).cuda() for array in (problem.X, problem.start))
        model = kf.KMeans(k, init=problem.start, max_iter=ITERATIONS, tol=0)
        on_cpu = kf.KMeans(**model.get_params()).fit(problem.X)
        seconds = waited(partial(model.fit, X))[0]
        same = np.array_equal(model.labels_.cpu(), on_cpu.labels_)
        same &= np.array_equal(model.cluster_centers_, on_cpu.cluster_centers_)
        # The least that the passes could take: their products, or reading the rows in float16.
        floor = (ITERATIONS + 1) * max(2 * n * k * d / operations, 2 * n * d / bandwidth)
        print(
            f"{workload.name} {n:,} x {d}, k={k}: {1e3 * seconds:.2f} ms, {floor / seconds:.0%} of "
            f"the ceiling; {'the' if same else 'NOT the'} CPU's labels and centres"
        )
        # Peers get centred, scaled and converted rows for nothing, or float16 would overflow.
        mean, scale, times = X.mean(0), X.std(0).norm(), []
        for name in PEERS if peers is None else peers:
            peer, dtype = PEERS[name]
            rows, centres = (((array - mean) / scale).to(dtype) for array in (X, start))
            try:
                taken, found = waited(partial(peer, rows, centres))
            except Exception as error:
                print(f"  {name:18} skipped: {str(error)[-80:]!r}")
                continue
            inertia = -kf.KMeans.from_centers(found * scale[None] + mean).score(X)
            print(
                f"  {name:18}{1e3 * taken:8.2f} ms {taken / seconds:5.1f}x  "
                f"inertia {inertia / model.inertia_:.4f}",
                flush=True,
            )
            times.append(taken)
        if times:
            ratios[workload.name] = min(times) / seconds
    summarise("the fastest peer", ratios)
