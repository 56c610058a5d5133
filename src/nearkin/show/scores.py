"""Held-out scores as tables."""

import math

from nearkin.show.text import in_columns, number, shown
from nearkin.tuning.ranking import best_threshold
from nearkin.tuning.scores import HeldOut, rare_class

_MOST_CLASSES = 10
_RANKING = ("AUC", "average precision", "Brier score")


def _spelt(name: str, value: float) -> str:
    if value != value:
        return "none"
    if "accuracy" in name or "percentage" in name:
        return f"{value:.1%}"
    return f"{value:z.3f}" if name in ("R²", *_RANKING) else number(value, grouped=True)


def _rare(evaluation: HeldOut) -> int | None:
    return None if evaluation.probabilities is None else rare_class(evaluation.actual)


def score_rows(evaluation: HeldOut) -> list[list[str]]:
    """Where a class is rare, accuracy says little, and the ranking leads."""
    columns = {"model": evaluation.scores, evaluation.baseline_name: evaluation.baselines}
    if evaluation.shuffled:
        columns[_easier_name(evaluation)] = evaluation.shuffled.scores
    rows = [
        [name, *(_spelt(name, scores.get(name, math.nan)) for scores in columns.values())]
        for name in evaluation.scores
    ]
    rows[0][1] += f" ± {_spelt(rows[0][0], evaluation.standard_error)}"
    if _rare(evaluation) is not None:
        rows.sort(key=lambda row: row[0] not in _RANKING)
    return [["", *columns], *rows]


def _easier_name(evaluation: HeldOut) -> str:
    return "shuffled" if "later rows" in evaluation.method else "known groups"


def class_rows(evaluation: HeldOut) -> list[list[str]]:
    if not 0 < len(found := evaluation.found) <= _MOST_CLASSES:
        return []
    shares = evaluation.precision, evaluation.recall
    rows = [
        [
            f"of {size:,} {shown(label, 30)}",
            f"{right:,} found",
            *(_spelt("percentage", each.get(label, math.nan)) for each in shares),
        ]
        for label, (right, size) in found.items()
    ]
    return [["", "", "precision", "recall"], *rows]


def caption(evaluation: HeldOut) -> str:
    return f"On rows that took no part in fitting or tuning ({shown(evaluation.method)}):"


def remarks(evaluation: HeldOut) -> list[str]:
    lines = []
    if evaluation.shuffled:
        lines.append(
            f'"{_easier_name(evaluation).capitalize()}" holds out rows at random. Expect it only '
            "for new rows that come from among the known ones."
        )
    code, shares = _rare(evaluation), evaluation.probabilities
    if code is None or shares is None or evaluation.classes is None:
        return lines
    members, label = evaluation.actual == code, shown(evaluation.classes[code], 30)
    lines.append(f"Only {members.mean():.1%} of the rows are {label}, so accuracy says little.")
    if len(evaluation.classes) == 2:
        best = best_threshold(members, shares[:, code], evaluation.weights)
        lines.append(
            f"A threshold of {best.share:g} on its share would have found {best.recall:.0%} of "
            f"them, with {best.precision:.0%} of the alarms right."
        )
    return lines


def as_text(evaluation: HeldOut) -> str:
    lines = [caption(evaluation), *in_columns(score_rows(evaluation), ())]
    for block in (in_columns(class_rows(evaluation), ()), remarks(evaluation)):
        lines += ["", *block] if block else []
    return "\n".join(lines)
