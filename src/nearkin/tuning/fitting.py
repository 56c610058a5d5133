"""From a table and its settings to a tuned model."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nearkin.neighbors.classes import encode_classes
from nearkin.neighbors.samples import Samples
from nearkin.neighbors.table_features import records_of
from nearkin.neighbors.target_column import Labelled, labelled_rows
from nearkin.neighbors.targets import Output, Targets
from nearkin.runtime.progress import progress
from nearkin.runtime.threads import thread_count
from nearkin.search.spaces.catalogue import POWERS
from nearkin.tables.labels import as_labels
from nearkin.tables.table import Table, counted, listed
from nearkin.tables.typed_table import TypedTable
from nearkin.tuning.choices import ROWS, Choices, choose
from nearkin.tuning.evaluation import Predictor
from nearkin.tuning.relevance import leaks
from nearkin.tuning.settings import check_table_settings
from nearkin.tuning.sweep import check_spread
from nearkin.tuning.tuned_model import TunedModel

_LEAST_ROWS = 3
_LARGE = 500_000  # cells, from which a fit shows its progress
_THREADED = (5000, 10**7)  # cells, between which folds are fitted side by side


def fit_table(
    table: Table, y: Any, sample_weight: Any, settings: dict[str, Any], *, classify: bool
) -> TunedModel:
    """`y` is the targets, or the name of the column that holds them."""
    check_table_settings(settings, classify=classify)
    table.add_markers(settings["missing"])
    asked = settings["progress"]
    shown = len(table) * len(table.names) >= _LARGE if asked is None else bool(asked)
    with progress("Reading the columns", 5, shown=shown, forced=bool(asked)) as report:
        found = labelled_rows(table, y, sample_weight, classes=classify)
        targets = _targets(table, found, settings["n_neighbors"], classify=classify)
        typed, samples = _typed(table, found, settings)
        report("Putting the rows in order")
        values = targets.outputs[0].values
        weights = targets.row_weights(samples.weights, settings.get("class_weight"))
        records = records_of(typed, values, weights)
        fixed = _fixed(typed, [column.name for column in records.columns], settings)
        features, pool, vote, curve = choose(typed, records, fixed, settings, report)
        told = leaks(records.take(records.sample(ROWS)))
        told = {name: told[name] for name in typed.header if name in told}
        pool = pool.relabelled(values[records.order])
        return TunedModel(features, pool, targets, samples, vote, settings, curve, told)


def _targets(table: Table, found: Labelled, k: int | None, *, classify: bool) -> Targets:
    count, name = len(found.rows), found.name
    if count < (max(2, k) if k else _LEAST_ROWS):
        raise ValueError(
            f"{f'k is {k}' if k and k > 1 else 'there are too few rows'}: {table.source} has only "
            f"{counted(count, 'row' if table.file else 'sample')} with a {name!r} that is "
            "not empty or NaN"
        )
    if not classify:
        check_spread(found.y)
        return Targets((Output(found.y, None),), name)
    classes, codes = encode_classes(found.y)
    if len(classes) == 1:
        raise ValueError(
            f"{name!r} has only one class, {classes.tolist()[0]!r}; a classifier needs two"
        )
    if set(map(type, classes.tolist())) in ({int}, {bool}, {float}):
        classes = np.array(as_labels(classes.tolist()))  # A gap had made objects of them.
    return Targets((Output(codes, classes),), name)


def _typed(whole: Table, found: Labelled, settings: dict[str, Any]) -> tuple[TypedTable, Samples]:
    """Read all the columns but the target's, for the rows that have one."""
    choices = {
        option: {
            whole.names[p] for p in map(whole.locate, listed(settings[option])) if p != found.place
        }
        for option in ("drop", "keep", "categorical")
    }
    table = whole.only([place for place in range(len(whole.names)) if place != found.place])
    table = table.take(found.rows) if len(found.rows) < len(whole) else table
    typed = TypedTable.infer(table, len(whole), **choices)
    if found.place is not None:
        typed = dataclasses.replace(typed, set_aside=(found.place, found.name))
    return typed, found.samples._replace(labels=table.labels)


def _fixed(table: TypedTable, names: list[str], settings: dict[str, Any]) -> Choices:
    metric, given, k = settings["metric"], settings["column_weights"], settings["n_neighbors"]
    distance = weights = None
    if metric == "cosine":
        distance = "cosine", 2.0
    elif metric or settings["p"]:
        p = float(settings["p"] or POWERS.get(metric, 2))
        distance = next((name for name in POWERS if POWERS[name] == p), "minkowski"), p
    if isinstance(given, Mapping):
        header = Table(table.header, [], table.named)
        by_name = {table.header[header.locate(key)]: weight for key, weight in given.items()}
        if wrong := [name for name, weight in by_name.items() if not 0 <= weight < math.inf]:
            raise ValueError(f"column_weights gives {wrong[0]!r} a weight that is not from 0 up")
        if not (weights := np.array([by_name.get(name, 1) for name in names], np.float64)).any():
            raise ValueError("column_weights gives every column a weight of zero")
    elif given == "equal" or (given is None and settings["scaling"] == "none"):
        weights = np.ones(len(names))
    return Choices(settings["scaling"], distance, weights, settings["weights"], k and int(k))


def table_predictor(model: TunedModel, settings: dict[str, Any]) -> Predictor:
    """Each fold reads the columns as the model did, and makes every open choice anew."""
    features, table = model.features, model.features.table
    by_name = dict(zip(features.names, features.importances.tolist(), strict=True))
    fixed = settings | {"keep": features.names, "categorical": None, "missing": None}
    fixed["drop"] = [column.name for column in table.columns if column.name in table.left_out]
    fixed["progress"] = False
    if isinstance(settings["column_weights"], Mapping):
        fixed["column_weights"] = by_name

    def refit(rows: np.ndarray) -> Predictor:
        output, weights = model.output, model.samples.weights
        inputs, y = features.inputs(rows, rows), output.as_given(output.values[rows])
        weights = None if weights is None else weights[rows]
        fold = fit_table(inputs, y, weights, fixed, classify=output.classes is not None)
        return table_predictor(fold, fixed)

    # Tuning keeps little more than one core busy, and each fold holds a copy of the table.
    threaded = _THREADED[0] <= model.samples.size * len(table.header) <= _THREADED[1]
    threads = thread_count(settings["n_jobs"]) if threaded else 1
    return Predictor(model, lambda rows: model.answers(features.queries(rows)), refit, threads)
