"""An engine gives its arrays, and copies of them make the same engine with no building."""

import copy

import numpy as np
import pytest
import scipy.sparse
from support.devices import DEVICE
from support.oracle import assert_nearest, assert_same_bits, whole_number_neighbours
from support.shapes import make

from nearkin.runtime.memory_maps import aligned
from nearkin.runtime.tensors import to_host
from nearkin.search.engines.bits import BitBuilder
from nearkin.search.engines.catalogue import BATCH_ENGINES, FILTERS, SCANS
from nearkin.search.engines.engine import Corpus
from nearkin.search.execution.searcher import Searcher
from nearkin.search.options import IndexOptions, Placement
from nearkin.search.repeats import NO_COPIES
from nearkin.search.spaces.catalogue import space_for


def copied(value):
    if not isinstance(value, np.ndarray):
        return copy.deepcopy(value)
    room = aligned(value.size, value.dtype).reshape(value.shape)
    room[...] = value
    return room


def engines_of(builder, space):
    corpus = Corpus(space, np.arange(space.source.shape[0], dtype=np.int32), 2)
    built = builder.build(corpus)
    return built, builder.assemble(corpus, {name: copied(a) for name, a in built.arrays.items()})


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(
    "builder",
    [each for each in FILTERS + SCANS if each.name != "bits"],
    ids=lambda builder: builder.name,
)
def test_a_kernel_engine(builder, metric):
    X, Q = make("clusters", 9000, 50, 12)
    space = space_for(X, metric, None, {}, copy=True, threads=2)
    if not builder.accepts(space):
        space = space_for(scipy.sparse.csr_array(X), metric, None, {}, copy=True, threads=2)
    searchers = [Searcher(engine, NO_COPIES, 1e6) for engine in engines_of(builder, space)]
    built, assembled = (searcher.search(space.as_queries(Q), 5, 2) for searcher in searchers)
    assert_nearest(assembled, X, Q, 5, metric)
    assert_same_bits(assembled, built)
    work = [searcher.count_work(space.as_queries(Q), 5).tolist() for searcher in searchers]
    assert work[0] == work[1]


def test_the_engine_for_bits():
    X, Q = make("corners", 9000, 50, 70)
    space = space_for(X > 0, "hamming", None, {}, copy=True, threads=2)
    for engine in engines_of(BitBuilder(), space):
        distances, rows = Searcher(engine, NO_COPIES, 1e6).search(Q > 0, 5, 2)
        np.testing.assert_array_equal(rows, whole_number_neighbours(X, Q, 5, 1))
        np.testing.assert_array_equal(distances, (X[rows] != Q[:, None]).mean(axis=2))


@pytest.mark.parametrize("builder", BATCH_ENGINES, ids=lambda builder: builder.name)
def test_a_batch_engine(builder):
    X, Q = make("normal", 3000, 50, 12)
    space = Placement(X, IndexOptions(algorithm=builder.name, device=DEVICE)).space(X, copy=True)
    _, assembled = engines_of(builder, space)
    found = assembled.search(space.as_queries(Q), 5, None, stored=False)
    assert_nearest([to_host(part) for part in found], X, Q, 5)
