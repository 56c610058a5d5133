"""Columns that cannot say which rows are alike, and numbers that look like markers for gaps."""

import re

import numpy as np

from nearkin.learn.columns.column import Column

_ID = re.compile(
    r"(?i:^(#|index|idx|row.?(num.*|no|id)?|key|nr\.?|no\.?)$)"
    r"|(?i:(^|[\W_])(id|uuid|no\.?|nr\.?|number|#)$|^id[\W_])|[a-z]I[dD]$"
)
_NAME = re.compile(r"(?i)((full|first|last|sur|given|family|customer|client|patient).?)?name")
_SAMPLE = 1000
IDENTIFYING = ("IDs", "names or free text")


def is_unnamed(name: str) -> bool:
    """As the file readers, pandas and Arrow call a column that had no name."""
    return bool(re.fullmatch(r"(?i)unnamed:? \d+|__index_level_\d+__", name))


def names_an_id(name: str) -> bool:
    return bool(_ID.search(name))


def reasons_to_leave_out(columns: list[Column], rows: int) -> dict[str, str]:
    """By name. `rows` counts those too that were dropped, and took their numbers with them."""
    reasons = {column.name: _reason(column, rows) for column in columns}
    if all(reasons.values()):  # then a plain count is likely to be meant, as x is for a curve
        reasons = {
            name: None if reason == "row numbers" and not names_an_id(name) else reason
            for name, reason in reasons.items()
        }
    return {name: reason for name, reason in reasons.items() if reason}


def _reason(column: Column, rows: int) -> str | None:
    filled = column.values[~column.gaps]
    if not len(filled):
        return "empty"
    if is_unnamed(column.name):
        return "no name"
    if filled.min() == filled.max() and len(filled) == len(column):
        return "constant"
    if column.kind == "category":
        return _text_reason(column, np.bincount(filled))
    if column.kind != "number" or (filled[:64] % 1).any() or (filled % 1).any():
        return None
    named, span = names_an_id(column.name), filled.max() - filled.min() + 1
    if not named and not len(filled) <= span <= rows:
        return None
    distinct = len(np.unique(filled))
    counting = distinct == len(column) and span <= rows
    if counting and (named or distinct > (20 if filled.min() in (0, 1) else 200)):
        return "row numbers"
    return (
        "IDs"
        if named and (distinct > max(20, len(filled) / 4) or distinct == len(filled) > 3)
        else None
    )


def _text_reason(column: Column, counts: np.ndarray) -> str | None:
    levels, filled = len(counts), counts.sum()
    words = np.mean([len(level.split()) for level in column.levels[:_SAMPLE]])
    if levels == filled == len(column) > 3 or levels > max(20, 0.7 * filled):
        return "IDs" if words < 2 else "names or free text" if words < 6 else "free text"
    if (
        words >= 4
        and levels >= 5
        and ((counts == 1).mean() >= 0.25 or levels > max(50, filled / 5))
    ):
        return "free text"
    if levels <= max(20, filled / 4):
        return None
    named = "names or free text" if _NAME.fullmatch(column.name) else None
    return "IDs" if names_an_id(column.name) else named


def likely_markers(columns: list[Column]) -> dict[float, list[str]]:
    """Round numbers that often stand far outside the rest of a column, with those columns."""
    found: dict[float, list[str]] = {}
    for column in columns:
        values = column.values[~column.gaps] if column.kind == "number" else np.empty(0)
        for end in {values.min(), values.max()} if len(values) >= 20 else ():
            if not re.fullmatch(r"-(1|9+|\d0+)|999+", f"{end:.15g}"):
                continue
            rest = values[values != end]
            if len(rest) < 10 or len(values) - len(rest) < max(2, len(values) / 200):
                continue
            gap, span = abs(rest - end).min(), np.ptp(rest)
            if span and (gap > span or (end <= -9 and rest.min() >= 0 and gap > span / 50)):
                found.setdefault(float(end), []).append(column.name)
    return found
