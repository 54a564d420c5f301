"""Real tables, in whole processes: mixed columns beside a scikit-learn pipeline, and embeddings."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np

from .batch import measure
from .workloads import CACHE, gaussian_blobs

MIXED_ROWS = 10**7
# With few clusters, most of the time goes on reading and writing.
MIXED_JOBS = [("parquet", 32), ("parquet", 12), ("csv", 12)]
VECTOR_ROWS, VECTOR_WIDTH, VECTOR_K = 10**6, 256, 100
CATEGORIES = {
    "plan": ["free", "basic", "team", "enterprise"],
    "region": ["north", "south", "east", "west", "central", "overseas"],
}
PIPELINE = f"""
import sys, numpy as np, pandas as pd
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
source, output, k = sys.argv[1:]
frame = pd.read_csv(source, engine="pyarrow") if source.endswith("csv") else pd.read_parquet(source)
scaled = lambda *first: make_pipeline(*first, SimpleImputer(), StandardScaler())
X = ColumnTransformer([
    ("numbers", scaled(), ["age", "tenure", "score", "visits"]),
    ("logs", scaled(FunctionTransformer(np.log1p)), ["spend", "balance"]),
    ("categories", OneHotEncoder(handle_unknown="ignore"), {[*CATEGORIES, "member"]}),
]).fit_transform(frame)
model = KMeans(int(k), random_state=0, copy_x=False).fit(X)
frame["cluster"] = labels = model.labels_
frame["distance"] = np.concatenate([
    np.linalg.norm(X[i : i + 10**5] - model.cluster_centers_[labels[i : i + 10**5]], axis=1)
    for i in range(0, len(X), 10**5)
])
frame.to_parquet(output)
print("inertia:", model.inertia_)
print("stopped at iteration", model.n_iter_)
"""
# This decodes the vectors as the command does, and throws them away.
DECODING = """
import sys, pyarrow.parquet as pq
file = pq.ParquetFile(sys.argv[1], buffer_size=2**16, pre_buffer=False)
for batch in file.iter_batches(2000, columns=["embedding"], use_threads=False):
    pass
"""


def mixed_table(rows: int, suffix: str) -> Path:
    """Returns customers in twelve loose segments, with an ID, gaps, skewed amounts and text."""
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    if (path := CACHE / f"mixed-{rows}.{suffix}").exists():
        return path
    rng = np.random.default_rng(0)
    segment = rng.integers(12, size=rows)

    def normal(mean: float, deviation: float) -> np.ndarray:
        return mean + deviation * (rng.normal(size=12)[segment] + 0.5 * rng.normal(size=rows))

    columns = {
        "customer_id": np.arange(rows) + 10**7,
        "age": pa.array(normal(45, 8).astype(int), mask=rng.random(rows) < 0.02),
        "tenure": normal(60, 12).astype(int),
        "score": normal(0, 1).round(3),
        "visits": rng.poisson(3 + segment),
        "spend": np.exp(normal(6, 1)).round(2),
        "balance": pa.array(np.exp(normal(8, 1)).round(2), mask=rng.random(rows) < 0.05),
        "member": rng.random(rows) < segment / 12,
    }
    for name, values in CATEGORIES.items():
        codes = np.where(rng.random(rows) < 0.6, segment, rng.integers(12, size=rows))
        columns[name] = pa.array(values).take(codes % len(values))
    write = pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table
    write(pa.table(columns), unfinished := path.with_suffix(".part"))
    return unfinished.replace(path)


def vector_files(rows: int) -> tuple[Path, Path]:
    import pyarrow as pa
    import pyarrow.parquet

    array, table = (CACHE / f"vectors-{rows}.{suffix}" for suffix in ("npy", "parquet"))
    if not table.exists():
        X = gaussian_blobs(rows, VECTOR_WIDTH, VECTOR_K).astype(np.float32)
        np.save(array, X)
        vectors = pa.ListArray.from_arrays(np.arange(rows + 1) * VECTOR_WIDTH, X.ravel())
        columns = pa.table({"n_tokens": np.arange(rows) % 512, "embedding": vectors})
        unfinished = table.with_suffix(".part")
        pyarrow.parquet.write_table(columns, unfinished, 50_000, use_dictionary=False)
        unfinished.replace(table)
    return array, table


def cached(path: Path) -> Path:
    """Both sides read from the page cache."""
    np.memmap(path, mode="r")[::4096].max()
    return path


def run(with_peer: bool) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    fit = ["-m", "kmeans_fast", "fit", "--seed", "0", "-k"]
    prepared = ["--standardize", "--categorical", "auto", "--log", "auto", "--missing", "mean"]
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        output = Path(folder) / "out.parquet"
        for suffix, k in MIXED_JOBS:
            source = cached(mixed_table(MIXED_ROWS, suffix))
            ours, peak, outcome = measure(*fit, str(k), *prepared, source, "-o", output)
            print(f"{MIXED_ROWS:,} rows, {suffix}, k={k}: {ours:.1f} s, {peak:.0f} MB, {outcome}")
            if with_peer:
                theirs, their_peak, outcome = measure("-c", PIPELINE, source, output, str(k))
                print(
                    f"  pandas + ColumnTransformer {theirs:.1f} s ({theirs / ours:.1f}x), "
                    f"{their_peak:.0f} MB ({their_peak / peak:.1f}x), {outcome}",
                    flush=True,
                )
    array, table = map(cached, vector_files(VECTOR_ROWS))
    plain, plain_peak, _ = measure(*fit, str(VECTOR_K), array)
    listed, peak, _ = measure(*fit, str(VECTOR_K), table)
    decoding = measure("-c", DECODING, table)[0]
    print(
        f"{VECTOR_ROWS:,} embeddings: .npy {plain:.1f} s, {plain_peak:.0f} MB; Parquet "
        f"{listed:.1f} s, {peak:.0f} MB, of which decoding {decoding:.1f} s: "
        f"{(listed - decoding) / plain:.2f}x beyond decoding"
    )
