"""A nightly job, whole processes: a table in, and labelled Parquet out."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from .measure import best_openblas_core
from .workloads import CACHE, gaussian_blobs

ROWS, COLUMNS, K = 10**7, 16, 100
PEER = f"""
import sys, pandas as pd, numpy as np
from sklearn.cluster import KMeans
source, output = sys.argv[1:]
frame = pd.read_csv(source, engine="pyarrow") if source.endswith("csv") else pd.read_parquet(source)
X = frame.to_numpy()
model = KMeans({K}, random_state=0).fit(X)
frame["cluster"] = model.labels_
frame["distance"] = np.concatenate([
    np.linalg.norm(X[i : i + 10**5] - model.cluster_centers_[model.labels_[i : i + 10**5]], axis=1)
    for i in range(0, len(X), 10**5)
])
frame.to_parquet(output)
print("inertia:", model.inertia_)
print("stopped at iteration", model.n_iter_)
"""


def build(rows: int, suffix: str) -> Path:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    if not (path := CACHE / f"table-{rows}.{suffix}").exists():
        X = gaussian_blobs(rows, COLUMNS, K).round(6)
        table = pa.table({f"x{j}": column for j, column in enumerate(X.T)})
        write = pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table
        write(table, unfinished := path.with_suffix(".part"))
        unfinished.replace(path)
    return path


def measure(*arguments: str | Path) -> tuple[float, float, str]:
    """Seconds, peak megabytes, and the inertia and iterations if the process prints them."""
    start = time.perf_counter()
    environment = os.environ | best_openblas_core()
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, text=True, env=environment
    ) as child:
        assert child.stdout is not None
        peak = 0.0
        # The kernel's own figure for a child starts from its parent's size.
        while child.poll() is None:
            for line in Path(f"/proc/{child.pid}/status").read_text().splitlines():
                peak = int(line.split()[1]) / 1024 if line.startswith("VmHWM") else peak
            time.sleep(0.05)
        printed = child.stdout.read()
    seconds = time.perf_counter() - start
    if child.returncode:
        raise SystemExit(child.returncode)
    told = re.search(r"^(inertia: .*)\n.* at iteration (\d+)$", printed, re.MULTILINE)
    return seconds, peak, f"{told[1]}, {told[2]} iterations" if told else ""


def run(with_peer: bool) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        output, model = Path(folder) / "out.parquet", Path(folder) / "model.npz"
        for suffix in ("parquet", "csv"):
            source = build(ROWS, suffix)
            for rows in (ROWS // 5, ROWS):  # Both sides read from the page cache.
                np.memmap(build(rows, suffix), mode="r")[::4096].max()
            fit = ["-m", "kmeans_fast", "fit", "-k", str(K), "--seed", "0", "--model"]
            ours, peak, outcome = measure(*fit, model, source, "-o", output)
            print(f"{suffix}: {ours:.1f} s, {peak:.0f} MB, {outcome}", flush=True)
            if with_peer:
                theirs, their_peak, outcome = measure("-c", PEER, source, output)
                print(
                    f"  pandas + sklearn {theirs:.1f} s ({theirs / ours:.1f}x), "
                    f"{their_peak:.0f} MB "
                    f"({their_peak / peak:.1f}x), {outcome}"
                )
            for rows in (ROWS // 5, ROWS):
                seconds, peak, _ = measure(
                    "-m", "kmeans_fast", "predict", model, build(rows, suffix), "-o", output
                )
                print(f"  predict {rows:,} rows: {seconds:.1f} s, {peak:.0f} MB", flush=True)
