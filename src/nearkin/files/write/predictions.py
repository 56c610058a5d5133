"""New rows as they were typed, with a model's answers beside them."""

from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.explanation.evidence import plain_list
from nearkin.files.read.formats import distinct_names
from nearkin.files.write.formats import batch_of, rounded, with_date_order
from nearkin.show.text import shown
from nearkin.tables.table import Table
from nearkin.tuning.tuned_model import INTERVAL, Answers, Queries, TunedModel

_NEAREST = 3
_MOST_CLASSES = 20
_DOUBTS = pa.array([None, "far", "gaps", "far, gaps"])


def predictions(
    model: TunedModel, table: Table, *, why: bool
) -> tuple[pa.RecordBatch, dict[str, int]]:
    """Return a row for each of the table's, and how many have no answer or a doubtful one."""
    aligned = model.features.table.aligned(table)
    empty = table.empty_rows() | model.features.blank_rows(aligned)
    filled = aligned.take(np.flatnonzero(~empty)) if empty.any() else aligned
    answers = model.answers(filled)
    added: dict[str, Any]
    if answers.confidence is None:
        added = {"prediction": _amounts(model, answers.predicted, 15)}
    else:
        labels = pa.array(answers.predicted, _label_type(model))
        added = {"prediction": labels, "confidence": rounded(answers.confidence, 4)}
    added["doubt"] = _DOUBTS.take(answers.far + 2 * answers.with_gaps)
    added |= _reasons(model, filled, answers) if why else {}
    if empty.any():
        places = pa.array((~empty).cumsum() - 1, mask=empty)
        added = {name: pa.array(column).take(places) for name, column in added.items()}
    heading = table.heading or table.names
    names = distinct_names([*dict.fromkeys(heading), *added])[-len(added) :]
    batch = batch_of([*heading, *names], [*table.cells, *added.values()])
    marked = {"empty": empty, "far": answers.far, "gaps": answers.with_gaps}
    counts = {kind: int(rows.sum()) for kind, rows in marked.items()}
    return with_date_order(batch, table.spelling.day_first), counts


def _amounts(model: TunedModel, values: np.ndarray, digits: int) -> np.ndarray:
    """Round as the targets were or, if they were not, to so many digits."""
    return rounded(values, digits) if model.decimals is None else model.rounded(values)


def _label_type(model: TunedModel) -> pa.DataType:
    """Return a type that is the same in every part, even in one with no answers."""
    return pa.array(model.output.classes).type


def _reasons(model: TunedModel, table: Table, answers: Answers) -> dict[str, Any]:
    classes = model.output.classes
    columns: dict[str, Any] = {}
    if classes is None:
        ends = _amounts(model, model.ask(table, lambda own, rows: own.quantiles(rows, INTERVAL)), 6)
        columns = {"low": ends[:, 0], "high": ends[:, 1]}
    elif answers.shares is not None and len(classes) <= _MOST_CLASSES:
        shares = rounded(answers.shares, 4).T
        columns = {f"share of {label}": part for label, part in zip(classes, shares, strict=True)}
    listed = pa.array(model.ask(table, _nearest), pa.string())
    return columns | {"nearest": listed, "far": answers.far}


def _nearest(model: TunedModel, queries: Queries) -> np.ndarray:
    nearest = model.pool.nearest(queries.points, min(_NEAREST, model.vote.k))[1]
    met, places = np.unique(model.pool.first_rows(nearest), return_inverse=True)
    labels = map(shown, plain_list(model.output.as_given(model.output.values[met])))
    told = np.array([*map("{} ({})".format, _titles(model, met), labels)], object)
    return np.array([*map("; ".join, told[places].tolist())], object)


def _titles(model: TunedModel, rows: np.ndarray) -> list[str]:
    """Return what a reader would know these training rows by."""
    samples, identifier = model.samples, model.features.identifier
    cells = identifier.shown(rows) if identifier else [None] * len(rows)
    return [
        f"{samples.label_name} {label}" if cell is None else str(cell).removesuffix(".0")
        for cell, label in zip(cells, plain_list(samples.labels_of(rows)), strict=True)
    ]
