"""An index with keys and fields, against a naive store."""

import pickle
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from nearkin import Index

COLUMNS, KEYS, TOPICS = 5, 900, ["art", "law", "war", None]
SEEDS = st.integers(0, 999)
WHERES = {
    "any": ({}, lambda topic, year: True),
    "law": ({"topic": "law"}, lambda topic, year: topic == "law"),
    "two": ({"topic": ["art", None, "sea"]}, lambda topic, year: topic in ("art", None)),
    "range": ({"year": slice(3, 30)}, lambda topic, year: 3 <= year < 30),
    "both": ({"topic": "war", "year": slice(9)}, lambda topic, year: topic == "war" and year < 9),
}


def naive(store, query, k, passes=lambda topic, year: True, within=np.inf):
    """Return (key, distance) pairs. The values are whole numbers, so ties are exact."""
    keys = [key for key, (_, topic, year) in store.items() if passes(topic, year)]
    rows = np.array([store[key][0] for key in keys]).reshape(-1, COLUMNS)
    distances = np.sqrt(((rows - query) ** 2).sum(axis=1))
    nearest = distances.argsort(kind="stable")[:k]
    return [(keys[place], distances[place]) for place in nearest if distances[place] <= within]


def listed(found, query):
    count = found.counts[query]
    assert (found.indices[query, count:] == -1).all()
    assert (found.distances[query, count:] == np.inf).all()
    assert all(key is None for key in found.keys[query, count:])
    return list(zip(found.keys[query, :count], found.distances[query, :count], strict=True))


class Serving(RuleBasedStateMachine):
    @initialize(
        spell=st.sampled_from([int, "key {}".format]),
        options=st.sampled_from(
            [{}, {"algorithm": "tree"}, {"algorithm": "cells"}, {"recall": 0.9}]
        ),
    )
    def start(self, spell, options):
        self.index, self.store, self.spell = Index.empty(COLUMNS, **options), {}, spell
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.saves = 0

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()

    @rule(seed=SEEDS, count=st.sampled_from([1, 7, 400]), top=st.sampled_from([2, 9]))
    def upsert(self, seed, count, top):
        rng = np.random.default_rng(seed)
        keys = [self.spell(int(key)) for key in rng.choice(KEYS, count, replace=False)]
        rows = rng.integers(top, size=(count, COLUMNS))
        topics, years = rng.choice(TOPICS, count), rng.integers(60, size=count)
        dtype = rng.choice([np.int8, np.float16, np.float64])
        self.index.upsert(keys, rows.astype(dtype), fields={"topic": topics, "year": years})
        for key, *record in zip(keys, rows, topics, years, strict=True):
            self.store.pop(key, None)  # A row that is replaced comes last in a tie.
            self.store[key] = record

    @precondition(lambda self: self.store)
    @rule(seed=SEEDS)
    def upsert_and_keep_a_field(self, seed):
        keys = list(self.store)[seed % len(self.store) :: -40]
        self.index.upsert(keys, np.ones((len(keys), COLUMNS)), fields={"year": 5})
        for key in keys:
            self.store[key] = np.ones(COLUMNS), self.store.pop(key)[1], 5

    @rule(seed=SEEDS, share=st.sampled_from([0.02, 0.5, 1]))
    def remove(self, seed, share):
        chances = np.random.default_rng(seed).random(len(self.store))
        keys = [key for key, chance in zip(self.store, chances, strict=True) if chance < share]
        self.index.remove(keys=keys)
        for key in keys:
            del self.store[key]

    @rule()
    def prepare(self):
        self.index.prepare(3)

    @rule(how=st.sampled_from(["pickle", "file", "map"]))
    def restart(self, how):
        if how == "pickle":
            self.index = pickle.loads(pickle.dumps(self.index))
            return
        self.saves += 1
        self.index.save(path := Path(self.folder.name, str(self.saves)))
        self.index = Index.load(path, mmap=how == "map")

    @rule(
        seed=SEEDS,
        k=st.sampled_from([1, 4, 40]),
        where=st.sampled_from(sorted(WHERES)),
        same=st.sampled_from([(), ("topic",), ("year",), ("topic", "year")]),
        other=st.booleans(),
        within=st.sampled_from([None, 3.0]),
    )
    def query(self, seed, k, where, same, other, within):
        rng = np.random.default_rng(seed)
        Q, (conditions, holds) = rng.integers(9, size=(20, COLUMNS)), WHERES[where]
        own = {"topic": rng.choice([*TOPICS, "sea"], 20), "year": rng.integers(62, size=20)}
        found = self.index.query(
            Q,
            k,
            where=conditions,
            same={name: own[name] for name in same},
            other={"topic": own["topic"][::-1]} if other else None,
            within=within,
        )
        for i in range(len(Q) if found.keys is not None else 0):

            def passes(topic, year, i=i):
                row = {"topic": topic, "year": year}
                equal = all(row[name] is not None and row[name] == own[name][i] for name in same)
                differs = topic is None or topic != own["topic"][-1 - i]
                return holds(topic, year) and equal and (differs or not other)

            assert listed(found, i) == naive(self.store, Q[i], k, passes, within or np.inf)
        assert self.store or not found.counts.any()

    @precondition(lambda self: self.store)
    @rule(seed=SEEDS)
    def change_beside_readers(self, seed):
        query, states, seen = np.full(COLUMNS, 1), [dict(self.store)], []
        (conditions, holds), done = WHERES["range"], threading.Event()

        def read():
            while not done.is_set() or not seen:
                try:
                    seen.append(listed(self.index.query(query, 9, where=conditions), 0))
                except Exception as error:
                    seen.append(error)

        readers = [threading.Thread(target=read) for _ in range(2)]
        for reader in readers:
            reader.start()
        try:
            for change, *arguments in (
                (self.upsert, 400, 2),
                (self.remove, 0.5),
                (self.upsert, 7, 2),
            ):
                change(seed, *arguments)
                states.append(dict(self.store))
        finally:
            done.set()
            for reader in readers:
                reader.join()
        allowed = [naive(state, query, 9, holds) for state in states]
        assert [answer for answer in seen if answer not in allowed] == []

    @invariant()
    def holds_the_same(self):
        assert len(self.index) == len(self.store)
        for key in map(self.spell, range(0, KEYS, 50)):
            assert (key in self.index) == (key in self.store)
        if self.store:
            assert self.index.keys.tolist() == list(self.store)
            rows = [row for row, _, _ in self.store.values()]
            np.testing.assert_array_equal(self.index.get(list(self.store)[::-1]), rows[::-1])


TestServing = pytest.mark.hypothesis(Serving.TestCase)
TestServing.settings = settings(max_examples=settings().max_examples // 3, stateful_step_count=14)
