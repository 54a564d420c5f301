"""Models for the tests of the exports, with the rows to label and a check of the labels."""

import functools

import numpy as np
import pandas as pd

import kmeans_fast as kf

# A query or a graph that pasted these in would break, or do something else.
AMOUNT, PLAN = 'it\'s "due"; --', "plan\\ `of`, %s :x ?"
PLANS = ["O'Brien", 'say "hi"', "a\\", "'); DROP TABLE t; --", "Größe", "None", "7", "(a|b)*"]
TABLE = 'my "new" rows'


def table(n, seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=n)
    euros = [f"{v:,.2f} €" for v in rng.normal(1000 * group, 900)]
    return pd.DataFrame(
        {
            "row": np.arange(n),
            "age": rng.normal(30 + 10 * group, 6).round().astype(int),
            "far": rng.normal(1e9 + group, 1),
            AMOUNT: rng.lognormal(3 + group, 1),
            "price": [f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})" for v in rng.normal(900, 800, n)],
            "euros": [text.translate(str.maketrans(",.", ".,")) for text in euros],
            PLAN: rng.choice(PLANS, n),
            "tier": rng.integers(1, 4, n),
            "member": rng.random(n) < 0.2 + 0.3 * group,
            "vector": list(rng.normal(group[:, None], 1, (n, 3))),
            "grouped": [
                f"{v:,.0f}".replace(",", ".") + ",5" * int(v < 900) for v in rng.uniform(0, 5000, n)
            ],
            "lat": rng.normal(30 * group - 30, 5),
            "lon": rng.uniform(-180, 180, n),
        }
    )


def with_gaps(frame):
    frame = frame.astype({"age": float})
    for i, name in enumerate(["age", AMOUNT, "price", PLAN]):
        frame.loc[i::17, name] = None
    frame.loc[5::19, "age"], frame.loc[6::19, "euros"], frame.loc[7::19, PLAN] = -9999, "N/A", ""
    return frame


NUMBERS = ["age", "far", AMOUNT]
MIXED = {
    "columns": [*NUMBERS, "price", "euros", PLAN, "tier", "member"],
    "categorical": [PLAN, "tier"],
    "log": [AMOUNT],
    "standardize": True,
}
CASES = {
    "numbers": {"columns": NUMBERS},
    "one cluster": {"columns": ["age"], "n_clusters": 1},
    "mixed": MIXED,
    "marks": {"columns": ["grouped", AMOUNT]},
    "boolean categories": {"columns": ["age", "member"], "categorical": "auto", "log": ["age"]},
    "gaps": MIXED | {"missing": "mean", "na": [-9999]},
    "manhattan": MIXED | {"metric": "manhattan", "trim": 0.1},
    "minkowski": {"columns": NUMBERS, "metric": "minkowski", "p": 3, "trim": 0.1},
    "cosine": MIXED | {"metric": "cosine", "trim": 0.1},
    "vectors": {"columns": ["vector"], "metric": "cosine", "trim": 0.05},
    "prices": MIXED | {"size_max": 30},
    "cosine prices": {"columns": ["vector", "age"], "metric": "cosine", "size_min": 30},
    "places": {"columns": ["lat", "lon"], "metric": "haversine", "trim": 0.1},
    "priced places": {"columns": ["lat", "lon"], "metric": "haversine", "size_max": 30},
    "trimmed": {"columns": ["vector", "age"], "standardize": True, "trim": 0.1},
}


@functools.cache
def case(name):
    """Returns a model, and its own rows followed by new ones, some with an unseen category."""
    params = {"n_clusters": 5, "random_state": 0} | CASES[name]
    rows = table(240, 0)
    rows.loc[200::3, PLAN], rows.loc[200::4, "tier"] = "new", 9
    rows.at[230, "vector"] = np.zeros(3)
    rows = with_gaps(rows) if "missing" in params else rows
    return kf.KMeans(**params).fit(rows[:150]), rows


def assert_like_predict(model, rows, clusters, distances):
    """The labels must be those of `predict` on every row that is not within rounding of a tie."""
    everything = model.transform(rows)
    own = everything.min(axis=1)
    if hasattr(model, "center_prices_"):
        own = everything[np.arange(len(own)), model.predict(rows)]
    np.testing.assert_allclose(np.asarray(distances, float), own, 1e-9, 1e-12)
    everything.sort(axis=1)
    clear = (everything[:, 1:2] - everything[:, :1] > 1e-9 * everything[:, :1]).all(axis=1)
    assert clear.mean() > 0.99
    np.testing.assert_array_equal(np.asarray(clusters)[clear], model.predict(rows)[clear])
    assert (np.asarray(clusters) == -1).any() == (model.trim > 0)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def fill(cursor, rows, mark, vector_type, as_vector):
    """Creates the table through a database's own interface, which marks parameters with `mark`."""
    types = {"i": "BIGINT", "f": "DOUBLE PRECISION", "b": "BOOLEAN", "O": "TEXT"}
    columns = [
        f"{quoted(name)} {vector_type if name == 'vector' else types[dtype.kind]}"
        for name, dtype in rows.dtypes.items()
    ]
    cursor.execute(f"DROP TABLE IF EXISTS {quoted(TABLE)}")
    cursor.execute(f"CREATE TABLE {quoted(TABLE)} ({', '.join(columns)})")
    cells = rows.assign(vector=[as_vector(v.tolist()) for v in rows["vector"]]).astype(object)
    cursor.executemany(
        f"INSERT INTO {quoted(TABLE)} VALUES ({', '.join([mark] * len(columns))})",
        cells.where(cells.notna(), None).to_numpy().tolist(),
    )


def labelled(cursor, sql):
    cursor.execute(sql)
    found = pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])
    return found.sort_values("row")


def assert_sql_like_predict(cursor, dialect, model, rows):
    found = labelled(cursor, model.to_sql(TABLE, dialect))
    assert list(found) == [*rows, "cluster", "distance"]
    assert_like_predict(model, rows, found["cluster"], found["distance"])
