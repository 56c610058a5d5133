"""From a table and its settings to a tuned model."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nearkin.learn.automatic import TableModel
from nearkin.learn.columns import targets
from nearkin.learn.columns.coding import Distance
from nearkin.learn.columns.table import Table, listed
from nearkin.learn.labels import as_labels, checked_weights, class_weights, encode
from nearkin.learn.settings import Settings
from nearkin.learn.summary import counted
from nearkin.learn.training import Training, read_columns
from nearkin.learn.tuning.choices import ROWS, Choices, choose
from nearkin.learn.tuning.records import canonical, originals_of
from nearkin.learn.tuning.relevance import leaks
from nearkin.learn.tuning.sweep import check_spread
from nearkin.runtime import tensors
from nearkin.runtime.progress import progress
from nearkin.search.spaces.catalogue import POWERS

_LEAST_ROWS = 3
_LARGE = 500_000  # cells, from which a fit shows its progress


def fit_table(table: Table, y: Any, sample_weight: Any, settings: Settings) -> TableModel:
    """`y` is the targets, or the name of the column that holds them."""
    table = table.with_markers(settings.missing)
    shown = len(table) * len(table.names) >= _LARGE or bool(settings.progress)
    shown &= settings.progress is not False
    search = {"n_jobs": settings.n_jobs, "device": settings.device}
    with progress("Reading the columns", 5, shown=shown, forced=bool(settings.progress)) as report:
        training = _training(table, y, tensors.to_host(sample_weight), settings)
        return _tuned(training, settings, report, search)


def _training(whole: Table, y: Any, sample_weight: Any, settings: Settings) -> Training:
    given, name, place = targets.targets_of(whole, y, classes=settings.classifying)
    usable = ~(gaps := targets.gaps_in(given))
    if sample_weight is not None:
        sample_weight = checked_weights(sample_weight, len(given), "sample_weight")
        usable &= sample_weight > 0
    rows, k = np.flatnonzero(usable), settings.n_neighbors
    if len(rows) < (max(2, k) if k else _LEAST_ROWS):
        raise ValueError(
            f"{f'k is {k}' if k and k > 1 else 'there are too few rows'}: {whole.source} has only "
            f"{counted(len(rows), 'row' if whole.file else 'sample')} with a {name!r} that is "
            "not empty or NaN"
        )
    classes, values = encode(given[rows]) if settings.classifying else (None, given[rows])
    if classes is None:
        check_spread(values)
    if classes is not None and len(classes) == 1:
        raise ValueError(
            f"{name!r} has only one class, {classes.tolist()[0]!r}; a classifier needs two"
        )
    if classes is not None and set(map(type, classes.tolist())) in ({int}, {bool}, {float}):
        classes = np.array(as_labels(classes.tolist()))  # A gap had made objects of them.
    drop, keep, categorical = (
        {whole.names[other] for other in map(whole.locate, listed(keys)) if other != place}
        for keys in (settings.drop, settings.keep, settings.categorical)
    )
    table = whole.only([other for other in range(len(whole.names)) if other != place])
    table = table.take(rows) if len(rows) < len(given) else table
    columns, left_out = read_columns(
        table, len(given), drop=drop, keep=keep, categorical=categorical
    )
    return Training(
        header=table.names,
        named=table.named,
        missing=whole.spelling.missing,
        columns=columns,
        left_out=left_out,
        labels=table.labels,
        label_name="line" if table.file else "row",
        target_name=name,
        target_place=place,
        targets=values,
        classes=classes,
        sample_weights=None if sample_weight is None else sample_weight[rows],
        rows_without_target=int(gaps.sum()),
        used=usable,
    )


def row_weights(training: Training, class_weight: Any) -> np.ndarray:
    given, codes = training.sample_weights, training.targets
    if given is not None and not 1e-100 < given.max() < 1e100:
        raise ValueError(f"the largest sample_weight is {given.max():g}; rescale them towards 1")
    weights = np.ones(len(codes)) if given is None else given
    if class_weight is None or training.classes is None:
        return weights
    order = slice(None) if given is None else given.argsort()  # so that sums round alike
    by_class = class_weights(class_weight, training.classes, codes[order], weights[order])
    if not ((by_class > 0) & (by_class < np.inf)).all():
        raise ValueError("class_weight must be finite and above 0; drop a class's rows instead")
    return weights * by_class[codes]


def _fixed(training: Training, names: list[str], settings: Settings) -> Choices:
    distance, given, weights, k = None, settings.column_weights, None, settings.n_neighbors
    if settings.metric == "cosine":
        distance = Distance("cosine", 2.0)
    elif settings.metric or settings.p:
        p = float(settings.p or POWERS.get(settings.metric or "", 2))
        distance = Distance(next((name for name in POWERS if POWERS[name] == p), "minkowski"), p)
    if isinstance(given, Mapping):
        header = Table(training.header, [], training.named)
        by_name = {training.header[header.locate(key)]: weight for key, weight in given.items()}
        if wrong := [name for name, weight in by_name.items() if not 0 <= weight < math.inf]:
            raise ValueError(f"column_weights gives {wrong[0]!r} a weight that is not from 0 up")
        if not (weights := np.array([by_name.get(name, 1) for name in names], np.float64)).any():
            raise ValueError("column_weights gives every column a weight of zero")
    elif given == "equal" or (given is None and settings.scaling == "none"):
        weights = np.ones(len(names))
    return Choices(settings.scaling, distance, weights, settings.weights, k and int(k))


def _tuned(
    training: Training, settings: Settings, report: Callable[[str], None], search: dict[str, Any]
) -> TableModel:
    report("Putting the rows in order")
    weights = row_weights(training, settings.class_weight)
    records, order = canonical(training.kept, training.targets, weights)
    names = [column.name for column in records.columns]
    score = settings.scoring or ("brier" if settings.classifying else "squared_error")
    fixed = _fixed(training, names, settings)
    tuned, pool = choose(records, fixed, score, report, any_k=settings.any_k, **search)
    found = leaks(records.take(records.sample(ROWS)))
    found = {name: found[name] for name in training.header if name in found}
    originals = originals_of(records, order)
    model = TableModel(training, tuned, names, order, weights, originals, found, search)
    vars(model)["pool"] = pool.relabelled(training.targets[order])
    return model
