"""The names on users' columns and rows are matched or refused here, and never ignored.

Columns are put in order by name. Rows are never moved, since a frame's index may be a mere relic
of a sort: labels that disagree are refused.
"""

import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.tensors import is_tensor
from nearkin.search.validation import is_dask, is_sparse

LATITUDE = re.compile(r"(?i)(?<![a-z])lat(rad|deg)?(?![a-z])|latitude?")
LONGITUDE = re.compile(r"(?i)(?<![a-z])(lon|long|lng)(rad|deg)?(?![a-z])|longitude?")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_BY_COLUMN = ("w", "V", "VI")
_MODULUS = 2**62  # of fingerprints


def spaced_name(name: str) -> str:
    return _HUMP.sub(" ", name)


def loose_name(name: str) -> str:
    name = re.sub(r"^(-?\d+)\.0$", r"\1", name)
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


class NameFinder:
    """Finds columns by name, in a time that does not grow with their number."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    @cached_property
    def _exact(self) -> dict[str, list[int]]:
        return _places_by_name(self._names)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return _places_by_name([loose_name(name) for name in self._names])

    def matches(self, name: str) -> list[int]:
        """Find the columns of that name, or else those that differ only in case or spacing."""
        return self._exact.get(name) or self._loose.get(loose_name(name), [])


def _places_by_name(names: Sequence[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(name, []).append(place)
    return places


def _is_xarray(values: Any) -> bool:
    return isinstance(values, getattr(sys.modules.get("xarray"), "DataArray", ()))


def _is_list_of_rows(values: Any) -> bool:
    listed = isinstance(values, list | tuple) and not hasattr(values, "_fields")
    return listed and len(values) > 0 and type(values[0]) not in (float, int)


def _own_names(values: Any) -> list[str] | None:
    """Return the names of a frame's columns, or of the cells of one row."""
    labels: Any
    if type(values) in (np.ndarray, list, tuple):
        return None
    if hasattr(type(values), "column_names"):
        labels = values.column_names
    elif _is_xarray(values):
        labels = values.indexes.get(values.dims[-1]) if values.dims else None
    elif hasattr(values, "iloc") and values.ndim == 1:
        labels = None if is_dask(values) else values.index
    elif isinstance(values, tuple):
        labels = getattr(values, "_fields", None)
        if any(field.startswith("_") for field in labels or ()):
            return None  # `itertuples` has put numbers for names that are not identifiers.
    else:
        labels = getattr(values, "columns", None)
    if labels is None:
        return None
    return list(map(str, labels.tolist() if hasattr(labels, "tolist") else labels))


def column_names(values: Any) -> list[str] | None:
    """Return the names as text. A list of rows has those of the first that has any."""
    if not _is_list_of_rows(values):
        return _own_names(values)
    if set(map(type, values)) <= {list, tuple, np.ndarray}:
        return None
    named = filter(None, map(_own_names, values))
    first = next(named, None)
    if first and _may_be_window(values[0]) and any(set(own) != set(first) for own in named):
        return None
    return first


def _may_be_window(row: Any) -> bool:
    """Recognise a series labelled by times or numbers, as a stretch of a longer one is."""
    return hasattr(row, "iloc") and row.ndim == 1 and row.index.dtype.kind in "iufmM"


def merely_count(names: list[str]) -> bool:
    """Say whether these are what pandas and Polars call columns that have no names."""
    return all(name in (str(place), f"column_{place}") for place, name in enumerate(names))


def as_record(row: Any) -> Any:
    """Make one row a dict if its cells have names, and otherwise a plain sequence."""
    if (names := _own_names(row)) is None:
        return row if isinstance(row, list | tuple | Mapping) or is_sparse(row) else np.asarray(row)
    cells = list(row) if isinstance(row, tuple) else row.to_numpy()
    if len(set(names)) < len(names):
        raise ValueError(f"the row has columns of the same name, among {names[:20]}")
    return cells if merely_count(names) else dict(zip(names, cells, strict=True))


