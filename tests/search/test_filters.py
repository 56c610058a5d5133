"""Keys, fields and filters, case by case."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from support.oracle import assert_same_bits
from support.shapes import embeddings, make

from nearkin import Index

ROWS = [[0], [1], [2], [3]]
DAYS = [datetime.date(2024, 1, 1), datetime.date(2024, 6, 1), None, datetime.date(2025, 1, 1)]
FIELDS = {
    "topic": ["law", "art", "law", None],
    "year": [2020, 2021, 2022, 2023],
    "score": np.array([0.1, np.nan, 0.3, 0.4], np.float32),
    "open": [True, False, True, True],
    "day": DAYS,
}


@pytest.fixture
def index():
    return Index(ROWS, keys=list("abcd"), fields=FIELDS)


def keys_of(found):
    return ["".join(key or "" for key in row) for row in found.keys]


FRAMES = {
    "dict": FIELDS,
    "pandas": pd.DataFrame(FIELDS),
    "pandas' own types": pd.DataFrame(FIELDS)
    .astype({"topic": "category", "year": "Int64", "open": "boolean"})
    .assign(day=pd.to_datetime(DAYS, utc=True).tz_convert("Asia/Tokyo")),
    "dates in NumPy": FIELDS | {"day": np.array(DAYS, "datetime64[D]")},
    "polars": pl.DataFrame(FIELDS),
    "arrow": pa.table(FIELDS),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_where(frame, tmp_path):
    Index(ROWS, keys=list("abcd"), fields=FRAMES[frame]).save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    for where, expected in [
        ({"topic": "law"}, "ac"),
        ({"topic": "sea"}, ""),
        ({"topic": {"art", "law"}}, "abc"),
        ({"topic": []}, ""),
        ({"topic": None}, "d"),
        ({"topic": slice("b", None)}, "ac"),
        ({"year": slice(2021, 2023)}, "bc"),
        ({"year": slice(None, 2021.5)}, "ab"),
        ({"year": np.array([2020.0, 2023.0])}, "ad"),
        ({"year": range(2022, 2030)}, "cd"),
        ({"score": 0.1}, "a"),
        ({"score": slice(0.3, None)}, "cd"),
        ({"open": True, "topic": "law", "year": slice(2021, None)}, "c"),
        ({"day": "2024-06-01"}, "b"),
        ({"day": slice(datetime.datetime(2024, 3, 1), "2026")}, "bd"),
        ({}, "abcd"),
    ]:
        assert keys_of(index.query([0], 5, where=where)) == [expected], where


def test_a_short_answer(index):
    found = index.query([[0], [9]], 3, within=[1, 6])
    distances, indices = found
    assert distances.tolist() == [[0, 1, np.inf], [6, np.inf, np.inf]]
    assert indices.tolist() == [[0, 1, -1], [3, -1, -1]]
    assert found.counts.tolist() == [2, 1]
    assert pickle.loads(pickle.dumps(found)).keys.tolist() == [["a", "b", None], ["d", None, None]]
    plain = Index(ROWS).query([0], 2)
    assert (plain.keys, plain.counts.tolist()) == (None, [2])


def test_filters_on_the_rows_themselves_and_beside_a_mask(index):
    assert keys_of(index.query(None, 2, same={"topic": FIELDS["topic"]})) == ["c", "", "a", ""]
    assert keys_of(index.query(None, 1, other={"open": FIELDS["open"]})) == list("babb")
    assert keys_of(index.query([0], 4, where={"open": True}, among=np.arange(4) > 0)) == ["cd"]


@pytest.mark.parametrize("algorithm", ["auto", "tensor"])
def test_tensors(algorithm):
    rows = torch.tensor(ROWS, dtype=torch.bfloat16)
    index = Index(rows, keys=torch.arange(4) * 10, fields=FIELDS, algorithm=algorithm)
    index.upsert([10], rows[3:] + 1)
    for filters in ({"where": {"year": 2021}}, {"same": {"year": torch.tensor([2021])}}):
        found = index.query(rows[:1], 2, **filters)
        assert isinstance(found.indices, torch.Tensor)
        assert (found.keys.tolist(), found.distances.tolist()) == ([[10, None]], [[4, np.inf]])
    assert index.get(10).tolist() == [4]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (3, {"algorithm": "tree"}),
        (40, {"algorithm": "cells"}),
        (40, {"algorithm": "cells", "metric": "manhattan"}),
        (160, {}),
        (9, {"metric": "canberra"}),
        (70, {"metric": "hamming"}),
        (30, {"sparse": True}),
    ],
)
@pytest.mark.parametrize("shape", ["low rank", "ties", "repeats"])
def test_a_filter_for_each_query_is_exact_on_every_engine(columns, options, shape):
    X, Q = make(shape, 9000, 600, columns)
    options = dict(options)
    X, Q = (X > 0, Q > 0) if options.get("metric") == "hamming" else (X, Q)
    X = scipy.sparse.csr_array(X) if options.pop("sparse", False) else X
    labels = np.random.default_rng(0).choice(4, 9600, p=[0.6, 0.39, 0.0095, 0.0005])
    own = np.arange(600) % 4
    index = Index(X, fields={"label": labels[:9000]}, **options)
    for option, compare in (("same", np.equal), ("other", np.not_equal)):
        found = index.query(Q, 30, **{option: {"label": own}})
        for label in range(4):
            mask, some = compare(labels[:9000], label), np.flatnonzero(own == label)[:20]
            expected = index.query(Q[some], min(30, mask.sum()), among=mask)
            assert (found.counts[some] == expected.counts).all()
            assert_same_bits([part[some, : mask.sum()] for part in found], expected)


@pytest.mark.parametrize("algorithm", ["auto", "graph"])
def test_a_recall_holds_under_filters_and_answers_repeat(algorithm):
    X, Q = embeddings(20_000, 600, 200)
    near = Index(X[:60]).query(np.vstack([X, Q]), 1).indices[:, 0]
    chance = np.random.default_rng(0).integers(600, size=len(near))
    columns = {"region": near, "side": near % 2, "third": chance % 3, "tenant": chance}
    fields = {name: values[: len(X)] for name, values in columns.items()}
    index, engines = Index(X, recall=0.9, fields=fields, algorithm=algorithm), set()
    for name, values in columns.items():
        own = values[len(X) :]
        for option, given in (
            ("same", own),
            ("same", own[::-1]),
            ("other", own),
            ("where", [0, 1]),
        ):
            assert index.recall_on(Q, 5, **{option: {name: given}}) >= 0.9, (name, option)
            whole = index.query(Q, 5, **{option: {name: given}})
            engines.add(index.plan.engine)
            one = index.query(Q[7], 5, **{option: {name: given if option == "where" else given[7]}})
            assert_same_bits(one, [part[7:8] for part in whole])
    assert engines & {"probes", "graph"}
    assert index.recall_on(Q, 5, within=7.0) >= 0.9


NEW = {"topic": "x", "year": 1, "score": 1, "open": True, "day": None}


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (
            lambda i: i.query([0], 1, where={"topik": "law"}),
            KeyError,
            "'topik'; its fields are 'topic'",
        ),
        (lambda i: i.query([0], 1, same={"topik": ["law"]}), ValueError, "no field 'topik'"),
        (lambda i: i.query([0], 1, where={"year": "2020"}), TypeError, "'year' holds numbers"),
        (lambda i: i.query([0], 1, where={"day": "soon"}), TypeError, "'day' holds dates"),
        (lambda i: i.query([0], 1, where={"year": slice(1, 9, 2)}), ValueError, "step"),
        (lambda i: i.query([0], 1, where={"year": [[1]]}), TypeError, "a value, a list"),
        (lambda i: i.query([0], 1, where={"year": {"$gt": 5}}), TypeError, "'year'"),
        (lambda i: i.query([0], 1, where="law"), TypeError, "where must be a dict"),
        (lambda i: i.query(ROWS, 1, other={"year": [1, 2]}), ValueError, "2 values.*4 queries"),
        (lambda i: i.query([0], 1, within=-1), ValueError, "-1"),
        (lambda i: i.query([[0], [np.nan]], 1, same={"year": [2021, 2020]}), ValueError, "row 1"),
        (lambda i: i.get(["a", "z"]), KeyError, "no key 'z'"),
        (lambda i: i.remove(keys=["a", "z"]), KeyError, "no key 'z'"),
        (lambda i: i.remove(), TypeError, "ids or keys"),
        (lambda i: i.add([5], keys="a", fields=NEW), ValueError, "'a' already"),
        (lambda i: i.add([5], fields=NEW), ValueError, "need keys"),
        (lambda i: i.upsert(["a", "z"], [[5], [6]]), ValueError, "need the field 'topic'"),
        (lambda i: i.upsert("a", [5], {"size": 1}), KeyError, "no field 'size'"),
        (lambda i: i.upsert("a", [5], {"year": "new"}), TypeError, "holds numbers"),
        (lambda i: i.upsert("a", [np.inf]), ValueError, "infinity"),
        (lambda i: i.upsert(["a", "a"], [[5], [6]]), ValueError, "'a' is given 2 times"),
        (lambda i: i.upsert(["a"], [[5], [6]]), ValueError, "1 keys for 2 rows"),
        (lambda i: i.upsert(7, [5], NEW), TypeError, "keys are strings"),
        (lambda i: i.upsert(1.5, [5], NEW), TypeError, "not 1.5"),
        (lambda _: Index(ROWS, keys=["a", "b", 3, 4]), TypeError, "'a' and 3"),
        (lambda _: Index(ROWS, fields={"x": ["a", 1, 2, 3]}), TypeError, "'x' has int and str"),
        (lambda _: Index(ROWS, fields={"x": [["a"], [], [], []]}), TypeError, "one plain value"),
        (lambda _: Index(ROWS, keys=set("abcd")), TypeError, "no order"),
        (lambda _: Index(ROWS, fields={"x": set("abcd")}), TypeError, "no order"),
        (lambda _: Index(ROWS, fields={"x": ["a"]}), ValueError, "1 values for 4 rows"),
        (lambda i: i.get({"a", "b"}), TypeError, "no order"),
        (lambda i: i.query(ROWS[:2], 1, same={"year": {1, 2}}), TypeError, "no order"),
        (lambda i: i.upsert(None, [5]), TypeError, "needs keys"),
        (lambda _: Index(ROWS).get("a"), ValueError, "has no keys"),
        (lambda _: Index(ROWS).query([0], 1, where={"x": 1}), KeyError, "it has none"),
        (lambda _: Index.empty(0), ValueError, "columns"),
        (lambda _: Index.empty(2).query([0, 0], 1), ValueError, "only 0 rows"),
    ],
)
def test_a_fault_is_named_and_changes_nothing(index, act, error, message):
    with pytest.raises(error, match=message):
        act(index)
    assert index.keys.tolist() == list("abcd")
    assert index.get(list("abcd")).tolist() == ROWS


def test_columns_that_are_labelled_in_another_order_are_refused():
    frame = pd.DataFrame({"x": [0, 1, 2], "name": list("abc")}, index=[7, 8, 9])
    backwards = frame.name[::-1]
    index = Index(frame[["x"]], keys=frame.name, fields=frame[["name"]])
    for act in (
        lambda: Index(frame[["x"]], keys=backwards),
        lambda: Index(frame[["x"]], fields={"name": backwards}),
        lambda: index.upsert(backwards, frame[["x"]]),
        lambda: index.query(frame[["x"]], 1, same={"name": backwards}),
    ):
        with pytest.raises(ValueError, match="another order"):
            act()


def test_a_removed_row_leaves_nothing_in_the_file(tmp_path):
    index = Index(
        np.arange(20)[:, None],
        keys=[f"key-{n}." for n in range(20)],
        fields={"f": [f"secret-{n}." for n in range(20)]},
    )
    for count in (1, 19):
        index.remove(index.ids[:count])
        index.save(tmp_path / "index")
        assert not any(
            word in (tmp_path / "index").read_bytes() for word in (b"key-0.", b"secret-0.")
        )
    assert b"secret" not in (tmp_path / "index").read_bytes()


@pytest.mark.parametrize("dtypes", [(np.float32, float), (float, np.float32), (int, np.float32)])
def test_a_field_keeps_the_precision_of_its_first_values(dtypes):
    first = 7 if dtypes[0] is int else 0.1
    index = Index(np.zeros((999, 1)), fields={"score": np.full(999, first, dtypes[0])})
    index.add([1], fields={"score": np.array([0.5], dtypes[1])})
    for value, count in ((first, 999), (0.5, 1)):
        assert index.query([0], 1000, where={"score": value}).counts.tolist() == [count]


def test_an_empty_index_takes_the_names_of_its_first_rows():
    index = Index.empty(2)
    index.upsert(["a"], pd.DataFrame({"x": [1], "y": [9]}))
    index.upsert(["b"], pd.DataFrame({"y": [8], "x": [2]}))
    assert index.get("b").tolist() == [2, 8]
    assert repr(index.query([1, 9], 1)).endswith("keys=array([['a']], dtype=object))")
