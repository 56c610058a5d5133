"""From a table of text with a target column to predictions for another."""

from typing import NamedTuple

import numpy as np

from nearkin.estimators.classifiers import KNeighborsClassifier
from nearkin.estimators.regressors import KNeighborsRegressor
from nearkin.learn.columns import GAPS, Column, Indicators, Standardised, TextTable, coding_for

_MOST_NUMBERED_CLASSES = 20
_USUAL_K = 5


class Predictions(NamedTuple):
    rows: list[list[str]]  # a header, then the new rows with their prediction and confidence
    notes: list[str]  # what was done


def predict_table(train: TextTable, new: TextTable, target: str, k: int | None) -> Predictions:
    known = train.only(_with_target(train.column(target)))
    if not known.rows:
        raise ValueError(f"{train.name} has no row with a {target!r}")
    k = min(_USUAL_K, len(known.rows)) if k is None else k
    if k > len(known.rows):
        raise ValueError(
            f"k is {k}, but {train.name} has only {len(known.rows)} rows with a {target!r}"
        )
    codings, notes = _codings(known, target)
    if len(known.rows) < len(train.rows):
        notes.append(f"Skipped {len(train.rows) - len(known.rows)} rows with no {target!r}.")
    X, queries = (
        np.hstack(
            [coding.apply(table.column(name)) for name, coding in codings.items()], dtype=float
        )
        for table in (known, new)
    )
    y = _targets(known.column(target))
    order = np.lexsort((y, *X.T))  # so that not even rounding depends on the order of the rows
    classifying = y.dtype.kind == "U"
    model = (KNeighborsClassifier if classifying else KNeighborsRegressor)(k, ties="share").fit(
        X[order], y[order]
    )
    task = (
        f"Classified into {len(model.classes_)} classes by the vote"
        if classifying
        else "Predicted the mean"
    )
    notes.insert(
        0,
        f"{task} of the {k} nearest of {len(X):,} rows, on {len(codings)} columns, with numbers "
        "standardised.",
    )
    if not new.rows:
        answers = []
    elif classifying:
        shares = model.predict_proba(queries).max(axis=1)
        answers = [
            [label, f"{share:.4g}"]
            for label, share in zip(model.predict(queries).tolist(), shares, strict=True)
        ]
    else:
        answers = [[f"{value:.15g}", ""] for value in model.predict(queries)]
    rows = [[*row, *answer] for row, answer in zip(new.rows, answers, strict=True)]
    return Predictions([[*new.header, "prediction", "confidence"], *rows], notes)


def _with_target(column: Column) -> list[int]:
    """The rows whose target is there. Among codes, NA is Namibia; among words, "none" is one."""
    gaps = GAPS if column.is_numeric else GAPS - {"none", "-"}
    if not column.is_numeric and all(len(cell) <= 2 for cell in column.cells):
        gaps -= {"na"}
    return [row for row, cell in enumerate(column.cells) if cell.lower() not in gaps]


def _targets(column: Column) -> np.ndarray:
    """Text for classes, which a few whole numbers are too, and floats for amounts."""
    if not column.is_numeric:
        return np.array(column.cells)
    values = column.numbers()
    distinct, codes = np.unique(values, return_inverse=True)
    if (distinct % 1).any() or len(distinct) > min(
        _MOST_NUMBERED_CLASSES, max(2, len(values) // 2)
    ):
        return values
    spellings = dict(sorted(set(zip(codes.tolist(), column.cells, strict=True)), reverse=True))
    return np.array([spellings[code] for code in codes.tolist()])


def _codings(
    table: TextTable, target: str
) -> tuple[dict[str, Standardised | Indicators], list[str]]:
    names = sorted({name.strip() for name in table.header} - {""})
    goal = table.column(target).name
    found = {name: coding_for(table.column(name)) for name in names if name != goal}
    notes = [
        f"Left out {name!r}: {reason}." for name, reason in found.items() if isinstance(reason, str)
    ]
    notes += ["Left out the columns with no name."] * any(not name.strip() for name in table.header)
    codings = {name: coding for name, coding in found.items() if not isinstance(coding, str)}
    if not codings:
        raise ValueError(
            " ".join([f"{table.name} has no column to predict {target!r} from.", *notes])
        )
    return codings, notes
