"""Saved models."""

import datetime
import errno
import functools
import io
import json
import operator
import os
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from support.processes import TESTS
from support.tables import customers

import nearkin
from nearkin.storage import archive
from nearkin.storage.atomic import replacing

FRAME, CLASSES, AMOUNTS = customers(60)
X = FRAME[["income", "balance"]].set_axis([f"c{n}" for n in range(60)])
STORED = TESTS / "stored"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nearkin"


@pytest.mark.parametrize(
    ("model", "rows", "y", "method"),
    [
        (
            nearkin.AutoKNNClassifier(class_weight={"gold": 2}, any_k=1),
            FRAME,
            CLASSES,
            "predict_proba",
        ),
        (nearkin.AutoKNNRegressor(p=np.inf), FRAME, AMOUNTS, "predict_interval"),
        (nearkin.KNeighborsClassifier(class_weight={1: 2}), X, np.arange(60) % 3, "predict_proba"),
        (nearkin.KNeighborsClassifier(), X, [1, "a", datetime.date(2020, 1, 1)] * 20, "predict"),
        (
            nearkin.KNeighborsClassifier(),
            scipy.sparse.csr_matrix(X),
            np.c_[CLASSES, CLASSES[::-1]],
            "predict",
        ),
        (
            nearkin.KNeighborsRegressor(metric_params={"w": np.array([1, 9])}),
            X,
            AMOUNTS.astype("f"),
            "predict",
        ),
        (
            nearkin.RadiusNeighborsClassifier(9e3, outlier_label="most_frequent"),
            X,
            CLASSES,
            "predict",
        ),
        (nearkin.RadiusNeighborsRegressor(9e3), X, AMOUNTS[:, None], "predict"),
        (nearkin.NearestNeighbors(metric="cosine"), X, None, "kneighbors"),
        (nearkin.KNeighborsTransformer(), X, None, "transform"),
        (nearkin.RadiusNeighborsTransformer(radius=9e3), X, None, "transform"),
    ],
)
def test_every_estimator_comes_back(path, model, rows, y, method):
    model.fit(rows, *[] if y is None else [y, np.arange(60) % 7]).save(path)
    loaded = nearkin.load(path)
    answers = [getattr(each, method)(rows) for each in (model, loaded)]
    answers = [each.toarray() if method == "transform" else np.array(each) for each in answers]
    np.testing.assert_array_equal(*answers, strict=True)
    assert (type(loaded), repr(loaded)) == (type(model), repr(model))
    if y is not None:
        assert str(loaded.explain(rows[:1])) == str(model.explain(rows[:1]))


@pytest.mark.parametrize("name", ["AutoKNNClassifier", "AutoKNNRegressor", "KNeighborsClassifier"])
@pytest.mark.parametrize("version", [1, 2])
def test_files_of_each_format_still_open(name, version):
    """These files are never made again: they stand for those that users have."""
    expected = json.loads((STORED / f"format-{version}.json").read_text("utf-8"))
    model, new = (
        nearkin.load(STORED / f"format-{version}-{name}.nearkin"),
        pd.DataFrame(expected["new"]),
    )
    answers = getattr(model, "predict_proba", model.predict)(new.filter(model.feature_names_in_))
    np.testing.assert_allclose(answers, expected[name], rtol=1e-12)
    assert model.explain(new.iloc[0]).neighbors


@pytest.mark.parametrize("mmap", [False, True])
def test_an_index_of_format_1_still_opens(mmap):
    index = nearkin.Index.load(STORED / "format-1-Index.nearkin", mmap=mmap)
    distances, ids = index.query([5, 0], 3)
    assert (distances.tolist(), ids.tolist()) == ([[2, 5, 5]], [[3, 0, 2]])
    assert index.add([1, 1]).tolist() == [5]


def test_weights_that_only_0_3_0_took_still_open():
    index = nearkin.Index.load(STORED / "format-1-Index-extreme-weights.nearkin")
    distances, ids = index.query([0, 0, 0], 2)
    rows = np.random.default_rng(1).normal(size=(30, 3)).round(2)
    expected = rows**2 @ [1e120, 1, 2e120]
    assert ids[0].tolist() == expected.argsort()[:2].tolist()
    np.testing.assert_allclose(distances[0], expected[ids[0]], rtol=1e-14)


