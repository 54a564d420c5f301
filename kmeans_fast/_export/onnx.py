"""Writes a model as an ONNX graph, which computes in float64 with standard operators."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from kmeans_fast import _kernels
from kmeans_fast._columns.description import MISSING, MISSING_CATEGORIES, Column
from kmeans_fast._core.metrics import EARTH_RADIUS

from .recipe import Recipe

# The operators on text came with this version of ONNX's operators.
OPSET, IR_VERSION = 20, 9
DOUBLE = TensorProto.DOUBLE
# A number may have this many of one mark, such as the commas between its digits.
MOST_MARKS = 5
OUTPUTS = ("cluster", "distance")


class Graph:
    """Collects nodes. `graph.Add(a, 1.0)` adds one, and returns the name of its result."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[Any] = []
        self._prefix = prefix

    def node(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """An input that is not a name becomes a constant."""
        names = [
            one
            if isinstance(one, str)
            else self.node("Constant", value=numpy_helper.from_array(np.asarray(one)))
            for one in inputs
        ]
        results = [f"{self._prefix}{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results[0]

    def __getattr__(self, operator: str) -> Any:
        return lambda *inputs, **attributes: self.node(operator, *inputs, **attributes)

    def replaced(self, texts: str, old: str, new: str = "", most: int = 1) -> str:
        """ONNX cannot replace text, but it can split and join it.

        A text with fewer pieces gets empty ones, so `new` is added to its end.
        """
        padded = self.StringConcat(texts, _text(old * most))
        pieces = self.node("StringSplit", padded, outputs=2, delimiter=old)
        joined = self.Gather(pieces, 0, axis=1)
        for i in range(1, most + 1):
            joined = self.StringConcat(joined, _text(new)) if new else joined
            joined = self.StringConcat(joined, self.Gather(pieces, i, axis=1))
        return joined

    def matches(self, texts: str, patterns: list[str]) -> str:
        """Says whether each text is one of these, apart from spaces round it."""
        return self.RegexFullMatch(texts, pattern=f"(?s) *(?:{'|'.join(patterns)}) *")


def _text(text: str) -> np.ndarray:
    return np.array([text], object)


def _literal(text: str, any_case: bool = False) -> str:
    """Returns a pattern of RE2 that matches just this text."""
    escaped = "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in text)
    return f"(?i:{escaped})" if any_case else escaped


def _missing(graph: Graph, texts: str, markers: list[str]) -> str:
    return graph.matches(texts, [_literal(marker, any_case=True) for marker in markers])


def _categories(graph: Graph, column: Column, na: tuple[str, ...]) -> str:
    found = [graph.matches(column.name, list(map(_literal, s))) for s in column.spellings()]
    marks = graph.Cast(graph.Concat(*(graph.Unsqueeze(f, [1]) for f in found), axis=1), to=DOUBLE)
    absent = graph.Unsqueeze(_missing(graph, column.name, [*MISSING_CATEGORIES, *na]), [1])
    absent = graph.And(absent, graph.Equal(graph.ReduceSum(marks, [1]), 0.0))
    return graph.Where(absent, math.nan, marks)


def _parsed(graph: Graph, column: Column, na: tuple[str, ...]) -> str:
    """Reads text such as $1,234.50."""
    texts = graph.Where(_missing(graph, column.name, [*MISSING, *na]), _text("nan"), column.name)
    negative = graph.RegexFullMatch(texts, pattern="[^0-9]*[(\u2212].*")
    for mark in (column.unit, "(", ")", "\u2212"):
        texts = graph.replaced(texts, mark)
    for mark in ".,".replace(column.decimal, "") + " '\u00a0\u202f":
        texts = graph.replaced(texts, mark, most=MOST_MARKS)
    if column.decimal == ",":
        texts = graph.replaced(texts, ",", ".")
    values = graph.Cast(texts, to=DOUBLE)
    return graph.Where(negative, graph.Neg(values), values)


def _input(column: Column, single: bool) -> Any:
    kind = TensorProto.BOOL if column.kind == "boolean" else DOUBLE
    if column.kind == "vector":
        kind = TensorProto.FLOAT if single else DOUBLE
        return helper.make_tensor_value_info(column.name, kind, ["rows", column.length])
    kind = TensorProto.STRING if column.unit or column.kind == "category" else kind
    return helper.make_tensor_value_info(column.name, kind, ["rows"])


def _features(graph: Graph, recipe: Recipe) -> str:
    """Returns the matrix that the centres are compared with."""
    description, parts = recipe.description, []
    for column in description.columns:
        if column.kind == "category":
            parts.append(_categories(graph, column, description.na))
            continue
        if column.unit:
            values = _parsed(graph, column, description.na)
        else:
            values = graph.Cast(column.name, to=DOUBLE)
        for marker in description.na_numbers:
            values = graph.Where(graph.Equal(values, marker), math.nan, values)
        if column.log:
            size = graph.Log(graph.Add(graph.Div(graph.Abs(values), float(column.log)), 1.0))
            values = graph.Where(graph.Less(values, 0.0), graph.Neg(size), size)
        parts.append(values if column.kind == "vector" else graph.Unsqueeze(values, [1]))
    X = graph.Concat(*parts, axis=1)
    if recipe.fill is not None:
        X = graph.Where(graph.IsNaN(X), np.asarray(recipe.fill, np.float64), X)
    if scaling := recipe.metric.scaling:
        X = graph.Mul(graph.Sub(X, scaling.mean), 1 / scaling.scale)
    return X


def _on_sphere(graph: Graph, degrees: str) -> str:
    """onnxruntime has a sine in float64, so that serves for the cosines too."""
    angles = graph.Mul(degrees, math.pi / 180)
    sines, cosines = graph.Sin(angles), graph.Sin(graph.Add(angles, math.pi / 2))
    (up, east), (across, ahead) = (
        [graph.Gather(v, [j], axis=1) for j in (0, 1)] for v in (sines, cosines)
    )
    return graph.Concat(graph.Mul(across, ahead), graph.Mul(across, east), up, axis=1)


def _kilometres(graph: Graph, chords: str) -> str:
    """onnxruntime inverts a tangent only in float32, so a step of Newton's method follows."""
    sine = graph.Div(chords, 2.0)
    cosine = graph.Sqrt(graph.Abs(graph.Sub(1.0, graph.Mul(sine, sine))))
    tangent = graph.Cast(graph.Div(sine, cosine), to=TensorProto.FLOAT)
    rough = graph.Cast(graph.Atan(tangent), to=DOUBLE)
    rough_sine, rough_cosine = graph.Sin(rough), graph.Sin(graph.Add(rough, math.pi / 2))
    rest = graph.Sub(graph.Mul(sine, rough_cosine), graph.Mul(cosine, rough_sine))
    return graph.Mul(graph.Add(rough, rest), 2 * EARTH_RADIUS)


def _costs(graph: Graph, recipe: Recipe, X: str, prefix: str) -> str:
    """Returns a row of costs for each centre. A loop over the centres keeps the memory small."""
    body, centre, p = Graph(f"{prefix}loop"), f"{prefix}centre", recipe.metric.p
    gaps = body.Sub(X, centre)
    if p == 2:
        cost = body.ReduceSumSquare(gaps, [1], keepdims=0)
    else:
        sizes = body.Abs(gaps)
        cost = body.ReduceSum(sizes if p == 1 else body.Pow(sizes, float(p)), [1], keepdims=0)
    loop = helper.make_graph(
        body.nodes,
        "cost_at_one_centre",
        [helper.make_tensor_value_info(centre, DOUBLE, [recipe.centres.shape[1]])],
        [helper.make_tensor_value_info(cost, DOUBLE, ["rows"])],
    )
    return graph.Scan(recipe.centres, body=loop, num_scan_inputs=1)


def to_onnx(recipe: Recipe) -> ModelProto:
    names, metric = recipe.description.names, recipe.metric
    if len(set(names)) < len(names) or "" in names:
        raise ValueError("ONNX needs a different name for each column, and none may be empty.")
    prefix = "kf_"
    while any(name.startswith(prefix) for name in names):
        prefix += "_"
    graph = Graph(prefix)
    X = _features(graph, recipe)
    directions = metric.cosine and not metric.haversine
    if metric.haversine:
        X = _on_sphere(graph, X)
    if directions:
        lengths = graph.ReduceL2(X, [1])
        undirected = graph.Equal(lengths, 0.0)
        X = graph.Div(X, graph.Where(undirected, 1.0, lengths))
    costs = _costs(graph, recipe, X, prefix)
    priced = costs
    if recipe.prices is not None:
        priced = graph.Add(costs, recipe.prices[:, None] / metric.cost(1.0))
    nearest = graph.ArgMin(priced, axis=0)
    cost = graph.Squeeze(graph.GatherElements(costs, nearest, axis=0), [0])
    cluster = graph.Squeeze(nearest, [0])
    distance = graph.Div(cost, 2.0) if directions else graph.Pow(cost, 1 / metric.p)
    if metric.haversine:
        distance = _kilometres(graph, distance)
    far = graph.Greater(distance, float(recipe.cutoff))
    if directions:  # A row without a direction is at distance 1, and is never an outlier.
        undirected = graph.Squeeze(undirected, [1])
        distance, far = (
            graph.Where(undirected, 1.0, distance),
            graph.And(far, graph.Not(undirected)),
        )
    cluster = graph.Where(graph.Or(far, graph.IsNaN(distance)), -1, cluster)
    outputs = []
    for name, result, kind in zip(
        OUTPUTS, (cluster, distance), (TensorProto.INT64, DOUBLE), strict=True
    ):
        while name in names:
            name += "_1"
        graph.nodes.append(helper.make_node("Identity", [result], [name]))
        outputs.append(helper.make_tensor_value_info(name, kind, ["rows"]))
    inputs = [_input(column, recipe.single) for column in recipe.description.columns]
    return helper.make_model(
        helper.make_graph(graph.nodes, "kmeans", inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="kmeans_fast",
        producer_version=_kernels.VERSION,
    )
