"""What only the target can tell of a table's columns, and what looks wrong in the target."""

import dataclasses
from collections.abc import Collection, Iterable

import numpy as np

from nearkin.neighbors.target_column import Labelled
from nearkin.tables.column_names import names_an_id
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.cycle import CYCLES, Cycle
from nearkin.tables.kinds.date import DateColumn
from nearkin.tables.kinds.number import NumberColumn
from nearkin.tables.kinds.text import TextColumn
from nearkin.tables.table import Table
from nearkin.tables.typed_table import TypedTable
from nearkin.tuning.regression import wide_ridge
from nearkin.tuning.relevance import BY_GAPS, drifts, sorting_test, tell_of, told_by_gaps

_TEXT_SAMPLE = 3000  # rows
_TEXT_CLASSES = 48
_LEAST_TEXTS = 20
_TELLING_GAPS = 5  # With fewer, a row with a gap would take its answer from those few.


def target_markers(found: Labelled, table: Table) -> list[float]:
    """List amounts such as -999 that stand for no target. A doubtful one is asked about."""
    markers = NumberColumn(found.name, found.y).likely_markers()
    for marker in markers:
        if marker > -9 or found.y[found.y != marker].min() < 0:
            raise ValueError(
                f"{marker:g} stands far apart in {found.name!r}; pass "
                f"{table.option('missing', int(marker))} if it means no value, or "
                f"{table.option('keep', found.name)} if it is real"
            )
    return markers


def screened(
    typed: TypedTable, targets: np.ndarray, keep: Collection[str], table: Table
) -> TypedTable:
    """Leave out leaks, take back text and counts that tell, and add the cycles that matter."""
    typed = _with_telling_text(typed, targets)
    leaking = [c.name for c in typed.kept if c.name not in keep and told_by_gaps(c.gaps, targets)]
    reasons: dict[str, str | None] = {}
    if len(leaking) < len(typed.kept):
        reasons |= dict.fromkeys(leaking, BY_GAPS)
    for column in typed.columns:
        counts_up = typed.left_out.get(column.name) == "row numbers" and not names_an_id(
            column.name
        )
        if counts_up and drifts(column, targets) and not sorting_test(targets)(column):
            if typed.named:
                raise ValueError(
                    f"column {column.name!r} counts up as row numbers do, but the target follows "
                    f"it; pass {table.option('keep', column.name)} if it is real, or "
                    f"{table.option('drop', column.name)}"
                )
            reasons[column.name] = None
    typed = typed.leaving_out(reasons) if reasons else typed
    dates = [column for column in typed.kept if isinstance(column, DateColumn)]
    cycles = [kind.of(each) for each in dates for kind in CYCLES if _recurs(kind, each, targets)]
    return typed.with_derived(cycles)


def _with_telling_text(typed: TypedTable, targets: np.ndarray) -> TypedTable:
    texts = (TextColumn.instead_of(c, typed.left_out.get(c.name)) for c in typed.columns)
    telling = {text.name: text for text in texts if text and _words_tell(text, targets)}
    if not telling:
        return typed
    columns = [telling.get(column.name, column) for column in typed.columns]
    return dataclasses.replace(typed, columns=columns).leaving_out(dict.fromkeys(telling))


def _words_tell(text: TextColumn, targets: np.ndarray) -> bool:
    """Say whether the words predict the targets of other texts, by more than chance does."""
    rows = np.lexsort((targets, text.keys))
    rows = rows[~text.gaps[rows]][:_TEXT_SAMPLE]
    outcomes = targets[rows, None]
    if targets.dtype.kind != "f":
        commonest = np.argsort(-np.bincount(targets), kind="stable")[:_TEXT_CLASSES]
        outcomes = (outcomes == commonest) * 1.0
    if len(rows) < _LEAST_TEXTS or not np.ptp(outcomes, axis=0).any():
        return False
    sample, outcomes = text.take(rows), outcomes - outcomes.mean(axis=0)
    matrix = sample.fit_basis(0).matrix(sample.values)
    guesses = wide_ridge(
        matrix, outcomes / outcomes.std(), np.ones(len(rows)), sample.keys
    ).held_out
    # Equal texts are held out together, and count as one piece of evidence.
    agreements = np.einsum("ro,ro->r", guesses - guesses.mean(axis=0), outcomes)
    agreements = np.bincount(np.unique(sample.keys, return_inverse=True)[1], agreements)
    return bool(agreements.sum() > 3 * np.linalg.norm(agreements))


def _recurs(kind: type[Cycle], dates: Column, targets: np.ndarray) -> bool:
    filled = np.flatnonzero(~dates.gaps)
    cycle, turns = kind.of(dates.take(filled)), (dates.values[filled] - kind.start) / kind.days
    if np.ptp(turns) < kind.least_turns:
        return False
    steps, targets = cycle.step_of(cycle.values), targets[filled]
    if tell_of(steps, targets):
        return True
    if targets.dtype.kind != "f":
        return False
    # A trend can hide a cycle, which shows once each turn's own mean is taken out.
    turn_of = np.unique(np.floor(turns), return_inverse=True)[1]
    return tell_of(steps, targets - (np.bincount(turn_of, targets) / np.bincount(turn_of))[turn_of])


def telling_gaps(columns: Iterable[Column], targets: np.ndarray) -> set[str]:
    """Name the columns in which being empty says something, as "no garage" does."""
    return {c.name for c in columns if not c.is_derived and _gaps_tell(c, targets)}


def _gaps_tell(column: Column, targets: np.ndarray) -> bool:
    if not (gaps := column.gaps).any():
        return False
    only_ticks = np.ptp(column.keys[~gaps]) == 0
    return bool(only_ticks or (gaps.sum() >= _TELLING_GAPS and tell_of(gaps.astype(int), targets)))
