"""CSV, TSV and space-aligned text. Python's `csv` parses them all, and tries out the separators."""

import collections
import contextlib
import csv
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from nearkin.files.read.grids import Grid, grid_of, grids_of

_BLOCK = 2**23  # characters, which is also the longest line and the longest cell
_SAMPLE_LINES = 60
_MOST_PIECES = 50  # of a quoted cell, in a row that also has a stray quote
_SEPARATORS = ",;\t|"
_NONE = "\x1f"  # a separator that does not occur
_NUMBER = re.compile(r"\s*(?:[-+]?\d[\d.]*(,\d+|(,\d{3})+(\.\d+)?)?|NA|\?)\s*")

Row = tuple[int, list[str]]  # the line on which it starts, and its cells


def lines_of(stream: TextIO, name: str) -> Iterator[str]:
    while line := stream.readline(_BLOCK):
        if len(line) == _BLOCK:
            raise ValueError(f"{name} has a line of over {_BLOCK:,} characters; is it a table?")
        yield line.removeprefix("\ufeff")  # Files that were joined each bring their own mark.


def read_delimited(
    stream: TextIO, name: str, separator: str | None, notes: list[str]
) -> tuple[str, Iterator[Grid]]:
    csv.field_size_limit(max(_BLOCK, csv.field_size_limit()))
    rest = lines_of(stream, name)
    head = list(itertools.islice(rest, _SAMPLE_LINES))
    if not "".join(head).strip():
        raise ValueError(f"{name} is empty")
    if "\0" in "".join(head):
        raise ValueError(f"{name} is not a table in a format that nearkin reads")
    if stated := re.fullmatch(r"sep=(.)[\r\n]+", head[0]):  # This is Excel's way of saying it.
        separator, head[0] = separator or stated[1], "\n"
    if not separator or separator not in "".join(head):  # It may be meant for the other file.
        separator = _sniffed(head)
    lines = itertools.chain(head, rest)
    if separator == " " and (rows := _aligned_rows(head, lines, name)):
        return separator, grids_of(rows, name)
    parser = _Parser(lines, separator, _usual_width(_sample(head, separator)), name, notes)
    parser.keeps_blank_lines = any(map(str.strip, head[1::2]))  # Or else they only space it out.
    return separator, parser.grids()


