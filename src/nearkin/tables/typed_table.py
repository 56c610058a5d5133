"""A table whose columns have been read, and the matching of new tables to it."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.tables.inference import read_columns
from nearkin.tables.kinds.column import Column
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.table import Table


@dataclasses.dataclass(frozen=True)
class TypedTable:
    header: list[str]
    named: bool
    missing: tuple[str, ...]  # markers for gaps, which hold for new rows too
    columns: list[Column]  # those left out too, since they help to tell the rows apart
    left_out: dict[str, str]  # with the reasons
    set_aside: tuple[int, str] | None = None  # the place and name of a column that was taken out

    @classmethod
    def infer(cls, table: Table, rows: int, **choices: Collection[str]) -> "TypedTable":
        """Read a table's columns, with the arguments of `read_columns`."""
        columns, left_out = read_columns(table, rows, **choices)
        return cls(table.names, table.named, table.spelling.missing, columns, left_out)

    @cached_property
    def kept(self) -> list[Column]:
        return [column for column in self.columns if column.name not in self.left_out]

    def aligned(self, table: Table) -> Table:
        """Give a new table these names, if either has none. It may hold the column set aside."""
        table.add_markers(self.missing)
        if self.named and table.named:
            return table
        names, width = list(self.header), len(table.names)
        if self.set_aside and width == len(names) + 1:
            names.insert(*self.set_aside)
        if table.named and width != len(names) and all(table.matches(c.source) for c in self.kept):
            return table
        table = table.renamed(names)
        if self.named:
            table.remark(
                f"{table.source} has no header, so its columns are taken for {names[:12]}."
            )
        return table

    def extended(self, table: Table) -> "TypedTable":
        """Append the rows of an aligned table, in which a column that is left out may be absent."""
        places_in(table, self.kept)
        columns: dict[str, Column] = {}
        for column in self.columns:  # A derived column comes after its source.
            if column.source == column.name:
                columns[column.name] = self._extended(column, table)
            else:
                columns[column.name] = column.with_values(
                    column.derive(columns[column.source].values)
                )
        return dataclasses.replace(self, columns=list(columns.values()))

    def _extended(self, column: Column, table: Table) -> Column:
        try:
            return column.extended(RawColumn(table, table.find(column.name)))
        except ValueError:
            if column.name not in self.left_out:
                raise
        gaps = np.full(len(table), column.gap, column.values.dtype)
        return column.with_values(np.append(column.values, gaps))

    def take(self, rows: np.ndarray) -> "TypedTable":
        return dataclasses.replace(self, columns=[c.take(rows).tidied() for c in self.columns])

    def leaving_out(self, reasons: dict[str, str | None]) -> "TypedTable":
        """Leave out more columns, or use one again if its reason is None."""
        merged = self.left_out | reasons
        left_out = {name: reason for name in self.header if (reason := merged.get(name))}
        return dataclasses.replace(self, left_out=left_out)


def places_in(table: Table, columns: Sequence[Column]) -> np.ndarray:
    """Find each of the columns in a new table."""
    sources = [column.source for column in columns]
    places = np.array([table.find(name) for name in sources])
    if len(np.unique(places)) < len(set(sources)):  # Of two that differ in case, one is absent.
        absent = set(sources) - set(table.names)
        raise ValueError(f"{table.source} has no column {min(absent)!r}")
    return places