def test_no_change_to_a_file_gives_another_answer(path):
    model = nearkin.KNeighborsRegressor(2).fit(X[:5], AMOUNTS[:5])
    model.save(path)
    whole, refused = path.read_bytes(), set()
    for place in range(len(whole)):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match=r"cut short or altered|not a file that nearkin saved"):
            nearkin.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            loaded = nearkin.load(path)
        except ValueError:
            refused.add(place)
        else:  # a byte that means nothing, such as a time
            assert loaded.predict(X).tolist() == model.predict(X).tolist()
    with zipfile.ZipFile(io.BytesIO(whole)) as packed:
        for content in map(packed.read, packed.namelist()):
            assert refused >= set(range(whole.index(content), whole.index(content) + len(content)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 1', b'"version": 9', "format 9.*upgrade"),
        (b'"uniform"', b'"distance"', "altered"),
    ],
)
def test_a_file_that_was_packed_again(path, old, new, message):
    nearkin.KNeighborsRegressor().fit(X, AMOUNTS).save(path)
    with zipfile.ZipFile(path) as packed:
        members, seal = {name: packed.read(name) for name in packed.namelist()}, packed.comment
    with zipfile.ZipFile(path, "w") as packed:
        packed.comment = seal
        for name, content in members.items():
            packed.writestr(name, content.replace(old, new))
    with pytest.raises(ValueError, match=message):
        nearkin.load(path)


@pytest.mark.parametrize(
    ("name", "path_to_it", "value"),
    [
        ("AutoKNNClassifier", ["fitted", "training", "label_name"], None),
        ("AutoKNNClassifier", ["fitted", "training", "targets", 0], 99),
        ("AutoKNNClassifier", ["fitted", "order", 0], -1),
        ("AutoKNNRegressor", ["fitted", "training", "columns", 0, "levels"], []),
        ("AutoKNNRegressor", ["fitted", "k"], 2**40),
        ("KNeighborsClassifier", ["fitted", "labels"], np.arange(2)),
        ("Index", ["issued"], 1e308),
    ],
)
def test_wrong_content_under_a_sound_checksum(path, name, path_to_it, value):
    with archive.opened(STORED / f"format-1-{name}.nearkin") as (kind, content):
        functools.reduce(operator.getitem, path_to_it[:-1], content)[path_to_it[-1]] = value
    archive.save(path, kind, content)
    with pytest.raises(ValueError, match=r"altered \(wrong"):
        (nearkin.Index.load if kind == "Index" else nearkin.load)(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    model = nearkin.KNeighborsRegressor().fit(X, AMOUNTS)
    model.save(path)
    before = path.read_bytes()
    with pytest.raises(TypeError, match="cannot save weights, which holds a function"):
        nearkin.KNeighborsRegressor(weights=abs).fit(X, AMOUNTS).save(path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.nearkin"):
        model.set_params(p=1).save(path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


KILLED = """
import os, sys
from nearkin.storage.atomic import replacing
with replacing(sys.argv[1]):
    os._exit(0)
"""


def test_the_next_save_clears_a_killed_ones_draft_but_not_a_live_ones(tmp_path):
    path = tmp_path / "rows[1].nearkin"
    subprocess.run([sys.executable, "-c", KILLED, path], check=True)
    (abandoned,) = tmp_path.iterdir()
    with replacing(path) as stream:
        assert not abandoned.exists()
        nearkin.Index([[1]]).save(path)
        stream.write(b"last")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"last")


def test_what_windows_says_of_a_file_in_use(tmp_path, monkeypatch):
    def deny(draft, _):
        raise PermissionError(errno.EACCES, "Access is denied", str(draft))

    nearkin.Index([[1]]).save(path := tmp_path / "rows")
    index = nearkin.Index([[1], [2]])
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", deny)
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(PermissionError, match="open or mapped in a program"):
            index.save(path)
    assert (list(tmp_path.iterdir()), len(nearkin.Index.load(path))) == ([path], 1)
