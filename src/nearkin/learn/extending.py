"""More rows for a tuned model, under the choices that it has made."""

import dataclasses
from typing import Any

import numpy as np

from nearkin.learn.automatic import TableModel
from nearkin.learn.columns.coding import coding_for
from nearkin.learn.columns.column import GAP, UNSEEN, Column
from nearkin.learn.columns.meaning import read_column, read_like
from nearkin.learn.columns.table import Table
from nearkin.learn.columns.targets import gaps_in, targets_of
from nearkin.learn.fitting import row_weights
from nearkin.learn.labels import checked_weights, joined_classes, joined_labels
from nearkin.learn.training import read_matching
from nearkin.learn.tuning.records import canonical, originals_of


def extended(
    model: TableModel, table: Table, y: Any, sample_weight: Any, class_weight: Any
) -> TableModel:
    """Scales stay as they are, and new levels and classes are taken in."""
    old, table = model.training, model.training.aligned(table)
    given = targets_of(table, y, classes=old.classes is not None)[0]
    weights = checked_weights(
        1 if sample_weight is None else sample_weight, len(given), "sample_weight"
    )
    if not len(rows := np.flatnonzero(~(gaps := gaps_in(given)) & (weights > 0))):
        raise ValueError(f"{table.source} has no row with a {old.target_name!r}")
    labels = None if table.labels is None else table.labels[rows]
    table = table.take(rows)
    read = dict(zip(model.names, read_matching(table, model.columns), strict=True))
    if old.classes is None:
        classes, targets = None, np.append(old.targets, given[rows])
    else:
        classes, targets = joined_classes(old.classes, old.targets, given[rows])
    before = np.ones(len(old.targets)) if old.sample_weights is None else old.sample_weights
    training = dataclasses.replace(
        old,
        columns=[_longer(column, table, read.get(column.name)) for column in old.columns],
        labels=joined_labels(old.labels, labels, len(old.targets), len(rows)),
        targets=targets,
        classes=classes,
        sample_weights=np.append(before, weights[rows]),
        used=np.append(old.used, np.isin(np.arange(len(given)), rows)),
        rows_without_target=old.rows_without_target + int(gaps.sum()),
    )
    weights, by_name = row_weights(training, class_weight), {c.name: c for c in training.kept}
    records, order = canonical(training.kept, training.targets, weights)
    codings = [
        coding_for(by_name[name], "none") if by_name[name].kind == "category" else coding
        for name, coding in zip(model.names, model.tuned.layout.codings, strict=True)
    ]
    tuned = model.tuned._replace(layout=dataclasses.replace(model.tuned.layout, codings=codings))
    originals = originals_of(records, order)
    return dataclasses.replace(
        model, training=training, tuned=tuned, order=order, row_weights=weights, originals=originals
    )


def _longer(column: Column, table: Table, values: np.ndarray | None) -> Column:
    """A column that is left out has no `values` yet, and may be absent or changed."""
    levels = column.levels
    try:
        place = table.find(column.name)
        values = read_like(table, place, column) if values is None else values
    except ValueError:
        values = np.full(len(table), GAP if column.kind == "category" else np.nan)
    if column.kind == "category" and (values == UNSEEN).any():
        own = read_column(table.take(np.flatnonzero(values == UNSEEN)), place, categorical=True)
        values[values == UNSEEN] = np.where(own.gaps, GAP, own.values + len(levels))
        levels = levels + own.levels
    return dataclasses.replace(
        column, values=np.append(column.values, values), levels=levels
    ).tidied()
