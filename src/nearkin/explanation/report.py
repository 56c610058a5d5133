"""All that the one-page report tells of a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.explanation.evidence import Evidence, evidence_for
from nearkin.explanation.summary import cautions_of
from nearkin.neighbors.model import Model
from nearkin.tables.table import OptionHint
from nearkin.tuning.curve import ErrorCurve
from nearkin.tuning.evaluation import Predictor, cross_validate
from nearkin.tuning.folds import Design, training_folds
from nearkin.tuning.scores import HeldOut, worst_places
from nearkin.tuning.tuned_model import TunedModel

_MISTAKES = 5
_MOST_EXPLAINED = 20
_MOST_ALIKE = 30  # columns
_MOST_KEPT = 5  # folds whose models are kept, to explain their mistakes


class ColumnFate(NamedTuple):
    name: str
    kind: str
    weight: float | None  # None if it is left out
    remark: str


class Report(NamedTuple):
    model: Model
    evaluation: HeldOut | str  # or why there is none
    mistakes: list[tuple[int, Evidence]]  # each with its training row
    explained: list[Evidence]
    new_rows: int
    fates: list[ColumnFate] | None  # None if there are too many to list, all of them alike
    curve: ErrorCurve | None = None
    cautions: Sequence[str] = ()


def report_on(
    predictor: Predictor, new: Any, cv: Any, groups: Any = None, time: Any = None
) -> Report:
    """`new` is inputs to explain, or None."""
    model = predictor.model
    rows, count = ([], 0) if new is None else model.features.split(new, _MOST_EXPLAINED)
    explained = [evidence_for(model.for_output(0), row) for row in rows]
    names, fates = model.features.names, None
    if len(names) <= _MOST_ALIKE:
        fates = [ColumnFate(name, "number", 1.0, "") for name in names]
    try:
        evaluation, mistakes = _evaluated(predictor, training_folds(model, cv, groups, time))
    except ValueError as error:
        if any(given is not None for given in (cv, groups, time)):
            raise
        return Report(model, str(error), [], explained, count, fates)
    return Report(model, evaluation, mistakes, explained, count, fates)


def _evaluated(predictor: Predictor, design: Design) -> tuple[HeldOut, list[tuple[int, Evidence]]]:
    """Score the model, and have each of the worst mistakes explained by the fold that made it."""
    whole, folds = predictor.model, design.folds
    kept: dict[int, Predictor] = {}
    trains = {id(train) for train, _ in folds} if len(folds) <= _MOST_KEPT else set()

    def refit(train: np.ndarray) -> Predictor:
        fold = kept.get(id(train)) or predictor.refit(train)
        return kept.setdefault(id(train), fold) if id(train) in trains else fold

    held_out = cross_validate(predictor._replace(refit=refit), design)
    mistakes = []
    fold_of = np.arange(len(folds)).repeat([len(test) for _, test in folds])
    for place in worst_places(held_out, _MISTAKES):
        row, train = held_out.rows[place : place + 1], folds[fold_of[place]][0]
        fold = refit(train).model.for_output(0)
        used = slice(None) if fold.samples.used is None else fold.samples.used
        named = fold.named_after(whole, train[used])
        mistakes.append((int(row[0]), evidence_for(named, whole.features.inputs(row, train))))
    return held_out, mistakes


def with_choices(report: Report, model: TunedModel, option: OptionHint) -> Report:
    """Add what a tuned model chose, and what became of each column."""
    features, fates = model.features, []
    for column, weight in zip(features.table.kept, features.importances.tolist(), strict=True):
        levels, gaps = len(column.levels), int(column.gaps.sum())
        remarks = [
            f"{levels:,} levels" * bool(levels),
            f"{gaps:,} empty" * bool(gaps),
            "told nothing" * (not weight),
            f"probable leak: {model.leaks.get(column.name)}" * (column.name in model.leaks),
        ]
        fates.append(ColumnFate(column.name, column.kind, weight, "; ".join(filter(None, remarks))))
    fates.sort(key=lambda fate: -(fate.weight or 0))
    fates += [ColumnFate(n, "left out", None, why) for n, why in features.table.left_out.items()]
    return report._replace(curve=model.curve, cautions=cautions_of(model, option), fates=fates)
