"""Every engine in every variant, built whether or not the planner would choose it."""

import numpy as np

from nearkin.search.engines.brute import BruteBuilder
from nearkin.search.engines.catalogue import FILTERS
from nearkin.search.engines.cells import CellBuilder
from nearkin.search.engines.engine import Corpus
from nearkin.search.engines.sketch import Sketch, Spectrum
from nearkin.search.engines.tree import TreeBuilder
from nearkin.search.execution.radius import search_radius
from nearkin.search.execution.searcher import Searcher
from nearkin.search.kernels.frames import Norm
from nearkin.search.repeats import distinct_rows
from nearkin.search.spaces.catalogue import space_for

METRICS = [
    ("euclidean", None),
    ("manhattan", None),
    ("chebyshev", None),
    ("cosine", None),
    ("minkowski", 0.5),
    ("minkowski", 1.5),
    ("minkowski", 3),
    ("minkowski", 100),
]


def searchers(X, metric, p=None, threads=2, **parameters):
    space = space_for(X, metric, p, parameters, copy=True, threads=threads)
    rows, next_copy = distinct_rows(space.rows, np.arange(len(X), dtype=np.int32), threads)
    corpus = Corpus(space, rows, threads)
    builders = {"brute": BruteBuilder(), "small cells": CellBuilder(size=100)}
    builders |= {builder.name: builder for builder in FILTERS}
    builders["float64 tree"] = TreeBuilder(np.float64)
    if corpus.norm is Norm.SQUARES:
        builders["fine cells"] = CellBuilder(fine=True, size=500)
    engines = {name: builder.build(corpus) for name, builder in builders.items()}
    engines |= {f"far {name}": engines[name].for_far_queries() for name in ("tree", "float64 tree")}
    if corpus.norm is Norm.SQUARES and space.columns >= 16 and len(rows) >= 200:
        basis = Spectrum(space.points, rows, corpus.frame, 8, threads).basis
        sketched = Corpus(space, rows, threads, Sketch(space.points, corpus.frame, basis, threads))
        engines |= {f"sketched {builder.name}": builder.build(sketched) for builder in FILTERS}
    return {name: Searcher(engine, next_copy, 1e6) for name, engine in engines.items()}


def assert_bounds_hold(X, query, metric, p=None, **parameters):
    """Ask for all within each row's own distance. Any bound above that distance loses the row."""
    count, engines = len(X), searchers(X, metric, p, **parameters)
    (distances,), _ = engines.pop("brute").search(query[None], count, 1)
    expected = np.searchsorted(distances, distances, side="right")
    for name, searcher in engines.items():
        queries = np.tile(query, (count, 1))
        found = search_radius(searcher, queries, distances, 2, stored=False, by_row=False)
        np.testing.assert_array_equal(np.diff(found.offsets), expected, name)
