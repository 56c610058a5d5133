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
from nearkin.tables.table import Table
from nearkin.tables.typed_table import TypedTable
from nearkin.tuning.relevance import BY_GAPS, drifts, sorting_test, tell_of, told_by_gaps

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
    """Leave out leaks, take back real columns that count up, and add the cycles that matter."""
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
    cycles = [cycle for cycle in cycles if cycle.name not in typed.header]
    return dataclasses.replace(typed, columns=typed.columns + cycles) if cycles else typed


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
    return {c.name for c in columns if c.source == c.name and _gaps_tell(c, targets)}


def _gaps_tell(column: Column, targets: np.ndarray) -> bool:
    if not (gaps := column.gaps).any():
        return False
    only_ticks = np.ptp(column.values[~gaps]) == 0
    return bool(only_ticks or (gaps.sum() >= _TELLING_GAPS and tell_of(gaps.astype(int), targets)))
