"""A tuned model as arrays and plain values. The names here are part of the file format."""

import dataclasses
from typing import Any

import numpy as np

from nearkin.learn import weights as kernels
from nearkin.learn.automatic import TableModel
from nearkin.learn.columns.coding import SCALINGS, Coding, Distance, Layout, Levels, Scale
from nearkin.learn.columns.column import GAP, UNSEEN, Column
from nearkin.learn.settings import Settings
from nearkin.learn.training import Training
from nearkin.learn.tuning.choices import Tuned
from nearkin.learn.tuning.curve import ERROR_NAMES, Curve
from nearkin.search.spaces.catalogue import POWERS
from nearkin.storage import archive
from nearkin.storage.checks import check_array, is_of, record_of, require
from nearkin.storage.values import storable

_KINDS = {True: "AutoKNNClassifier", False: "AutoKNNRegressor"}


def save_model(path: str, model: TableModel, settings: Settings) -> None:
    """The file that the estimator would save, without the time that scikit-learn takes to load."""
    content = {"settings": settings.parameters, "fitted": to_stored(model)}
    archive.save(path, _KINDS[settings.classifying], content)


def load_model(path: str) -> tuple[TableModel, Settings]:
    with archive.opened(path) as (kind, content):
        if kind not in _KINDS.values():
            raise archive.WrongKind(f"{path} holds a {kind}, which only Python can use")
        settings = Settings(kind == _KINDS[True], **content["settings"])
        return from_stored(
            content["fitted"], settings.classifying, n_jobs=settings.n_jobs
        ), settings


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def to_stored(model: TableModel) -> dict[str, Any]:
    training, (scaling, layout, kernel, k, curve) = model.training, model.tuned
    columns = [_fields(column) for column in training.columns]
    return {
        "training": _fields(training) | {"columns": columns, "labels": storable(training.labels)},
        "names": model.names,
        "codings": [_fields(coding) for coding in layout.codings],
        "column_weights": layout.weights,
        "distance": list(layout.distance),
        "scaling": scaling,
        "kernel": kernel,
        "k": k,
        "curve": _fields(curve),
        "order": model.order,
        "row_weights": model.row_weights,
        "originals": model.originals,
        "leaks": model.leaks,
    }


def from_stored(stored: dict[str, Any], classifying: bool, **search: Any) -> TableModel:
    columns = [record_of(Column, column) for column in stored["training"]["columns"]]
    codings: list[Coding] = [
        record_of(Levels, fields) if "patterns" in fields else record_of(Scale, fields)
        for fields in stored["codings"]
    ]
    layout = Layout(codings, stored["column_weights"], Distance(*stored["distance"]))
    curve = record_of(Curve, stored["curve"] | {"any_k": bool(stored["curve"]["any_k"])})
    model = TableModel(
        record_of(Training, stored["training"] | {"columns": columns}),
        Tuned(stored["scaling"], layout, stored["kernel"], stored["k"], curve),
        stored["names"],
        stored["order"],
        stored["row_weights"],
        stored["originals"],
        stored["leaks"],
        search,
    )
    _check_rows(model, classifying)
    _check_columns(model)
    _check_choices(model.tuned, len(model.order))
    model.pool  # noqa: B018  (built now, since it checks the coordinates)
    return model


def _check_rows(model: TableModel, classifying: bool) -> None:
    training, count = model.training, len(model.order)
    classes, labels = training.classes, training.labels
    require(classifying == (classes is not None), "classes")
    if classes is not None:
        require(classes.shape == (len(set(classes.tolist())),), "classes")
        check_array(training.targets, "targets", "i", count, 0, len(classes))
    else:
        check_array(training.targets, "targets", "f", count)
    for rows in (model.order, model.originals):
        check_array(rows, "order of rows", "i", count, 0, count)
    for weights in (model.row_weights, training.sample_weights):
        check_array(model.row_weights if weights is None else weights, "weights", "f", count, 0)
    require(np.bincount(model.order).max() == 1, "order of rows")
    require(labels is None or labels.shape == (count,), "labels")
    check_array(training.used, "used rows", "b", training.used.size)
    require(training.used.sum() == count, "used rows")


def _check_columns(model: TableModel) -> None:
    training, count = model.training, len(model.order)
    require(sorted(model.names) == sorted(column.name for column in training.kept), "columns")
    require(set(model.names) <= set(training.header), "columns")
    require(is_of(model.leaks, dict[str, str]), "leaks")
    for column in training.columns:
        if column.kind == "category":
            check_array(column.values, column.name, "i", count, GAP, len(column.levels))
        else:
            require(column.kind in ("number", "date", "time"), column.name)
            require(column.values.shape == (count,) and column.values.dtype == float, column.name)
    for column, coding in zip(model.columns, model.tuned.layout.codings, strict=True):
        if isinstance(coding, Levels):
            require(coding.patterns.shape[1:] == (len(column.levels) - UNSEEN,), column.name)
        else:
            check_array(coding.knots, column.name, "f", len(coding.heights))
        require(isinstance(coding, Levels) == (column.kind == "category"), column.name)


def _check_choices(tuned: Tuned, count: int) -> None:
    scaling, layout, kernel, k, curve = tuned
    check_array(layout.weights, "column weights", "f", len(layout.codings), 0)
    require(scaling in SCALINGS and kernel in kernels.NAMES, "scaling or kernel")
    require(layout.distance.name in (*POWERS, "minkowski", "cosine"), "metric")
    require(type(k) is int and k in curve.ks and curve.scoring in ERROR_NAMES, "curve")
    check_array(curve.ks, "curve", "i", len(curve.errors), 1, count + 1)
    for errors in (curve.errors, curve.standard_errors):
        require(errors.shape == curve.ks.shape and errors.dtype == float, "curve")
