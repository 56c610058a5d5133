"""A table as it was given: named columns of cells that nobody has interpreted yet."""

import contextlib
import dataclasses
import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from nearkin.learn.columns.spelling import Spelling
from nearkin.learn.labels import checked_names, is_missing, row_labels
from nearkin.search.tensors import to_host
from nearkin.search.validation import is_sparse


def loose_name(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


@dataclasses.dataclass(frozen=True)
class Table:
    names: list[str]
    cells: list[Any]  # by column: NumPy numbers, an Arrow array, or a Column that is already read
    named: bool = True  # if not, the names only count the columns
    labels: np.ndarray | None = None  # of the rows: a frame's index, or a file's lines
    file: str | None = None
    spelling: Spelling = dataclasses.field(default_factory=Spelling)
    notes: list[str] = dataclasses.field(default_factory=list)  # on how a file was read
    heading: list[str] | None = None  # a file's header, as it was typed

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

    def option(self, name: str, *values: str) -> str:
        """How whoever gave this table would set an option."""
        if not self.file:
            return f"{name}={list(values)}"
        return " ".join(f"--{name} {value if value.isalnum() else repr(value)}" for value in values)

    def matches(self, name: str) -> list[int]:
        """The columns of that name, or else those that differ only in case or spacing."""
        exact = [place for place, own in enumerate(self.names) if own == name]
        return exact or [
            place for place, own in enumerate(self.names) if loose_name(own) == loose_name(name)
        ]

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
        """A column by name or position. A file's columns count from 1, and -1 is the last."""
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

    def with_markers(self, missing: Any) -> "Table":
        """Take these numbers or words for gaps too."""
        self.spelling.missing = tuple(
            dict.fromkeys((*self.spelling.missing, *map(str, listed(missing))))
        )
        return self

    def take(self, rows: np.ndarray) -> "Table":
        labels = rows if self.labels is None else self.labels[rows]
        return dataclasses.replace(self, cells=[c.take(rows) for c in self.cells], labels=labels)

    def only(self, places: Sequence[int]) -> "Table":
        names, cells = ([part[place] for place in places] for part in (self.names, self.cells))
        return dataclasses.replace(self, names=names, cells=cells)

    def renamed(self, names: list[str]) -> "Table":
        if len(names) != len(self.names):
            raise ValueError(
                f"{len(names)} columns are expected, but {self.source} has {len(self.names)}; "
                "without a header, columns are matched by position"
            )
        return dataclasses.replace(self, names=names, named=True)


def joined(parts: list[Table]) -> Table:
    """Parts of one file, end to end."""
    if len(parts) == 1:
        return parts[0]
    cells = [
        pa.concat_arrays(column) for column in zip(*(part.cells for part in parts), strict=True)
    ]
    lines = np.concatenate([part.labels for part in parts if part.labels is not None])
    return dataclasses.replace(parts[0], cells=cells, labels=lines)


def listed(values: Any) -> list[Any]:
    """An option that takes nothing, one value or several."""
    return [] if values is None else [values] if np.isscalar(values) else list(values)


def as_table(X: Any, row_names: Any = None) -> Table:
    """From a data frame, an array, a tensor, a mapping of columns, or a list of rows or dicts."""
    if isinstance(X, Table):
        return X
    table = _converted(to_host(X))
    if not table.names:
        raise ValueError(
            f"X has 0 feature(s) (shape=({len(X)}, 0)) while a minimum of 1 is required."
        )
    if not len(table):
        raise ValueError("X has no rows")
    if row_names is None:
        return table
    return dataclasses.replace(table, labels=checked_names(row_names, len(table)))


def _converted(X: Any) -> Table:
    if is_sparse(X):
        raise TypeError("sparse input is not supported here; use KNeighborsClassifier or Regressor")
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        X = {name: [row.get(name) for row in X] for name in {n: 0 for row in X for n in row}}
    if isinstance(X, Mapping):
        table = Table([str(name) for name in X], [cells_of(column) for column in X.values()])
        if len(lengths := {len(column) for column in table.cells}) > 1:
            raise ValueError(f"the columns of X have different lengths: {sorted(lengths)}")
        return table
    if isinstance(X, np.ndarray) and X.dtype.names:
        return as_table({name: X[name] for name in X.dtype.names})
    frame = X if isinstance(X, np.ndarray | list) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        cells = [_series_cells(series) for series in frame.iter_columns()]
        return Table([str(name) for name in frame.columns], cells, labels=row_labels(X))
    rows = np.array(X, object) if isinstance(X, list | tuple) else np.asanyarray(X)
    if rows.ndim != 2:
        raise ValueError(
            f"X must be rows of equal length, but its shape is {rows.shape}. Reshape your data "
            "with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row"
        )
    columns = rows.T if np.ma.isMaskedArray(rows) else np.ascontiguousarray(rows.T)
    return Table([f"x{j}" for j in range(len(columns))], list(map(cells_of, columns)), named=False)


def _series_cells(series: nw.Series[Any]) -> Any:
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return cells_of(np.asarray(native))
    with contextlib.suppress(pa.ArrowException):
        cells = series.to_arrow()
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        if pa.types.is_string_view(cells.type):
            return cells.cast(pa.large_string())
        if not isinstance(getattr(cells.type, "value_type", cells.type), pa.BaseExtensionType):
            return cells
    return cells_of(series.to_list())  # such as intervals, which are then as in any other form


def cells_of(values: Any) -> Any:
    values = np.fromiter(values, object) if isinstance(values, list | tuple) else to_host(values)
    values = np.asanyarray(values)
    if values.ndim != 1:
        raise ValueError(f"a column must be a list of cells, not of shape {values.shape}")
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.dtype.kind in "iuf":
        return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values
    if values.dtype != object:
        return pa.array(values, from_pandas=True)
    if len(values) and len(getattr(values[0], "shape", ())) == 1 and _is_floats(values[0]):
        raise ValueError(
            f"a column holds vectors of {len(values[0])} values; stack them into a table, with "
            "np.stack or torch.stack"
        )
    if len(values) < 64 and all(type(cell) in (float, int) for cell in values):
        return values.astype(np.float64)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # cells of several types, read as their text
        return pa.array([None if is_missing(cell) else _text(cell) for cell in values], pa.string())


def _is_floats(vector: Any) -> bool:
    return len(vector) > 1 and "float" in str(vector.dtype)


def _text(cell: Any) -> str:
    return repr(float(cell)) if isinstance(cell, float | np.floating) else str(cell)
