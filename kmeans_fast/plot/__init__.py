"""Draws clusterings on matplotlib axes, and returns the axes. This needs the `plot` extra."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes

from kmeans_fast._choose.sweep import KChoice
from kmeans_fast._core import checks
from kmeans_fast._input import as_matrix, column_names
from kmeans_fast._silhouette.exact import silhouette_samples
from kmeans_fast._silhouette.labels import as_clustered, as_labels, encode, is_model

from ._projection import project

__all__ = ["choice", "cluster_map", "elbow", "profiles", "silhouette_curve", "silhouette_diagram"]

# More rows than this are drawn as an image of this many cells a side.
MOST_DOTS, CELLS = 10_000, 320
# More clusters than this go without their names.
MOST_NAMED = 60
# The profiles of more clusters than this go without their figures.
MOST_PROFILED = 14
# A diagram's outline has this many points a cluster.
OUTLINE_POINTS = 200
GREY = (0.55, 0.55, 0.55)


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _escaped(text: object) -> str:
    """Escapes a user's text, so that matplotlib does not take it for mathematics."""
    return str(text).replace("$", r"\$")


def _colours(names: np.ndarray) -> np.ndarray:
    """Returns a colour for each cluster. Grey is kept for the label -1."""
    palettes: list[Any] = [matplotlib.colormaps[name] for name in ("tab10", "tab20b", "Set2")]
    found = [*palettes[0].colors, *palettes[1].colors[::2], *palettes[2].colors]
    vivid = np.array([colour for colour in found if np.ptp(colour) > 0.05])
    outlying = np.array([name == -1 for name in names.tolist()])
    colours = vivid[(np.cumsum(~outlying) - 1) % len(vivid)]
    colours[outlying] = GREY
    return colours


def _mark(ax: Axes, result: KChoice, column: str, k: int | None, label: str) -> None:
    ax.axvline(result.best_k, color="C2", linestyle="--", label=f"best k = {result.best_k}")
    if k is not None:
        height = result[column][result["k"] == k]
        ax.plot(k, height, "o", ms=13, mfc="none", mec="C3", mew=2, label=f"{label} at k = {k}")
    ax.set_xlabel("k")
    ax.grid(alpha=0.3)
    ax.legend()


def elbow(result: KChoice, ax: Axes | None = None) -> Axes:
    """Draw WSS against k, on the log-log axes where an elbow shows."""
    ax, ks, wss = _axes(ax), result["k"], result["wss"]
    ax.plot(ks, wss, "o-", ms=4)
    ax.set(xscale="log", yscale="log" if wss.min() > 0 else "linear", ylabel="WSS")
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 3, 5, 7)))
    if ks[-1] < 4 * ks[0]:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    _mark(ax, result, "wss", result.elbow_k, "elbow")
    return ax


def silhouette_curve(result: KChoice, ax: Axes | None = None) -> Axes:
    """Draw the mean silhouette against k, with its 95% interval."""
    ax = _axes(ax)
    ax.fill_between(result["k"], result["low"], result["high"], alpha=0.25, linewidth=0)
    ax.plot(result["k"], result["silhouette"], "o-", ms=4)
    ax.set_ylabel("silhouette")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    _mark(ax, result, "silhouette", result.silhouette_k, "peak")
    return ax


def choice(result: KChoice, axes: Any = None) -> Any:
    """Draw `elbow` and `silhouette_curve`, on a pair of axes."""
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(1, 2, figsize=(10, 3.8), layout="constrained")[1]
    elbow(result, axes[0])
    silhouette_curve(result, axes[1])
    return axes


