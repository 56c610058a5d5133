"""Turn what a user passes into arrays that kernels can take, or say what is wrong with it."""

import decimal
import functools
import numbers
from typing import Any

import numpy as np

from nearkin.runtime.limits import free_memory
from nearkin.runtime.memory_maps import empty_beside
from nearkin.runtime.tensors import is_bfloat16
from nearkin.search.kernels.gaps import GREATEST

MOST_ROWS = 2**31 - 2
LARGE = 2**28  # bytes from which a result is checked against the free memory
WHOLE = 2**53  # from here up, float64 does not hold every whole number
_NUMBERS = (numbers.Real, np.bool_, decimal.Decimal)


class ParameterError(ValueError, TypeError):
    """A setting that is missing or wrong. It is both kinds of error, as in scikit-learn."""


def is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsr")


def is_dask(values: Any) -> bool:
    """An xarray has the method too, whether or not Dask holds its values."""
    graph = getattr(type(values), "__dask_graph__", None)
    return graph is not None and (not hasattr(type(values), "dims") or graph(values) is not None)


def as_sparse_rows(values: Any, name: str) -> Any:
    """Return a float64 copy in compressed rows, with sorted columns and no column twice."""
    from scipy.sparse import csr_array

    if not is_sparse(values):
        dense, values = values, np.empty(values.shape)
        copy_checked(dense, values, name, 0)
    rows = csr_array(values, copy=True)
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a table of real numbers, not of {rows.dtype}")
    rows.check_format()
    rows.sum_duplicates()
    floats = rows.data.astype(np.float64, copy=False)
    wrong = ~np.isfinite(floats) | rounded_off(rows.data, floats)
    if wrong.any():
        place = int(np.argmax(wrong))
        row = np.searchsorted(rows.indptr, place, side="right") - 1
        raise ValueError(
            f"{name} has {_spelt(rows.data[place])} at row {row}, column {rows.indices[place]}; "
            "distances need finite numbers that float64 holds exactly"
        )
    return rows.astype(np.float64, copy=False)


def _spelt(number: Any) -> str:
    return {"nan": "NaN", "inf": "infinity", "-inf": "-infinity"}.get(str(number), str(number))


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Return an array of real numbers, of any shape, not copied if it is one already."""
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
    if array.dtype.kind in "biuf" or is_bfloat16(array):
        check_conversion(values, array, name)
        return array
    if array.dtype.kind not in "OUS" or array.ndim == 0:
        raise TypeError(
            f"{name} must be a table of real numbers, not {type(values).__name__} of {array.dtype}"
        )
    cells = np.asarray(values, dtype=object)
    wrong = ~np.vectorize(lambda cell: isinstance(cell, _NUMBERS), otypes=[bool])(cells)
    if wrong.any():
        raise TypeError(f"{name} has {cells[wrong][0]!r} at {_place(wrong)}, which is not a number")
    return cells


def check_conversion(given: Any, array: Any, name: str) -> None:
    """A container that mixes whole numbers with others makes floats of them without a word."""
    if is_sparse(array) or array.dtype != np.float64:
        return
    if isinstance(dtype := getattr(given, "dtype", None), np.dtype) and dtype == np.float64:
        return
    if np.fmax.reduce(abs(array), axis=None, initial=0) >= WHOLE:
        _check_whole_numbers(_exact_cells(given).reshape(array.shape), array, name, 0)


def _exact_cells(given: Any) -> np.ndarray:
    """Return each cell as the Python object that holds it exactly."""
    if hasattr(given, "iloc") or is_dask(given):
        return np.asarray(given.astype(object))
    if isinstance(given, list | tuple):
        nested = np.ndim(given[0]) > 0
        return np.array([_exact_cells(row) for row in given] if nested else given, object)
    import narwhals as nw

    frame = nw.from_native(given, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series):
        return np.array(frame.to_list(), object)
    return np.array(frame.rows() if isinstance(frame, nw.DataFrame) else given, object)


@functools.cache
def _least_dtype(dtype: np.dtype) -> Any:
    if dtype.name in ("int8", "float16", "bfloat16"):
        return dtype.type
    return next((kind for kind in (np.uint8, np.float32) if np.can_cast(dtype, kind)), np.float64)


def common_dtype(dtypes: set[np.dtype]) -> Any:
    """Return the least dtype that kernels read, and that holds the values of all these."""
    if len(dtypes) == 1:
        return next(iter(dtypes))
    if np.dtype(np.float64) in dtypes:
        return np.float64
    halves = {dtype for dtype in dtypes if dtype.itemsize > 1}  # Either holds any byte.
    return halves.pop() if len(halves) == 1 else np.float32


def storage_for(given: np.ndarray, dtype: type | None = None, *, copy: bool) -> np.ndarray:
    """`given` itself if that will do, or else room for it in the least dtype that kernels read."""
    dtype = dtype or _least_dtype(given.dtype)
    usable = not copy and given.dtype == dtype and given.flags.c_contiguous and given.flags.aligned
    return given if usable else empty_beside(given, given.shape, dtype)


def copy_checked(
    source: Any, target: np.ndarray, name: str, first_row: int, *, gaps: bool = False
) -> None:
    """Copy rows, unless `target` is `source`, and refuse any that are not exactly finite floats.

    `gaps` lets NaN through.
    """
    source = source.toarray() if is_sparse(source) else source
    if source.dtype.kind != "O" and source.itemsize <= 8:
        if target is not source:
            target[...] = source
    else:
        with np.errstate(over="ignore"):
            try:
                target[...] = source
            except OverflowError:
                target[...] = np.where(abs(source) < 2**1023, source, np.inf)
    if source.dtype.kind not in "biu" and np.count_nonzero(np.isfinite(target)) < target.size:
        wrong = np.isinf(target) if gaps else ~np.isfinite(target)
        if wrong.any():
            raise ValueError(
                f"{name} has {_spelt(target[wrong][0])} at {_place(wrong, first_row)}; distances "
                "need finite numbers"
            )
    _check_whole_numbers(source, target, name, first_row)


def _check_whole_numbers(exact: np.ndarray, floats: np.ndarray, name: str, first_row: int) -> None:
    if (wrong := rounded_off(exact, floats)) is not False and wrong.any():
        raise ValueError(
            f"{name} has {exact[wrong][0]} at {_place(wrong, first_row)}, which float64 cannot "
            "hold exactly; subtract an offset from the column, or convert it to float yourself"
        )


def copy_rows(given: Any, stored: np.ndarray, some: slice, *, gaps: bool = False) -> np.ndarray:
    """Check some of X's rows on their way into what `storage_for` gave, and return them."""
    target = stored[some]
    copy_checked(target if stored is given else given[some], target, "X", some.start, gaps=gaps)
    return target


