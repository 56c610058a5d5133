"""The one row that a command is asked about: picked from a table, or typed out."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.cli.options import as_flag
from nearkin.files.read.formats import ReadOptions
from nearkin.tables.kinds.category import CategoryColumn
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.table import Table
from nearkin.tables.typed_table import TypedTable


class RowSelection(NamedTuple):
    words: list[str]  # each name=value
    row: int | None  # from 1
    line: int | None

    def _values(self, table: Table) -> dict[str, str]:
        values = {}
        for word in self.words:
            whole = table.matches(word.rpartition("=")[0])  # a name may have = in it
            name, equals, value = word.rpartition("=") if whole else word.partition("=")
            if not equals:
                raise ValueError(f"give one table, and any values as name=value, not {word!r}")
            values[table.names[table.locate(name.strip())]] = value
        return values

    def _typed(self, training: TypedTable) -> dict[str, str]:
        return self._values(Table(training.header, [], file="the training table"))

    def describes_a_row(self, training: TypedTable) -> bool:
        """Say whether the values describe a row, and do not only name one, as an ID does."""
        given = self._typed(training)
        return any(name in given for name in training.needed)

    def typed_row(self, training: TypedTable, options: ReadOptions) -> Table:
        values = self._typed(training)
        if absent := [name for name in training.needed if name not in values]:
            raise ValueError(f"give a value for {absent}, or leave it empty as in '{absent[0]}='")
        cells = [pa.array([values.get(name, "")]) for name in training.header]
        lines = np.ones(1, int)
        spelling = options.spelling()
        return Table(training.header, cells, True, lines, "the command", spelling, option=as_flag)

    def row_of(self, table: Table, notes: list[str]) -> Table:
        chosen, asked = np.ones(len(table), bool), []
        if self.line:
            chosen, asked = np.asarray(table.labels) == self.line, [f"on line {self.line}"]
        for name, value in self._values(table).items():
            column = CategoryColumn.from_text(RawColumn(table, table.find(name)))
            chosen &= column.values == column.code_of(value.strip(), ("",))
            asked.append(f"with {value!r} in {name!r}")
        rows, which = np.flatnonzero(chosen), "".join(f" {words}" for words in asked)
        if not 1 <= (self.row or 1) <= len(rows):
            wanted = f"row {self.row or 1}{which}; it has {len(rows):,}"
            raise ValueError(f"{table.source} has no {wanted if len(rows) else f'row{which}'}")
        row = rows[(self.row or 1) - 1 :][:1]
        if table.take(row).empty_rows().any():
            raise ValueError(f"{table.place(row[0])} is empty, so it has no answer to explain")
        others = f", the first of {len(rows):,}; --row picks another"
        notes.append(f"This is {table.place(row[0])}{others * (not self.row and len(rows) > 1)}.")
        return table.take(row)
