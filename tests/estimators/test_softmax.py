import json
import zipfile

import numpy as np
import pytest
from scipy.special import softmax

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor

X = np.random.default_rng(0).normal(size=(120, 8))
Y = X[:, :3].argmax(axis=1)


@pytest.mark.parametrize("metric", ["cosine", "inner_product"])
@pytest.mark.parametrize("temperature", [0.07, 1e-9, 3])
def test_votes_are_a_softmax_of_the_similarities(metric, temperature):
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    similarities = units[100:] @ units[:100].T
    nearest = np.argsort(-similarities)[:, :20]
    weights = softmax(np.take_along_axis(similarities, nearest, 1) / temperature, axis=1)
    expected = np.einsum("qk,qkc->qc", weights, np.eye(3)[Y[nearest]])
    model = KNeighborsClassifier(20, metric=metric, weights="softmax")
    model.fit(units[:100], Y[:100]).set_params(temperature=temperature)
    np.testing.assert_allclose(model.predict_proba(units[100:]), expected, atol=1e-9)
    assert f"softmax (temperature {temperature:g})" in str(model.explain(units[100]))


@pytest.mark.parametrize(("weights", "version"), [("softmax", 2), ("distance", 1)])
def test_it_is_saved_in_the_first_format_that_holds_it(weights, version, tmp_path):
    model = KNeighborsRegressor(weights=weights).fit(X[:100], X[:100, 0])
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(nearkin.load(tmp_path / "model").predict(X), model.predict(X))
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert json.loads(archive.read("nearkin.json"))["version"] == version


def test_choose_k_gives_the_errors_of_refitting():
    settings = {"weights": "softmax", "temperature": 0.5}
    curve = nearkin.choose_k(X, Y, [3, 15], **settings)
    refits = [KNeighborsClassifier(k, **settings).fit(X, Y).predict(None) for k in (3, 15)]
    np.testing.assert_allclose(curve.errors, (refits != Y).mean(axis=1))


@pytest.mark.parametrize("temperature", [0, -1, np.nan, "hot", None])
def test_a_wrong_temperature_is_refused(temperature):
    model = KNeighborsClassifier(weights="softmax").fit(X, Y).set_params(temperature=temperature)
    for call in (lambda: model.predict(X), lambda: model.fit(X, Y)):
        with pytest.raises(ValueError, match=r"'temperature' parameter .* a number above 0"):
            call()
    with pytest.raises(ValueError, match="'weights' parameter"):
        nearkin.RadiusNeighborsClassifier(weights="softmax").fit(X, Y)