def profiles(model: Any, ax: Axes | None = None, n_features: int = 20) -> Axes:
    """Draw what sets each cluster apart, on the `n_features` that tell the clusters apart best.

    A cell shows a centre's value, or a category's share. It is red above the overall mean and blue
    below it, and darker the more the difference counts in the model's distances.
    """
    found = model.summary().profiles
    shown = found.leading(checks.integer("n_features", n_features))
    shares = {j for _, span in found.description.of_kind("category") for j in np.r_[span].tolist()}
    values, k = np.vstack([found.centres, found.overall]), len(found.centres)
    differences = np.vstack([found.differences[:, shown], np.zeros(len(shown))]).T
    if ax is None:
        ax = _axes(ax)
        ax.figure.set_size_inches(min(14, 4.5 + 0.8 * k), 1.6 + 0.3 * len(shown))  # type: ignore[union-attr]
    reach = np.abs(differences).max() or 1
    image = ax.imshow(differences, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    units = "standard deviations" if hasattr(model, "scale_") else "difference"
    ax.figure.colorbar(image, ax=ax, label=f"{units} from the overall mean")
    features = found.description.features
    ax.set_yticks(range(len(shown)), [_escaped(features[j]) for j in shown])
    ticks = [*range(0, k, k // MOST_PROFILED + 1), k]
    ax.set_xticks(ticks, [*map(str, ticks[:-1]), "all"])
    ax.set_xlabel("cluster")
    for (line, i), difference in np.ndenumerate(differences) if k <= MOST_PROFILED else ():
        value = values[i, shown[line]]
        style = ".0%" if shown[line] in shares else ",.0f" if 100 <= abs(value) < 1e8 else ".3g"
        colour = "w" if abs(difference) > 0.6 * reach else "k"
        ax.text(i, line, format(value, style), ha="center", va="center", color=colour, size=8)
    return ax


def silhouette_diagram(X: Any, labels: Any, ax: Axes | None = None, **params: Any) -> Axes:
    """Draw every row's silhouette, sorted within its cluster.

    `labels` may be the model fitted to X, whose scaling, metric and trimming are then followed.
    `params` go to `silhouette_samples`. A one-dimensional X is taken for silhouettes already found.
    """
    scores = np.asarray(X) if np.ndim(X) == 1 else silhouette_samples(X, labels, **params)
    if is_model(labels):
        labels = labels.labels_ if np.ndim(X) == 1 else labels.predict(X)
    scored = ~np.isnan(scores)
    labels, scores = as_labels(labels, len(scores))[scored], scores[scored]
    names, codes = encode(labels)
    groups = np.split(scores[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])
    ax, top, middles = _axes(ax), 0.0, []
    gap = 0.15 * len(scores) / len(groups)
    for group, colour in zip(groups, _colours(names), strict=True):
        # A tiny cluster is drawn thick enough to see.
        height, points = max(len(group), gap), min(len(group), OUTLINE_POINTS)
        outline = np.sort(group)[np.linspace(len(group) - 1, 0, points).round().astype(int)]
        edges = np.linspace(top, top + height, points + 1)
        ax.stairs(outline, edges, orientation="horizontal", fill=True, color=colour)
        middles.append(top + height / 2)
        top += height + gap
    ax.axvline(scores.mean(), color="k", linestyle="--", label=f"mean {scores.mean():.2f}")
    named = len(groups) <= MOST_NAMED // 2
    ax.set_yticks(middles * named, [_escaped(name) for name in names] * named)
    ax.set(xlabel="silhouette", ylabel="cluster", ylim=(top, -gap))
    ax.set_xlim(min(-0.1, scores.min() - 0.02), 1)
    ax.legend(loc="lower right")
    return ax


def cluster_map(X: Any, labels: Any, ax: Axes | None = None) -> Axes:
    """Draw the rows in their clusters' colours, on two principal axes if X has more columns.

    `labels` may be the model fitted to X, whose scaling and metric the projection then follows.
    Many rows are drawn as an image, darker where they are dense.
    """
    table, model = as_clustered(X, labels), labels if is_model(labels) else None
    array, features = as_matrix(table.matrix), column_names(X)
    if table.description:
        logged = {j for j, _ in table.description.logs}
        features = np.array(
            [f"log of {n}" if j in logged else n for j, n in enumerate(table.description.features)],
            object,
        )
    labels = np.asarray(as_labels(labels if model is None else model.predict(X), array.shape[0]))
    names, codes = encode(labels)
    colours = _colours(names)
    points, titles = project(array, features, model)
    ax = _axes(ax)
    if len(points) <= MOST_DOTS:
        size = float(np.clip(8000 / len(points), 3, 25))
        ax.scatter(points[:, 0], points[:, 1], size, colours[codes], linewidths=0)
    else:
        _draw_density(ax, points, codes, colours)
    if len(colours) <= MOST_NAMED:
        sizes = np.bincount(codes)
        x, y = (np.bincount(codes, column) / sizes for column in points.T)
        halo: list[Any] = [patheffects.withStroke(linewidth=3, foreground="w")]
        for j, name in enumerate(names.tolist()):
            if name != -1:
                text = ax.annotate(_escaped(name), (x[j], y[j]), ha="center", va="center")
                text.set(fontweight="bold", path_effects=halo)
    ax.set(xlabel=_escaped(titles[0]), ylabel=_escaped(titles[1]))
    return ax


def _draw_density(ax: Axes, points: np.ndarray, codes: np.ndarray, colours: np.ndarray) -> None:
    """Draws an image whose cells take the colour of one row each, so mixed areas look mixed."""
    stride = len(points) // 100_000 + 1
    low, high = np.quantile(points[::stride], [0.0005, 0.9995], axis=0)
    # Far outliers would squeeze the rest into a corner, so they are drawn on the edge.
    spread = np.where(high > low, high - low, 1)
    low = np.maximum(low - spread / 2, [column.min() for column in points.T]) - spread / 50
    high = np.minimum(high + spread / 2, [column.max() for column in points.T]) + spread / 50
    side = int(min(CELLS, np.sqrt(len(points))))
    x, y = (
        ((column - a) * (side / (b - a))).clip(0, side - 1).astype(np.intp)
        for column, a, b in zip(points.T, low, high, strict=True)
    )
    cells = y * side + x
    counts, owners = np.bincount(cells, minlength=side**2), np.zeros(side**2, np.int32)
    # The last row written to a cell owns it; interleaving keeps sorted input from favouring any.
    for start in np.random.default_rng(0).permutation(16):
        owners[cells[start::16]] = codes[start::16]
    opacity = (counts > 0) * (0.3 + 0.7 * np.log(counts.clip(1)) / np.log(max(2, counts.max())))
    image = np.column_stack([colours[owners], opacity.clip(0, 1)]).reshape(side, side, 4)
    extent = (low[0], high[0], low[1], high[1])
    ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="nearest")
