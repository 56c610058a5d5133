"""What a model does, and what an automatic one chose, in a few sentences."""

import numpy as np

from nearkin.explain.method import method_of
from nearkin.tables.table import OptionHint, counted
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
        f"Tuning score: a {curve.error_name} of {curve.error_at(k):.4g} by "
        f"{curve.method}. It made the choices, so it is no estimate of accuracy."
    )
    return lines + curve.notes * (curve.best_k == k) + cautions_of(model, option)


def _leaks_of(model: TunedModel) -> list[str]:
    return [f"Probable leak in {name!r}: {how}." for name, how in model.leaks.items()]


def cautions_of(model: TunedModel, option: OptionHint) -> list[str]:
    table, lines = model.features.table, []
    if table.left_out:
        listed = [f"{name!r} ({reason})" for name, reason in table.left_out.items()]
        lines.append(f"Left out {_some(listed)}.")
    if count := model.samples.without_target:
        lines.append(f"Skipped {counted(count, 'row')} with no {model.targets.name!r}.")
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
