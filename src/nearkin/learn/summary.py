"""What an automatic model chose, in a few sentences."""

import numpy as np

from nearkin.learn.automatic import TableModel
from nearkin.learn.columns.screening import likely_markers
from nearkin.learn.study import Study

_LISTED = 8


def _some(parts: list[str]) -> str:
    more = len(parts) - _LISTED
    return ", ".join(parts[:_LISTED]) + f" and {more:,} more" * (more > 0)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def summary_of(model: TableModel, study: Study, *, brief: bool = False) -> list[str]:
    training, curve = model.training, model.tuned.curve
    target, columns = repr(training.target_name), counted(len(study.names), "column")
    lines = [
        f"Predicting the amount {target} from {columns}."
        if training.classes is None
        else f"Classifying {target} into {len(training.classes):,} classes from {columns}.",
        study.method,
    ]
    if brief:
        return lines + _leaks_of(model)
    if training.classes is not None:
        sizes = np.bincount(training.targets, minlength=len(training.classes))
        pairs = sorted(
            zip(training.classes.tolist(), sizes, strict=True), key=lambda pair: -pair[1]
        )
        lines.append(f"Rows by class: {_some([f'{label!r} {size:,}' for label, size in pairs])}.")
    weights = model.tuned.layout.weights
    if np.ptp(weights):
        ranked = sorted(zip(model.names, weights, strict=True), key=lambda pair: -pair[1])
        lines.append(f"Column weights: {_some([f'{name!r} {w:.2g}' for name, w in ranked])}.")
    lines.append(
        f"Tuning score: a {curve.error_name} of {curve.error_at(model.tuned.k):.4g} by "
        f"{curve.method}. It made the choices, so it is no estimate of accuracy."
    )
    return lines + curve.notes * (curve.best_k == model.tuned.k) + cautions_of(model)


def _leaks_of(model: TableModel) -> list[str]:
    return [f"Probable leak in {name!r}: {how}." for name, how in model.leaks.items()]


def cautions_of(model: TableModel) -> list[str]:
    training, lines = model.training, []
    if training.left_out:
        listed = [f"{name!r} ({reason})" for name, reason in training.left_out.items()]
        lines.append(f"Left out {_some(listed)}.")
    if count := training.rows_without_target:
        lines.append(f"Skipped {counted(count, 'row')} with no {training.target_name!r}.")
    if count := int((model.originals != np.arange(len(model.originals))).sum()):
        lines.append(f"Found {counted(count, 'repeated row')}; repeats are held out together.")
    lines += _leaks_of(model)
    for marker, names in likely_markers(training.kept).items():
        option = (
            f"--missing {marker:g}" if training.label_name == "line" else f"missing=[{marker:g}]"
        )
        lines.append(
            f"{marker:g} stands apart in {_some([repr(name) for name in names])}; if it means "
            f"no value, pass {option}."
        )
    return lines
