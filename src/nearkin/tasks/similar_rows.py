"""Put a table's rows where the nearest ones can be found."""

from collections.abc import Collection

import numpy as np

from nearkin.tables.encoder import TableEncoder
from nearkin.tables.kinds.vector import VectorColumn
from nearkin.tables.table import Table
from nearkin.tables.typed_table import TypedTable


class RowPoints:
    """Unscaled, only the numbers count, as they are. Scaled, so do categories and gaps."""

    def __init__(self, table: Table, scaling: str, p: float, **choices: Collection[str]) -> None:
        self._known = TypedTable.infer(table, len(table), **choices)
        self._unscaled = scaling == "none"
        numbers = {c.name for c in self._known.columns if c.ordered or isinstance(c, VectorColumn)}
        words = [c.name for c in self._known.columns if self._unscaled and c.name not in numbers]
        # A constant column adds to every distance, if a query differs in it.
        others = {name: why for name, why in self._known.left_out.items() if why != "constant"}
        self.left_out = dict.fromkeys(words, "not numbers") | others
        columns = [column for column in self._known.columns if column.name not in self.left_out]
        if not columns:
            scale = table.option("scale", "standard")
            raise ValueError(f"{table.source} has no column of numbers; pass {scale}")
        self.names = [column.name for column in columns]
        self._encoder = TableEncoder.fit(columns, scaling, p)

    def points(self, table: Table) -> np.ndarray:
        if not (self._known.named and table.named):
            only_used = len(table.names) == len(self.names)
            table = table.renamed(self.names if only_used else self._known.header)
        values = self._encoder.read(table)
        for name, gaps in zip(self.names, self._encoder.gaps_in(values).T, strict=True):
            if self._unscaled and gaps.any():
                raise ValueError(
                    f"{table.place(int(gaps.argmax()))}: column {name!r} is empty; fill "
                    f"it in, or pass {table.option('scale', 'standard')} or "
                    f"{table.option('drop', name)}"
                )
        return self._encoder.encode(values)
