"""Pickles hold format 1 under public names, and those of older versions still open."""

import collections
import json
import pickle
import pickletools

import joblib
import numpy as np
import pytest
from support.processes import TESTS, run_python

import nearkin

OLD = sorted((TESTS / "stored" / "pickles-0.3.0").iterdir())
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def assert_says_as_much(text, recorded):
    """The layout may change and more may be said, but every recorded word and figure is there."""
    if recorded.startswith("{"):
        assert json.loads(recorded).items() <= json.loads(text).items()
        return
    lines = [collections.Counter(line.split()) for line in text.splitlines()]
    for line in recorded.splitlines():
        assert any(collections.Counter(line.strip("-").split()) <= own for own in lines), line


def assert_as_recorded(case):
    model = case["model"]
    answer = getattr(model, case["method"])(*case["arguments"])
    if isinstance(answer, str):
        assert_says_as_much(answer, case["answer"])
    elif case["answer"].dtype.kind == "f":
        np.testing.assert_allclose(np.array(answer), case["answer"], rtol=1e-12, strict=True)
    else:
        np.testing.assert_array_equal(answer, case["answer"], strict=True)
    if case["explained"]:
        row, text = case["explained"]
        assert_says_as_much(model.explain(row).table(width=120), text)


def names_in(pickled):
    operations = pickletools.genops(pickled)
    return {name for code, name, _ in operations if code.name == "GLOBAL" and "nearkin" in name}


@pytest.mark.parametrize("path", OLD, ids=lambda path: path.stem)
def test_a_pickle_of_0_3_0_answers_the_same_and_is_pickled_anew(path):
    """These files are never made again. Each holds an object, a call, and its answer then."""
    assert_as_recorded(case := joblib.load(path))
    pickled = pickle.dumps(case, protocol=2)
    assert_as_recorded(pickle.loads(pickled))
    if not path.stem.startswith("Explanation"):
        assert set() < names_in(pickled) <= {f"nearkin {name}" for name in nearkin.__all__}


def test_an_old_pickle_opens_before_nearkin_is_imported():
    path = TESTS / "stored" / "pickles-0.3.0" / "AutoKNNRegressor.joblib"
    code = f"import joblib; print(joblib.load({str(path)!r})['model'].scaling_)"
    assert run_python(code) == "rank"


def test_a_model_from_an_old_pickle_grows_and_is_saved(tmp_path):
    case = joblib.load(TESTS / "stored" / "pickles-0.3.0" / "KNeighborsClassifier-changed.joblib")
    case["model"].save(tmp_path / "model")
    assert_as_recorded(case | {"model": nearkin.load(tmp_path / "model")})
    assert case["model"].partial_fit([[9, 9, 9]], ["z"]).predict([[9, 9, 9]]) == ["z"]


def test_a_pickle_of_a_newer_format_is_refused():
    for subject in (nearkin.Index([[1]]), nearkin.NearestNeighbors().fit([[1]])):
        state = subject.__getstate__()
        state.get("_stored", state)["version"] = 99
        with pytest.raises(ValueError, match=r"format 99.*upgrade"):
            type(subject).__new__(type(subject)).__setstate__(state)


class Tagged(nearkin.AutoKNNRegressor):
    def __init__(self, tag="plain"):
        super().__init__(2)
        self.tag = tag


def test_a_subclass_keeps_its_own_attributes():
    model = pickle.loads(pickle.dumps(Tagged("mine").fit([[0], [1], [9]], [1, 3, 8])))
    assert (type(model), model.tag, model.predict([[0]])) == (Tagged, "mine", [2])


class Relabelled(nearkin.KNeighborsClassifier):
    def fit(self, X, y):
        classes, codes = np.unique(y, return_inverse=True)
        super().fit(X, codes)
        self.classes_, self._fitted = classes, True
        return self

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class OwnGetter(Relabelled):
    def __getstate__(self):
        return dict(vars(self))


class OwnSetter(Relabelled):
    def __setstate__(self, state):
        vars(self).update(state)


@pytest.mark.parametrize("kind", [Relabelled, OwnGetter, OwnSetter])
@pytest.mark.parametrize("fit", ["fit", "partial_fit"])
def test_a_subclass_may_overwrite_attributes_and_pickling(kind, fit):
    model = getattr(kind(1), fit)([[0], [9]], ["a", "b"])
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert each.predict([[8]]).tolist() == ["b"]


def test_the_class_weights_are_those_of_the_fit():
    weights = {"a": 1, "b": 1}
    model = nearkin.KNeighborsClassifier(3, class_weight=weights).fit(np.eye(3), list("aab"))
    weights["b"] = 9
    assert pickle.loads(pickle.dumps(model)).predict(np.eye(3)[:1]) == ["a"]
