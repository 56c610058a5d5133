"""A file's cells as text, before anything is known of headers, titles or notes."""

import datetime
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.runtime.limits import free_memory
from nearkin.tables.spelling import trimmed

MOST_COLUMNS = 20_000
_CELLS_AT_ONCE = 500_000


class Grid(NamedTuple):
    columns: list[Any]  # Arrow strings; null past the end of a short line
    lines: np.ndarray

    def take(self, rows: Any) -> "Grid":
        return Grid([column.take(rows) for column in self.columns], self.lines[rows])

    def cut(self, some: slice) -> "Grid":
        return Grid([column[some] for column in self.columns], self.lines[some])

    def row(self, place: int) -> list[str | None]:
        return [column[place].as_py() for column in self.columns]

    def widened(self, width: int) -> "Grid":
        spare = [pa.nulls(len(self.lines), pa.string())] * (width - len(self.columns))
        return Grid(self.columns + spare, self.lines)

    def then(self, other: "Grid") -> "Grid":
        width = max(len(self.columns), len(other.columns))
        pairs = zip(self.widened(width).columns, other.widened(width).columns, strict=True)
        return Grid([pa.concat_arrays(pair) for pair in pairs], np.append(self.lines, other.lines))


def is_filled(column: Any) -> np.ndarray:
    return pc.binary_length(trimmed(column)).fill_null(0).to_numpy() > 0


def grid_of(lines: Sequence[int], rows: Sequence[Sequence[str]], name: str) -> Grid:
    lists = pa.array(rows, pa.list_(pa.string()))
    edges = lists.offsets.to_numpy()
    starts, widths = edges[:-1], np.diff(edges)
    if widths.max() > MOST_COLUMNS:
        raise ValueError(
            f"{name}, line {lines[widths.argmax()]}: over {MOST_COLUMNS:,} columns; use .npy for "
            "wide rows"
        )
    places = (pa.array(starts + place, mask=widths <= place) for place in range(widths.max()))
    return Grid([lists.values.take(cells) for cells in places], np.array(lines))


def grids_of(rows: Iterable[tuple[int, Sequence[str]]], name: str) -> Iterator[Grid]:
    """Make grids of each row's line and cells. A row with no cells at all is left out."""
    lines, batch, width = list[int](), list[Sequence[str]](), 1
    for line, cells in rows:
        if batch and len(batch) * max(width, len(cells)) > _CELLS_AT_ONCE:
            yield grid_of(lines, batch, name)
            lines, batch, width = [], [], 1
        if cells:
            lines.append(line)
            batch.append(cells)
            width = max(width, len(cells))
    if batch:
        yield grid_of(lines, batch, name)


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.timedelta):
        return as_text(value.total_seconds())
    return "" if value is None else str(value)


def memory_allowed() -> int:
    """Return the bytes that can be read whole. Work on a table takes several times its size."""
    return free_memory() // 8


def check_size(size: float, name: str) -> None:
    if size > 2**24 and size > (allowed := memory_allowed()):
        raise ValueError(
            f"{name} expands to {size / 2**30:,.1f} GiB or more, and the limit is an eighth of the "
            f"free memory, {allowed / 2**30:,.1f} GiB; use fewer rows or columns"
        )
