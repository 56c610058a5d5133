"""Turn what a user passes into arrays that kernels can take, or say what is wrong with it."""

import numbers
from typing import Any

import numpy as np
import psutil

MOST_ROWS = 2**31 - 2


def as_table(values: Any, name: str) -> np.ndarray:
    """An array of real numbers, of any shape, not copied if it is one already."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse; pass a dense array, such as {name}.toarray()")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has a masked value at {_place(np.ma.getmaskarray(values))}")
    try:
        array = np.asarray(values)
    except ValueError:
        widths = [np.size(row) for row in values]
        row = next((row for row, width in enumerate(widths) if width != widths[0]), None)
        if row is None:
            raise
        raise ValueError(
            f"row {row} of {name} has {widths[row]} values, but row 0 has {widths[0]}"
        ) from None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUS" or array.ndim == 0:
        raise TypeError(
            f"{name} must be a table of real numbers, not {type(values).__name__} of {array.dtype}"
        )
    cells = np.asarray(values, dtype=object)
    wrong = ~np.vectorize(lambda cell: isinstance(cell, numbers.Real | np.bool_), otypes=[bool])(
        cells
    )
    if wrong.any():
        raise TypeError(f"{name} has {cells[wrong][0]!r} at {_place(wrong)}, which is not a number")
    return cells


def storage_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The smallest of the three dtypes that kernels read which holds every value of `dtype`."""
    for candidate in (np.uint8, np.float32):
        if np.can_cast(dtype, candidate):
            return np.dtype(candidate)
    return np.dtype(np.float64)


def copy_checked(source: np.ndarray, target: np.ndarray, name: str, first_row: int) -> None:
    """Copy rows, unless `target` is `source`, and refuse any that are not exactly finite floats."""
    if target is not source:
        with np.errstate(over="ignore"):
            try:
                target[...] = source
            except OverflowError:
                target[...] = np.where(abs(source) < 2**1023, source, np.inf)
    if target.dtype.kind == "f" and not np.isfinite(target).all():
        wrong = ~np.isfinite(target)
        raise ValueError(
            f"{name} has {target[wrong][0]} at {_place(wrong, first_row)}; distances need finite numbers"
        )
    if source.dtype.kind in "iuO" and source.itemsize >= 8 and abs(target).max() >= 2**53:
        wrong = source.astype(object) != target.astype(object)
        wrong &= abs(target) >= 2**53
        if wrong.any():
            raise ValueError(
                f"{name} has {source[wrong][0]} at {_place(wrong, first_row)}, which float64 cannot "
                "hold exactly; subtract an offset from the column, or convert it to float yourself"
            )


def _place(wrong: np.ndarray, first_row: int = 0) -> str:
    row, column = np.argwhere(np.atleast_2d(wrong))[0][:2]
    return f"row {first_row + row}, column {column}"


def check_rows(rows: np.ndarray) -> None:
    if rows.size == 0:
        raise ValueError(
            f"X is empty (shape {rows.shape}); it needs at least one row and one column"
        )
    if rows.ndim != 2:
        hint = "; for a single column, pass X.reshape(-1, 1)" * (rows.ndim == 1)
        raise ValueError(f"X must have rows and columns, but its shape is {rows.shape}{hint}")
    if len(rows) > MOST_ROWS:
        raise ValueError(f"X has {len(rows):,} rows, and an index holds at most {MOST_ROWS:,}")


def as_queries(values: Any, columns: int) -> np.ndarray:
    plain = type(values) is np.ndarray and values.dtype.kind == "f"  # saves a call on a hot path
    queries = values if plain else as_table(values, "Q")
    if queries.ndim == 1:
        queries = queries.reshape((1, -1) if queries.size else (0, columns))
    if queries.ndim != 2:
        raise ValueError(f"Q must be one row or a table of rows, but its shape is {queries.shape}")
    if queries.shape[1] != columns:
        raise ValueError(f"Q has {queries.shape[1]} columns, but the indexed rows have {columns}")
    return queries


def as_k(k: Any, rows: int, leaving_out: bool) -> int:
    if type(k) is not int:
        if not isinstance(k, numbers.Integral) or isinstance(k, bool):
            raise TypeError(f"k must be a whole number, not {k!r}")
        k = int(k)
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    if k > rows - leaving_out:
        others = f", so each has {rows - 1} others" * leaving_out
        raise ValueError(f"k is {k}, but there are only {rows} rows{others}")
    return k


def check_result_fits(queries: int, k: int) -> None:
    needed = 16 * queries * k
    if needed > 2**28 and needed > (memory := psutil.virtual_memory().available):
        raise ValueError(
            f"{k:,} neighbours for each of {queries:,} queries need {needed / 2**30:,.1f} GiB, and "
            f"{memory / 2**30:,.1f} GiB is free; ask for fewer, or pass the queries in parts"
        )
