"""Prints the commands' results on standard output, and all else on standard error."""

from __future__ import annotations

import json
import math
import sys
from typing import Any

from kmeans_fast import KChoice, KMeans
from kmeans_fast._core.text_table import printable
from kmeans_fast._estimator.summary import summary_of

from .data import Data

# Lists of names are cut after this many.
MOST_NAMES = 40


def tell(message: str) -> None:
    print(f"kmeans-fast: {printable(message)}", file=sys.stderr)


def _listed(names: list[str]) -> str:
    more = f", and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return printable(", ".join(names[:MOST_NAMES])) + more


def _describe(data: Data, as_json: bool) -> None:
    """Describes the data. With JSON output, what has no key there goes to standard error."""
    lines = [] if as_json else [f"rows: {len(data.X):,}", f"columns: {_listed(data.names)}"]
    columns = data.description.columns if data.description else ()
    prepared = {
        "categorical": [f"{c.name} ({c.width} values)" for c in columns if c.categories],
        "vectors": [f"{c.name} ({c.width:,} values)" for c in columns if c.kind == "vector"],
        "units": [f"{c.name} ({c.unit})" for c in columns if c.unit],
        "logarithms": [c.name for c in columns if c.log],
    }
    lines += [f"{kind}: {_listed(names)}" for kind, names in prepared.items() if names]
    if data.left_out:
        lines.append("left out: " + _listed([f"{name} ({why})" for name, why in data.left_out]))
    if data.incomplete:
        what = "dropped" if data.fill_values is None else "filled with the columns' means"
        lines.append(f"rows with missing values: {data.incomplete:,}, {what}")
    if data.empty_rows:
        lines.append(f"empty rows passed over: {data.empty_rows:,}")
    if data.ends_in_totals:
        lines.append("the last row sums the others, and is left out")
    for line in lines:
        tell(line) if as_json else print(line)


def show_fit(model: KMeans, data: Data, choice: KChoice | None, as_json: bool) -> None:
    _describe(data, as_json)
    for line in [choice.reason, *choice.notes] if choice else []:
        tell(line) if as_json else print(line)
    if as_json:
        found = {
            "n_rows": len(data.X),
            "columns": data.names,
            "n_clusters": len(model.cluster_centers_),
            "sizes": model.cluster_sizes_.tolist(),
            "weights": model.cluster_weights_.tolist(),
            "centers": model.cluster_centers_.tolist(),
            "inertia": model.inertia_,
            "n_iter": model.n_iter_,
            "stop_reason": model.stop_reason_,
        }
        if data.description and data.description.features != data.names:
            found["features"] = data.description.features
        print(json.dumps(found))
        return
    print(f"\n{summary_of(model, data.names)}\n")
    if trimmed := len(data.X) - model.cluster_sizes_.sum():
        print(f"outliers: {trimmed:,}, farther than {model.cutoff_:.6g}")
    units = " (in standardised units)" if hasattr(model, "scale_") else ""
    print(f"inertia: {model.inertia_:.8g}{units}")
    print(f"stop reason: {model.stop_reason_}, at iteration {model.n_iter_}")


def show_choice(choice: KChoice, data: Data, as_json: bool) -> None:
    _describe(data, as_json)
    if not as_json:
        print(f"\n{choice}")
        return
    found: dict[str, Any] = {"n_rows": len(data.X), "columns": data.names}
    for name in ("best_k", "elbow_k", "silhouette_k", "reason", "notes"):
        found[name] = getattr(choice, name)
    found["scores"] = {
        name: [value if math.isfinite(value) else None for value in choice[name].tolist()]
        for name in choice.columns
    }
    print(json.dumps(found))
