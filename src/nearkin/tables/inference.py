"""Decide which kind each column is, and which columns cannot say what rows are alike."""

import dataclasses
import re
from collections.abc import Collection

from nearkin.tables.column_names import is_unnamed, names_an_id
from nearkin.tables.kinds.category import CategoryColumn
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.date import DateColumn
from nearkin.tables.kinds.number import NumberColumn
from nearkin.tables.kinds.time import TimeColumn
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.table import Table

# The first kind that claims a column's type has it, or else the first that claims its text.
KINDS = (NumberColumn, DateColumn, TimeColumn, CategoryColumn)

_WRAPPERS = re.compile(r"np\.\w+|tensor|array|Decimal|dtype=[\w.]+|None|nan")
_VECTOR = re.compile(r"""(?i)[\[({][-+\d.e,\s"'\[\]()]*[\])}]|(-?\d*\.\d+(e-?\d+)?(\s+|$)){4,}""")


def read_column(table: Table, place: int, *, categorical: bool = False) -> Column:
    raw = RawColumn(table, place)
    if isinstance(raw.cells, Column):
        return dataclasses.replace(raw.cells, name=raw.name)
    readers = [kind.from_type for kind in KINDS] + [kind.from_text for kind in KINDS]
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
                columns.append(read_column(table, place, categorical=worded).tidied())
                if name not in categorical:
                    _check_no_vectors(RawColumn(table, place), columns[-1])
        except ValueError as fault:  # All are told at once, so that one round mends them.
            faults.append(str(fault))
    if faults:
        raise ValueError(". Also ".join(faults[:5]))
    reasons = reasons_to_leave_out(columns, rows) | dict.fromkeys(drop, "dropped on request")
    left_out = {
        name: reasons[name]
        for name in table.names
        if name in reasons and (name not in keep or name in drop or reasons[name] == "empty")
    }
    if len(left_out) == len(table.names):
        listed = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:10])
        raise ValueError(f"{table.source} has no usable column to predict from ({listed})")
    return columns, left_out


def _check_no_vectors(raw: RawColumn, column: Column) -> None:
    """Refuse vectors, which as text would be left out, or be labels that no new row shares."""
    levels = [_WRAPPERS.sub("", level) for level in column.levels[:20]]
    if not (levels and all(map(_VECTOR.fullmatch, levels))):
        return
    width = max(len(re.findall(r"(?i)\d[-+\d.e]*", level)) for level in levels)
    listed = hasattr(raw.type, "value_field")
    # Text such as [0, 10] is a range, unless there are many.
    if width > 2 or (width == 2 and (listed or len(column.levels) > 20)):
        how = "a column for each value" if raw.table.file else "np.stack or torch.stack"
        raise ValueError(
            f"a column holds vectors of {width} values; stack them into a table, with {how}, or "
            f"pass {raw.table.option('drop', column.name)}"
        )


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
    filled = column.values[~column.gaps]
    if not len(filled):
        return "empty"
    if is_unnamed(column.name):
        return "no name"
    if filled.min() == filled.max() and len(filled) == len(column):
        return "constant"
    return column.reason_to_leave_out(rows)
