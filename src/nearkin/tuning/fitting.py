"""From a table and its settings to a tuned model."""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from nearkin.neighbors.classes import encode_classes
from nearkin.neighbors.samples import Samples
from nearkin.neighbors.table_features import LACKING, records_of
from nearkin.neighbors.target_column import Labelled, labelled_rows
from nearkin.neighbors.targets import Output, Targets
from nearkin.runtime.progress import progress
from nearkin.runtime.threads import thread_count
from nearkin.search.spaces.catalogue import POWERS
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.place import PlaceColumn
from nearkin.tables.labels import as_labels
from nearkin.tables.table import Table, counted, listed
from nearkin.tables.typed_table import TypedTable
from nearkin.tuning.adjusted_model import with_adjustment
from nearkin.tuning.choices import ROWS, Choices, choose
from nearkin.tuning.decision import class_factors
from nearkin.tuning.evaluation import Predictor
from nearkin.tuning.relevance import leaks
from nearkin.tuning.screening import screened, target_markers, telling_gaps
from nearkin.tuning.settings import check_table_settings
from nearkin.tuning.structure import (
    held_out_words,
    read_dependence,
    repeated_individual,
    tuning_roles,
)
from nearkin.tuning.sweep import check_spread
from nearkin.tuning.tuned_model import TunedModel

_LEAST_ROWS = 3
_LARGE = 500_000  # cells, from which a fit shows its progress
_THREADED = (5000, 10**7)  # cells, between which folds are fitted side by side


def fit_table(
    table: Table,
    y: Any,
    sample_weight: Any,
    settings: dict[str, Any],
    *,
    classify: bool,
    groups: Any = None,
    time: Any = None,
) -> TunedModel:
    """`y`, `groups` and `time` are values or name a column. `groups=False` looks for none."""
    check_table_settings(settings, classify=classify)
    table.add_markers(settings["missing"])
    asked = settings["progress"]
    shown = len(table) * len(table.names) >= _LARGE if asked is None else bool(asked)
    with progress("Reading the columns", 6, shown=shown, forced=bool(asked)) as report:
        found = labelled_rows(table, y, sample_weight, classes=classify)
        named = _named_columns(table, found, settings)
        markers = [] if classify or found.name in named["keep"] else target_markers(found, table)
        if markers:
            found = labelled_rows(table, y, sample_weight, classes=False, markers=markers)
        if groups is None:
            groups = repeated_individual(table, {found.name, *named["keep"], *named["categorical"]})
        found = found.depending(read_dependence(table, groups, time))
        training = _training(table, found, named, settings, classify=classify)
        model = _tuned(training, settings, report)
        return dataclasses.replace(model, target_markers=markers).decided(settings.get("threshold"))


class _Training(NamedTuple):
    table: TypedTable
    targets: Targets
    samples: Samples
    telling_gaps: Collection[str]


def _named_columns(table: Table, found: Labelled, settings: dict[str, Any]) -> dict[str, set[str]]:
    """The target may be named in `keep`, though it is no column."""
    return {
        option: {
            key if option == "keep" and key == found.name else table.names[table.locate(key)]
            for key in listed(settings[option])
        }
        for option in ("drop", "keep", "categorical")
    }


def _training(
    whole: Table,
    found: Labelled,
    named: dict[str, set[str]],
    settings: dict[str, Any],
    *,
    classify: bool,
) -> _Training:
    """Read all the columns but the target's, for the rows that have a target and a value."""
    k = settings["n_neighbors"]
    targets = _targets(whole, found, k, classify=classify)
    table = whole.only([place for place in range(len(whole.names)) if place != found.place])
    table = table.take(found.rows) if len(found.rows) < len(whole) else table
    found = found._replace(samples=found.samples._replace(labels=table.labels))
    typed = TypedTable.infer(table, len(whole), **named)
    if found.place is not None:
        typed = dataclasses.replace(typed, set_aside=(found.place, found.name))
    grouping = found.samples.dependence.group_name
    if grouping in set(typed.header) - named["keep"] - named["drop"]:
        typed = typed.leaving_out({grouping: "groups"})
        if not typed.kept:
            raise ValueError(
                f"{whole.source} has no column to predict from but {grouping!r}, whose values "
                f"repeat; pass {whole.option('keep', grouping)} if new rows will have the same ones"
            )
    typed = screened(typed, targets.outputs[0].values, named["keep"], whole)
    typed = typed.with_derived(_places(typed, settings))
    telling = telling_gaps(typed.kept, targets.outputs[0].values)
    blank = functools.reduce(np.logical_and, (column.gaps for column in typed.kept))
    if blank.any() and len(telling) < len(typed.kept):
        found, typed = found.without(blank), typed.take(np.flatnonzero(~blank))
        targets = _targets(whole, found, k, classify=classify)
    return _Training(typed, targets, found.samples, telling)


def _places(typed: TypedTable, settings: dict[str, Any]) -> Sequence[Column]:
    """Where the user says how to measure, degrees are plain numbers unless a weight names them."""
    if all(settings[name] is None for name in ("scaling", "metric", "p", "column_weights")):
        return PlaceColumn.among(typed.kept)
    weights = settings["column_weights"]
    return PlaceColumn.among(typed.kept, weights if isinstance(weights, Mapping) else ())


