"""An index and estimators over real worker processes, on loopback."""

import os
import signal
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from distributed import Client, LocalCluster, get_worker
from sklearn.base import clone
from support.oracle import assert_same_bits, shared_rows
from support.shapes import embeddings, make
from support.tables import customers

import nearkin
from nearkin import Index

CHUNKS = (3, 0, 700, 1, 200, *[12] * 8)
X, Q = make("ties", 1000, 60, 6)
ROWS, QUERIES = da.from_array(X, (CHUNKS, 4)), da.from_array(Q, ((25, 0, 35), -1))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # any free port
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


@pytest.mark.parametrize(("metric", "k"), [("euclidean", 5), ("cosine", 300), ("manhattan", 999)])
def test_the_same_bits_as_one_index(client, metric, k):
    spread, whole = Index(ROWS, metric), Index(X, metric)
    lazy = spread.query(QUERIES, k)
    assert isinstance(lazy.indices, da.Array)
    assert_same_bits(da.compute(*lazy), whole.query(Q, k))
    assert_same_bits(spread.query(Q[0], k), whole.query(Q[0], k))
    if k == 5:
        assert_same_bits(da.compute(*spread.query(None, k)), whole.query(None, k))
        for ours, expected in zip(
            spread.query_radius(QUERIES, 1), whole.query_radius(Q, 1), strict=True
        ):
            np.testing.assert_array_equal(ours, expected)
        assert spread.query(Q[:0], k).indices.shape == (0, k)


def test_no_rows_come_to_the_client_or_leave_their_worker(client):
    index = Index(da.random.default_rng(0).random((400_000, 16), chunks=(100_000, -1)))
    homes = client.who_has(index._shards)
    busy = client.map(
        time.sleep, [0.02] * 40, workers=list(homes[index._shards[0].key]), pure=False
    )
    before = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    nearest = index.query(
        da.random.default_rng(1).random((3000, 16), chunks=(100, -1)), 3
    ).distances
    assert nearest.max().compute() > 0
    after = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    assert sum(after.values()) - sum(before.values()) < 100_000 * 16 * 8 / 5  # of one shard
    assert client.who_has(index._shards) == homes
    client.gather(busy)


@pytest.mark.parametrize(
    ("model", "methods"),
    [
        (nearkin.KNeighborsClassifier(class_weight="balanced"), ["predict", "predict_proba"]),
        (nearkin.KNeighborsClassifier(ties="share", weights="gaussian"), ["predict_proba"]),
        (nearkin.KNeighborsRegressor(20, ties="share"), ["predict", "predict_interval"]),
        (nearkin.RadiusNeighborsClassifier(0.5, outlier_label="most_frequent"), ["predict"]),
        (nearkin.RadiusNeighborsRegressor(2, weights="triangular"), ["predict"]),
    ],
)
def test_estimators_on_shards(client, model, methods):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(4, size=1000), rng.integers(3, size=1000) * (np.arange(1000) > 2)
    y = np.array(list("abcd"))[y] if hasattr(model, "predict_proba") else y + rng.random(1000)
    spread, whole = (
        clone(model).fit(ROWS, da.from_array(y, 333), weights),
        clone(model).fit(X, y, weights),
    )
    for method in methods:
        np.testing.assert_array_equal(
            getattr(spread, method)(QUERIES).compute(), getattr(whole, method)(Q)
        )
    np.testing.assert_array_equal(spread.predict(Q[:5]), whole.predict(Q[:5]))
    if getattr(model, "n_neighbors", 0) == 20:
        np.testing.assert_array_equal(spread.predict(None).compute(), whole.predict(None))


def test_a_fitted_model_predicts_lazily(client):
    frame, classes, amounts = customers()
    model, lazy = nearkin.AutoKNNClassifier().fit(frame, classes), dd.from_pandas(frame, 3)
    assert model.predict(lazy).compute().to_dict() == dict(enumerate(model.predict(frame)))
    expected = pd.DataFrame(model.predict_proba(frame), columns=model.classes_)
    pd.testing.assert_frame_equal(model.predict_proba(lazy).compute(), expected)
    plain = nearkin.KNeighborsRegressor().fit(X[:200], amounts)
    np.testing.assert_array_equal(plain.predict(QUERIES).compute(), plain.predict(Q))


def test_bad_input(client):
    with pytest.raises(ValueError, match=r"starts at row 2: X has NaN at row 1"):
        Index(da.from_array(np.array([[0], [1], [2], [np.nan]]), 2))
    with pytest.raises(ValueError, match="k is 1001"):
        Index(ROWS).query(QUERIES, 1001)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_a_worker_that_dies_in_a_query_changes_no_answer(client, tmp_path):
    def fatal(block):
        """The first worker to meet the last queries dies there, with shards and answers."""
        if len(block) == 35 and not (tmp_path / "died").exists():
            time.sleep(0.3)
            (tmp_path / "died").write_text(get_worker().address)
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    index = Index(ROWS)
    holders = {worker for workers in client.who_has(index._shards).values() for worker in workers}
    lazy = index.query(QUERIES.map_blocks(fatal, meta=Q[:0]), 40)
    assert_same_bits(da.compute(*lazy), Index(X).query(Q, 40))
    assert (tmp_path / "died").read_text() in holders
    client.wait_for_workers(2, 60)
    assert_same_bits(index.query(Q, 40), Index(X).query(Q, 40))


def test_names_are_matched_or_refused(client):
    frame = pd.DataFrame({"x": np.arange(30.0) % 7, "z": np.arange(30.0) ** 2})
    y, turned, spread = pd.Series(np.arange(30) % 2), frame[["z", "x"]], dd.from_pandas(frame, 2)
    for found in (
        nearkin.Index(spread).query(dd.from_pandas(turned, 2), 1),
        nearkin.Index(frame).query(dd.from_pandas(turned, 2), 1),
        nearkin.NearestNeighbors().fit(spread).kneighbors(dd.from_pandas(turned, 2), 1),
    ):
        np.testing.assert_array_equal(found[1][:, 0], range(30))
    assert nearkin.Index(spread).query(turned.iloc[7], 1).indices.item() == 7
    model = nearkin.KNeighborsClassifier(1).fit(spread, dd.from_pandas(y, 2))
    np.testing.assert_array_equal(model.predict(pa.table(turned)), y)
    with pytest.raises(ValueError, match="no column 'z'"):
        model.predict(spread.rename(columns={"z": "other"}))
    for moved in (y[::-1], dd.from_pandas(y[::-1], 2, sort=False)):
        with pytest.raises(ValueError, match="in another order"):
            model.fit(spread, moved)


def test_other_containers_on_dask(client):
    large = dd.from_pandas(pd.DataFrame({"n": [2**60, 2**60 + 1], "x": 0.5}), 1)
    for call in (lambda: nearkin.Index(large), lambda: nearkin.Index(np.eye(2)).query(large, 1)):
        with pytest.raises(ValueError, match="float64 cannot hold"):
            call()
    assert len(nearkin.Index(xr.DataArray(da.eye(3)))) == 3


def test_a_recall_holds_over_shards(client):
    rows, queries = embeddings(32_000, 1200, topics=4)
    spread, whole = Index(da.from_array(rows, (16_000, -1)), recall=0.8), Index(rows)
    reached = shared_rows(spread.query(queries, 10), whole.query(queries, 10))
    assert 0.8 <= reached < 0.99
    assert spread.recall_on(queries, 10) == pytest.approx(reached)
    spread.calibrate(queries[:5])  # So few can show no recall.
    assert_same_bits(spread.query(queries, 10), whole.query(queries, 10))
