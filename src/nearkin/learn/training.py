"""A table made ready to learn from, and new rows read in the same way."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from nearkin.learn.columns.block import APART, Block
from nearkin.learn.columns.column import Column
from nearkin.learn.columns.meaning import check_no_vectors, read_column, read_like
from nearkin.learn.columns.screening import is_unnamed, reasons_to_leave_out
from nearkin.learn.columns.table import Table, cells_of
from nearkin.learn.columns.targets import gaps_in, targets_of


@dataclasses.dataclass(frozen=True)
class Training:
    """The rows that have a target, in the order in which they came."""

    header: list[str]  # of every column but the target
    named: bool
    missing: tuple[str, ...]  # markers for gaps, which hold for new rows too
    columns: list[Column]  # those left out too, since they help to tell the rows apart
    left_out: dict[str, str]
    labels: np.ndarray | None
    label_name: str
    target_name: str
    target_place: int | None  # in the table, if it was one of its columns
    targets: np.ndarray  # amounts, or places in `classes`
    classes: np.ndarray | None
    sample_weights: np.ndarray | None
    rows_without_target: int
    used: np.ndarray  # for each row that was given, whether it is among these

    @property
    def kept(self) -> list[Column]:
        return [column for column in self.columns if column.name not in self.left_out]

    def as_table(self) -> Table:
        names = [column.name for column in self.columns]
        return Table(names, list(self.columns), labels=self.labels)

    def aligned(self, table: Table) -> Table:
        """The table, under this one's names if either has none. It may hold the target too."""
        table = table.with_markers(self.missing)
        if self.named and table.named:
            return table
        names, width = list(self.header), len(table.names)
        if self.target_place is not None and width == len(names) + 1:
            names.insert(self.target_place, self.target_name)
        if (
            width != len(names)
            and all(table.matches(column.name) for column in self.kept)
            and table.named
        ):
            return table
        table = table.renamed(names)
        if self.named:
            table.remark(
                f"{table.source} has no header, so its columns are taken for {names[:12]}."
            )
        return table

    def test_rows(self, table: Table, y: Any) -> tuple[Table, np.ndarray, np.ndarray]:
        """The rows that have a target, their targets, and their places. `y=None` is the table's."""
        table, classes = self.aligned(table), self.classes
        named = self.target_name if y is None else y
        given = targets_of(table, named, classes=classes is not None)[0]
        if not len(rows := np.flatnonzero(~gaps_in(given))):
            raise ValueError(f"{table.source} has no row with a {self.target_name!r}")
        given = given[rows]
        if table.file and classes is not None:  # which may spell a class differently
            known = Column("", "category", rows, [str(label) for label in classes])
            codes = read_like(Table([""], [cells_of(given)]), 0, known)
            given = np.where(codes >= 0, classes.astype(object)[codes.clip(0)], given)
        return table.take(rows), given, rows


class ColumnReader:
    """Reads new rows' values for some known columns, which are found by name."""

    def __init__(self, columns: list[Column]) -> None:
        self._columns = columns
        self._plain = np.array([c.kind == "number" and c.unit != "%" for c in columns])
        self._latest: tuple[list[str], np.ndarray] = ([], np.empty(0, int))

    def _places_in(self, table: Table) -> np.ndarray:
        names, places = self._latest
        if names == table.names:
            return places
        places = np.array([table.find(column.name) for column in self._columns])
        if len(np.unique(places)) < len(places):  # Of two names that differ in case, one is absent.
            names = [column.name for column in self._columns]
            raise ValueError(f"{table.source} has no column {min(set(names) - set(table.names))!r}")
        self._latest = table.names, places
        return places

    def read(self, table: Table) -> Sequence[np.ndarray]:
        cells, places = table.cells, self._places_in(table)
        if isinstance(cells, Block) and not table.spelling.missing:
            slots = cells.slots[places]
            ready = self._plain & (slots != APART)
            numbers = cells.numbers[slots[ready]].astype(np.float64, copy=False)
            if not np.isinf(numbers).any():
                rest = np.flatnonzero(~ready).tolist()
                others = {j: read_like(table, int(places[j]), self._columns[j]) for j in rest}
                return Block(numbers, ready, others)
        pairs = zip(places.tolist(), self._columns, strict=True)
        return [read_like(table, place, column) for place, column in pairs]


def read_matching(table: Table, columns: list[Column]) -> Sequence[np.ndarray]:
    return ColumnReader(columns).read(table)


def read_columns(
    table: Table,
    rows: int,
    *,
    drop: Collection[str],
    keep: Collection[str],
    categorical: Collection[str],
) -> tuple[list[Column], dict[str, str]]:
    """Each column that is not dropped, and the reason for each that is left out.

    `rows` is how many the table had before any were dropped.
    """
    columns, faults = [], []
    for place, name in enumerate(table.names):
        worded = name in categorical or (is_unnamed(name) and name not in keep)
        try:
            if name not in drop:
                columns.append(read_column(table, place, categorical=worded).tidied())
                if name not in categorical:
                    check_no_vectors(table, place, columns[-1])
        except ValueError as fault:  # so that one round of mending is enough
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
