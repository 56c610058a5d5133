"""An index that changes, is saved, and outgrows memory."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support.engines import searchers
from support.oracle import assert_same_bits
from support.processes import run_python
from support.shapes import make

from nearkin import Index

SEEDS = st.integers(0, 2**32)


class Changes(RuleBasedStateMachine):
    """On whole numbers, where the oracle's distances and ties are exact."""

    @initialize(
        seed=SEEDS,
        algorithm=st.sampled_from(["auto", "tree", "cells", "tensor", "sparse"]),
        values=st.sampled_from([2, 30]),
    )
    def start(self, seed, algorithm, values):
        self.folder, self.values = tempfile.TemporaryDirectory(), values
        self.rows = self.draw(seed, 1 + seed % 900)
        self.alive = np.ones(len(self.rows), bool)
        if algorithm == "sparse":
            self.index = Index(scipy.sparse.csr_array(self.rows))
        else:
            self.index = Index(self.rows.astype(np.uint8), algorithm=algorithm)

    def draw(self, seed, count):
        return np.random.default_rng(seed).integers(self.values, size=(count, 3))

    def teardown(self):
        self.index = None
        if hasattr(self, "folder"):
            self.folder.cleanup()

    @rule(seed=SEEDS, count=st.sampled_from([0, 1, 7, 400]), times=st.sampled_from([1, 1, 40]))
    def add(self, seed, count, times):
        for turn in range(times if count < 400 else 1):
            rows = self.draw(seed + turn, count)
            ids = self.index.add(rows.astype([np.float32, np.int64][seed % 2]))
            assert ids.tolist() == list(range(len(self.rows), len(self.rows) + count))
            self.rows = np.vstack([self.rows, rows])
            self.alive = np.append(self.alive, np.ones(count, bool))

    @rule(seed=SEEDS, share=st.sampled_from([0.02, 0.1, 0.1, 0.6, 1]))
    def remove(self, seed, share):
        gone = self.alive & (np.random.default_rng(seed).random(len(self.rows)) < share)
        self.index.remove(np.flatnonzero(gone)[::-1])
        self.alive &= ~gone

    @rule()
    def refuse(self):
        for change, argument in [
            (self.index.add, [[0, 0, 0], [0, np.nan, 0]]),
            (self.index.add, [[0, 0]]),
            (self.index.remove, [*np.flatnonzero(self.alive)[:3], len(self.rows)]),
            (self.index.remove, [*np.flatnonzero(~self.alive)[:1], -1][:1]),
        ]:
            with pytest.raises(ValueError, match=r"NaN at row 1|2 columns|nothing is removed"):
                change(argument)

    @rule(way=st.sampled_from(["pickle", "load", "map"]))
    def reopen(self, way):
        if way == "pickle":
            self.index = pickle.loads(pickle.dumps(self.index))
        else:
            path = Path(self.folder.name, str(len(os.listdir(self.folder.name))))
            self.index.save(path)
            self.index = Index.load(path, mmap=way == "map")

    @precondition(lambda self: self.alive.any())
    @rule(
        seed=SEEDS,
        k=st.sampled_from([1, 5, 40]),
        share=st.sampled_from([None, 0.95, 0.3]),
        stored=st.booleans(),
    )
    def query(self, seed, k, share, stored):
        among = share and np.random.default_rng(seed).random(len(self.rows)) < share
        Q = None if stored else self.draw(seed, [3, 20][seed % 2])
        allowed, queries = (
            self.alive if among is None else self.alive & among,
            self.rows[self.alive] if stored else Q,
        )
        distances = np.sqrt(((queries[:, None] - self.rows) ** 2).sum(axis=2))
        distances[:, ~allowed] = np.inf
        if stored:
            distances[np.arange(len(queries)), np.flatnonzero(self.alive)] = np.inf
        order = distances.argsort(kind="stable")
        distances = np.take_along_axis(distances, order, 1)
        if k <= allowed.sum() - stored:
            assert_same_bits(self.index.query(Q, k, among=among), (distances[:, :k], order[:, :k]))
        else:
            with pytest.raises(ValueError, match=f"k is {k}"):
                self.index.query(Q, k, among=among)
        radius = 0 if self.values == 2 else 4
        offsets, *found = self.index.query_radius(Q, radius, among=among)
        assert np.diff(offsets).tolist() == (distances <= radius).sum(axis=1).tolist()
        assert_same_bits(found, (distances[distances <= radius], order[distances <= radius]))

    @invariant()
    def holds_the_right_ids(self):
        assert self.index.ids.tolist() == np.flatnonzero(self.alive).tolist()
        assert len(self.index) == self.alive.sum()