def _tuned(
    training: _Training, settings: dict[str, Any], report: Callable[[str], None]
) -> TunedModel:
    report("Putting the rows in order")
    typed, targets, samples, telling = training
    values = targets.outputs[0].values
    plain = records_of(typed, values, samples.weights)
    records = plain._replace(roles=tuning_roles(samples.dependence.take(plain.order)))
    factors = class_factors(targets.outputs[0], samples, settings.get("class_weight"))
    # A score of decisions must see the class weights, and one of probabilities must not.
    if factors is not None and settings["scoring"] not in (None, "brier"):
        records = records._replace(weights=plain.weights * factors[values[plain.order]])
    fixed = _fixed(typed, records.columns, settings)
    features, pool, vote, curve, adjustment = choose(
        typed, telling, records, fixed, settings, report
    )
    if records.roles is not None:
        method = f"holding out {held_out_words(samples.dependence)}"
        curve = dataclasses.replace(curve, method=method)
    told = leaks(records.take(records.sample(ROWS)))
    told = {name: told[name] for name in typed.header if name in told}
    pool = pool.relabelled(values[plain.order], plain.weights)
    model = TunedModel(features, pool, targets, samples, vote, settings, curve, told, fit_without)
    if adjustment and records.classes:
        adjustment = adjustment.renumbered(records.targets, values[records.order], records.classes)
    return with_adjustment(model, adjustment)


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


def _fixed(table: TypedTable, columns: Sequence[Column], settings: dict[str, Any]) -> Choices:
    metric, given, k = settings["metric"], settings["column_weights"], settings["n_neighbors"]
    distance = weights = None
    if metric == "cosine":
        distance = "cosine", 2.0
    elif metric or settings["p"]:
        p = float(settings["p"] or POWERS.get(metric, 2))
        distance = next((name for name in POWERS if POWERS[name] == p), "minkowski"), p
    if isinstance(given, Mapping):
        known = [*table.header, *(c.name for c in columns if c.is_derived)]
        header = Table(known, [], table.named)
        by_name = {known[header.locate(key)]: weight for key, weight in given.items()}
        if wrong := [name for name, weight in by_name.items() if not 0 <= weight < math.inf]:
            raise ValueError(f"column_weights gives {wrong[0]!r} a weight that is not from 0 up")
        if not (
            weights := np.array(
                [by_name.get(c.name, by_name.get(c.sources[0], 1)) for c in columns], np.float64
            )
        ).any():
            raise ValueError("column_weights gives every column a weight of zero")
    elif given == "equal" or (given is None and settings["scaling"] == "none"):
        weights = np.ones(len(columns))
    return Choices(settings["scaling"], distance, weights, settings["weights"], k and int(k))


def refitted(
    model: TunedModel, settings: dict[str, Any], rows: np.ndarray, without: Collection[str] = ()
) -> TunedModel:
    """Read the columns as the model did, and make every open choice anew on some of its rows."""
    features, samples, output = model.features, model.samples.take(rows), model.output
    inputs, left_out = features.inputs(rows, rows), {*features.table.left_out, *without}
    used = [name for name in inputs.names if name not in left_out]
    fixed = settings | {"categorical": None, "missing": None, "progress": False}
    fixed |= {
        "drop": [name for name in inputs.names if name in left_out],
        "keep": [*used, "target"],
    }
    if isinstance(settings["column_weights"], Mapping):
        fixed["column_weights"] = {
            column.name: weight
            for column, weight in zip(features.table.kept, features.importances, strict=True)
            if not column.is_extra and left_out.isdisjoint(column.sources)
        }
    if model.threshold:  # The rarer class of a fold may be the other one.
        given = settings.get("threshold")
        asked = next(iter(given.values())) if isinstance(given, Mapping) else given
        fixed["threshold"] = dict.fromkeys(model.threshold, asked) if asked else None
    y = output.as_given(output.values[rows])
    dependence, classify = samples.dependence, output.classes is not None
    groups = False if dependence.groups is None else dependence.group_codes()
    fold = fit_table(
        inputs, y, samples.weights, fixed, classify=classify, groups=groups, time=dependence.times
    )
    return fold.named_after(model, rows[cast(np.ndarray, fold.samples.used)])


def fit_without(model: TunedModel, names: Collection[str]) -> TunedModel:
    """Tune on the rows that the model was tuned on, and then take in the later ones as it did.

    If the other columns leave too little to fit, the model itself must do.
    """
    settings = model.settings | {"threshold": model.threshold}
    first, later = np.split(np.arange(model.samples.size), [model.samples.size - model.later_rows])
    try:
        reduced = refitted(model, settings, first, names)
    except ValueError:
        return model
    places = np.flatnonzero(cast(np.ndarray, reduced.samples.used))
    inputs = model.features.inputs(later, later)
    filled = np.flatnonzero(~reduced.features.blank_rows(inputs))
    if len(later := later[filled]):
        y = model.output.as_given(model.output.values[later])
        reduced = reduced.grown(inputs.take(filled), y, model.samples.take(later), None)
    classes, own = model.output.classes, reduced.output.classes
    if classes is not None and own is not None and len(own) < len(classes):
        return model
    table = reduced.features.table.leaving_out(dict.fromkeys(names, LACKING))
    places = np.append(places, later)
    return dataclasses.replace(
        reduced,
        features=dataclasses.replace(reduced.features, table=table),
        samples=model.samples.take(places)._replace(places=places),
    )


def table_predictor(model: TunedModel, settings: dict[str, Any]) -> Predictor:
    def answer(rows: Table) -> tuple[Any, Any, Any]:
        answers = model.answers(rows)
        return answers.predicted, answers.confidence, answers.shares

    # Tuning keeps little more than one core busy, and each fold holds a copy of the table.
    threaded = _THREADED[0] <= model.samples.size * len(model.features.names) <= _THREADED[1]
    return Predictor(
        model,
        answer,
        lambda rows: table_predictor(refitted(model, settings, rows), settings),
        thread_count(settings["n_jobs"]) if threaded else 1,
    )
