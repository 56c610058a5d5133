"""A tuned model as arrays and plain values. The names here are part of the file format."""

import dataclasses
from typing import Any

from nearkin.learn.automatic import TableModel
from nearkin.learn.columns.coding import Distance, Layout, Levels, Scale
from nearkin.learn.columns.meaning import Column
from nearkin.learn.fitting import Settings
from nearkin.learn.training import Training
from nearkin.learn.tuning.choices import Tuned
from nearkin.learn.tuning.curve import Curve
from nearkin.storage import archive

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
        return from_stored(content["fitted"], n_jobs=settings.n_jobs), settings


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def to_stored(model: TableModel) -> dict[str, Any]:
    training, (scaling, layout, kernel, k, curve) = model.training, model.tuned
    return {
        "training": _fields(training) | {"columns": [_fields(c) for c in training.columns]},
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


def from_stored(stored: dict[str, Any], **search: Any) -> TableModel:
    columns = [Column(**column) for column in stored["training"]["columns"]]
    codings = [
        (Levels if "patterns" in fields else Scale)(**fields) for fields in stored["codings"]
    ]
    layout = Layout(codings, stored["column_weights"], Distance(*stored["distance"]))
    model = TableModel(
        Training(**stored["training"] | {"columns": columns}),
        Tuned(stored["scaling"], layout, stored["kernel"], stored["k"], Curve(**stored["curve"])),
        stored["names"],
        stored["order"],
        stored["row_weights"],
        stored["originals"],
        stored["leaks"],
        search,
    )
    model.pool  # noqa: B018  (built now, so that parts that do not fit are found now)
    return model
