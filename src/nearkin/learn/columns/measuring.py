"""A table's columns as coordinates, for a search with no target."""

from collections.abc import Collection

import numpy as np

from nearkin.learn.columns.coding import Distance, Layout, coding_for
from nearkin.learn.columns.table import Table
from nearkin.learn.training import read_columns, read_matching


class Measured:
    """Unscaled, only the numbers count, as they are. Scaled, so do categories and gaps."""

    def __init__(self, table: Table, scaling: str, p: float, **columns: Collection[str]) -> None:
        read, self.left_out = read_columns(table, len(table), **columns)
        # A constant column adds to every distance, if a query differs in it.
        self.left_out = {name: why for name, why in self.left_out.items() if why != "constant"}
        if scaling == "none":
            words = (column.name for column in read if column.kind == "category")
            self.left_out = dict.fromkeys(words, "not numbers") | self.left_out
        self.columns = [column for column in read if column.name not in self.left_out]
        if not self.columns:
            raise ValueError(f"{table.source} has no column of numbers; pass --scale standard")
        self._header, self._named, self._plain = table.names, table.named, scaling == "none"
        codings = [coding_for(column, scaling) for column in self.columns]
        self._layout = Layout(codings, np.ones(len(codings)), Distance("minkowski", p))

    def points(self, table: Table) -> np.ndarray:
        if not (self._named and table.named):
            used = [column.name for column in self.columns]
            table = table.renamed(used if len(table.names) == len(used) else self._header)
        values = read_matching(table, self.columns)
        for column, cells in zip(self.columns, values, strict=True):
            if self._plain and np.isnan(cells).any():
                raise ValueError(
                    f"{table.place(int(np.isnan(cells).argmax()))}: column {column.name!r} is "
                    "empty; fill it in, or pass --scale standard or "
                    f"{table.option('drop', column.name)}"
                )
        return self._layout.points(values)
