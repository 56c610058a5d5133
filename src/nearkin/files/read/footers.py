"""Where a table ends: before any notes, totals or averages."""

import re
from collections.abc import Collection

import numpy as np

from nearkin.files.read.grids import Grid, is_filled
from nearkin.tables.spelling import (
    NUMBER_GAPS,
    Spelling,
    is_gap,
    is_quantity,
    numbers_in,
    trimmed,
)

_SUM = re.compile(r"(?i)(grand |sub)?(totals?|sum(me)?|gesamt)\b.{0,12}")
_STATISTIC = re.compile(
    r"(?i)(mean|average|avg|median|st\.?a?n?d.{0,6} ?dev\w*|std|sd|min|max|count)\W*"
)
_NOTE = re.compile(r"(?i)#|(sources?|notes?)\b.*:")
_PROSE = re.compile(r"^[#*(]|: |( \S+){3}")  # A name, or a label, has fewer words.


class Footer:
    def __init__(self, tail: Grid, places: list[int], levels: Collection[str]) -> None:
        """`places` are the table's columns, and `levels` are labels that a model knows."""
        self._tail, self._places, self._levels = tail, places, levels
        self._texts = [trimmed(column.fill_null("")) for column in tail.columns]
        self._filled = np.column_stack([is_filled(column) for column in self._texts])
        self._numbers = np.column_stack([is_quantity(column) for column in self._texts])
        gaps = np.column_stack([is_gap(column, NUMBER_GAPS) for column in self._texts])
        self._words = ~self._numbers & ~gaps
        self._numeric = self._numbers.sum(axis=0) > self._words.sum(axis=0)

    def first_row(self) -> int:
        end = len(self._tail.lines)
        while end > 1 and (self._is_summary(end - 1) or self._is_note(end - 1, end)):
            end -= 1
        return end

    def _new_words(self, row: int) -> dict[int, str]:
        said = {int(p): self._texts[p][row].as_py() for p in np.flatnonzero(self._words[row])}
        return {
            place: text
            for place, text in said.items()
            if text not in self._levels
            and (self._numeric[place] or text not in self._texts[place][:row].to_pylist())
        }

    def _is_summary(self, row: int) -> bool:
        """Total is also a company, and Max a name, so the rest of the row must bear it out."""
        words = self._new_words(row)
        if len(words) != 1 or self._words[row].sum() > 1:
            return False
        ((place, label),) = words.items()
        if self._filled[row, :place].any() or not (
            _SUM.fullmatch(label) or _STATISTIC.fullmatch(label)
        ):
            return False
        blanks = ~self._filled[row] & (self._filled[:row].mean(axis=0) > 0.5) & ~self._numeric
        if (
            self._numeric[place]
            or blanks.any()
            or label.lower() not in ("total", "max", "min", "sd")
        ):
            return True
        return any(self._adds_up(int(column), row) for column in np.flatnonzero(self._numbers[row]))

    def _adds_up(self, place: int, row: int) -> bool:
        """Say whether a cell is the sum of the rows in view, or more if others precede them."""
        values = numbers_in(self._texts[place][: row + 1], Spelling(decimal=".")).values
        total, whole = np.nansum(values[:-1]), self._tail.lines[0] < 40
        return bool(
            np.isclose(values[-1], total, rtol=2e-3) or (not whole and values[-1] > total > 0)
        )

    def _is_note(self, row: int, end: int) -> bool:
        words = {
            p: text
            for p, text in self._new_words(row).items()
            if re.search(r"[^\W\d]|[*_=`~-]{3}", text)
        }
        if not words:
            return False
        cells, width = self._tail.row(row), len(self._places)
        short = self._places[-1] >= len(cells) or cells[self._places[-1]] is None
        sparse = self._filled[row].sum() <= max(1, width // 3) and width > 1
        apart = (np.diff(self._tail.lines[max(0, row - 8) : end]) > 1).any()
        prose = any(self._numeric[place] or _PROSE.search(text) for place, text in words.items())
        if sparse:
            return bool(prose or apart or short or end < len(self._tail.lines))
        announced = any(self._numeric[p] and _NOTE.match(text) for p, text in words.items())
        return announced or bool(short and prose and not self._numbers[row].any())
