"""Open the pickles of versions up to 0.4.0, which named internal classes, as format 1.

`nearkin` imports this file at once, so it imports nothing slow.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_OLD_MODULES = (
    "nearkin.estimators.array_study",
    "nearkin.learn",
    *(f"nearkin.search.{name}" for name in ("given", "graph", "mapped", "merging", "planner")),
)
_OLD_TUPLES = ("Blocks", "Distance", "Nearby", "Tuned", "Voters")
_OLD_ATTRIBUTES = (
    *("_allowed", "_column_names", "_flat", "_home", "_index", "_model", "_output_names"),
    *("_outputs", "_row_labels", "_row_weights", "_sample_weight", "_single", "_studies"),
    *("_target_name", "_targets"),
)


class _OldObject:
    """Stands in for a class that is gone, and takes its attributes."""


class _OldTuple(tuple[Any, ...]):
    def __new__(cls, *fields: Any) -> "_OldTuple":
        return super().__new__(cls, fields)


def _old_class(name: str) -> Any:
    package = importlib.import_module("nearkin")
    if name in package.__all__:
        return getattr(package, name)
    if not name.removeprefix("_")[:1].isupper():
        raise AttributeError(name)
    return _OldTuple if name in _OLD_TUPLES else _OldObject


class _OldModules:
    """Makes up a module that is gone, once the usual ways to import it have failed."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name not in _OLD_MODULES and not name.startswith("nearkin.learn."):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _old_class


def install() -> None:
    sys.meta_path.append(_OldModules())


def upgraded_index(state: dict[str, Any]) -> dict[str, Any]:
    """Only an estimator's index had a metric of an internal class, and only its rows are used."""
    if isinstance(state["options"]["metric"], _OldObject | _OldTuple):
        return state | {"options": state["options"] | {"metric": None, "metric_params": None}}
    return state


def upgraded_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """Turn an old estimator's attributes into today's state. Any other state stays as it is."""
    if isinstance(state.get("_model"), _OldObject):
        settings, fitted = state["_model"].search, _tuned_model(state["_model"])
    elif "_index" in state:
        metric, parameters = state["effective_metric_"], state["effective_metric_params_"]
        settings = {"metric": metric, "metric_params": parameters, "p": None}
        if "outlier_label_" in state:
            settings["outlier_label"] = state["outlier_label_"]
        fitted = _rows(state) | (_targets(state) if "_sample_weight" in state else {})
    else:
        return state
    kept = {name: value for name, value in state.items() if name not in _OLD_ATTRIBUTES}
    return kept | {"_stored": {"version": 1, "settings": settings, "fitted": fitted}}


def upgraded_explanation(state: dict[str, Any]) -> dict[str, Any]:
    """An old explanation held a study of an estimator, or of a model of a table."""
    if "study" not in state:
        return state
    study = vars(state.pop("study"))
    estimator = study["_model"]
    if isinstance(estimator, _OldObject):
        kind = "AutoKNNRegressor" if study["classes"] is None else "AutoKNNClassifier"
        estimator = _old_class(kind)()
        estimator.__setstate__({"_model": study["_model"]})
    model = vars(estimator)["_model"]
    studied = study["targets"].tolist(), repr(study["classes"])
    same = [(each.values.tolist(), repr(each.classes)) == studied for each in model.targets.outputs]
    shown = {"cells": state.pop("_cells"), "shares": state.pop("_shares")}
    return state | shown | {"model": model.for_output(same.index(True))}


def _rows(state: dict[str, Any]) -> dict[str, Any]:
    index, names = state["_index"], state.get("feature_names_in_")
    return {
        "X": vars(index)["_source"] if "_source" in vars(index) else index.__getstate__()["X"],
        "names": None if names is None else names.tolist(),
        "column_names": state.get("_column_names"),
        "home": state.get("_home"),
    }


def _targets(state: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    if "_outputs" in state:
        columns = [classes[codes] for classes, codes in state["_outputs"]]
        y = np.column_stack(columns) if state["outputs_2d_"] else columns[0]
    else:
        y = state["_targets"][0] if state["_flat"] else state["_targets"].T
        y = y.astype(np.float32) if state["_single"] else y
    return {
        "y": y,
        "classes": state.get("classes_") if y.ndim == 1 else None,
        "sample_weight": state["_sample_weight"],
        "labels": state["_row_labels"],
        "target_name": state["_target_name"],
        "output_names": state.get("_output_names"),
    }


def _tuned_model(model: Any) -> dict[str, Any]:
    """The old classes' fields had the names that the format has."""
    scaling, layout, kernel, k, curve = model.tuned
    columns = [vars(column) for column in model.training.columns]
    return vars(model) | {
        "training": vars(model.training) | {"columns": columns},
        "codings": [vars(coding) for coding in layout.codings],
        "column_weights": layout.weights,
        "distance": list(layout.distance),
        "scaling": scaling,
        "kernel": kernel,
        "k": k,
        "curve": vars(curve),
    }