TestChanges = Changes.TestCase
TestChanges.settings = settings(max_examples=settings().max_examples // 2, stateful_step_count=16)


@pytest.mark.parametrize("shape", ["normal", "repeats", "low rank"])
@pytest.mark.parametrize("share", [0.9, 0.03])
@pytest.mark.parametrize("k", [3, 30])
def test_every_engine_skips_masked_rows(shape, share, k):
    X, Q = make(shape, 3000, 40, 20)
    mask = np.random.default_rng(0).random(len(X)) < share
    distances, places = Index(X[mask], algorithm="brute").query(Q, k)
    for name, searcher in searchers(X, "euclidean").items():
        found = searcher.restricted(mask).search(Q, k, 2)
        assert_same_bits(found, (distances, np.flatnonzero(mask)[places]), name)


def test_adding_and_then_removing():
    index = Index([[0], [10]])
    assert index.add([4]).tolist() == [2]
    assert index.query([5], 1).indices.tolist() == [[2]]
    index.remove(0)
    assert index.query([5], 1).indices.tolist() == [[2]]


@pytest.mark.parametrize("metric", ["cosine", "inner_product", "jaccard", "canberra", "haversine"])
def test_other_metrics_change_too(metric):
    X, Q = make("normal", 2400, 9, 2)
    X, Q = X / 4 * np.arange(2400)[:, None] / 2400, Q / 4
    index = Index(X[:2300], metric)
    index.add(X[2300:])
    assert_same_bits(index.query(Q, 5), Index(X, metric).query(Q, 5))
    if metric == "haversine":
        with pytest.raises(ValueError, match="row 1"):
            index.add([[0, 0], [50, 0]])
        assert len(index) == 2400


def test_precomputed_rows_can_only_be_removed(tmp_path):
    index = Index([[0, 1, 2], [1, 0, 5], [2, 5, 0]], "precomputed")
    index.remove([0])
    index.save(tmp_path / "index")
    for each in (index, Index.load(tmp_path / "index")):
        assert each.query(None, 1).indices.tolist() == [[2], [1]]
        assert each.query([0, 4, 3], 1).indices.tolist() == [[2]]
    with pytest.raises(ValueError, match="cannot be added"):
        index.add([1, 1, 1])


def test_a_mask_may_be_changed_between_queries():
    index, mask = Index(np.arange(9)[:, None]), np.arange(9) > 3
    assert index.query([0], 1, among=mask).indices == 4
    mask[4] = False
    assert index.query([0], 1, among=mask).indices == 5
    with pytest.raises(ValueError, match="9 truth values"):
        index.query([0], 1, among=[1, 2])


def test_a_query_sees_a_change_whole_or_not_at_all():
    index, seen, done = Index(np.full((3000, 2), 9.0)), set(), threading.Event()

    def watch():
        while not done.is_set():
            seen.add(int((index.query([0, 0], 60).distances == 0).sum()))
            seen.add(len(index.query_radius([0, 0], 1).indices))

    watchers = [threading.Thread(target=watch) for _ in range(3)]
    for watcher in watchers:
        watcher.start()
    rounds, deadline = 0, time.monotonic() + 120
    # The watchers may first have kernels to compile.
    while rounds < 150 and time.monotonic() < deadline:
        rounds += len(seen) > 1
        ids = index.add(np.zeros((50, 2)))
        time.sleep(0.001)
        index.remove(ids)
        time.sleep(0.001)
    done.set()
    for watcher in watchers:
        watcher.join()
    assert seen == {0, 50}


def test_the_memory_of_removed_rows_comes_back():
    X, Q = make("normal", 100_000, 500, 20)
    Index(X).query(Q, 3)
    tracemalloc.start()
    index = Index(X)
    index.query(Q, 3)
    whole = tracemalloc.get_traced_memory()[0]
    for start in range(0, 90_000, 1000):
        index.remove(range(start, start + 1000))
    index.query(Q, 3)
    gc.collect()
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert left < whole / 5


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_a_process_killed_while_saving_leaves_the_old_file(tmp_path):
    Index([[1.0], [2.0]]).save(path := tmp_path / "index")
    script = f"""
        import numpy, nearkin, time
        def stall(member, *_):
            member.write(bytes(2**20))
            print(flush=True)
            time.sleep(60)
        numpy.save = stall
        nearkin.Index(numpy.zeros((9, 2))).save({str(path)!r})
    """
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script)], stdout=subprocess.PIPE
    ) as saver:
        saver.stdout.readline()
        saver.kill()
    assert (saver.returncode, len(os.listdir(tmp_path))) == (-signal.SIGKILL, 2)
    assert Index.load(path).query([0], 2).distances.tolist() == [[1, 2]]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("columns", [16, 256])
def test_mapped_rows_and_their_codes_are_not_held_in_memory(tmp_path, columns):
    X = np.random.default_rng(0).random((70_000_000 // columns, columns), np.float32)
    X[:, 4:] *= 0.01 if columns == 16 else 1
    Index(X, copy=False).save(tmp_path / "index")
    script = f"""
        import nearkin, numpy, re
        def own():
            return 1024 * int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1])
        Q = numpy.random.default_rng(0).random((5000, {columns}), numpy.float32)
        Q[:, 4:] *= {0.01 if columns == 16 else 1}
        nearkin.Index(Q).query(Q, 1)
        before, index = own(), nearkin.Index.load({str(tmp_path / "index")!r}, mmap=True)
        assert (index.query(Q[:300], 1).indices[:, 0] == range(300)).all()
        assert index.plan.engine != "brute"
        print(own() - before)
    """
    assert int(run_python(textwrap.dedent(script))) < X.nbytes / (
        2 if columns == 16 else 8
    )  # half of what its codes take
