"""What a model does, and what an automatic one chose, in a few sentences."""

import numpy as np

from nearkin.explanation.method import decision_of, method_of
from nearkin.tables.table import OptionHint, counted
from nearkin.tuning.curve import error_words
from nearkin.tuning.scores import rare_class
from nearkin.tuning.tuned_model import TunedModel

_LISTED = 8


def _some(parts: list[str]) -> str:
    more = len(parts) - _LISTED
    return ", ".join(parts[:_LISTED]) + f" and {more:,} more" * (more > 0)


def summary_of(model: TunedModel, option: OptionHint, *, brief: bool = False) -> list[str]:
    (targets, classes), encoder = model.output, model.features.encoder
    target, columns = repr(model.targets.name), counted(len(encoder.columns), "column")
    lines = [
        f"Predicting the amount {target} from {columns}."
        if classes is None
        else f"Classifying {target} into {len(classes):,} classes from {columns}.",
        method_of(model),
        *decision_of(model),
    ]
    if brief:
        return lines + _leaks_of(model)
    if classes is not None:
        sizes = np.bincount(targets, minlength=len(classes))
        pairs = sorted(zip(classes.tolist(), sizes, strict=True), key=lambda pair: -pair[1])
        lines.append(f"Rows by class: {_some([f'{label!r} {size:,}' for label, size in pairs])}.")
    if np.ptp(encoder.weights):
        ranked = sorted(zip(encoder.columns, encoder.weights, strict=True), key=lambda p: -p[1])
        lines.append(f"Column weights: {_some([f'{c.name!r} {w:.2g}' for c, w in ranked])}.")
    curve, k = model.curve, model.vote.k
    lines.append(
        f"Tuning score: {error_words(curve, k)} by "
        f"{curve.method}. It made the choices, so it is no estimate of accuracy."
    )
    return lines + curve.notes * (curve.best_k == k) + cautions_of(model, option)


def _leaks_of(model: TunedModel) -> list[str]:
    return [f"Probable leak in {name!r}: {how}." for name, how in model.leaks.items()]


def _structure_of(model: TunedModel, option: OptionHint) -> list[str]:
    dependence, lines = model.samples.dependence, []
    if name := dependence.group_name:
        lines.append(
            f"Rows repeat values of {name!r}, so the model is tuned and scored for new ones; "
            f"{option('keep', name)} lets it know them."
            if name in model.features.table.left_out
            else f"The model is tuned and scored for new values of {name!r}."
        )
    if dependence.times is None and (column := model.trend):
        lines.append(
            f"{model.targets.name!r} drifts with {column.name!r}; to tune the model and its "
            f"intervals for later rows, pass {option('time', column.name)}."
        )
    return lines


def _rarity_of(model: TunedModel, option: OptionHint) -> list[str]:
    targets, classes = model.output
    if classes is None or len(classes) > 2 or model.vote.class_factors is not None:
        return []
    if (code := rare_class(targets)) is None:
        return []
    return [
        f"{classes.tolist()[code]!r} is rare, so it seldom wins a vote; to find more of it, pass "
        f"{option('threshold', 'f1')}."
    ]


def cautions_of(model: TunedModel, option: OptionHint) -> list[str]:
    table, lines = model.features.table, []
    if table.left_out:
        listed = [f"{name!r} ({reason})" for name, reason in table.left_out.items()]
        lines.append(f"Left out {_some(listed)}.")
    if count := model.samples.without_target:
        lines.append(f"Skipped {counted(count, 'row')} with no {model.targets.name!r}.")
    if model.target_markers:
        listed = [f"{marker:g}" for marker in model.target_markers]
        lines.append(f"Took {_some(listed)} in {model.targets.name!r} for no value.")
    if count := model.samples.without_values:
        lines.append(f"Skipped {counted(count, 'row')} with nothing in the columns that are used.")
    lines += _structure_of(model, option) + _rarity_of(model, option)
    if count := int((model.originals != np.arange(model.samples.size)).sum()):
        lines.append(f"Found {counted(count, 'repeated row')}; repeats are held out together.")
    markers: dict[float, list[str]] = {}
    for column in table.kept:
        for marker in column.likely_markers():
            markers.setdefault(marker, []).append(repr(column.name))
    return (
        lines
        + _leaks_of(model)
        + [
            f"{marker:g} stands apart in {_some(names)}; if it means no value, pass "
            f"{option('missing', int(marker))}."
            for marker, names in markers.items()
        ]
    )
