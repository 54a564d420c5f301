"""A table with three clear groups in two columns, for the tests of how columns are described."""

import numpy as np
import pandas as pd

N = 300
GROUPS = np.random.default_rng(0).integers(3, size=N)


def segments(**more):
    """Each further column is an array, or a function of a random generator."""
    rng = np.random.default_rng(1)
    columns = {"a": rng.normal(10 * GROUPS, 1), "b": rng.normal(10 * (GROUPS == 1), 1)}
    more = {name: values(rng) if callable(values) else values for name, values in more.items()}
    return pd.DataFrame({name: values.round(2) for name, values in columns.items()} | more)


def finds_groups(labels):
    return (
        len(set(zip(np.asarray(labels).tolist(), GROUPS.tolist(), strict=True)))
        == 3
        == len(set(labels))
    )


def dates(rng):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D")
    return days.strftime("%Y%m%d").astype(int)


NAMED_CODES = {
    "store_key": lambda rng: rng.integers(1, 500, N),
    "STOREID": lambda rng: rng.integers(1, 500, N),
    "customer_id": lambda rng: rng.permutation(N) + 5000,
    "zip_code": lambda rng: rng.integers(10_000, 99_999, N),
    "account_no": lambda rng: rng.integers(10**7, 10**8, N),
    "Unnamed: 0": np.arange(N),
    "opened": dates,
    "created_at": lambda rng: rng.integers(16 * 10**8, 17 * 10**8, N),
}
UNNAMED_CODES = {
    "顧客番号": lambda rng: rng.integers(10**7, 10**8, N),
    "Postleitzahl": lambda rng: rng.choice(rng.integers(10_000, 99_999, 25), N),
    "cliente": lambda rng: rng.permutation(N) + 1,
    "magasin": lambda rng: rng.integers(1, 500, N),
    "konto": lambda rng: rng.integers(4_000_000, 4_100_000, N),
}
MEASUREMENTS = {
    "income": lambda rng: rng.integers(10_000, 99_999, N),
    "paid": lambda rng: rng.permutation(10_000)[:N],
    "price index": lambda rng: rng.permutation(10_000)[:N],
    "lines_of_code": lambda rng: rng.lognormal(8, 1, N).astype(int),
    "order_num": lambda rng: rng.poisson(20, N),
    "palkka": lambda rng: rng.normal(30_000 + 25_000 * GROUPS, 3000).astype(int),
    "tulot": lambda rng: rng.lognormal(10.5, 0.5, N).astype(int),
    "hinta": lambda rng: rng.choice([1990, 2490, 4990, 9900], N),
    "ikä": lambda rng: rng.integers(18, 80, N),
    "id": lambda rng: rng.random(N),
}
