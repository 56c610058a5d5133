"""Held-out scores and curves as tables."""

from nearkin.show.text import in_columns, number, shown
from nearkin.tuning.scores import HeldOut

_MOST_CLASSES = 10


def score_rows(evaluation: HeldOut) -> list[list[str]]:
    def spelt(name: str, value: float) -> str:
        if "accuracy" in name:
            return f"{value:.1%}"
        return f"{value:.3f}" if name == "R²" else number(value)

    rows = [
        [name, spelt(name, value), spelt(name, evaluation.baselines[name])]
        for name, value in evaluation.scores.items()
    ]
    rows[0][1] += f" ± {spelt(rows[0][0], evaluation.standard_error)}"
    if len(found := evaluation.found) <= _MOST_CLASSES:
        rows += [
            [f"of {size:,} {shown(label, 30)}", f"{right:,} found", ""]
            for label, (right, size) in found.items()
        ]
    return [["", "model", evaluation.baseline_name], *rows]


def caption(evaluation: HeldOut) -> str:
    return f"On rows that took no part in fitting or tuning ({evaluation.method}):"


def as_text(evaluation: HeldOut) -> str:
    return "\n".join([caption(evaluation), *in_columns(score_rows(evaluation), ())])
