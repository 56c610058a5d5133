"""Decide which kind each column is, and which columns cannot say what rows are alike."""

import dataclasses
from collections.abc import Collection, Sequence

from nearkin.tables.column_names import is_unnamed, names_an_id
from nearkin.tables.kinds.category import CategoryColumn
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.date import DateColumn
from nearkin.tables.kinds.number import NumberColumn
from nearkin.tables.kinds.text import TextColumn
from nearkin.tables.kinds.time import TimeColumn
from nearkin.tables.kinds.vector import VectorColumn
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.table import Table

# The first kind that claims a column's type has it, or else the first that claims its text.
KINDS = (NumberColumn, DateColumn, TimeColumn, CategoryColumn)
_MEASURED_KINDS = (VectorColumn, *KINDS)  # A target or a time is never a vector.


def read_column(
    table: Table, place: int, *, categorical: bool = False, kinds: Sequence[type[Column]] = KINDS
) -> Column:
    raw = RawColumn(table, place)
    if isinstance(raw.cells, Column):
        return dataclasses.replace(raw.cells, name=raw.name)
    readers = [kind.from_type for kind in kinds] + [kind.from_text for kind in kinds]
    column = None if categorical else next(filter(None, (read(raw) for read in readers)), None)
    return column if column and column.is_faithful(raw) else CategoryColumn.from_text(raw)


def read_columns(
    table: Table,
    rows: int,
    *,
    drop: Collection[str],
    keep: Collection[str],
    categorical: Collection[str],
) -> tuple[list[Column], dict[str, str]]:
    """Return each column that is not dropped, and the reason for each that is left out.

    `rows` is how many the table had before any were dropped.
    """
    columns, faults = [], []
    for place, name in enumerate(table.names):
        worded = name in categorical or (is_unnamed(name) and name not in keep)
        try:
            if name not in drop:
                column = read_column(table, place, categorical=worded, kinds=_MEASURED_KINDS)
                columns.append(column.tidied())
        except ValueError as fault:  # All are told at once, so that one round mends them.
            faults.append(str(fault))
    if faults:
        raise ValueError(". Also ".join(faults[:5]))
    reasons = reasons_to_leave_out(columns, rows) | dict.fromkeys(drop, "dropped on request")
    # Text is used on request, or for want of anything else. A column that was read keeps its kind.
    wanted = set(keep) if len(reasons) < len(table.names) else set(table.names)
    for place, column in enumerate(columns):
        name = column.name
        is_open = name not in categorical and not isinstance(table.cells[0], Column)
        if (
            name in wanted
            and is_open
            and (text := TextColumn.instead_of(column, reasons.get(name)))
        ):
            columns[place] = text
            del reasons[name]
    left_out = {
        name: reasons[name]
        for name in table.names
        if name in reasons and (name not in keep or name in drop or reasons[name] == "empty")
    }
    if len(left_out) == len(table.names):
        listed = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:10])
        raise ValueError(f"{table.source} has no usable column to predict from ({listed})")
    return columns, left_out


def reasons_to_leave_out(columns: list[Column], rows: int) -> dict[str, str]:
    """`rows` counts those too that were dropped, and took their numbers with them."""
    reasons = {column.name: _reason(column, rows) for column in columns}
    if all(reasons.values()):  # Then a plain count is likely to be meant, as x is for a curve.
        reasons = {
            name: None if reason == "row numbers" and not names_an_id(name) else reason
            for name, reason in reasons.items()
        }
    return {name: reason for name, reason in reasons.items() if reason}


def _reason(column: Column, rows: int) -> str | None:
    filled = column.keys[~column.gaps]
    if not len(filled):
        return "empty"
    if is_unnamed(column.name):
        return "no name"
    if filled.min() == filled.max() and len(filled) == len(column):
        return "constant"
    return column.reason_to_leave_out(rows)
