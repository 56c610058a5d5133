"""What a column of text means, and how it becomes coordinates."""

import dataclasses
import difflib
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

GAPS = frozenset(("", "na", "n/a", "nan", "null", "none", "?", "-", "#n/a"))
_MOST_LEVELS = 100
_COUNTER = re.compile(r"^(#|no\.?|nr\.?|index|row.*|unnamed.*)$|(^|[ _])id$", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_DRESSED_NUMBER = re.compile(
    r"[(+\-\N{MINUS SIGN}$€£\s]*\d[\d.,'\N{RIGHT SINGLE QUOTATION MARK}\s]*[%$€£)\-]?"
)


_WITH_UNIT = re.compile(r"[+-]?\d+(\.\d+ ?| )[^\d\s]{1,5}")


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).casefold()


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


class Column(NamedTuple):
    name: str
    cells: list[str]
    table: "TextTable"

    @property
    def is_numeric(self) -> bool:
        """Whether most filled cells look like numbers, however they are written."""
        filled = [cell for cell in self.cells if cell.lower() not in GAPS]
        return 2 * sum(
            is_number(cell) or bool(_DRESSED_NUMBER.fullmatch(cell)) for cell in filled
        ) > len(filled)

    def numbers(self) -> np.ndarray:
        """With NaN for the gaps."""
        values = np.array([float(cell) if is_number(cell) else np.nan for cell in self.cells])
        for row in np.flatnonzero(~np.isfinite(values)):
            if self.cells[row].lower() not in GAPS:
                raise ValueError(
                    f"{self.table.name}, line {self.table.lines[row]}: column {self.name!r} "
                    "holds numbers, but has "
                    f"{self.cells[row]!r}; write plain numbers such as 1234.5, and leave gaps empty"
                )
        return values


@dataclasses.dataclass(frozen=True)
class TextTable:
    name: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # where each row is in its file

    def column(self, name: str) -> Column:
        """The column of that name, or else the one that differs only in case or spacing."""
        names = [own.strip() for own in self.header]
        places = [i for i, own in enumerate(names) if own == name] or [
            i for i, own in enumerate(names) if _plain(own) == _plain(name)
        ]
        if len(places) > 1:
            raise ValueError(f"{self.name} has {len(places)} columns named {name!r}")
        if not places:
            close = difflib.get_close_matches(name, names, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"its first line names {names[:20]}"
            raise ValueError(f"{self.name} has no column {name!r}; {hint}")
        return Column(names[places[0]], [row[places[0]].strip() for row in self.rows], self)

    def only(self, rows: list[int]) -> "TextTable":
        return dataclasses.replace(
            self, rows=[self.rows[i] for i in rows], lines=[self.lines[i] for i in rows]
        )


class Standardised(NamedTuple):
    """A number, in standard deviations from the mean. A gap is at the mean."""

    mean: float
    spread: float

    def apply(self, column: Column) -> np.ndarray:
        values = column.numbers()
        return np.where(np.isnan(values), 0, (values - self.mean) / self.spread)[:, None]


class Indicators(NamedTuple):
    """A category, as a 0 or 1 for each level. An unseen level is all zeros."""

    levels: list[str]

    def apply(self, column: Column) -> np.ndarray:
        return np.array(column.cells, object)[:, None] == np.array(self.levels, object)


def coding_for(column: Column) -> Standardised | Indicators | str:
    """How to code a column, or why to leave it out. The order of the rows plays no part."""
    if not column.is_numeric:
        levels = Counter(column.cells)
        if len(levels) > _MOST_LEVELS or 2 * len(levels) > max(len(column.cells), 20):
            if all(_WITH_UNIT.fullmatch(level) or level.lower() in GAPS for level in levels):
                column.numbers()  # which names a line and the remedy
            return "too many different texts"
        return Indicators(sorted(levels)) if len(levels) > 1 else "constant"
    values = np.sort(column.numbers())
    values = values[~np.isnan(values)]
    if values[0] == values[-1]:
        return "constant"
    if (
        len(values) > 20
        and values[0] in (0, 1)
        and (np.diff(values) == 1).all()
        and _COUNTER.search(column.name)
    ):
        return "row numbers"
    size = abs(values).max()
    return Standardised(float((values / size).mean() * size), float((values / size).std() * size))
