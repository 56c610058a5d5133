"""Make a `Table` of whatever a user passes: a frame, an array, a tensor, or lists and dicts."""

import collections
import contextlib
import dataclasses
import functools
import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from nearkin.runtime.tensors import to_host
from nearkin.search import alignment
from nearkin.search.validation import WHOLE, is_sparse
from nearkin.tables.block import Block
from nearkin.tables.labels import checked_names, is_missing, row_labels
from nearkin.tables.spelling import texts_of
from nearkin.tables.table import Table

_WIDE = 32  # columns, from which it pays to take a frame's numbers as one array


def as_table(X: Any, row_names: Any = None) -> Table:
    """Convert a data frame, an array, a tensor, a dict of columns, or a list of rows or dicts."""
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


def as_frame(columns: Mapping[str, Any], backend: str | None = None) -> Any:
    """Make a data frame, by default of the first library that is installed."""
    installed = filter(importlib.util.find_spec, ("pandas", "polars", "pyarrow"))
    chosen: Any = backend or next(installed)
    return nw.from_dict(columns, backend=chosen).to_native()


def _converted(X: Any) -> Table:
    if is_sparse(X):
        raise TypeError("sparse input is not supported here; use KNeighborsClassifier or Regressor")
    if isinstance(X, list | tuple) and alignment.column_names(X):
        X = [alignment.as_record(row) for row in X]
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        X = {name: [row.get(name) for row in X] for name in {n: 0 for row in X for n in row}}
    if isinstance(X, Mapping):
        return _table_of_columns(X)
    if isinstance(X, np.ndarray) and X.dtype.names:
        return as_table({name: X[name] for name in X.dtype.names})
    if hasattr(X, "iloc") and X.ndim == 2 and not hasattr(X, "compute") and X.shape[1] >= _WIDE:
        return _wide_table(X)
    X = pa.table(X) if isinstance(X, pa.RecordBatch) else X
    frame = X if isinstance(X, np.ndarray | list) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        cells = [_series_cells(series) for series in frame.iter_columns()]
        return Table([str(name) for name in frame.columns], cells, labels=row_labels(X))
    return _table_of_rows(X)


def _table_of_columns(columns: Mapping[Any, Any]) -> Table:
    indexes = (alignment.row_index(column) for column in columns.values())
    first = next((index for index in indexes if index is not None), None)
    alignment.check_same_rows(first, **{f"X[{key!r}]": cells for key, cells in columns.items()})
    table = Table([str(name) for name in columns], list(map(_cells_or_vectors, columns.values())))
    if len(lengths := {len(column) for column in table.cells}) > 1:
        raise ValueError(f"the columns of X have different lengths: {sorted(lengths)}")
    return table


def _cells_or_vectors(values: Any) -> Any:
    rows = to_host(values)
    if type(rows) is np.ndarray and rows.ndim == 2 and rows.shape[1] > 1 and _is_plain(rows.dtype):
        return pa.FixedSizeListArray.from_arrays(rows.astype(float).ravel(), rows.shape[1])
    return cells_of(values)


def _wide_table(frame: Any) -> Table:
    """Convert a pandas frame, taking the columns of the commonest dtype of numbers at once."""
    if not frame.columns.is_unique:
        raise ValueError(
            f"X has several columns named {frame.columns[frame.columns.duplicated()][0]!r}"
        )
    dtypes = frame.dtypes.tolist()
    plain = [(n, dtype) for dtype, n in collections.Counter(dtypes).items() if _is_plain(dtype)]
    usual = max(plain, key=lambda pair: pair[0])[1] if plain else None
    shared = np.array([dtype is usual for dtype in dtypes])
    others = {
        place: _series_cells(nw.from_native(frame.iloc[:, place], series_only=True))
        for place in np.flatnonzero(~shared).tolist()
    }
    numbers = (frame.iloc[:, shared] if others else frame).to_numpy().T
    names = alignment.column_names(frame) or []
    return Table(names, Block(numbers, shared, others), labels=row_labels(frame))


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


@functools.lru_cache(4)
def counted_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{place}" for place in range(count))


def _table_of_rows(X: Any) -> Table:
    rows = np.array(X, object) if isinstance(X, list | tuple) else np.asanyarray(X)
    if rows.ndim != 2:
        raise ValueError(
            f"X must be rows of equal length, but its shape is {rows.shape}. Reshape your data "
            "with X.reshape(-1, 1) or {'name': X} if it is one column, or X.reshape(1, -1) if it "
            "is one row"
        )
    width = rows.shape[1]
    if type(rows) is np.ndarray and _is_plain(rows.dtype):
        cells: Sequence[Any] = Block(rows.T, np.ones(width, bool), {})
    else:
        cells = list(map(cells_of, rows.T))
    if (names := alignment.column_names(X)) and not alignment.merely_count(names):
        return Table(names, cells)
    return Table(list(counted_names(width)), cells, named=False)


def _series_cells(series: nw.Series[Any]) -> Any:
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return cells_of(np.asarray(native))
    with contextlib.suppress(pa.ArrowException):
        cells = series.to_arrow()
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        if not isinstance(getattr(cells.type, "value_type", cells.type), pa.BaseExtensionType):
            return workable(cells)
    return cells_of(series.to_list())  # such as intervals, which are then as in any other form


def workable(cells: Any) -> Any:
    """Return an Arrow array whose rows can be picked. Views, for one, become text."""
    try:
        cells[:1].take(np.arange(min(1, len(cells))))
    except pa.ArrowNotImplementedError:
        return texts_of(cells, "large_string")
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells


def cells_of(values: Any) -> Any:
    values = np.fromiter(values, object) if isinstance(values, list | tuple) else to_host(values)
    values = np.asanyarray(values)
    if values.ndim != 1:
        raise ValueError(f"a column must be a list of cells, not of shape {values.shape}")
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.dtype.kind in "iuf":
        masked = np.ma.isMaskedArray(values)
        return pa.array(np.asarray(values), mask=np.ma.getmaskarray(values)) if masked else values
    if values.dtype != object:
        return pa.array(values, from_pandas=True)
    if len(values) < 64 and all(type(c) in (float, int) and not abs(c) >= WHOLE for c in values):
        return values.astype(np.float64)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # cells of several types, read as their text
        return pa.array(list(map(_text, values)), pa.string())


def _text(cell: Any) -> str | None:
    if hasattr(cell, "tolist") and np.ndim(cell):
        return str(cell.tolist())
    if is_missing(cell):
        return None
    return repr(float(cell)) if isinstance(cell, float | np.floating) else str(cell)
