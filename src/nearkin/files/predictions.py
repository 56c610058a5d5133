"""New rows as they were typed, with a model's answers beside them."""

from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.files.reading import distinct_names
from nearkin.files.writing import batch_of, rounded
from nearkin.learn.automatic import TableModel
from nearkin.learn.columns.table import Table
from nearkin.learn.table_study import TableStudy
from nearkin.show.text import shown

_NEAREST = 3
_MOST_CLASSES = 20
_INTERVAL = np.array([0.05, 0.95])


def predictions(model: TableModel, table: Table, *, why: bool) -> pa.RecordBatch:
    points = model.points(table)
    answers, shares = model.answers(points)
    if shares is None:
        added = {"prediction": rounded(answers, 15), "confidence": pa.nulls(len(table), "float64")}
    else:
        labels = pa.array(answers, None if len(table) else pa.string())
        added = {"prediction": labels, "confidence": rounded(shares, 4)}
    added |= _reasons(model, points) if why else {}
    heading = table.heading or table.names
    names = distinct_names([*dict.fromkeys(heading), *added])[-len(added) :]
    return batch_of([*heading, *names], [*table.cells, *added.values()])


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
