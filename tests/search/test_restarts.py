"""A prepared index, and its engine in a file."""

import zipfile

import numpy as np
import pytest
from support.oracle import assert_same_bits
from support.processes import TESTS
from support.shapes import embeddings, make

import nearkin
from nearkin import Index
from nearkin.search import stored
from nearkin.search.approximate import calibration
from nearkin.search.engines.engine import EngineBuilder
from nearkin.storage import archive

X, Q = embeddings(12_000, 700, 128)
FLAT = embeddings(20_000, 0, 256, topics=1, dimensions=24)[0]
KINDS = {
    "cells": (X, {"metric": "cosine"}),
    "sketch": (FLAT, {}),
    "probes": (X, {"metric": "cosine", "recall": 0.9}),
    "graph": (X, {"recall": 0.9, "algorithm": "graph"}),
}


@pytest.fixture
def work(monkeypatch):
    """Lists every engine that is built, and every calibration."""
    done, build, least_effort = [], EngineBuilder.build, calibration.least_effort

    def counted(builder, corpus):
        done.extend([builder.name] * (builder.name != "brute"))
        return build(builder, corpus)

    monkeypatch.setattr(EngineBuilder, "build", counted)
    monkeypatch.setattr(
        calibration, "least_effort", lambda *a: done.append("calibration") or least_effort(*a)
    )
    return done


@pytest.fixture(scope="module", params=KINDS)
def saved(request, tmp_path_factory):
    rows, options = KINDS[request.param]
    index, path = Index(rows, **options).prepare(5), tmp_path_factory.mktemp("saved") / "index"
    index.save(path)
    assert request.param in str(index.plan).replace("principal", "sketch")
    queries = rows[:700] * 1.01
    return path, queries, index.query(queries, 5)


@pytest.mark.parametrize("mmap", [False, True])
def test_a_saved_engine_is_not_built_again(saved, work, mmap):
    path, queries, expected = saved
    index = Index.load(path, mmap=mmap)
    assert_same_bits(index.query(queries, 5), expected)
    assert work == []


def test_an_engine_from_another_cpu_is_built_again(saved, work, monkeypatch):
    path, queries, expected = saved
    monkeypatch.setattr(stored, "_EDITION", "another")
    index = Index.load(path)
    assert work
    assert_same_bits(index.query(queries, 5), expected)


@pytest.mark.parametrize("mmap", [False, True])
def test_a_damaged_engine_is_built_again_and_damaged_rows_are_refused(saved, work, tmp_path, mmap):
    path, queries, expected = saved
    with zipfile.ZipFile(path) as members:
        rows, *others = members.infolist()[1:]
    for name, member in {"rows": rows, "engine": max(others, key=lambda m: m.file_size)}.items():
        data = bytearray(path.read_bytes())
        data[member.header_offset + member.file_size // 2] ^= 1
        (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match="cut short or altered"):
        Index.load(tmp_path / "rows", mmap=mmap)
    assert_same_bits(Index.load(tmp_path / "engine", mmap=mmap).query(queries, 5), expected)
    assert work


@pytest.mark.parametrize("mmap", [False, True])
def test_any_flipped_bit_is_refused_or_does_no_harm(tmp_path, mmap):
    rows, fields = X[:300, :8], {"topic": np.arange(300) % 3}
    index = Index(rows, keys=range(300), fields=fields, algorithm="cells").prepare(3)
    index.save(tmp_path / "index")
    data, expected = (tmp_path / "index").read_bytes(), index.query(rows, 3, same=fields)
    refused = 0
    for place in np.random.default_rng(0).choice(len(data), 150, replace=False):
        path = tmp_path / str(place)
        path.write_bytes(data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :])
        try:
            found = Index.load(path, mmap=mmap).query(rows, 3, same=fields)
        except ValueError:
            refused += 1
            continue
        assert_same_bits(found, expected)
        assert (found.keys == expected.keys).all()
    assert 0 < refused < 150


def arrays_in(node):
    for name, value in node.items():
        if isinstance(value, dict):
            yield from arrays_in(value)
        elif isinstance(value, np.ndarray) and value.size and name not in ("factors", "starts"):
            yield node, name


def test_an_engine_that_was_written_wrongly_is_never_run(saved, tmp_path, monkeypatch):
    """Its checksums are right, so only its shapes and places can give it away."""
    with archive.opened(saved[0]) as (kind, content):
        engines = content.pop("engines")
    monkeypatch.setattr(stored, "prepare", lambda snapshot: snapshot)
    for holder, name in list(arrays_in(engines)):
        right = holder[name]
        is_place = name in (
            "rows",
            "firsts",
            "sizes",
            "links",
            "seeds",
            "axes",
            "children",
            "regions",
        )
        for wrong in [right[:-1]] + ([right + 10**6] if is_place else []):
            holder[name] = wrong
            archive.save(tmp_path / "index", kind, content, 3, engines)
            segment = Index.load(tmp_path / "index")._snapshot.segments.subsets[0].segment
            assert not segment.planner.is_built, name
            assert "engine" not in vars(vars(segment).get("probe_planner", segment)), name
        holder[name] = right


@pytest.mark.parametrize("options", [{}, {"recall": 0.9}])
def test_no_query_of_a_prepared_index_builds_or_calibrates(work, options):
    index, rng = Index(X[:9000], keys=range(9000), **options).prepare(5), np.random.default_rng(0)
    for step in range(12):
        index.upsert(rng.choice(12_000, 250, replace=False), X[9000 + 250 * step :][:250])
        work.clear()
        for queries in (Q, Q[:1], Q):
            index.query(queries, 5)
        assert work == []


def test_a_small_index_is_prepared_for_large_batches_too():
    assert Index(make("normal", 900, 2, 3)[0]).prepare().plan.engine == "tree"


def test_files_of_format_3_still_open():
    """These files are never made again: they stand for those that users have."""
    index = Index.load(TESTS / "stored/format-3-Index.nearkin")
    found = index.query([5, 0], 3, where={"topic": "law", "day": slice("2024-02", None)})
    assert (found.keys.tolist(), found.distances.tolist()) == ([["é", "c", None]], [[1, 5, np.inf]])
    assert index.get("c").dtype.name == "bfloat16"
    assert repr(index).endswith("recall 0.9>")
    assert index.upsert("a", [1, 1]).tolist() == [5]
    engine = Index.load(TESTS / "stored/format-3-Index-engine.nearkin", mmap=True)
    rows = np.arange(2400).reshape(300, 8) ** 2 % 101
    assert_same_bits(engine.query(rows, 4), Index(rows).query(rows, 4))
    model = nearkin.load(TESTS / "stored/format-3-KNeighborsClassifier.nearkin")
    assert (model.recall, model.predict([[1], [8]]).tolist()) == (0.9, ["low", "high"])
