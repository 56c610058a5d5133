"""The column to predict: whether it holds classes or amounts, and which rows have one."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.neighbors.dependence import Dependence
from nearkin.neighbors.samples import Samples, checked_weights
from nearkin.neighbors.targets import name_of
from nearkin.runtime.tensors import to_host
from nearkin.tables.conversion import cells_of
from nearkin.tables.inference import read_column
from nearkin.tables.kinds.number import NumberColumn
from nearkin.tables.labels import as_labels, is_missing
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.spelling import flags
from nearkin.tables.table import Table

_MOST_NUMBERED_CLASSES = 20
_CODE = re.compile(
    r"(?i:(^|[\W_])(code|id|zip|zipcode|postcode|sku|class|category|label|type|account)$)"
    r"|[a-z](Code|I[dD]|Class|Category|Label|Type)$"
)
_NUMBERS = NumberColumn("", np.empty(0))


def are_classes(values: np.ndarray) -> bool:
    """Say whether these numbers, which have no gaps, are a few whole ones that repeat."""
    distinct = np.unique(values)
    few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, max(2, len(values) // 2))
    return bool(few and not (distinct % 1).any())


def holds_classes(table: Table, place: int) -> bool:
    """Whole numbers are classes if they are few, or if they are named or written as codes."""
    column = read_column(table, place)
    filled = column.values[~column.gaps]
    if not column.ordered or are_classes(filled):
        return True
    if (filled % 1).any() or not (_CODE.search(column.name) or _has_leading_zeros(table, place)):
        return False
    if len(np.unique(filled)) > 0.8 * len(filled):
        tasks = [table.option("task", task) for task in ("classification", "regression")]
        raise ValueError(
            f"{column.name!r} looks like codes, but few of them repeat; pass {' or '.join(tasks)}"
        )
    return True


def _has_leading_zeros(table: Table, place: int) -> bool:
    texts = RawColumn(table, place).distinct[0]
    return bool(flags(pc.match_substring_regex(texts, r"^0\d+$")).any())


class Labelled(NamedTuple):
    """The rows of a table that have a target, and a weight above 0."""

    rows: np.ndarray
    y: np.ndarray
    samples: Samples
    name: str
    place: int | None  # of the target's column, if `y` named one

    def depending(self, dependence: Dependence) -> "Labelled":
        """`dependence` is that of all the table's rows."""
        return self._replace(samples=self.samples._replace(dependence=dependence.take(self.rows)))

    def without(self, blank: np.ndarray) -> "Labelled":
        return self._replace(
            rows=self.rows[~blank], y=self.y[~blank], samples=self.samples.without(blank)
        )


def labelled_rows(
    table: Table, y: Any, sample_weight: Any, *, classes: bool, markers: Sequence[float] = ()
) -> Labelled:
    """`y` is the targets, or the name of their column. `markers` are amounts that mean none."""
    given, name, place = _targets_of(table, y, classes=classes)
    gaps, weights = _gaps_in(given), to_host(sample_weight)
    gaps = gaps | np.isin(given, markers) if markers else gaps
    used = ~gaps
    if weights is not None:
        weights = checked_weights(weights, len(given), "sample_weight")
        used &= weights > 0
        weights = weights[used]
    rows = np.flatnonzero(used)
    labels = None if table.labels is None else table.labels[rows]
    label_name = "line" if table.file else "row"
    samples = Samples(len(rows), labels, weights, label_name, used, int(gaps.sum()))
    return Labelled(rows, given[rows], samples, name, place)


def _targets_of(table: Table, y: Any, *, classes: bool) -> tuple[np.ndarray, str, int | None]:
    if isinstance(y, str):
        place = table.locate(y)
        return (_classes_in if classes else _amounts_in)(table, place), table.names[place], place
    name, values = name_of(y), np.asarray(as_labels(to_host(y)))
    if values.dtype.kind == "f" and "int" in str(getattr(y, "dtype", "")).lower():
        # Gaps have made floats of whole numbers.
        values = np.array(y.to_list() if hasattr(y, "to_list") else list(y), object)
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"y must have one target for each row, not shape {values.shape}")
    if len(values) != len(table):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {len(table)} and y has {len(values)}"
        )
    if classes:
        return values.ravel(), name, None
    column = Table(["y"], [cells_of(values.ravel())], spelling=table.spelling)
    return _amounts_in(column, 0), name, None


def _classes_in(table: Table, place: int) -> np.ndarray:
    """Return labels as they were given, with None or NaN for a gap. A file's are its text."""
    cells = table.cells[place]
    if not table.file:
        return cells if isinstance(cells, np.ndarray) else np.array(cells.to_pylist(), object)
    column = read_column(table, place, categorical=True)
    texts = Table([column.name], [pa.array(column.levels)], spelling=table.spelling)
    try:  # 1 and 1.0 are one class
        numbers = _NUMBERS.read(RawColumn(texts, 0)).tolist()
        spelt = dict(
            sorted(zip(numbers, column.levels, strict=True), key=lambda pair: -len(pair[1]))
        )
        levels = [spelt[number] if number == number else None for number in numbers]
    except ValueError:
        levels = [*column.levels]
    return np.array([*levels, None], object)[column.values]


def _amounts_in(table: Table, place: int) -> np.ndarray:
    if table.file and isinstance(column := read_column(table, place), NumberColumn):
        return column.values
    return _NUMBERS.read(RawColumn(table, place))


def _gaps_in(labels: np.ndarray) -> Any:
    if labels.dtype == object:
        empty = {label for label in set(labels.tolist()) if is_missing(label) or label == ""}
        if not empty:
            return np.zeros(len(labels), bool)
        return np.fromiter(map(empty.__contains__, labels.tolist()), bool, len(labels))
    return labels == "" if labels.dtype.kind == "U" else labels != labels
