"""Writes a model as one SELECT.

The query is built as a tree, and sqlglot quotes each name and category as the dialect requires.
No text of the user's is ever parsed as SQL.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sqlglot import exp

from kmeans_fast._columns.description import MISSING, MISSING_CATEGORIES, Column
from kmeans_fast._core import checks
from kmeans_fast._core.metrics import EARTH_RADIUS, EUCLIDEAN

from .recipe import Recipe

# Each step of a query names some expressions, which later steps can use.
Step = dict[str, Any]

# These can leave columns out of a *, so the working columns can stand beside the table's own.
WITH_EXCEPT = ("duckdb", "bigquery", "databricks", "snowflake")
DIALECTS = ("postgres", "sqlite", *WITH_EXCEPT)
# These functions give the name of a value's type, and these are the names for text.
TYPE_OF = {"duckdb": "TYPEOF", "postgres": "PG_TYPEOF", "sqlite": "TYPEOF"}
TEXT_TYPES = ["text", "varchar", "character varying", "character"]
# PostgreSQL allows 1,664 columns in a step, and SQLite 2,000.
MOST_FEATURES = 1600
# With more values than this in all the centres, DuckDB plans a table of them faster than a column
# for each.
MOST_INLINE_VALUES = 2000
MOST_VALUES = 250_000
TABLE = "t"


def _name(name: str) -> Any:
    return exp.to_identifier(name, quoted=True)


def _working(name: str) -> Any:
    return exp.column(f"kf_{name}")


def _number(value: float) -> Any:
    """The exponent makes the literal a double, where a database would take it for a decimal."""
    text = repr(abs(float(value)))
    literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
    return exp.Paren(this=exp.Neg(this=literal)) if value < 0 else literal


def _double(value: Any) -> Any:
    return exp.Cast(this=value, to=exp.DataType.build("double"))


def _text(value: Any) -> Any:
    return exp.Trim(this=exp.Cast(this=value, to=exp.DataType.build("text")))


def _among(value: Any, texts: Sequence[str]) -> Any:
    return exp.In(this=value, expressions=list(map(exp.Literal.string, texts)))


def _case(*branches: tuple[Any, Any], otherwise: Any = None) -> Any:
    return exp.Case(ifs=[exp.If(this=a, true=b) for a, b in branches], default=otherwise)


def _call(function: str, *arguments: Any) -> Any:
    return exp.Anonymous(this=function, expressions=list(arguments))


def _replace(value: Any, old: str, new: str = "") -> Any:
    return _call("REPLACE", value, *map(exp.Literal.string, (old, new)))


def _sum(terms: list[Any]) -> Any:
    """The tree is balanced, because databases limit the depth of an expression."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return exp.Paren(this=exp.Add(this=_sum(terms[:half]), expression=_sum(terms[half:])))


def _over(a: Any, b: Any) -> Any:
    """Both are doubles, so sqlglot need not guard against a division of integers."""
    return exp.Div(this=a, expression=b, typed=True, safe=False)


