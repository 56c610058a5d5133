"""Find the table in a grid: its header, and the titles, notes and empty lines around it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.files.read.footers import Footer
from nearkin.files.read.grids import Grid, is_filled
from nearkin.files.read.headers import Expected, header_of, start_of
from nearkin.tables.spelling import flags, is_quantity, trimmed
from nearkin.tables.table import Table

_EDGE = 200  # rows at each end that are looked at closely


class TableBounds:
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
        keeps_empty_rows: bool,
    ) -> None:
        """With `header`, the grids hold only rows. `exact` says that no line can be short."""
        self._name, self._notes, self._expected, self._exact = name, notes, expected, exact
        self._keeps_empty_rows = keeps_empty_rows
        self._empty_rows = np.empty((2, 0), int)  # their lines and widths, while they are set aside
        self._grids = grids if header is not None else map(self._without_empty_rows, grids)
        self._held, self._declared = Grid([], np.empty(0, int)), header is not None
        for grid in self._grids:
            self._held = self._held.then(grid)
            if len(self._held.lines) > 2 * _EDGE:
                break
        self.header = header
        if header is not None:
            self.places = list(range(len(header)))
        elif not len(self._held.lines):
            raise ValueError(f"{name} is empty")
        else:
            self._find_columns(has_header)
        self.width = len(self.places)
        # Short lines of separators that follow nearly every row only space the table out.
        short = np.count_nonzero(self._empty_rows[1] <= self.places[-1]) if self.places else 0
        spaced = short >= max(3, len(self._held.lines) - 1)
        self._least_width = self.places[-1] + 1 if spaced else min(2, self.width)

    def _without_empty_rows(self, grid: Grid) -> Grid:
        """Set empty rows aside, since they would hide where the table starts and ends."""
        empty = np.flatnonzero(Table([], grid.columns).empty_rows())
        if not len(empty):
            return grid
        if self._keeps_empty_rows:
            rows = grid.take(empty)
            widths = sum(flags(column.is_valid()) for column in rows.columns)
            self._empty_rows = np.append(self._empty_rows, np.array([rows.lines, widths]), axis=1)
        return grid.take(np.delete(np.arange(len(grid.lines)), empty))

    def _pop_empty_rows(self, last_line: float) -> np.ndarray:
        """Return the lines, up to this one, of the empty rows that belong to the table."""
        lines, widths = self._empty_rows
        self._empty_rows = self._empty_rows[:, lines > last_line]
        return lines[(lines <= last_line) & (widths >= self._least_width)]

    def _with_empty_rows(self, grid: Grid, last_line: float) -> Grid:
        if not self._empty_rows.size or not len(lines := self._pop_empty_rows(last_line)):
            return grid
        grid = grid.then(Grid([pa.array([""] * len(lines))] * self.width, lines))
        return grid.take(grid.lines.argsort())

    def _find_columns(self, has_header: bool | None) -> None:
        head = self._held.cut(slice(_EDGE))
        start = start_of(head, has_header, self._expected)
        first, header_rows, has_units = start
        if first:
            self._notes.append(
                f"Skipped the title of {self._name}, above line {head.lines[first]}."
            )
        if has_units:
            self._notes.append(
                f"Skipped the units of {self._name}, on line {head.lines[first + header_rows]}."
            )
        top = first + header_rows + has_units
        body = self._held = self._held.cut(slice(top, None))
        if top:
            spacer = header_rows > 1  # pandas leaves a row empty under several rows of names.
            self._empty_rows = self._empty_rows[
                :, self._empty_rows[0] > head.lines[top - 1] + spacer
            ]
        # The last rows may be notes, which stray outside the table's columns.
        rows = slice(max(len(body.lines) // 2 + 1, len(body.lines) - 10))
        used = [is_filled(column[rows]) for column in body.columns]
        if not header_rows:
            places = [place for place, cells in enumerate(used) if cells.any()]
            self.places = list(range(places[0], places[-1] + 1))
            return
        cells = header_of(head, start, self._expected)
        if (
            1 < len(cells) < len(used)
            and 2 * used[len(cells)].sum() > len(used[0])
            and used[0].all()
        ):
            cells = ["", *cells]  # R leaves its row names out of the header
        self.places = [p for p, cell in enumerate(cells) if cell.strip() or used[p].any()]
        self.header = [cells[place] for place in self.places]

    def rows(self) -> Iterator[Grid]:
        """Yield at least one grid, even if it is empty."""
        held = self._held
        for grid in self._grids:
            done = held.cut(slice(-_EDGE))
            yield self._with_empty_rows(self._trimmed(done), done.lines.max(initial=0))
            held = held.cut(slice(-_EDGE, None)).then(grid)
        done = held if self._declared else self._without_notes(held)
        last_line = done.lines.max(initial=0) if len(done.lines) < len(held.lines) else np.inf
        yield self._with_empty_rows(self._trimmed(done), last_line)

    def _without_notes(self, grid: Grid) -> Grid:
        tail = grid.cut(slice(-2 * _EDGE, None))
        count = len(tail.lines)
        end = Footer(tail, self.places, self._expected.levels).first_row() if count > 1 else count
        if end < count:
            self._notes.append(
                f"Skipped the notes or totals of {self._name}, from line {tail.lines[end]}."
            )
        return grid.cut(slice(len(grid.lines) - (count - end)))

    def _trimmed(self, grid: Grid) -> Grid:
        grid = grid.widened(self.places[-1] + 1 if self.places else 0)
        places, wrong = set(self.places), np.zeros(len(grid.lines), bool)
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
        grid = Grid([grid.columns[place].fill_null("") for place in self.places], grid.lines)
        return self._without_headers(grid) if self.header and not self._declared else grid

    def _without_headers(self, grid: Grid) -> Grid:
        """Files that were joined end to end each bring their own."""
        names = pc.utf8_lower(trimmed(pa.array(self.header, pa.string())))
        if is_quantity(names).all():  # A row may well hold the same numbers.
            return grid
        rows = np.arange(len(grid.lines))
        for column in grid.columns:
            if not len(rows):
                return grid
            cells = column if len(rows) == len(column) else column.take(rows)
            rows = rows[flags(pc.is_in(pc.utf8_lower(trimmed(cells)), names))]
        header, again = names.to_pylist(), []
        for row in rows.tolist():
            cells = [str(cell).strip().lower() for cell in grid.row(row)]
            if cells == header:
                again.append(row)
            elif sorted(cells) == sorted(header) and all(len(name) != 1 for name in header):
                raise ValueError(
                    f"{self._name}, line {grid.lines[row]}: the header comes again with its "
                    "columns in another order; put all parts of the file in one order"
                )
        if again and (note := f"Skipped a repeated header of {self._name}.") not in self._notes:
            self._notes.append(note)
        return grid.take(np.delete(np.arange(len(grid.lines)), again))
