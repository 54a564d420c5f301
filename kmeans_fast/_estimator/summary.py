"""Describes a fitted model's clusters: their sizes, their centres, and what sets each apart."""

import math
from typing import Any, NamedTuple

import numpy as np

from kmeans_fast._columns.description import Description
from kmeans_fast._core.text_table import TextTable, printable

# A printed table shows up to this many of a centre's values, and this many tables show categories.
MOST_SHOWN, MOST_CATEGORICAL = 10, 6
# A cluster has up to this many traits, none under this share of the size of its first.
MOST_TRAITS, LEAST_TRAIT = 3, 0.3
# The traits of this many clusters are printed.
MOST_DESCRIBED = 40


class Profiles(NamedTuple):
    """These compare each cluster with all the rows, feature by feature."""

    description: Description
    centres: np.ndarray  # These are in the input's units, with the shares of the categories.
    overall: np.ndarray
    differences: np.ndarray  # These are as the distances see them, after logarithms and scaling.

    def leading(self, count: int, among: Any = None) -> list[int]:
        """Returns some features in order. The clusters take turns to pick their most telling."""
        among = np.arange(len(self.overall)) if among is None else np.asarray(among, int)
        sizes = np.abs(self.differences[:, among])
        ranks = np.argsort(np.argsort(-sizes, axis=1), axis=1).min(axis=0)
        return sorted(among[np.lexsort((-sizes.max(axis=0), ranks))[:count]].tolist())


class Trait(NamedTuple):
    feature: str
    value: float
    overall: float
    difference: float


def profiles_of(model: Any, unnamed: list[str] | None = None) -> Profiles:
    """`unnamed` is what to call the columns of a model without names."""
    centres, options = model._measure()
    centres, overall, weights = centres.astype(float), model.overall_mean_, model.cluster_weights_
    names: Any = unnamed or (f"x{j}" for j in range(centres.shape[1]))
    if options.metric.haversine:
        centres, names = model.cluster_centers_, unnamed or ["latitude", "longitude"]
    description = model._description() or Description.of_numbers(names)
    if options.metric.unit_centres and not options.metric.haversine:
        # The centres are directions of length 1, so the line for all the rows is one too.
        overall = (weights / weights.sum()) @ centres
        overall /= np.linalg.norm(overall) or 1
    if hasattr(model, "category_shares_"):
        overall = overall.copy()
        for _, span in description.of_kind("category"):
            centres[:, span] = model.category_shares_[:, span]
            overall[span] = model.overall_mean_[span]
    differences = (centres - overall) / options.metric.scale
    if options.metric.haversine:  # Longitudes differ by the short way round.
        differences = (differences + 180) % 360 - 180
    shown = map(description.in_input_units, (centres, overall))
    return Profiles(description, *shown, differences)  # type: ignore[call-arg]


def _rounded(value: float, gap: float) -> str:
    """Shows three digits, and more if it takes more to show the gap to another value."""
    if not (size := min(abs(value), 10 * abs(gap))):
        return f"{value:g}"
    decimals = max(0, 2 - math.floor(math.log10(size)))
    return f"{value:,.{decimals}f}" if decimals <= 9 and abs(value) < 1e15 else f"{value:.3g}"


