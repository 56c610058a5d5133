"""Every engine in every variant, built whether or not the planner would choose it."""

import numpy as np

from nearkin.search.engines.brute import BruteEngine
from nearkin.search.engines.cells import CellEngine
from nearkin.search.engines.engine import Material
from nearkin.search.engines.partition import frame_of
from nearkin.search.engines.sketch import Sketch, Spectrum
from nearkin.search.engines.tree import FarTreeEngine, TreeEngine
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
    frame, norm = frame_of(space.points, rows), space.metric.norm
    material = Material(space.points, rows, frame, norm, space.metric.tight, threads)
    engines = {
        "brute": BruteEngine(rows, space.columns),
        "tree": TreeEngine(material),
        "float64 tree": TreeEngine(material, np.float64),
        "cells": CellEngine(material),
        "small cells": CellEngine(material, size=100),
    }
    engines |= {f"far {name}": FarTreeEngine(engines[name]) for name in ("tree", "float64 tree")}
    if norm is Norm.SQUARES:
        engines["fine cells"] = CellEngine(material, fine=True, size=500)
    if norm is Norm.SQUARES and space.columns >= 16 and len(rows) >= 200:
        basis = Spectrum(space.points, rows, frame, 8, threads).basis
        sketched = material.through(Sketch(space.points, frame, basis, threads))
        engines |= {"sketched tree": TreeEngine(sketched), "sketched cells": CellEngine(sketched)}
    return {name: Searcher(space, engine, next_copy, 1e6) for name, engine in engines.items()}
