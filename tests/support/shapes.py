"""Seeded tables that are hard on filters."""

import numpy as np


def _with_column(rng, n, d, column):
    rows = rng.normal(size=(n, d))
    rows[:, 0] = column(rows[:, 0])
    return rows


def _clusters(rng, n, d, spread):
    return rng.normal(size=(7, d))[rng.integers(7, size=n)] + spread * rng.normal(size=(n, d))


def _outliers(rng, n, d):
    rows = rng.normal(size=(n, d))
    rows[rng.integers(n, size=6), rng.integers(d, size=6)] = [1e15, -1e15, 1e30, 1e100, -1e200, 1e6]
    return rows


SHAPES = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "corners": lambda rng, n, d: rng.choice([-1.0, 1.0], size=(n, d)),  # every code at its limit
    "unix times": lambda rng, n, d: _with_column(rng, n, d, lambda c: 1.7e9 + 600 * rng.random(n)),
    "sentinel": lambda rng, n, d: _with_column(
        rng, n, d, lambda c: np.where(c > 0.5, -999999999, c)
    ),
    "offset": lambda rng, n, d: 1e9 + rng.normal(size=(n, d)),
    "near 1000": lambda rng, n, d: (1000 + rng.normal(size=(n, d)) / 10).astype(np.float32),
    "huge": lambda rng, n, d: 1e200 * rng.normal(size=(n, d)),
    "tiny": lambda rng, n, d: 1e-200 * rng.normal(size=(n, d)),
    "mixed scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10 ** rng.uniform(-6, 6, d),
    "mixed rows": lambda rng, n, d: rng.normal(size=(n, d)) * 10 ** rng.uniform(-40, 40, (n, 1)),
    "clusters": lambda rng, n, d: _clusters(rng, n, d, 1e-2),
    "tight clusters": lambda rng, n, d: _clusters(rng, n, d, 1e-9),
    "repeats": lambda rng, n, d: _clusters(rng, n, d, 0),
    "heavy tails": lambda rng, n, d: rng.standard_cauchy(size=(n, d)).astype(np.float32),
    "outliers": _outliers,
    "ties": lambda rng, n, d: rng.integers(3, size=(n, d)).astype(np.uint8),
    "sparse": lambda rng, n, d: rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.1),
    "parallel": lambda rng, n, d: (1 + 1e-4 * rng.normal(size=(n, d))).astype(np.float32),
    "low rank": lambda rng, n, d: (
        rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) + rng.normal(size=(n, d)) / 99
    ),
}

PLACES = {
    "globe": lambda rng, n: rng.uniform(-1, 1, (n, 2)) * [np.pi / 2, np.pi],
    "float32": lambda rng, n: (rng.uniform(-1, 1, (n, 2)) * [np.pi / 2, np.pi]).astype(np.float32),
    "one street": lambda rng, n: [0.9, 0.2] + 1e-9 * rng.normal(size=(n, 2)),
    "date line": lambda rng, n: np.c_[
        rng.normal(size=n) / 99, rng.choice([-np.pi, np.pi], n) + rng.normal(size=n) / 99
    ],
    "pole": lambda rng, n: np.c_[np.pi / 2 - 1e-6 * rng.random(n), rng.uniform(0, 2 * np.pi, n)],
    "tiny": lambda rng, n: 1e-200 * rng.normal(size=(n, 2)),
}


def make(shape, rows, queries, columns, seed=0):
    """Rows to index and queries, the first two of which are stored rows."""
    rng = np.random.default_rng(seed)
    table = (
        PLACES[shape](rng, rows + queries)
        if columns == "places"
        else SHAPES[shape](rng, rows + queries, columns)
    )
    table[rows : rows + 2] = table[:2]
    return table[:rows], table[rows:]


def embeddings(rows, queries, columns=64, seed=0, topics=40, dimensions=10):
    """Rows and queries about some topics, each of which varies in a few directions of its own."""
    rng, count = np.random.default_rng(seed), rows + queries
    table = 0.05 * rng.standard_normal((count, columns), np.float32)
    topic_of = rng.integers(topics, size=count)
    for topic in range(topics):
        mine = np.flatnonzero(topic_of == topic)
        directions = rng.normal(size=(dimensions, columns)) / np.sqrt(dimensions)
        table[mine] += (
            rng.normal(size=columns) + rng.normal(size=(len(mine), dimensions)) @ directions
        )
    return table[:rows], table[rows:]
