"""Find the table in a grid: its header, and the titles, notes and empty lines around it."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from nearkin.files.footers import Footer
from nearkin.files.grids import Grid, is_filled
from nearkin.files.headers import Expected, start_of
from nearkin.learn.columns.spelling import flags

_EDGE = 200  # rows at each end that are looked at closely


class Framing:
    """`header` is as typed, or None if there is none; `rows` gives the table's own rows."""

    def __init__(
        self,
        grids: Iterator[Grid],
        name: str,
        notes: list[str],
        expected: Expected,
        *,
        has_header: bool | None,
        header: list[str] | None,
        exact: bool,
    ) -> None:
        """With `header`, the grids hold only rows. `exact` says that no line can be short."""
        self._name, self._notes, self._expected, self._exact = name, notes, expected, exact
        self._grids = grids if header is not None else map(_without_empty_rows, grids)
        self._held, self._declared = Grid([], np.empty(0, int)), header is not None
        for grid in self._grids:
            self._held = self._held.then(grid)
            if len(self._held.lines) > 2 * _EDGE:
                break
        self.header = header
        if header is not None:
            self._places = list(range(len(header)))
        elif not len(self._held.lines):
            raise ValueError(f"{name} is empty")
        else:
            self._find_columns(has_header)
        self.width = len(self._places)

    def _find_columns(self, has_header: bool | None) -> None:
        head = self._held.cut(slice(_EDGE))
        first, has_header, has_units = start_of(head, has_header, self._expected)
        if first:
            self._notes.append(
                f"Skipped the title of {self._name}, above line {head.lines[first]}."
            )
        if has_units:
            self._notes.append(
                f"Skipped the units of {self._name}, on line {head.lines[first + 1]}."
            )
        body = self._held = self._held.cut(slice(first + has_header + has_units, None))
        # The last rows may be notes, which stray outside the table's columns.
        rows = slice(max(len(body.lines) // 2 + 1, len(body.lines) - 10))
        used = [is_filled(column[rows]) for column in body.columns]
        if not has_header:
            places = [place for place, cells in enumerate(used) if cells.any()]
            self._places = list(range(places[0], places[-1] + 1))
            return
        cells = [cell.removeprefix("# ") for cell in head.row(first) if cell is not None]
        if (
            1 < len(cells) < len(used)
            and 2 * used[len(cells)].sum() > len(used[0])
            and used[0].all()
        ):
            cells = ["", *cells]  # R leaves its row names out of the header
        self._places = [p for p, cell in enumerate(cells) if cell.strip() or used[p].any()]
        self.header = [cells[place] for place in self._places]

    def rows(self) -> Iterator[Grid]:
        """At least one grid, even if it is empty."""
        held = self._held
        for grid in self._grids:
            yield self._trimmed(held.cut(slice(-_EDGE)))
            held = held.cut(slice(-_EDGE, None)).then(grid)
        yield self._trimmed(held if self._declared else self._without_notes(held))

    def _without_notes(self, grid: Grid) -> Grid:
        tail = grid.cut(slice(-2 * _EDGE, None))
        count = len(tail.lines)
        end = Footer(tail, self._places, self._expected.levels).first_row() if count > 1 else count
        if end < count:
            self._notes.append(
                f"Skipped the notes or totals of {self._name}, from line {tail.lines[end]}."
            )
        return grid.cut(slice(len(grid.lines) - (count - end)))

    def _trimmed(self, grid: Grid) -> Grid:
        grid = grid.widened(self._places[-1] + 1 if self._places else 0)
        places, wrong = set(self._places), np.zeros(len(grid.lines), bool)
        for place, column in enumerate(grid.columns):
            if place not in places and column.null_count < len(column):
                wrong |= is_filled(column)
            elif place in places and column.null_count:
                # Some programs leave out a line's last empty cells. A lone short line is a mistake.
                lone = (~is_filled(column)).sum() == 1 < len(column)
                wrong |= flags(pc.is_null(column)) & (lone or self._exact)
        if wrong.any():
            row = int(wrong.argmax())
            cells = sum(cell is not None for cell in grid.row(row))
            raise ValueError(
                f"{self._name}, line {grid.lines[row]}: {cells} cells do not fit the table's "
                f"{self.width} columns; mend the line, and quote any cell that holds the separator"
            )
        grid = Grid([grid.columns[place].fill_null("") for place in self._places], grid.lines)
        if self.header and not self._declared:  # as where files were joined end to end
            again = np.flatnonzero(flags(pc.equal(grid.columns[-1], self.header[-1])))
            if again := [row for row in again.tolist() if grid.row(row) == self.header]:  # type: ignore[assignment]
                grid = grid.take(np.delete(np.arange(len(grid.lines)), again))
        return grid


def _without_empty_rows(grid: Grid) -> Grid:
    empty = np.arange(len(grid.lines))
    for column in grid.columns:
        if len(empty):
            empty = empty[~is_filled(column if len(empty) == len(column) else column.take(empty))]
    return grid.take(np.delete(np.arange(len(grid.lines)), empty)) if len(empty) else grid
