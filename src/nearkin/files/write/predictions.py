"""New rows as they were typed, with a model's answers beside them."""

from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.files.read.formats import distinct_names
from nearkin.files.write.formats import batch_of, rounded, with_date_order
from nearkin.learn.automatic import TableModel
from nearkin.learn.columns.table import Table
from nearkin.learn.table_study import TableStudy
from nearkin.show.text import shown

_NEAREST = 3
_MOST_CLASSES = 20
_INTERVAL = np.array([0.05, 0.95])


def predictions(model: TableModel, table: Table, *, why: bool) -> pa.RecordBatch:
    """One row for each of the table's. One that is empty stays so, with no answer."""
    empty = table.empty_rows()
    points = model.points(table.take(np.flatnonzero(~empty)) if empty.any() else table)
    answers, shares = model.answers(points)
    added: dict[str, Any]
    if shares is None:
        added = {"prediction": rounded(answers, 15), "confidence": pa.nulls(len(points), "float64")}
    else:
        labels = pa.array(answers, _label_type(model))
        added = {"prediction": labels, "confidence": rounded(shares, 4)}
    added |= _reasons(model, points) if why else {}
    if empty.any():
        places = pa.array((~empty).cumsum() - 1, mask=empty)
        added = {name: pa.array(column).take(places) for name, column in added.items()}
    heading = table.heading or table.names
    names = distinct_names([*dict.fromkeys(heading), *added])[-len(added) :]
    batch = batch_of([*heading, *names], [*table.cells, *added.values()])
    return with_date_order(batch, table.spelling.day_first)


def _label_type(model: TableModel) -> pa.DataType:
    """It is the same in every part, even in one with no answers."""
    return pa.array(model.training.classes).type


def _reasons(model: TableModel, points: np.ndarray) -> dict[str, Any]:
    study, classes = TableStudy(model), model.training.classes
    columns: dict[str, Any] = {}
    if classes is None:
        ends = rounded(model.quantiles(points, _INTERVAL), 6)
        columns = {"low": ends[:, 0], "high": ends[:, 1]}
    elif len(classes) <= _MOST_CLASSES:
        shares = rounded(model.shares(points), 4).T
        columns = {f"share of {label}": part for label, part in zip(classes, shares, strict=True)}
    distances, rows = model.nearest(points, min(_NEAREST, model.tuned.k))
    met, places = np.unique(rows, return_inverse=True)
    targets = (shown(study.target_of(target)) for target in study.targets[met])
    told = np.array([*map("{} ({})".format, study.titles(met), targets)], object)
    nearest = pa.array(map("; ".join, told[places].tolist()), pa.string())
    return columns | {"nearest": nearest, "far": study.are_far(distances[:, 0])}
