"""Very many columns cost time and memory in step with the values that they hold."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from nearkin import AutoKNNClassifier, Index, KNeighborsClassifier
from nearkin.tables.encoder import TableEncoder
from nearkin.tables.kinds.number import NumberColumn


def peak_of(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def calls_made_by(call):
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        call()
    finally:
        sys.setprofile(None)
    return len(calls)


def wide(rows, columns):
    X = np.random.default_rng(0).lognormal(size=(rows, columns))
    return X, X[:, :3].sum(axis=1) > 4


def test_a_fit_takes_at_most_eight_times_the_table():
    AutoKNNClassifier().fit(*wide(300, 600))  # Compiling takes memory of its own.
    model, (X, y) = AutoKNNClassifier(), wide(300, 8000)
    assert peak_of(lambda: model.fit(X, y)) < 8 * X.nbytes
    weights = model.column_weights_
    assert set(sorted(weights, key=weights.get)[-3:]) == {"x0", "x1", "x2"}


@pytest.mark.parametrize("scaling", ["standard", "rank"])
def test_predicting_runs_no_python_for_each_column(scaling):
    X, y = wide(12, 3000)
    frame = pd.DataFrame(X).add_prefix("g").assign(kind=list("ab" * 6))
    for table in (X, frame):
        model = AutoKNNClassifier(1, scaling=scaling).fit(table, y)
        np.testing.assert_array_equal(model.predict(table), y)
        model.predict(table[:1])
        assert calls_made_by(lambda: model.predict(table[:1])) < 3000 * (1 + 4 * (table is frame))  # noqa: B023
    np.testing.assert_array_equal(model.predict(frame[frame.columns[::-1]]), y)


def test_a_wide_frame_is_read_as_its_columns_are():
    X, y = wide(60, 40)
    X[::7, 5] = np.nan
    frame = pd.DataFrame(X).add_prefix("g").assign(n=np.arange(60) % 5, word=list("abc" * 20))
    model = AutoKNNClassifier(column_weights="equal").fit(frame, y)
    columns = {name: frame[name].tolist() for name in frame}
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(columns))
    with pytest.raises(ValueError, match=r"row 0: column 'g3'.*inf"):
        model.predict(frame.assign(g3=np.inf))
    with pytest.warns(UserWarning, match=r"leaves \['g3'\] empty"):
        model.predict(frame.assign(g3=np.nan))


@pytest.mark.parametrize("rows", [1, 500])
def test_ranks_run_straight_from_knot_to_knot(rows):
    rng = np.random.default_rng(0)
    known = [rng.integers(levels, size=900).astype(float) ** 2 for levels in (3, 40, 9999)]
    encoder = TableEncoder.fit([NumberColumn("", values) for values in known], "rank", 1.0)
    scales = encoder.encodings
    new = [
        rng.choice(np.append(values, rng.uniform(0, values.max(), 900)), rows) for values in known
    ]
    found = encoder.encode(new)
    expected = [np.interp(v, s.knots, s.heights) for v, s in zip(new, scales, strict=True)]
    np.testing.assert_allclose(found.T, expected, rtol=1e-15)


@pytest.mark.parametrize("columns", [2**28, 2**40])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_sparse_rows_take_memory_by_their_values(columns, metric, tmp_path):
    X = scipy.sparse.csr_array(([1.0, 2, 3], [5, columns - 1, 77], range(4)), (3, columns))
    other = scipy.sparse.csr_array(([1.0, 9], [6, 77], [0, 2]), (1, columns))

    def use(X, other):
        assert Index(X, metric).query(X, 1).indices.ravel().tolist() == [0, 1, 2]
        model = KNeighborsClassifier(1, metric=metric).fit(X, list("abc"))
        why = model.explain(other)
        assert (why.prediction, why.query["x77"]) == ("c", 9)
        model.report(tmp_path / "report.html", other)

    use(X, other)
    assert peak_of(lambda: use(X, other)) < 2**25
