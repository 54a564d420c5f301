"""Short, obviously right versions of what the kernels do, and data that is hard on them."""

import math
from fractions import Fraction

import numpy as np


def distances(X, centres, p=2):
    gaps = np.abs(np.asarray(X, np.float64)[:, None] - np.asarray(centres, np.float64))
    unit = np.where(gaps.max(axis=2) > 0, gaps.max(axis=2), 1)
    return unit * ((gaps / unit[..., None]) ** p).sum(axis=2) ** (1 / p)


def assert_nearest(X, centres, labels, p=2):
    found = distances(X, centres, p)
    assert (found[np.arange(len(found)), labels] <= found.min(axis=1) * (1 + 1e-13)).all()


def exact_mean(X, weights=None):
    """The correctly rounded mean of some rows."""
    weights = [Fraction(1)] * len(X) if weights is None else [Fraction(w) for w in weights.tolist()]
    sums = [sum(w * Fraction(x) for w, x in zip(weights, c, strict=True)) for c in X.T.tolist()]
    return np.array([float(total / sum(weights)) for total in sums])


def greedy_seeds(X, k, weights, trials, seed, p=2):
    """The rows that greedy k-means++ chooses."""
    rng, costs, chosen = np.random.default_rng(seed), np.ones(len(X)), []
    for step in range(k):
        mass = np.cumsum(weights * costs)
        drawn = np.searchsorted(mass, rng.random(trials if step else 1) * mass[-1], "right")
        after = distances(X, X[drawn], p).T ** p
        after = np.minimum(after, costs) if step else after
        best = np.argmax([math.fsum(weights * (costs - trial)) for trial in after])
        chosen.append(drawn[best])
        costs = after[best]
    return chosen


def blobs(n, d, count, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    means = rng.uniform(-10, 10, (count, d))
    return means[rng.integers(count, size=n)] + spread * rng.standard_normal((n, d))


def _with_outliers(rng, X):
    X[rng.integers(len(X), size=3)] *= np.array([[1e6], [1e15], [1e30]])
    return X


# Each turns standard normal rows into something that strains a screen.
STRAINS = {
    "plain": lambda rng, X: X,
    "blobs": lambda rng, X: blobs(*X.shape, 7, rng.integers(99), 0.5),
    "lattice": lambda rng, X: np.round(X),
    "near ties": lambda rng, X: np.round(X) + 1e-7 * rng.standard_normal(X.shape),
    "duplicates": lambda rng, X: X[rng.integers(min(len(X), 20), size=len(X))],
    "offset": lambda rng, X: X + 1e7,
    "two offsets": lambda rng, X: X + 1e6 * rng.choice([-1, 1], (len(X), 1)),
    "outliers": _with_outliers,
    "uneven columns": lambda rng, X: X * 10.0 ** rng.integers(-6, 7, X.shape[1]),
    "heavy tails": lambda rng, X: X / rng.standard_normal((len(X), 1)) ** 3,
    "float32 denormals": lambda rng, X: X * 1e-42,
    "huge": lambda rng, X: X * 1e36,
    "mostly zero": lambda rng, X: X * (rng.random(X.shape) < 0.1),
}


def strained(name, n, d, seed=0, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return STRAINS[name](rng, rng.standard_normal((n, d))).astype(dtype)


def silhouettes(X, labels, metric="euclidean", p=None, weights=None):
    X, labels = np.asarray(X, np.float64), np.asarray(labels)
    if metric == "cosine":
        lengths = np.linalg.norm(X, axis=1)
        units = X / np.where(lengths, lengths, 1)[:, None]
        between = distances(units, units) ** 2 / 2
        between[lengths == 0] = between[:, lengths == 0] = 1
        np.fill_diagonal(between, 0)
    else:
        between = distances(X, X, p or {"manhattan": 1}.get(metric, 2))
    weights = np.ones(len(X)) if weights is None else weights
    found = np.zeros(len(X))
    for i, own in enumerate(labels):
        sums = {
            c: between[i] @ (weights * (labels == c)) for c in set(labels[weights > 0].tolist())
        }
        others = weights[labels == own].sum() - min(weights[i], 1)
        if others > 0 and weights[i] > 0:
            a = sums.pop(own) / others
            b = min(total / weights[labels == c].sum() for c, total in sums.items())
            found[i] = (b - a) / max(a, b) if max(a, b) else 0
    return found


def unaligned(X):
    raw = np.zeros(X.nbytes + 1, np.uint8)
    view = raw[1:].view(X.dtype).reshape(X.shape)
    view[:] = X
    return view


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "every other row": lambda X: X.repeat(2, axis=0)[::2],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "beside other columns": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": unaligned,
}