def rounded_off(exact: np.ndarray, floats: np.ndarray) -> Any:
    """Say which whole numbers are too large to have come through as floats unchanged."""
    if exact.dtype.kind != "O" and (exact.itemsize < 8 or exact.dtype.char == "d"):
        return False
    wrong = (abs(floats) >= WHOLE) & (abs(floats) < np.inf)
    if wrong.any():
        # NumPy's own integers would be rounded for the comparison.
        cells = [int(c) if isinstance(c, np.integer) else c for c in exact[wrong].tolist()]
        wrong[wrong] = np.array(cells, object) != floats[wrong].astype(object)
    return wrong


def _place(wrong: np.ndarray, first_row: int = 0) -> str:
    row, column = np.argwhere(np.atleast_2d(wrong))[0][:2]
    return f"row {first_row + row}, column {column}"


def check_rows(rows: Any) -> None:
    shape = tuple(rows.shape)
    if 0 in shape:
        raise ValueError(f"X is empty (shape {shape}); it needs at least one row and one column")
    if rows.ndim != 2:
        hint = "; for a single column, pass X.reshape(-1, 1)" * (rows.ndim == 1)
        raise ValueError(f"X must have rows and columns, but its shape is {shape}{hint}")
    check_count(rows.shape[0])


def check_count(rows: int) -> None:
    if rows > MOST_ROWS:
        raise ValueError(f"X has {rows:,} rows, and an index holds at most {MOST_ROWS:,}")


def as_ids(given: Any) -> np.ndarray:
    """Return the ids distinct, and in order."""
    ids = np.asarray(list(given) if isinstance(given, set | frozenset) else given)
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"ids must be whole numbers, not of {ids.dtype}")
    return np.unique(ids.astype(np.int64))


def as_stored_ids(ids: Any, count: int, issued: int) -> int | np.ndarray:
    every = np.arange(ids, ids + count) if isinstance(ids, int) else ids
    if every.shape != (count,) or (np.diff(every, prepend=-1, append=issued) <= 0).any():
        raise ValueError("the ids do not fit the rows")
    return ids


def as_mask(given: Any, ids: int) -> np.ndarray:
    mask = np.asarray(given)
    if mask.dtype != bool or mask.shape != (ids,):
        raise ValueError(
            f"among must be {ids:,} truth values, one for each id given out so far, not "
            f"{mask.dtype} of shape {mask.shape}"
        )
    return mask