def in_order_of(names: list[str] | None, values: Any, what: str) -> Any:
    """Pick the named columns in that order. Where either side has no names, places count."""
    if names is None or (own := column_names(values)) is None:
        return values
    if _is_list_of_rows(values):
        return [in_order_of(names, row, what) for row in values]
    if own == names:
        return values
    if merely_count(own) and sorted(own) == sorted(names):
        raise ValueError(
            f"{what} has the columns {own[:20]}, which may be the labels {names[:20]} or no labels "
            "at all. Put them in that order, or pass a plain array to match them by position"
        )
    if merely_count(own) or (merely_count(names) and sorted(own) != sorted(names)):
        return values
    finder = NameFinder(own)
    matches = [finder.matches(name) for name in names]
    places = [found[0] for found in matches if len(found) == 1]
    if len(set(places)) == len(names):
        return _columns_at(values, places)
    if not any(matches) and _may_be_window(values):
        return values
    absent = [name for name, found in zip(names, matches, strict=True) if not found]
    fault = f"has no column {absent[0]!r}" if absent else "has columns of the same name"
    raise ValueError(
        f"{what} {fault}: it has {own[:20]}, and needs {names[:20]}. Rename them, or pass a "
        "plain array to match them by position"
    )


def _columns_at(values: Any, places: list[int]) -> Any:
    if hasattr(type(values), "column_names"):
        return values.select(places)
    if hasattr(values, "iloc"):
        return values.iloc[places] if values.ndim == 1 else values.iloc[:, places]
    if isinstance(values, tuple):
        return [values[place] for place in places]
    return values[..., places] if _is_xarray(values) else values[:, places]


def vectors_as_rows(values: Any) -> Any:
    """Stack a column whose cells are vectors, or a frame of one such. Leave all else as it is."""
    shape: Any = (len(values),) if hasattr(values, "to_pylist") else getattr(values, "shape", ())
    is_column = len(shape) == 1 or tuple(shape[1:]) == (1,)
    holds_numbers = getattr(getattr(values, "dtype", None), "kind", "O") != "O"
    if holds_numbers or not is_column or is_dask(values) or is_tensor(values) or not shape[0]:
        return values
    if hasattr(values, "column_names") and values.num_columns != 1:
        return values
    cells = np.asarray(values.column(0) if hasattr(values, "column_names") else values)
    if cells.dtype != object:
        return values
    return list(cells.ravel()) if any(map(np.ndim, cells.ravel()[:64])) else values


def for_metric(X: Any, metric: Any, parameters: Any) -> tuple[Any, Any]:
    """Put rows to be indexed, and their metric's parameters, in the order of the rows' names.

    Weights and matrices that carry names come back as plain arrays.
    """
    names = column_names(X)
    if metric == "haversine":
        check_latitude_first(names, "X")
    if metric == "precomputed" and names and not merely_count(names) and row_index(X) is not None:
        rows = list(map(str, row_index(X).tolist()))
        if rows != names and sorted(rows) == sorted(names):
            raise ValueError("X has its rows and its columns in different orders; sort both")
    for key in _BY_COLUMN if parameters and not callable(metric) else ():
        if _own_names(value := parameters.get(key)) is not None:
            value = in_order_of(names, value, key)
            if np.ndim(value) == 2 and hasattr(value, "T"):
                value = in_order_of(names, value.T, key).T
            parameters = parameters | {key: np.asarray(value)}
    return in_order_of(names, X, "X"), parameters


def queries_for(names: list[str] | None, metric: Any, values: Any, what: str) -> Any:
    """Put more rows or queries in the order of the indexed rows' `names`."""
    values = vectors_as_rows(values)
    if metric == "haversine" and (names is None or merely_count(names)):
        check_latitude_first(column_names(values), what)
    return in_order_of(names, values, what)


def check_latitude_first(names: list[str] | None, what: str) -> None:
    if not names or len(names) != 2:
        return
    spaced = map(spaced_name, names)
    first, second = ((LATITUDE.search(name), LONGITUDE.search(name)) for name in spaced)
    if (first[1] and not first[0]) or (second[0] and not second[1]):
        raise ValueError(
            f"haversine takes latitude and then longitude, but {what} has {names}; swap them"
        )


def row_index(values: Any) -> Any:
    """Return the labels of the rows as a pandas or Dask index, or None."""
    if type(values) is np.ndarray:
        return None
    if _is_xarray(values):
        return values.indexes.get(values.dims[0]) if values.dims else None
    return values.index if hasattr(values, "iloc") or hasattr(values, "divisions") else None


def labels_of_rows(values: Any) -> Any:
    """Return the same, or None for a series that is one row, whose labels are its columns'."""
    is_one_row = len(getattr(values, "shape", ())) == 1 and vectors_as_rows(values) is values
    return None if is_one_row else row_index(values)


