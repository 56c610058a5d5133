"""Find the table in a grid: its header, and the titles, notes and empty lines around it."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.files.grids import Grid, is_filled
from nearkin.learn.columns.spelling import GAPS, NUMBER_GAPS, flags, is_gap, is_quantity, trimmed
from nearkin.learn.columns.table import loose_name

_EDGE = 200  # rows at each end that are looked at closely
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum(me)?|gesamt|mean|average|avg)\b.{0,12}")


class Framing:
    """`header` is as typed, or None if there is none; `rows` gives the table's own rows."""

    def __init__(
        self,
        grids: Iterator[Grid],
        name: str,
        notes: list[str],
        *,
        has_header: bool | None = None,
        expected: Collection[str] = (),
        header: list[str] | None = None,
    ) -> None:
        """`expected` names help to find the header; with `header`, the grids hold only rows."""
        self._grids, self._name, self._notes = (_without_empty_rows(g) for g in grids), name, notes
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
            self._find_header(has_header, {loose_name(each) for each in expected})
        self.width = len(self._places)

    def _find_header(self, has_header: bool | None, expected: set[str]) -> None:
        head = self._held.cut(slice(_EDGE))
        filled = np.column_stack([is_filled(column) for column in head.columns])
        counts = filled.sum(axis=1)
        usual = np.sort(counts)[-1 - len(counts) // 4]
        known = [
            sum(loose_name(cell or "") in expected for cell in head.row(row)) if expected else 0
            for row in range(min(30, len(counts)))
        ]
        if named := has_header is not False and 2 * max(known) > min(len(expected), usual):
            first = known.index(max(known))
        else:
            first = next(
                (row for row in range(len(counts)) if _is_full(head, filled, row, usual)), 0
            )
            data = next((row for row in range(first, len(known)) if _has_number(head, row)), first)
            first += int(counts[first : max(data, first + 1)].argmax())  # past any wordy title
            if not self._heads(head, first) and has_header is None:  # so sparse rows are rows too
                first = next(
                    row for row in range(first + 1) if row == first or _has_number(head, row)
                )
        if first:
            self._notes.append(
                f"Skipped the title of {self._name}, above line {head.lines[first]}."
            )
        has_header = (named or self._heads(head, first)) if has_header is None else has_header
        cells = [cell.removeprefix("# ") if cell else cell for cell in head.row(first)]
        if units := has_header and _holds_units(head.cut(slice(first + 1, None))):
            self._notes.append(
                f"Skipped the units of {self._name}, on line {head.lines[first + 1]}."
            )
        body = self._held = self._held.cut(slice(first + has_header + units, None))
        used = [is_filled(column) for column in body.columns]
        width = (
            int(np.median(sum(flags(pc.is_valid(column)) for column in body.columns)))
            if len(body.lines)
            else 0
        )
        if (
            has_header
            and 0 < width == len(cells) - cells.count(None) + 1
            and used[width - 1].mean() > 0.5
        ):
            cells = ["", *cells[:-1]]  # R leaves its row names out of the header
        self._places = [
            place
            for place, (cell, rows) in enumerate(zip(cells, used, strict=True))
            if (has_header and (cell or "").strip())
            or (cell is not None and rows[: max(1, len(rows) - 10)].any())
            or (
                not has_header
                and cell is not None
                and any(later.any() for later in used[place:])
                and any(earlier.any() for earlier in used[:place])
            )
        ]
        self.header = [cells[place] or "" for place in self._places] if has_header else None

    @staticmethod
    def _heads(head: Grid, row: int) -> bool:
        """Whether a row names the columns, rather than being like the rows below it."""
        tops = trimmed(pa.array(head.row(row), pa.string()).fill_null(""))
        texts, quantities, gaps = tops.to_pylist(), is_quantity(tops), is_gap(tops, NUMBER_GAPS)
        counted = [text for text in texts if text]
        if len(counted) > 2 and counted[:-1] == [str(n) for n in range(len(counted) - 1)]:
            return True  # pandas' names for columns that had none
        alike = unlike = 0
        for place, column in enumerate(head.columns):
            below = trimmed(column[row + 1 :].drop_null())
            below = below.filter(~is_gap(below, NUMBER_GAPS))
            if gaps[place] or not len(below):
                continue
            if is_quantity(below).mean() > 0.5:
                if not quantities[place]:
                    return True
                alike += not re.fullmatch(r"(19|20)\d\d", texts[place])
            elif texts[place] in below.to_pylist():
                alike += 1
            else:
                unlike += 4 * len(pc.unique(below)) < len(below)
        return (
            not alike and (unlike > 0 or not quantities.any())
            if quantities.any()
            else unlike >= alike
        )

    def rows(self) -> Iterator[Grid]:
        """At least one grid, even if it is empty."""
        held = self._held
        for grid in self._grids:
            yield self._trimmed(held.cut(slice(-_EDGE)))
            held = held.cut(slice(-_EDGE, None)).then(grid)
        yield self._trimmed(held if self._declared else self._without_notes(held))

    def _without_notes(self, grid: Grid) -> Grid:
        tail = grid.cut(slice(-2 * _EDGE, None))
        if (count := len(tail.lines)) < 2:
            return grid
        texts = [trimmed(column.fill_null("")) for column in tail.columns]
        filled = np.column_stack([is_filled(column) for column in texts])
        numbers = np.column_stack([is_quantity(column) for column in texts])
        words = filled & ~numbers & ~np.column_stack([is_gap(c, NUMBER_GAPS) for c in texts])
        numeric, end = numbers.sum(axis=0) > words.sum(axis=0), count
        while end > 1:
            row, cells = end - 1, tail.row(end - 1)
            said = [(place, texts[place][row].as_py()) for place in np.flatnonzero(words[row])]
            new = [
                (p, text)
                for p, text in said
                if numeric[p] or text not in texts[p][:row].to_pylist()
            ]
            total = (
                len(new) == len(said) == 1
                and _TOTAL.fullmatch(new[0][1])
                and not filled[row, : new[0][0]].any()
            )
            short = self._places[-1] >= len(cells) or cells[self._places[-1]] is None
            sparse = filled[row].sum() <= max(1, self.width // 3) and self.width > 1
            apart = (np.diff(tail.lines[max(0, row - 8) : end]) > 1).any()
            prose = any(numeric[place] or " " in text for place, text in new)
            if not (
                total
                or (
                    new
                    and (
                        (sparse and (prose or apart or short or end < count))
                        or (short and prose and not numbers[row].any())
                    )
                )
            ):
                break
            end = row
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
                wrong |= flags(pc.is_null(column)) & ((~is_filled(column)).sum() == 1 < len(column))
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


def _is_full(head: Grid, filled: np.ndarray, row: int, usual: int) -> bool:
    cells, count = head.row(row), filled[row].sum()
    first = cells[int(filled[row].argmax())] or ""
    if count < usual and (first.startswith("#") or first.endswith(":")):
        return False
    ragged = cells.count(None) > 1 + head.row(min(row + 2, len(filled) - 1)).count(None)
    return bool(
        (count >= 0.6 * usual and not ragged)
        or (count == usual - 1 and cells[0] == "" and filled[row, 1])
    )


def _holds_units(body: Grid) -> bool:
    """Whether the first row has a word, and no number, above each of several columns of numbers."""
    if len(body.lines) < 2:
        return False
    tops = trimmed(pa.array(body.row(0), pa.string()).fill_null(""))
    numeric = np.array([is_quantity(trimmed(column[1:])).mean() > 0.5 for column in body.columns])
    worded = ~is_gap(tops, GAPS)
    dashes = is_gap(tops, NUMBER_GAPS)[numeric].all()  # which may be gaps, if the row has more
    enough = worded[numeric].sum() >= max(2, numeric.sum() / 2)
    return bool(enough and not is_quantity(tops).any() and not (dashes and worded[~numeric].any()))


def _has_number(head: Grid, row: int) -> bool:
    cells = head.row(row)
    return None not in cells and bool(is_quantity(trimmed(pa.array(cells))).any())


def _without_empty_rows(grid: Grid) -> Grid:
    empty = np.arange(len(grid.lines))
    for column in grid.columns:
        if len(empty):
            empty = empty[~is_filled(column if len(empty) == len(column) else column.take(empty))]
    return grid.take(np.delete(np.arange(len(grid.lines)), empty)) if len(empty) else grid