class _Parser:
    """Rows from lines. A quote that was never meant to enclose a cell stays a character."""

    keeps_blank_lines = False  # as the empty cells of a lone column

    def __init__(
        self, lines: Iterator[str], separator: str, width: int | None, name: str, notes: list[str]
    ) -> None:
        """`width` is the count of cells in most rows. Without it, nothing is refused."""
        self._lines, self._separator, self._width = lines, separator, width
        self._name, self._notes = name, notes
        self._ahead = collections.deque[str]()
        self._line = 1
        self._told: set[str] = set()

    def _parsed(self, lines: Iterable[str], *, padded: bool) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=padded, strict=True)

    def _is_padded(self, text: str) -> bool:
        return self._separator != " " and f'{self._separator} "' in text

    def grids(self) -> Iterator[Grid]:
        while block := self._next_block():
            try:
                rows = list(self._parsed(block, padded=self._is_padded("".join(block))))
            except csv.Error:
                rows = []
            if len(rows) == len(block) and set(map(len, rows)) == {self._width}:
                yield grid_of(range(self._line, self._line + len(rows)), rows, self._name)
                self._line += len(rows)
            else:
                self._ahead.extendleft(reversed(block))
                yield from grids_of(self.rows(self._line + len(block)), self._name)

    def _next_block(self) -> list[str]:
        block, size = list(self._ahead), 0
        self._ahead.clear()
        for line in self._lines:
            block.append(line)
            if (size := size + len(line)) >= _BLOCK:
                break
        return block

    def _upcoming(self) -> Iterator[str]:
        """Yield the lines from the present one on, without using them up."""
        for place in itertools.count():
            if place == len(self._ahead):
                if (line := next(self._lines, None)) is None:
                    return
                self._ahead.append(line)
            yield self._ahead[place]

    def rows(self, stop: int) -> Iterator[Row]:
        """Yield the rows that start before this line. The last may run on past it."""
        while self._line < stop and (first := next(self._upcoming(), None)) is not None:
            cells, count = self._quoted_row() if '"' in first else (self._as_typed(first), 1)
            lone = self._width == 1 and self.keeps_blank_lines
            if not cells and lone and any(map(str.strip, self._upcoming())):
                cells = [""]
            yield self._line, cells
            self._line += count
            for _ in range(count):
                self._ahead.popleft()

    def _as_typed(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self._separator, quoting=csv.QUOTE_NONE))

    def _tell(self, what: str) -> None:
        """Say where a guess was first made."""
        if what not in self._told:
            self._told.add(what)
            self._notes.append(f"{self._name}, line {self._line}: {what}.")

    def _quoted_row(self) -> tuple[list[str], int]:
        """Return the cells of the next row, and how many lines they take."""
        padded = self._is_padded(self._ahead[0])
        spaces = rf'(?<=") +(?=[{re.escape(self._separator)}\r\n]|$)'
        for lines in (self._upcoming(), (re.sub(spaces, "", line) for line in self._upcoming())):
            reader: Any = self._parsed(lines, padded=padded)
            with contextlib.suppress(csv.Error):
                cells, count = next(reader), reader.line_num
                if not self._joins_rows(list(itertools.islice(self._ahead, count)), cells):
                    return cells, count
                break
        return self._row_with_strays(self._ahead[0]), 1

    def _joins_rows(self, lines: list[str], cells: list[str]) -> bool:
        """Say whether two quotes only happen to pair up, and so to join these lines."""
        if len(lines) == 1 and len(cells) == self._width:
            return False
        rows = [row for row in map(self._as_typed, lines) if row]
        whole = [row for row in rows if len(row) == self._width]
        if len(lines) == 1:
            return bool(whole) and '"' in whole[0]
        if len(whole) < 0.6 * len(rows) or self._width == 1 or len(whole) < 2:
            return False
        if len(cells) != self._width:
            return True
        spanning = "".join(cell for cell in cells if "\n" in cell or "\r" in cell)
        prose = spanning.count(f"{self._separator} ") > spanning.count(self._separator) / 2
        if prose or sum(_are_alike(whole[0], row) for row in whole[1:]) <= (len(whole) - 1) / 2:
            self._tell("read the lines between two quotes as one cell")
            return False
        return True

    def _row_with_strays(self, line: str) -> list[str]:
        """Cells that are properly quoted lose their quotes, if the row then has the usual width."""
        pieces, cells = self._as_typed(line), list[str]()
        left = collections.deque(pieces)
        while left:
            cell, count = self._leading_cell(list(itertools.islice(left, _MOST_PIECES)))
            cells.append(cell)
            for _ in range(count):
                left.popleft()
        cells = pieces if len(pieces) == self._width != len(cells) else cells
        opened = any(cell.startswith('"') and _NUMBER.fullmatch(cell[1:]) for cell in cells)
        if self._width and (opened or len(cells) > self._width):
            raise ValueError(
                f"{self._name}, line {self._line}: a quote is not closed, or one inside a quoted "
                "cell is not doubled"
            )
        self._tell("read quotes that enclose no cell as characters")
        return cells

    def _leading_cell(self, pieces: list[str]) -> tuple[str, int]:
        """Return the first cell, and how many of these pieces between separators it takes."""
        for count in range(1, len(pieces) + 1) if pieces[0].startswith('"') else ():
            with contextlib.suppress(csv.Error):
                cells = next(self._parsed([self._separator.join(pieces[:count])], padded=False))
                if len(cells) == 1:
                    return cells[0], count
        return pieces[0], 1


