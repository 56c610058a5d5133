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
        unused = {*self.left_out, *(part.name for column in self.columns for part in column.parts)}
        return [column for column in self.columns if column.name not in unused]

    @cached_property
    def needed(self) -> list[str]:
        """The names of the columns that new rows must have."""
        return sources_of(self.kept)

    def aligned(self, table: Table) -> Table:
        """Give a new table these names, if either has none. It may hold the column set aside."""
        table.add_markers(self.missing)
        if self.named and table.named:
            return table
        names, width = list(self.header), len(table.names)
        if self.set_aside and width == len(names) + 1:
            names.insert(*self.set_aside)
        if table.named and width != len(names) and all(map(table.matches, self.needed)):
            return table
        table = table.renamed(names)
        if self.named:
            table.remark(
                f"{table.source} has no header, so its columns are taken for {names[:12]}."
            )
        return table

    def extended(self, table: Table) -> "TypedTable":
        """Append the rows of an aligned table, in which a column that is left out may be absent."""
        places_in(table, self.needed)
        columns: dict[str, Column] = {}
        for column in self.columns:  # A derived column comes after its sources.
            if column.is_derived:
                values = column.derive(*(columns[name].values for name in column.sources))
                columns[column.name] = column.with_values(values)
            else:
                columns[column.name] = self._extended(column, table)
        return dataclasses.replace(self, columns=list(columns.values()))

    def _extended(self, column: Column, table: Table) -> Column:
        try:
            return column.extended(RawColumn(table, table.find(column.name)))
        except ValueError:
            if column.name not in self.left_out:
                raise
        gaps = np.full((len(table), *column.values.shape[1:]), column.gap, column.values.dtype)
        return column.with_values(np.concatenate([column.values, gaps]))

    def take(self, rows: np.ndarray) -> "TypedTable":
        return dataclasses.replace(self, columns=[c.take(rows).tidied() for c in self.columns])

    def with_derived(self, columns: Sequence[Column]) -> "TypedTable":
        """Add the columns whose names are free."""
        free = [column for column in columns if column.name not in self.header]
        return dataclasses.replace(self, columns=self.columns + free) if free else self

    def leaving_out(self, reasons: dict[str, str | None]) -> "TypedTable":
        """Leave out more columns, or use one again if its reason is None."""
        merged = self.left_out | reasons
        left_out = {name: reason for name in self.header if (reason := merged.get(name))}
        return dataclasses.replace(self, left_out=left_out)


def sources_of(columns: Sequence[Column]) -> list[str]:
    return list(dict.fromkeys(name for column in columns for name in column.sources))


def places_in(table: Table, names: list[str]) -> dict[str, int]:
    """Find each of the columns in a new table."""
    places = {name: table.find(name) for name in names}
    if len(set(places.values())) < len(names):  # Of two that differ in case, one is absent.
        raise ValueError(f"{table.source} has no column {min(set(names) - set(table.names))!r}")
    return places
