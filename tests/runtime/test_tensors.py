"""Tensors in, and tensors on the same device out."""

import textwrap

import numpy as np
import pytest
import torch
from support.devices import DEVICE, GPU
from support.oracle import assert_same_bits
from support.processes import run_python

import nearkin
from nearkin import Index
from nearkin.runtime.tensors import device_named, on_device, to_host

FORMS = {
    "float32": lambda X: X,
    "float64": lambda X: X.double(),
    "float16": lambda X: X.half(),
    "bfloat16": lambda X: X.bfloat16(),
    "int64": lambda X: (X * 9).long(),
    "bool": lambda X: X > 0,
    "requires_grad": lambda X: X.clone().requires_grad_() * 2,
    "transposed": lambda X: X.T.contiguous().T,
    "strided": lambda X: X.repeat_interleave(2, dim=1)[:, ::2],
}


def table(rows, seed=0):
    return torch.randn(rows, 20, generator=torch.Generator().manual_seed(seed)).to(DEVICE)


def plain(tensor):
    return tensor.detach().double().cpu().numpy()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("algorithm", ["auto", "tensor"])
def test_any_tensor_gives_the_answer_of_its_values(form, metric, algorithm):
    X, Q = FORMS[form](table(300)), FORMS[form](table(9, 1))
    index, expected = Index(X, metric, algorithm=algorithm), Index(plain(X), metric)
    for queries, values in [(Q, plain(Q)), (None, None), (Q[0], plain(Q[0])), (list(Q), plain(Q))]:
        found = index.query(queries, 4)
        assert [(part.device, part.dtype) for part in found] == [
            (X.device, torch.float64),
            (X.device, torch.int64),
        ]
        assert_same_bits([part.cpu().numpy() for part in found], expected.query(values, 4))
    on_gpu = GPU or algorithm == "tensor"
    assert (index.plan.engine == "tensor") == (on_gpu and metric != "manhattan")
    assert isinstance(index.query(plain(Q), 1).indices, np.ndarray)


def test_sparse_tensors():
    X = table(50).relu()
    assert Index(X.to_sparse()).query(X, 3).indices.equal(Index(X).query(X, 3).indices)


@pytest.mark.parametrize("algorithm", ["auto", "tensor"])
def test_a_later_change_to_the_tensor_changes_no_answer(algorithm):
    X = table(50)
    index, Q = Index(X, algorithm=algorithm), X[:5].clone()
    X.zero_()
    assert index.query(Q, 1).indices.tolist() == [[0], [1], [2], [3], [4]]


@pytest.mark.parametrize(
    ("kind", "settings", "methods"),
    [
        ("KNeighborsClassifier", {"ties": "share"}, ["predict", "predict_proba"]),
        ("KNeighborsClassifier", {"metric": "cosine", "weights": "distance"}, ["predict_proba"]),
        ("KNeighborsRegressor", {"p": 1}, ["predict", "predict_interval"]),
        ("RadiusNeighborsClassifier", {"radius": 9.0}, ["predict", "predict_proba"]),
        ("RadiusNeighborsRegressor", {"radius": 9.0}, ["predict"]),
    ],
)
def test_estimators(kind, settings, methods):
    X, Q = table(200).bfloat16().requires_grad_(), table(30, 1)
    y, weights = (X[:, 0] > 0).long(), X[:, 1].relu()
    ours = getattr(nearkin, kind)(**settings).fit(X, y, weights)
    expected = getattr(nearkin, kind)(**settings).fit(plain(X), to_host(y), plain(weights))
    for method in methods:
        for queries, values in [(Q, plain(Q)), (None, None)]:
            answer = getattr(ours, method)(queries)
            assert answer.device == X.device
            np.testing.assert_array_equal(answer.cpu(), getattr(expected, method)(values))
    assert ours.score(X, y) == expected.score(plain(X), to_host(y))


def test_neighbours_and_graphs():
    X = table(40)
    model, expected = (nearkin.NearestNeighbors(radius=6).fit(rows) for rows in (X, plain(X)))
    assert model.kneighbors(X)[1].device == model.radius_neighbors(X)[1][0].device == X.device
    assert model.kneighbors()[1].tolist() == expected.kneighbors()[1].tolist()
    assert (model._model.pool.search.plan.engine == "tensor") == GPU
    assert not (model.kneighbors_graph(X) != expected.kneighbors_graph(plain(X))).nnz
    assert not (model.radius_neighbors_graph() != expected.radius_neighbors_graph()).nnz


def test_labels_that_are_words_stay_in_numpy():
    X = table(4)
    assert nearkin.KNeighborsClassifier(1).fit(X, list("abcd")).predict(X).tolist() == list("abcd")


@pytest.mark.parametrize(
    ("device", "message"),
    [("cuda:99", r"sees \d+ cuda devices"), ("gpu", "is not a device"), ("meta", "is not there")],
)
def test_a_device_that_is_not_there(device, message):
    with pytest.raises(ValueError, match=message):
        Index([[0.0]], device=device)
    with pytest.raises(ValueError, match=message):
        nearkin.KNeighborsRegressor(1, device=device).fit([[0.0]], [1])


def test_a_device_without_float64_uses_the_cpu_engines(monkeypatch):
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    index = Index([[0.0], [2.0]], device="mps")
    assert index.query([1.5], 1).indices.tolist() == [[1]]
    assert "on the CPU, since mps" in index.plan.reason
    assert on_device(np.zeros(1), torch.device("mps")).is_cpu


def test_torch_is_not_imported_without_a_tensor():
    script = """
        import sys, nearkin
        nearkin.KNeighborsClassifier(1, device="cpu").fit([[0], [1]], [0, 1]).predict([[0]])
        print("torch" in sys.modules)
    """
    assert run_python(textwrap.dedent(script)) == "False"


def test_choosing_and_explaining():
    X = table(300).requires_grad_()
    y = (X[:, 0] > 0).long()
    for cv in ("loo", 3):
        curve, expected = (
            nearkin.choose_k(X, y, cv=cv),
            nearkin.choose_k(plain(X), to_host(y), cv=cv),
        )
        assert curve.errors.device == X.device
        assert (curve.errors.tolist(), str(curve)) == (expected.errors.tolist(), str(expected))
    for make in (nearkin.KNeighborsClassifier, lambda: nearkin.AutoKNNClassifier(metric="l2")):
        model, expected = make().fit(X, y), make().fit(plain(X), to_host(y))
        why = model.explain(X[7])
        assert why.indices.device == model.predict_proba(X).device == X.device
        assert str(why) == str(expected.explain(plain(X[7])))
        assert model.evaluate().score == expected.evaluate().score


def test_a_saved_model_needs_no_device(tmp_path):
    X = table(50).bfloat16()
    model = nearkin.KNeighborsRegressor(device=DEVICE).fit(X, X[:, 0])
    model.save(tmp_path / "model")
    loaded = nearkin.load(tmp_path / "model")
    assert (loaded.device, loaded.predict(X).tolist()) == (None, model.predict(X).tolist())


def test_a_bare_device_is_pinned_to_the_current_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 2)
    named = [str(device_named(name)) for name in ("cuda", "cuda:1", "cpu")]
    assert named == ["cuda:2", "cuda:1", "cpu"]