class Query:
    def __init__(self, recipe: Recipe, dialect: str) -> None:
        self.recipe, self.dialect, self.metric = recipe, dialect, recipe.metric
        self.k, self.d = recipe.centres.shape
        self.on_sphere, self.prices = self.metric.haversine, recipe.prices
        if self.on_sphere:  # A query measures the chords between points, which keeps their digits.
            self.prices = None if recipe.prices is None else recipe.prices / EARTH_RADIUS**2
            self.metric = EUCLIDEAN

    def _is_missing(self, cell: Any, markers: Sequence[str]) -> Any:
        return _among(exp.Lower(this=_text(cell.copy())), [*markers, *self.recipe.description.na])

    def _parsed(self, cell: Any, column: Column) -> Any:
        """Reads text such as $1,234.50. The column may hold plain numbers instead."""
        bare = _replace(_text(cell.copy()), column.unit)
        for mark in ".,".replace(column.decimal, "") + " '\u00a0\u202f)":
            bare = _replace(bare, mark)
        for old, new in ((",", "."), ("(", "-"), ("\u2212", "-")):
            bare = _replace(bare, old, new)
        if column.decimal == ".":
            return _double(bare)
        # A point groups digits in such text, but not in a number that was cast to text. Where the
        # type cannot be asked for, the unit or a comma gives text away.
        is_text: Any = exp.NEQ(
            this=_replace(_replace(_text(cell.copy()), column.unit), ","),
            expression=_text(cell.copy()),
        )
        if self.dialect in TYPE_OF:
            kind = exp.Anonymous(this=TYPE_OF[self.dialect], expressions=[cell.copy()])
            is_text = _among(exp.Lower(this=_text(kind)), TEXT_TYPES)
        return _case((is_text, _double(bare)), otherwise=_double(cell.copy()))

    def _value(self, cell: Any, column: Column) -> Any:
        """Returns a cell as a double, or as NULL if it is missing."""
        if column.kind == "boolean":
            truths = zip(column.spellings(), (1, 0), strict=True)
            return _case(*((_among(_text(cell.copy()), s), _number(v)) for s, v in truths))
        description = self.recipe.description
        spelt = column.unit or column.marked
        value = self._parsed(cell, column) if spelt else _double(cell.copy())
        # SQLite would silently cast the text NA to 0.
        words = spelt or self.dialect == "sqlite" or description.na
        if words and column.kind == "number":
            value = _case((self._is_missing(cell, MISSING), exp.Null()), otherwise=value)
        markers = list(map(_number, description.na_numbers))
        if self.dialect != "sqlite":  # SQLite stores NaN as NULL.
            markers.append(_double(exp.Literal.string("NaN")))
        for marker in markers:
            value = exp.Nullif(this=value, expression=marker)
        return value

    def _element(self, cell: Any, i: int) -> Any:
        if self.dialect == "sqlite":
            path = exp.Literal.string(f"$[{i}]")
            return _call("JSON_EXTRACT", cell.copy(), path)
        first = 1 if self.dialect in ("duckdb", "postgres") else 0
        # sqlglot would shift an index that it can read as a number.
        return exp.Bracket(this=cell.copy(), expressions=[exp.Var(this=str(first + i))])

    def _read(self) -> Step:
        """Reads each cell once: a number as a double, and a category as its index or -1."""
        step = {}
        for column, span in self.recipe.description.spans:
            cell = exp.Column(this=_name(column.name), table=exp.to_identifier(TABLE))
            if column.kind == "vector":
                for i in range(column.length):
                    step[f"x{span.start + i}"] = self._value(self._element(cell, i), column)
            elif column.kind == "category":
                absent = exp.or_(
                    cell.copy().is_(exp.Null()), self._is_missing(cell, MISSING_CATEGORIES)
                )
                known = [
                    (_among(_text(cell.copy()), texts), exp.Literal.number(i))
                    for i, texts in enumerate(column.spellings())
                ]
                unseen = exp.Literal.number(-1)
                step[f"x{span.start}"] = _case(*known, (absent, exp.Null()), otherwise=unseen)
            else:
                step[f"x{span.start}"] = self._value(cell, column)
        return step

    def _features(self) -> Step:
        step, fill, scaling = {}, self.recipe.fill, self.metric.scaling
        for column, span in self.recipe.description.spans:
            for j in range(span.start, span.stop):
                value = _working(f"x{span.start if column.kind == 'category' else j}")
                if column.kind == "category":
                    i = j - span.start
                    value = _double(_case((value.eq(i), _number(1)), (value.neq(i), _number(0))))
                if column.log:
                    size = _number(1) + _over(exp.Abs(this=value.copy()), _number(column.log))
                    value = exp.Sign(this=value) * exp.Ln(this=size)
                if fill is not None:
                    value = exp.Coalesce(this=value, expressions=[_number(fill[j])])
                if scaling:
                    value = (value - _number(scaling.mean[j])) * _number(1 / scaling.scale[j])
                step[f"z{j}"] = value
        return step

    def _points(self) -> Step:
        def of(function: str, j: int) -> Any:
            return _call(function, _working(f"x{j}") * _number(math.pi / 180))

        across = of("COS", 0)
        return {"z0": across * of("COS", 1), "z1": across * of("SIN", 1), "z2": of("SIN", 0)}

    def preparation(self) -> list[Step]:
        steps = [self._read(), self._points() if self.on_sphere else self._features()]
        if self.metric.cosine:
            squares = [_working(f"z{j}") * _working(f"z{j}") for j in range(self.d)]
            steps.append({"length": exp.Sqrt(this=_sum(squares))})
        return steps

    def cost(self, centre: Sequence[Any]) -> Any:
        """Returns a row's cost at a centre, which has an expression for each feature."""
        pairs = [(_working(f"z{j}"), value) for j, value in enumerate(centre)]
        if self.metric.cosine:  # A row without a direction is at distance 1 from every centre.
            length = _case((_working("length").eq(0), _number(1)), otherwise=_working("length"))
            dot = _sum([exp.Mul(this=z, expression=c) for z, c in pairs])
            return exp.Abs(this=exp.Sub(this=_number(1), expression=_over(dot, length)))
        gaps: list[Any] = [exp.Sub(this=z, expression=c) for z, c in pairs]
        if self.metric.p == 2:
            return _sum([gap * gap for gap in gaps])
        gaps = [exp.Abs(this=gap) for gap in gaps]
        power = self.metric.p
        return _sum([exp.Pow(this=g, expression=_number(power)) if power != 1 else g for g in gaps])

    def results(self, index: Any) -> tuple[Any, Any]:
        """Returns the cluster and the distance, from the nearest centre's index and `cost`."""
        distance = cost = _working("cost")
        if not self.metric.cosine and self.metric.p == 2:
            distance = exp.Sqrt(this=cost.copy())
        elif not self.metric.cosine and self.metric.p != 1:
            distance = exp.Pow(this=cost.copy(), expression=_number(1 / self.metric.p))
        if self.on_sphere:
            sine = _case((cost > _number(4), _number(1)), otherwise=distance * _number(0.5))
            distance = _call("ASIN", sine) * _number(2 * EARTH_RADIUS)
        branches: list[Any] = [(cost.is_(exp.Null()), exp.Null())]
        if self.recipe.cutoff < math.inf:
            far = distance > _number(self.recipe.cutoff)
            far = exp.and_(far, _working("length") > 0) if self.metric.cosine else far
            branches.append((far, exp.Literal.number(-1)))
        return _case(*branches, otherwise=index), distance


