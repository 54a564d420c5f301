"""Describes a fitted model's clusters in a table."""

import math
from typing import Any

import numpy as np

from kmeans_fast._core.text_table import TextTable


def summary_of(model: Any, unnamed: list[str] | None = None) -> TextTable:
    """`unnamed` is what to call the columns of a model without names."""
    sizes, weights, centres = model.cluster_sizes_, model.cluster_weights_, model.cluster_centers_
    columns: dict[str, Any] = {
        "cluster": [*range(len(centres)), "all"],
        "size": [*sizes.tolist(), int(sizes.sum())],
        "weight": [*weights.tolist(), float(weights.sum())],
        "share": [*(weights / weights.sum()).tolist(), 1.0],
    }
    if hasattr(model, "center_shifts_"):
        columns["moved"] = [*model.center_shifts_.tolist(), math.nan]
        columns["reseeded"] = [*model.reseeded_.tolist(), False]
    names = getattr(model, "feature_names_in_", unnamed)
    overall = model.overall_mean_
    if model._options().metric._replace(scaling=model._scaling()).unit_centres:
        # The centres are directions of length 1, so the line for all the rows is one too.
        overall = (weights / weights.sum()) @ centres
        overall /= np.linalg.norm(overall) or 1
    for j, (values, mean) in enumerate(zip(centres.T.tolist(), overall, strict=True)):
        name = f"x{j}" if names is None else names[j]
        while name in columns:
            name += " (centre)"
        columns[name] = [*values, float(mean)]
    return TextTable(columns)
