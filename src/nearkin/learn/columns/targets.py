"""The column to predict: whether it holds classes or amounts, and which rows have one."""

from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.learn.columns.column import Column
from nearkin.learn.columns.meaning import read_column, read_like
from nearkin.learn.columns.table import Table, cells_of
from nearkin.learn.labels import as_labels, is_missing, name_of
from nearkin.runtime.tensors import to_host

_MOST_NUMBERED_CLASSES = 20


def are_classes(values: np.ndarray) -> bool:
    """Whether these numbers, which have no gaps, are a few whole ones that repeat."""
    distinct = np.unique(values)
    few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, max(2, len(values) // 2))
    return bool(few and not (distinct % 1).any())


def holds_classes(table: Table, place: int) -> bool:
    column = read_column(table, place)
    return column.kind == "category" or are_classes(column.values[~column.gaps])


def targets_of(table: Table, y: Any, *, classes: bool) -> tuple[np.ndarray, str, int | None]:
    """The targets with their gaps, their name, and their place if `y` names a column."""
    if isinstance(y, str):
        place = table.locate(y)
        return (_classes_in if classes else _amounts_in)(table, place), table.names[place], place
    name, values = name_of(y), np.asarray(as_labels(to_host(y)))
    if values.dtype.kind == "f" and "int" in str(getattr(y, "dtype", "")).lower():
        values = np.array(
            y.to_list() if hasattr(y, "to_list") else list(y), object
        )  # gaps made floats
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"y must have one target for each row, not shape {values.shape}")
    if len(values) != len(table):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {len(table)} and y has {len(values)}"
        )
    if classes:
        return values.ravel(), name, None
    return (
        _amounts_in(Table(["y"], [cells_of(values.ravel())], spelling=table.spelling), 0),
        name,
        None,
    )


def _classes_in(table: Table, place: int) -> np.ndarray:
    """Labels as they were given, with None or NaN for a gap. A file's are its text."""
    cells = table.cells[place]
    if not table.file:
        return cells if isinstance(cells, np.ndarray) else np.array(cells.to_pylist(), object)
    column = read_column(table, place, categorical=True)
    texts = Table([column.name], [pa.array(column.levels)], spelling=table.spelling)
    try:  # 1 and 1.0 are one class
        numbers = read_like(texts, 0, Column("", "number", np.empty(0))).tolist()
        spelt = dict(
            sorted(zip(numbers, column.levels, strict=True), key=lambda pair: -len(pair[1]))
        )
        levels = [spelt[number] if number == number else None for number in numbers]
    except ValueError:
        levels = [*column.levels]
    return np.array([*levels, None], object)[column.values]


def _amounts_in(table: Table, place: int) -> np.ndarray:
    if table.file and (column := read_column(table, place)).kind == "number":
        return column.values
    return read_like(table, place, Column("", "number", np.empty(0)))


def gaps_in(labels: np.ndarray) -> Any:
    if labels.dtype == object:
        empty = {label for label in set(labels.tolist()) if is_missing(label) or label == ""}
        return (
            np.fromiter(map(empty.__contains__, labels.tolist()), bool, len(labels))
            if empty
            else np.zeros(len(labels), bool)
        )
    return labels == "" if labels.dtype.kind == "U" else labels != labels