def _aliased(step: Step) -> list[Any]:
    return [exp.Alias(this=v, alias=exp.to_identifier(f"kf_{name}")) for name, v in step.items()]


def _select(columns: list[Any], source: Any = None) -> Any:
    select = exp.Select(expressions=columns)
    return select if source is None else select.from_(source, copy=False)


def _with_a_column_for_each_centre(query: Query, table: Any) -> tuple[Any, list[Any]]:
    """Returns a source and the columns to select from it. Column stores run this form fastest."""
    centres = query.recipe.centres
    costs = {f"cost{i}": query.cost(list(map(_number, centre))) for i, centre in enumerate(centres)}
    steps, compared, least = [*query.preparation(), costs], costs, "cost"
    if (prices := query.prices) is not None:
        compared = {f"priced{i}": _working(c) + _number(prices[i]) for i, c in enumerate(costs)}
        steps, least = [*steps, compared], "priced"
    first, *others = map(_working, compared)
    steps.append(
        {least: exp.Least(this=first, expressions=others, ignore_nulls=False) if others else first}
    )

    def at_the_least(values: Iterable[Any]) -> Any:
        wins = (_working(name).eq(_working(least)) for name in compared)
        return _case(*zip(wins, values, strict=True))

    if prices is not None:
        steps.append({"cost": at_the_least(map(_working, costs))})
    for number, step in enumerate(steps):
        table = _select([exp.Star(), *_aliased(step)], table).subquery(f"s{number}", copy=False)
    index = at_the_least(map(exp.Literal.number, range(query.k)))
    own = exp.Star(except_=[_working(name) for step in steps for name in step])
    return table, [own, *query.results(index)]


