"""Prints the commands' results on standard output, and all else on standard error."""

from __future__ import annotations

import json
import math
import sys
from typing import Any

import numpy as np

from kmeans_fast import KChoice, KMeans
from kmeans_fast._core.text_table import TextTable, printable
from kmeans_fast._estimator.summary import summary_of

from .data import Data
from .groups import Groups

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


def _data_as_json(data: Data) -> dict[str, Any]:
    found: dict[str, Any] = {"n_rows": len(data.X), "columns": data.names}
    if data.description and data.description.features != data.names:
        found["features"] = data.description.features
    return found


def _model_as_json(model: KMeans) -> dict[str, Any]:
    return {
        "n_clusters": len(model.cluster_centers_),
        "sizes": model.cluster_sizes_.tolist(),
        "weights": model.cluster_weights_.tolist(),
        "centers": model.cluster_centers_.tolist(),
        "inertia": model.inertia_,
        "n_iter": model.n_iter_,
        "stop_reason": model.stop_reason_,
        "metric": model.metric,
    } | {
        key: _finite(getattr(model, name))
        for key, name in {"breaks": "breaks_", "prices": "center_prices_"}.items()
        if hasattr(model, name)
    }


def _finite(values: np.ndarray) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def show_groups(groups: Groups, data: Data, k: int, as_json: bool) -> None:
    _describe(data, as_json)
    if as_json:
        each = {name: _model_as_json(model) for name, model in groups.models.items()}
        print(json.dumps(_data_as_json(data) | {"by": groups.by, "groups": each}))
        return
    models = list(groups.models.values())
    shown: dict[str, Any] = {
        "group": list(groups.models)[:MOST_NAMES],
        "clusters": [model.n_clusters for model in models[:MOST_NAMES]],
        "rows": [model.cluster_sizes_.sum() for model in models[:MOST_NAMES]],
        "inertia": [model.inertia_ for model in models[:MOST_NAMES]],
    }
    print(f"\n{TextTable(shown)}\n")
    more = "; --json lists them all" if len(models) > MOST_NAMES else ""
    print(f"groups: {len(models):,}, by {printable(groups.by)}{more}")
    if short := sum(model.n_clusters < k for model in models):
        print(f"groups with fewer than {k} rows, and so one cluster a row: {short:,}")
    if trimmed := len(data.X) - sum(model.cluster_sizes_.sum() for model in models):
        print(f"outliers: {trimmed:,}")
    _show_inertia(models)


def _show_inertia(models: list[KMeans]) -> None:
    units = " (in standardised units)" if hasattr(models[0], "scale_") else ""
    units = " (in square kilometres)" if models[0].metric == "haversine" else units
    print(f"inertia: {sum(model.inertia_ for model in models):.8g}{units}")


def show_fit(model: KMeans, data: Data, choice: KChoice | None, as_json: bool) -> None:
    _describe(data, as_json)
    for line in [choice.reason, *choice.notes] if choice else []:
        tell(line) if as_json else print(line)
    if as_json:
        print(json.dumps(_data_as_json(data) | _model_as_json(model)))
        return
    print(f"\n{summary_of(model, data.names)}\n")
    if trimmed := len(data.X) - model.cluster_sizes_.sum():
        print(f"outliers: {trimmed:,}, farther than {model.cutoff_:.6g}")
    if len(breaks := getattr(model, "breaks_", ())):
        print(f"breaks: {_listed([f'{border:.8g}' for border in breaks])}")
    _show_inertia([model])
    print(f"stop reason: {model.stop_reason_}, at iteration {model.n_iter_}")


def show_choice(choice: KChoice, data: Data, as_json: bool) -> None:
    _describe(data, as_json)
    if not as_json:
        print(f"\n{choice}")
        return
    found: dict[str, Any] = {"n_rows": len(data.X), "columns": data.names}
    for name in ("best_k", "elbow_k", "silhouette_k", "reason", "notes"):
        found[name] = getattr(choice, name)
    found["scores"] = {name: _finite(choice[name]) for name in choice.columns}
    print(json.dumps(found))