def check_square(distances: Any) -> None:
    rows, columns = distances.shape
    if rows != columns:
        raise ValueError(f"a precomputed matrix must be square, but X is {rows} by {columns}")


def negative_distance(name: str, value: float, row: int, column: int) -> ValueError:
    return ValueError(
        f"Negative values in data passed to precomputed distance matrix: {name} has {value} at "
        f"row {row}, column {column}"
    )


def as_queries(values: Any, columns: int, name: str = "Q") -> Any:
    plain = type(values) is np.ndarray and values.dtype.kind == "f"  # saves a call on a hot path
    queries = values if plain else values.tocsr() if is_sparse(values) else as_numbers(values, name)
    return shaped_queries(queries, columns, name)


def shaped_queries(queries: Any, columns: int, name: str = "Q") -> Any:
    if queries.ndim == 1:
        queries = queries.reshape((1, -1) if queries.shape[0] else (0, columns))
    if queries.ndim != 2:
        raise ValueError(
            f"{name} must be one row or a table of rows, but its shape is {tuple(queries.shape)}"
        )
    if queries.shape[1] != columns:
        raise ValueError(
            f"{name} has {queries.shape[1]} columns, but the indexed rows have {columns}"
        )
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


RECALL_WORDS = "None, or a share above 0 and at most 1, such as 0.95"


def is_recall(recall: Any) -> bool:
    is_number = isinstance(recall, numbers.Real) and not isinstance(recall, bool)
    return recall is None or (is_number and 0 < recall <= 1)


def as_radii(radius: Any, count: int, *, signed: bool) -> np.ndarray:
    if type(radius) in (float, int) and 0 <= radius < 2**53:
        return np.full(count, float(radius))
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf":
        raise TypeError(f"the radius must be a number, or one for each query, not {radius!r}")
    if radii.ndim and radii.shape != (count,):
        raise ValueError(f"there are {count} queries, but the radii have shape {radii.shape}")
    wrong = np.isnan(radii) | ((radii < 0) & (not signed))
    if wrong.any():
        raise ValueError(f"a radius must be at least 0, not {radii[wrong][0]}")
    return np.broadcast_to(radii.astype(np.float64), count)


def is_by_row(order: str) -> bool:
    if order not in ("distance", "row"):
        raise ValueError(f"order must be 'distance' or 'row', not {order!r}")
    return order == "row"


def check_sizes(
    values: np.ndarray, name: str, first_row: int, sizes: tuple[float, float], metric: str
) -> None:
    least, most = sizes
    wrong = (values != 0) & ((abs(values) < least) | (abs(values) > most))
    if wrong.any():
        raise ValueError(
            f"{name} has {values[wrong][0]} at {_place(wrong, first_row)}; {metric} is only exact "
            f"for sizes from {least} to {most}, so rescale the rows"
        )


def refuse_overflow(distances: np.ndarray, indices: np.ndarray) -> None:
    if len(places := np.argwhere(distances == np.inf)):
        query, place = places[0]
        raise _out_of_range(np.inf, query, indices[query, place])


def check_range(distances: np.ndarray, indices: np.ndarray, offsets: Any, least: float) -> None:
    """Refuse the marks that a formula leaves for a distance that it cannot give.

    `offsets` are where each query's neighbours start, or how many each has.
    """
    wrong = ((distances < least) & (distances != 0)) | (distances == GREATEST)
    if wrong.any():
        place = wrong.argmax()
        query = offsets.searchsorted(place, "right") - 1 if np.ndim(offsets) else place // offsets
        raise _out_of_range(distances.flat[place], query, indices.flat[place])


def _out_of_range(distance: float, query: int, row: int) -> ValueError:
    if distance < 0:
        fault = "the root of a negative number, since VI is not positive semi-definite"
    else:
        fault = f"too {'small' if distance < 1 else 'large'} for float64; rescale the rows"
    return ValueError(f"the distance from query {query} to row {row} is {fault}")


def check_answer(count: int, k: int) -> None:
    if 16 * count * k > LARGE:
        check_fits(16 * count * k, f"{k:,} neighbours for each of {count:,} queries")


def check_fits(size: int, what: str) -> None:
    """Refuse at once to allocate more bytes than are free."""
    if size > LARGE and size > (free := free_memory()):
        raise ValueError(
            f"{what} need {size / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB of memory is free; "
            "ask for fewer, or pass the queries in parts"
        )