def _with_a_table_of_centres(query: Query, table: Any) -> tuple[Any, list[Any]]:
    """Acts like the above, but each result is a subquery that hides its working columns."""
    row = None
    for number, step in enumerate(query.preparation()):
        row = _select([*[exp.Star()] * bool(number), *_aliased(step)], row)
        # The limit stops a database from copying the step into the cost of every centre.
        row = row.limit(1, copy=False).subquery(f"s{number}", copy=False)
    names = [f"c{j}" for j in range(query.d)]
    costs = _select(_aliased({"cost": query.cost(list(map(_working, names)))}), row)
    kept = map(_working, ["index", "length"] if query.metric.cosine else ["index"])
    costs = costs.select(*kept, copy=False).join("kf_centres", join_type="cross", copy=False)
    order = _working("cost")
    if query.prices is not None:
        costs = costs.select(_working("price"), copy=False).subquery("costs", copy=False)
        costs, order = _select([exp.Star()], costs), order + _working("price")
    nearest = costs.order_by(order, "kf_index", copy=False).limit(1, copy=False)
    results = [
        _select([result], nearest.subquery("nearest")).subquery(copy=False)
        for result in query.results(_working("index"))
    ]
    return table, [exp.Column(this=exp.Star(), table=exp.to_identifier(TABLE)), *results]


def _centres(query: Query) -> Any:
    names, lines = ["index", *(f"c{j}" for j in range(query.d))], query.recipe.centres
    if query.prices is not None:
        names, lines = [*names, "price"], np.column_stack([lines, query.prices])
    rows = [[exp.Literal.number(i), *map(_number, line)] for i, line in enumerate(lines)]
    rows[0][1:] = map(_double, rows[0][1:])  # The first row sets the type of each column.
    alias = exp.TableAlias(
        this=exp.to_identifier("kf_centres"), columns=[exp.to_identifier(f"kf_{n}") for n in names]
    )
    values = exp.Values(expressions=[exp.Tuple(expressions=row) for row in rows])
    return exp.With(expressions=[exp.CTE(this=values, alias=alias)])


def _table(table: Any) -> Any:
    parts = table.split(".") if isinstance(table, str) else table
    if not isinstance(parts, list | tuple) or not 1 <= len(parts) <= 3 or not all(parts):
        checks.refuse("table", table, "a name such as 'sales.customers', or a tuple of its parts")
    named = dict(zip(("this", "db", "catalog"), map(_name, parts[::-1]), strict=False))
    return exp.Table(**named, alias=exp.TableAlias(this=exp.to_identifier(TABLE)))


def to_sql(recipe: Recipe, table: Any, dialect: str, names: Sequence[str]) -> str:
    dialect = checks.choice(
        "dialect", "postgres" if dialect == "postgresql" else dialect, *DIALECTS
    )
    if isinstance(names, str) or len({name for name in names if isinstance(name, str)}) != 2:
        checks.refuse("names", names, "two different names, for the cluster and the distance")
    query = Query(recipe, dialect)
    if query.d > MOST_FEATURES or recipe.centres.size > MOST_VALUES:
        raise ValueError(
            f"SQL takes up to {MOST_FEATURES:,} features and {MOST_VALUES:,} values in all the "
            f"centres, but this model has {query.k:,} centres of {query.d:,}. Export it as ONNX."
        )
    large = dialect == "duckdb" and recipe.centres.size > MOST_INLINE_VALUES
    inline = dialect in WITH_EXCEPT and not large
    form = _with_a_column_for_each_centre if inline else _with_a_table_of_centres
    source, (own, *results) = form(query, _table(table))
    added = [exp.Alias(this=r, alias=_name(name)) for r, name in zip(results, names, strict=True)]
    select = _select([own, *added], source)
    if not inline:
        select.set("with_", _centres(query))
    return select.sql(dialect, copy=False)
