"""A table as it was given: named columns of cells that nobody has interpreted yet."""

import dataclasses
import difflib
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.runtime.locks import cached_property
from nearkin.search import alignment
from nearkin.tables.spelling import Spelling, flags, texts_of, trimmed

# Spells an option's name and values as the user would give them, for a message.
OptionHint = Callable[..., str]


def as_argument(name: str, *values: Any) -> str:
    if name in ("task", "threshold", "time"):  # These take one value, and the others a list.
        return f"{name}={values[0]!r}"
    return f"{name}={list(values)}" if values else name


@dataclasses.dataclass(frozen=True)
class Table:
    names: list[str]
    cells: Sequence[Any]  # by column: NumPy numbers, an Arrow array, or a Column, already read
    named: bool = True  # if not, the names only count the columns
    labels: np.ndarray | None = None  # of the rows: a frame's index, or a file's lines
    file: str | None = None
    spelling: Spelling = dataclasses.field(default_factory=Spelling)
    notes: list[str] = dataclasses.field(default_factory=list)  # on how a file was read
    heading: list[str] | None = None  # a file's header, as it was typed
    faults: dict[str, str] = dataclasses.field(default_factory=dict)  # by column, if it is read
    option: OptionHint = as_argument

    def __len__(self) -> int:
        return len(self.cells[0]) if self.cells else 0

    @property
    def source(self) -> str:
        return self.file or "X"

    def place(self, row: int) -> str:
        label = row if self.labels is None else self.labels[row]
        return f"{self.source}, {'line' if self.file else 'row'} {label}"

    def remark(self, note: str) -> None:
        if self.file and note not in self.notes:
            self.notes.append(note)

    @cached_property
    def _finder(self) -> alignment.NameFinder:
        return alignment.NameFinder(self.names)

    def matches(self, name: str) -> list[int]:
        """Find the columns of that name, or else those that differ only in case or spacing."""
        return self._finder.matches(name)

    def find(self, name: str) -> int:
        places = self.matches(name)
        if len(places) > 1:
            raise ValueError(f"{self.source} has {len(places)} columns named {name!r}; rename one")
        if not places:
            close = difflib.get_close_matches(name, self.names, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it has {self.names[:20]}"
            if not self.named:
                hint = f"it has no header, so its columns are {self.names[0]} to {self.names[-1]}"
            raise ValueError(f"{self.source} has no column {name!r}; {hint}")
        return places[0]

    def locate(self, key: str | int) -> int:
        """Find a column by name or position. A file's columns count from 1, and -1 is the last."""
        if isinstance(key, str) and (not self.file or self.matches(key)):
            return self.find(key)
        key = {"first": "1", "last": "-1"}.get(str(key).lower(), str(key))
        if not re.fullmatch(r"-?\d+", key):
            return self.find(key)
        place, count = int(key) - (bool(self.file) and int(key) > 0), len(self.names)
        if not -count <= place < count or (self.file and not int(key)):
            raise ValueError(
                f"{self.source} has no column {key}; its {count} columns count from "
                f"{int(bool(self.file))}"
            )
        return place % count

    def add_markers(self, missing: Any) -> None:
        """Take these numbers or words for gaps too."""
        self.spelling.missing = tuple(
            dict.fromkeys((*self.spelling.missing, *map(str, listed(missing))))
        )

    def take(self, rows: np.ndarray) -> "Table":
        labels = rows if self.labels is None else self.labels[rows]
        return dataclasses.replace(self, cells=[c.take(rows) for c in self.cells], labels=labels)

    def empty_rows(self) -> np.ndarray:
        """Say which rows of a file have nothing in any cell."""
        rows = np.arange(len(self))
        for cells in self.cells:
            if not len(rows):
                break
            cells = cells if len(rows) == len(self) else cells.take(rows)
            rows = rows[_are_blank(cells)]
        return np.isin(np.arange(len(self)), rows, kind="table")

    def only(self, places: Sequence[int]) -> "Table":
        names, cells = ([part[place] for place in places] for part in (self.names, self.cells))
        return dataclasses.replace(self, names=names, cells=cells)

    def renamed(self, names: list[str]) -> "Table":
        if len(names) != len(self.names):
            raise ValueError(
                f"{len(names)} columns are expected, but {self.source} has {len(self.names)}; "
                "without a header, columns are matched by position"
            )
        pairs = zip(self.names, names, strict=True) if self.faults else ()
        faults = {new: self.faults[old] for old, new in pairs if old in self.faults}
        return dataclasses.replace(self, names=names, named=True, faults=faults)


def _are_blank(cells: Any) -> np.ndarray:
    if isinstance(cells, np.ndarray):
        return np.isnan(cells)
    if pa.types.is_primitive(cells.type):
        return flags(cells.is_null(nan_is_null=True))
    return flags(pc.equal(trimmed(texts_of(cells, "large_string")), ""))


def joined(parts: list[Table]) -> Table:
    """Put the parts of one file end to end."""
    if len(parts) == 1:
        return parts[0]
    cells = [
        pa.concat_arrays(column) for column in zip(*(part.cells for part in parts), strict=True)
    ]
    lines = np.concatenate([part.labels for part in parts if part.labels is not None])
    faults = {name: fault for part in reversed(parts) for name, fault in part.faults.items()}
    return dataclasses.replace(parts[0], cells=cells, labels=lines, faults=faults)


def listed(values: Any) -> list[Any]:
    """List the values of an option that takes nothing, one value or several."""
    return [] if values is None else [values] if np.isscalar(values) else list(values)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