def _are_alike(row: list[str], other: list[str]) -> bool:
    """Say whether both have numbers in the same places, gaps and quotes aside."""
    pairs = (
        pair for pair in zip(row, other, strict=True) if all(pair) and '"' not in "".join(pair)
    )
    return all(bool(_NUMBER.fullmatch(a)) == bool(_NUMBER.fullmatch(b)) for a, b in pairs)


def _sample(head: list[str], separator: str) -> list[list[str]]:
    lines = [line for line in head if line.strip() and not line.startswith("#")] or head
    parser = _Parser(iter(lines), separator, None, "", [])
    return [cells for _, cells in parser.rows(len(lines) + 1) if cells]


def _usual_width(rows: list[list[str]]) -> int:
    return max(statistics.multimode(len(row) for row in rows if len(row) > 1), default=1)


def _sniffed(head: list[str]) -> str:
    """Find the separator under which the lines are most like a table."""
    first, *rest = [line for line in head if line.strip()]
    if rest and not set(first) & set(_SEPARATORS) and all(map(_NUMBER.fullmatch, rest)):
        return _NONE  # There is one column, in which any comma is part of a number.
    text = "".join(head)
    merits = {mark: _merit(_sample(head, mark)) for mark in _SEPARATORS if mark in text}
    if any(merits.values()):
        return max(merits, key=merits.__getitem__)
    spaced = statistics.fmean(len(_words(line)) > 1 for line in [first, *_past_title(head)])
    return " " if spaced > 0.9 else _NONE


def _merit(rows: list[list[str]]) -> float:
    """Score rows from 0 to 1: they should be of one width, and hold no other separator."""
    parted = [row for row in rows if len(row) > 1]
    if len(parted) < 0.4 * len(rows):
        return 0.0
    width = _usual_width(rows)
    even = statistics.fmean(1 if len(row) == width else 0.7 * (len(row) > 1) for row in rows)
    cells = [cell for row in parted for cell in row[:50]]
    clean = statistics.fmean(not re.search(r'[;\t|"]|\D,|,\D', cell) for cell in cells)
    return even * (1 + clean / 10) * (1 if len(rows[0]) == width else 0.9)


def _past_title(head: list[str]) -> list[str]:
    """Pick some lines that are likely to be past any title."""
    lines = [line for line in head if line.strip() and not line.startswith("#")] or head
    return lines[min(len(lines) // 4, 10) :]


def _words(line: str) -> list[str]:
    return next(csv.reader([line.replace("\t", " ").strip()], delimiter=" ", skipinitialspace=True))


def _aligned_rows(head: list[str], lines: Iterator[str], name: str) -> Iterator[Row] | None:
    """Split cells at runs of spaces or, where that leaves lines uneven, at aligned columns.

    None if single spaces part them, with nothing between two for an empty cell.
    """
    sample = [next(line for line in head if line.strip()), *_past_title(head)]
    numbered = enumerate(lines, 1)
    if len({len(_words(line)) for line in sample}) > 1:
        if len(set(map(len, csv.reader(sample, delimiter=" ")))) == 1:
            return None
        if len(starts := _column_starts(sample)) > 1 and any("  " in line for line in sample):
            return ((n, _sliced(line, starts, name, n)) for n, line in numbered if line.strip())
    return ((number, _words(line)) for number, line in numbered)


def _column_starts(lines: list[str]) -> list[int]:
    """A column follows a place that is blank in every line, and has something in the first."""
    places = itertools.zip_longest(*lines, fillvalue="")
    inked = "".join("x" if "".join(place).strip() else " " for place in places)
    runs = re.finditer("x+", inked)
    return [run.start() for run in runs if lines[0][slice(*run.span())].strip() or not run.start()]


def _sliced(text: str, starts: list[int], name: str, line: int) -> list[str]:
    if any(len(text[at - 1 : at + 1].strip()) == 2 for at in starts[1:]):
        raise ValueError(
            f"{name}, line {line}: a cell runs across the aligned columns; save it as CSV"
        )
    return [text[at:end].strip() for at, end in itertools.pairwise([0, *starts[1:], None])]
