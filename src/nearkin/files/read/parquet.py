"""Parquet files, in batches whose columns mean what their writer meant."""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from nearkin.tables.conversion import workable

_ROWS_AT_ONCE = 2**16
_PERIOD = "pandas.period"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# pandas' old and new letters for the periods that NumPy counts alike, from 1970.
_UNITS = {"M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}
_UNITS |= {"ms": "ms", "L": "ms", "us": "us", "U": "us", "ns": "ns", "N": "ns"}


def read_parquet(stream: BinaryIO, name: str) -> tuple[list[str], Iterator[list[Any]]]:
    """Return the names, and the columns of at least one batch."""
    # In nanoseconds, Spark's timestamps would wrap around outside the years 1677 to 2262.
    file = parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us")
    schema = file.schema_arrow
    empty = [pa.RecordBatch.from_pylist([], schema)]
    batches = file.iter_batches(_ROWS_AT_ONCE) if file.metadata.num_rows else empty

    def columns_of(batch: pa.RecordBatch) -> list[Any]:
        return [_meant(*pair, name) for pair in zip(batch.columns, schema, strict=True)]

    return schema.names, map(columns_of, batches)


def _meant(cells: Any, field: pa.Field, name: str) -> Any:
    """A column of periods is of pandas' own type if pandas is loaded, and bare numbers if not."""
    notes = field.metadata or {}
    if getattr(cells.type, "extension_name", None) == _PERIOD:
        cells, details = cells.storage, cells.type.__arrow_ext_serialize__()
    elif notes.get(b"ARROW:extension:name") == _PERIOD.encode():
        details = notes[b"ARROW:extension:metadata"]
    else:
        return workable(cells)
    frequency = json.loads(details)["freq"]
    starts = _period_starts(cells.fill_null(0).to_numpy(), frequency)
    if starts is None:
        raise ValueError(f"{name}: column {field.name!r} has periods of {frequency}; save dates")
    return pa.array(starts, mask=cells.is_null().to_numpy(zero_copy_only=False))


def _period_starts(ordinals: np.ndarray, frequency: str) -> np.ndarray | None:
    """A year, quarter or week is named after the month or day on which it ends."""
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    if unit in ("Y", "A", "Q"):
        months = ordinals * (3 if unit == "Q" else 12) + _MONTHS.index(end or "DEC") - 11
        return months.astype("datetime64[M]").astype("datetime64[D]")
    if unit == "W":
        return (7 * ordinals + _WEEKDAYS.index(end or "SUN") - 10).astype("datetime64[D]")
    if unit == "B":
        return np.busday_offset(np.datetime64("1970-01-01"), ordinals)
    if unit not in _UNITS:
        return None
    starts = ordinals.astype(f"datetime64[{_UNITS[unit]}]")
    return starts.astype({"M": "M8[D]", "h": "M8[s]", "m": "M8[s]"}.get(_UNITS[unit], starts.dtype))