class Summary(TextTable):
    """Has a line for each cluster and one for all the rows, with a column for every feature.

    It prints only the features that tell the clusters apart best, and `to_frame()` has them all.

    Attributes
    ----------
    traits : list of list of Trait
        What sets each cluster apart, most telling first. A trait has the name of a `feature`, its
        `value` in the cluster and `overall`, and their `difference` as the distances see it.
    """

    def __init__(self, counts: dict[str, Any], profiles: Profiles) -> None:
        super().__init__(dict(counts))
        self._counts, self.profiles, self._names = counts, profiles, []
        for j, name in enumerate(profiles.description.features):
            while name in self.columns:
                name += " (centre)"
            self._names.append(name)
            self.columns[name] = [*profiles.centres[:, j].tolist(), float(profiles.overall[j])]
        self._is_category = np.zeros(len(self._names), bool)
        for _, span in profiles.description.of_kind("category"):
            self._is_category[span] = True
        self._telling = [self._telling_features(line) for line in profiles.differences]

    def _telling_features(self, differences: np.ndarray) -> list[int]:
        """A categorical column is told by its most favoured value alone."""
        sizes = np.where(self._is_category, 0, np.abs(differences))
        for _, span in self.profiles.description.of_kind("category"):
            sizes[span.start + differences[span].argmax()] = np.linalg.norm(differences[span])
        first = np.argsort(-sizes, kind="stable")[:MOST_TRAITS]
        return first[sizes[first] > LEAST_TRAIT * sizes[first[0]]].tolist()

    @property
    def traits(self) -> list[list[Trait]]:
        _, centres, overall, differences = self.profiles
        return [
            [
                Trait(self._names[j], *map(float, (centres[i, j], overall[j], differences[i, j])))
                for j in features
            ]
            for i, features in enumerate(self._telling)
        ]

    def _phrase(self, j: int, trait: Trait) -> str:
        name, value, overall = printable(trait.feature), trait.value, trait.overall
        if self._is_category[j]:
            return f"{name} ({value:.0%} against {overall:.0%})"
        figures = " against ".join(_rounded(v, value - overall) for v in (value, overall))
        return f"{'high' if trait.difference > 0 else 'low'} {name} ({figures})"

    def _sections(self) -> list[TextTable | str]:
        profiles, numbers = self.profiles, np.flatnonzero(~self._is_category)
        shown = {n: self.columns[n] for n in self._named(profiles.leading(MOST_SHOWN, numbers))}
        sections: list[TextTable | str] = [TextTable(self._counts | shown)]
        hidden = len(numbers) - len(shown)
        spans = profiles.description.of_kind("category")
        spans.sort(key=lambda pair: -np.abs(profiles.differences[:, pair[1]]).max())
        for rank, (column, span) in enumerate(spans):
            places = profiles.leading(MOST_SHOWN * (rank < MOST_CATEGORICAL), np.r_[span])
            hidden += column.width - len(places)
            shares = {
                self._names[j]: [f"{share:.0%}" for share in self.columns[self._names[j]]]
                for j in places
            }
            sections += [TextTable({"cluster": self._counts["cluster"]} | shares)] * bool(places)
        if hidden:
            sections.append(
                f"{hidden:,} more columns tell the clusters apart less; see to_frame(), or the "
                "command's --json."
            )
        if profiles.description.logs:
            sections.append("Logged columns are averaged as logarithms, then shown in their units.")
        lines = [
            f"{i}: " + (", ".join(map(self._phrase, features, traits)) or "nothing")
            for i, features, traits in zip(
                range(MOST_DESCRIBED), self._telling, self.traits, strict=False
            )
        ]
        if len(self._telling) > MOST_DESCRIBED:
            lines.append("The others are in the summary's traits.")
        if len(self._telling) > 1:
            sections.append("\n".join(["What sets each cluster apart from all the rows:", *lines]))
        return sections

    def _named(self, places: list[int]) -> list[str]:
        return [self._names[j] for j in places]


def summary_of(model: Any, unnamed: list[str] | None = None) -> Summary:
    sizes, weights = model.cluster_sizes_, model.cluster_weights_
    counts: dict[str, Any] = {
        "cluster": [*range(len(sizes)), "all"],
        "size": [*sizes.tolist(), int(sizes.sum())],
        "weight": [*weights.tolist(), float(weights.sum())],
        "share": [*(weights / weights.sum()).tolist(), 1.0],
    }
    if hasattr(model, "center_shifts_"):
        counts["moved"] = [*model.center_shifts_.tolist(), math.nan]
        counts["reseeded"] = [*model.reseeded_.tolist(), False]
    return Summary(counts, profiles_of(model, unnamed))
