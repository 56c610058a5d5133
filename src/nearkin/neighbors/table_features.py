"""Training rows that are a table, which an encoder turns into points."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nearkin.neighbors.canonical_order import Records, canonical
from nearkin.neighbors.features import Comparison, Features
from nearkin.neighbors.pool import MergedPool
from nearkin.neighbors.targets import Targets
from nearkin.runtime.locks import cached_property
from nearkin.search.options import IndexOptions
from nearkin.tables.block import APART, Block
from nearkin.tables.encoder import TableEncoder
from nearkin.tables.kinds.category import IDENTIFYING, UNSEEN
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.composite import Composite
from nearkin.tables.raw_column import RawColumn, distinct_texts
from nearkin.tables.table import Table
from nearkin.tables.typed_table import TypedTable, sources_of

LACKING = "empty in the query"  # the reason for which a reduced model leaves a column out
_TELLING_ROWS, _CHANCE = 3, 0.01


def options_for(metric: str, p: float, **search: Any) -> IndexOptions:
    return IndexOptions("cosine", **search) if metric == "cosine" else IndexOptions(p=p, **search)


@dataclasses.dataclass(frozen=True)
class TableFeatures(Features):
    table: TypedTable
    encoder: TableEncoder  # of the table's kept columns, in an order of its own
    metric: str
    options: IndexOptions
    scaling: str

    @property
    def parameters(self) -> dict[str, Any]:  # type: ignore[override]
        return {"p": self.encoder.p}

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.table.kept]

    @property
    def header(self) -> list[str] | None:  # type: ignore[override]
        return self.table.header if self.table.named else None

    def _places_among(self, columns: list[Column]) -> np.ndarray:
        """Find the encoder's columns in another list."""
        places = {column.name: place for place, column in enumerate(columns)}
        return np.array([places[column.name] for column in self.encoder.columns])

    @cached_property
    def _encoded(self) -> np.ndarray:
        """The place among `names` of each of the encoder's columns."""
        return self._places_among(self.table.kept)

    @cached_property
    def importances(self) -> np.ndarray:
        return self.encoder.weights[self._encoded.argsort()]

    @cached_property
    def identifier(self) -> Column | None:
        reasons = self.table.left_out
        return next((c for c in self.table.columns if reasons.get(c.name) in IDENTIFYING), None)

    @cached_property
    def composites(self) -> list[int]:
        return [place for place, c in enumerate(self.table.kept) if isinstance(c, Composite)]

    def pool(self, targets: Targets, weights: np.ndarray | None) -> MergedPool:
        values = targets.outputs[0].values
        records = records_of(self.table, values, weights)
        return self.pool_of(records._replace(targets=values[records.order]))

    def pool_of(self, records: Records) -> MergedPool:
        encode = functools.partial(self.encoder.encode_rows, records.order, self.options.n_jobs)
        return MergedPool(encode, records, self.options)

    def extended(self, inputs: Table) -> Self:
        table = self.table.extended(inputs)
        return dataclasses.replace(self, table=table, encoder=self.encoder.updated(table.kept))

    def named_after(self, whole: Self, rows: np.ndarray) -> Self:
        own = {column.name: column for column in self.table.columns}
        given = [column for column in whole.table.columns if not column.is_derived]
        derived = [column for column in self.table.columns if column.is_derived]
        columns = [own.get(column.name) or column.take(rows) for column in given] + derived
        left_out = self.table.left_out | whole.table.left_out
        table = dataclasses.replace(self.table, columns=columns, left_out=left_out)
        return dataclasses.replace(self, table=table)

    def blank_rows(self, inputs: Table) -> np.ndarray:
        """Say which new rows have nothing to go by. Mostly, the first column settles that."""
        blank = np.full(len(inputs), self.encoder.unknown.any())
        for name, column in self.encoder.given.items():
            if not blank.any():
                break
            blank &= column.are_gaps(column.read(RawColumn(inputs, inputs.find(name))))
        return blank

    def void_among(self, values: Sequence[np.ndarray]) -> list[str]:
        """Name the columns that count, and that new rows all leave empty by more than chance."""
        if (count := len(values[0])) < _TELLING_ROWS:
            return []
        suspects = self.encoder.weights > 0
        if isinstance(values, Block):
            suspects[values.slots != APART] &= np.isnan(values.numbers[:, 0])
        columns = {
            place: self.encoder.columns[place] for place in np.flatnonzero(suspects).tolist()
        }
        return [
            name
            for place, column in columns.items()
            if not column.is_extra
            and column.are_gaps(values[place]).all()
            and column.gaps.mean() ** count < _CHANCE
            for name in column.sources
        ]

    def inputs(self, rows: np.ndarray, known: np.ndarray) -> Table:
        columns = [c.take(rows) for c in self.table.columns if not c.is_derived]
        return Table([column.name for column in columns], columns, labels=rows)

    def split(self, inputs: Table, most: int) -> tuple[list[Any], int]:
        return [inputs.take(np.array([row])) for row in range(min(most, len(inputs)))], len(inputs)

    def locate(self, inputs: Table) -> tuple[Any, Any, Any]:
        values = self.encoder.read(inputs)
        query = self.encoder.encode(values)
        return query, query[0], [values[place][0] for place in self._encoded.argsort().tolist()]

    def compare(self, inputs: Table, point: Any, position: Any, rows: np.ndarray) -> Comparison:
        shown, read = self.table.columns, dict(zip(self.names, position, strict=True))
        for column in self.table.kept:
            read |= {part.name: read[column.name][i] for i, part in enumerate(column.parts)}
        query = {column.name: _cell(inputs, column, read.get(column.name)) for column in shown}
        cells = [list(row) for row in zip(*(column.shown(rows) for column in shown), strict=True)]
        encoder = self.encoder
        relations = {
            column.name: relation
            for column, encoding in zip(encoder.columns, encoder.encodings, strict=True)
            if isinstance(column, Composite)
            and (relation := encoding.relation(read[column.name], column.values[rows]))
        }
        owners = self._places_among(shown)[encoder.owners]
        return Comparison(query, cells, point, self.points(rows), owners, encoder.mixing, relations)

    def column(self, place: int) -> Column:
        return self.table.kept[place]

    def named(self, name: str) -> Column:
        """It may be one that is left out, unless that was on request."""
        columns = self.table.columns
        return columns[Table([column.name for column in columns], [], file="the model").find(name)]

    def in_encoder_order(self, columns: Sequence[Any]) -> list[np.ndarray]:
        """Reorder values for each of `names`. A located row's become columns of one value."""
        pairs = zip(self._encoded.tolist(), self.encoder.columns, strict=True)
        return [
            np.array(columns[place], own.values.dtype, ndmin=own.values.ndim)
            for place, own in pairs
        ]

    @cached_property
    def doubtful_gaps(self) -> np.ndarray:
        """For each of the encoder's columns, whether a gap there leaves the answer less sure."""
        complete = np.array([not column.gaps.any() for column in self.encoder.columns])
        return (self.encoder.unknown | complete) & (self.encoder.weights > 0)

    def lacking(self, position: Any) -> list[str]:
        gaps = self.encoder.gaps_in(self.in_encoder_order(position))
        empty = np.flatnonzero(gaps[0] & self.doubtful_gaps)
        names = set(sources_of([self.encoder.columns[place] for place in empty.tolist()]))
        left_out = self.table.left_out
        return [n for n in self.table.header if n in names or left_out.get(n) == LACKING]

    def unrecognised(self, values: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """By column, say which new rows mean nothing to it. `values` are in the encoder's order."""
        encoder = self.encoder
        places = np.flatnonzero(np.isin(self._encoded, self.composites) & (encoder.weights > 0))
        return {
            encoder.columns[place].name: encoder.encodings[place].unrecognised(values[place])
            for place in places.tolist()
        }

    def unknown_texts(self, position: Any) -> list[str]:
        found = self.unrecognised(self.in_encoder_order(position)) if self.composites else {}
        return [name for name, rows in found.items() if rows.any()]

    def points(self, rows: np.ndarray) -> np.ndarray:
        return self.encoder.encode_rows(rows)

    def encode(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return self.encoder.encode(self.in_encoder_order(columns))


def records_of(table: TypedTable, targets: np.ndarray, weights: np.ndarray | None) -> Records:
    """Check the rows' weights, and put the rows in their canonical order."""
    weights = np.ones(len(targets)) if weights is None else weights
    if not 1e-100 < weights.max() < 1e100:
        raise ValueError(f"the largest sample_weight is {weights.max():g}; rescale them towards 1")
    return canonical(table.kept, targets, weights)


def _cell(row: Table, column: Column, value: Any) -> Any:
    """Show a query's cell as it was read or, if it was not or is a new level, as it was given."""
    if value is not None and not (column.levels and value == UNSEEN):
        return column.with_values(np.array([value], column.values.dtype)).shown(slice(1))[0]
    if not (places := row.matches(column.name)):
        return None
    cells = row.cells[places[0]]
    if isinstance(cells, Column):
        return cells.shown(slice(1))[0]
    return distinct_texts(cells[:1])[0][0].as_py() or None
