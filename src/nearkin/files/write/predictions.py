"""New rows as they were typed, with a model's answers beside them."""

from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.explain.evidence import plain_list
from nearkin.files.read.formats import distinct_names
from nearkin.files.write.formats import batch_of, rounded, with_date_order
from nearkin.show.text import shown
from nearkin.tables.table import Table
from nearkin.tuning.tuned_model import TunedModel

_NEAREST = 3
_MOST_CLASSES = 20
_INTERVAL = np.array([0.05, 0.95])


def predictions(model: TunedModel, table: Table, *, why: bool) -> pa.RecordBatch:
    """Return one row for each of the table's. One that is empty stays so, with no answer."""
    empty = table.empty_rows()
    filled = table.take(np.flatnonzero(~empty)) if empty.any() else table
    points = model.features.queries(model.features.table.aligned(filled))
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


def _label_type(model: TunedModel) -> pa.DataType:
    """Return a type that is the same in every part, even in one with no answers."""
    return pa.array(model.output.classes).type


def _reasons(model: TunedModel, points: np.ndarray) -> dict[str, Any]:
    targets, classes = model.output
    columns: dict[str, Any] = {}
    if classes is None:
        ends = rounded(model.quantiles(points, _INTERVAL), 6)
        columns = {"low": ends[:, 0], "high": ends[:, 1]}
    elif len(classes) <= _MOST_CLASSES:
        shares = rounded(model.probabilities(points), 4).T
        columns = {f"share of {label}": part for label, part in zip(classes, shares, strict=True)}
    distances, nearest = model.pool.nearest(points, min(_NEAREST, model.vote.k))
    met, places = np.unique(model.pool.first_rows(nearest), return_inverse=True)
    labels = map(shown, plain_list(model.output.as_given(targets[met])))
    told = np.array([*map("{} ({})".format, _titles(model, met), labels)], object)
    listed = pa.array(map("; ".join, told[places].tolist()), pa.string())
    return columns | {"nearest": listed, "far": model.are_far(distances[:, 0])}


def _titles(model: TunedModel, rows: np.ndarray) -> list[str]:
    """Return what a reader would know these training rows by."""
    samples, identifier = model.samples, model.features.identifier
    cells = identifier.shown(rows) if identifier else [None] * len(rows)
    return [
        f"{samples.label_name} {label}" if cell is None else str(cell).removesuffix(".0")
        for cell, label in zip(cells, plain_list(samples.labels_of(rows)), strict=True)
    ]