def _hashes(labels: Any) -> Any:
    if is_dask(labels):
        return labels.map_partitions(_hashes).compute_chunk_sizes()
    pandas = sys.modules["pandas"]
    if labels.nlevels == 1:  # Equal labels must hash alike, whatever their dtype.
        labels = pandas.Index(labels.tolist()) if labels.dtype == object else labels
        if isinstance(labels, pandas.DatetimeIndex | pandas.TimedeltaIndex):
            labels = labels.as_unit("us")
        elif labels.dtype.kind == "f" and not labels.hasnans and not (labels % 1).any():
            labels = labels.astype(np.int64)
    return pandas.util.hash_pandas_object(labels).to_numpy()


def _fingerprint(labels: Any, first: int) -> list[int]:
    """Return sums that depend on the labels alone, and on their places from `first`."""
    if labels is None or is_dask(labels):
        return []
    hashes = _hashes(labels)
    odd_places = 2 * np.arange(first, first + len(hashes), dtype=np.uint64) + 1
    return [int(hashes.sum()) % _MODULUS, int((hashes * odd_places).sum()) % _MODULUS]


def _are_reordered(labels: Any, others: Any) -> bool:
    """Say whether two indexes hold the same labels, in different orders."""
    if not (is_dask(labels) or is_dask(others)) and labels.equals(others):
        return False
    ours, theirs = _hashes(labels), _hashes(others)
    return len(ours) == len(theirs) and bool((ours.sum() == theirs.sum()) & (ours != theirs).any())


def check_same_rows(labels: Any, **columns: Any) -> None:
    """Refuse a column that holds the rows with these labels in another order.

    Labels that are not the same ones say nothing: scikit-learn's tools, for one, pair a new frame
    with a slice of an old column.
    """
    for name, column in columns.items():
        own = None if labels is None else row_index(column)
        if own is None:
            continue
        ours = sys.modules["pandas"].Index(labels) if isinstance(labels, np.ndarray) else labels
        if _are_reordered(ours, own):
            raise ValueError(
                f"{name} has the labels of the rows, but in another order; pass "
                f"{name}.loc[X.index] to match them by label, or {name}.to_numpy() to match them "
                "by position"
            )


def _count_rows(labels: Any) -> bool:
    return bool(labels.equals(sys.modules["pandas"].RangeIndex(len(labels))))


class RowOrder(NamedTuple):
    """What an index knows of its rows' labels, to judge a column that has a value for each."""

    labels: Any = None  # of the first rows, if they came with any
    shuffled: bool = False  # whether rows whose labels are not kept had them out of order
    sums: list[int] | None = None  # the fingerprint of all rows, once `labels` are not all

    def after(self, rows: Any, first: int) -> "RowOrder":
        """Take in the labels of more rows, whose ids count from `first`."""
        labels = row_index(rows)
        ours = [] if labels is None else self.fingerprint()
        theirs = _fingerprint(labels, first) if ours else []
        sums = [(old + new) % _MODULUS for old, new in zip(ours, theirs, strict=False)]
        return RowOrder(self.labels, self.shuffled or RowOrder(labels).is_shuffled(), sums)

    def fingerprint(self) -> list[int]:
        return _fingerprint(self.labels, 0) if self.sums is None else self.sums

    def is_shuffled(self) -> bool:
        return self.shuffled or not (self.labels is None or self.labels.is_monotonic_increasing)

    def check(self, column: Any, name: str) -> None:
        own = row_index(column)
        if own is None:
            return
        own = own.compute() if is_dask(own) else own
        if not self._fits(own):
            raise ValueError(
                f"the labels of {name} are not known to be those of the indexed rows, in their "
                f"order; pass {name}.loc[X.index].to_numpy(), or {name}.to_numpy() if it is so"
            )

    def _fits(self, own: Any) -> bool:
        labels = self.labels
        if labels is not None and own.equals(labels):
            return True
        if self.sums and (theirs := _fingerprint(own, 0))[0] == self.sums[0]:
            return theirs == self.sums
        if self.shuffled or not own.is_monotonic_increasing:
            return False
        if labels is None or (head := own[: len(labels)]).equals(labels):
            return True
        return (_count_rows(own) or _count_rows(labels)) and not _are_reordered(labels, head)
