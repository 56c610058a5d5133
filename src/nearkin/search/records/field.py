"""A field: a value for each row, by which a query can choose its neighbours."""

import dataclasses
import datetime
import decimal
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.tensors import to_host
from nearkin.search.records.keys import check_ordered

_TIME = "datetime64[us]"
_KINDS = {"O": "text", "b": "truth values", "M": "dates"} | dict.fromkeys("iuf", "numbers")


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    name: str
    levels: np.ndarray  # its distinct values, rising
    codes: np.ndarray  # int32, by row: 1 for the first level and so on, or 0 for no value

    @classmethod
    def of(cls, name: str, given: Any) -> "Field":
        """Read one value or a column of them. None, NaN and NaT are no value."""
        values = _as_array(name, given)
        if values.dtype == object:
            return cls._of_objects(name, values)
        known = values == values
        levels, places = np.unique(values[known], return_inverse=True)
        codes = np.zeros(len(values), np.int32)
        codes[known] = places + 1
        return cls(name, levels, codes)

    @classmethod
    def _of_objects(cls, name: str, values: np.ndarray) -> "Field":
        try:
            distinct = [value for value in set(values) if not _is_missing(value)]
        except TypeError:
            raise TypeError(f"field {name!r} must have one plain value for each row") from None
        levels, places = np.unique(_typed(name, distinct), return_inverse=True)
        code_of = dict(zip(distinct, (places + 1).tolist(), strict=True))
        codes = np.fromiter((code_of.get(value, 0) for value in values), np.int32, len(values))
        return cls(name, levels, codes)

    @classmethod
    def joined(cls, parts: Sequence["Field"]) -> "Field":
        """Lay fields of one kind end to end, and drop the levels that no row has."""
        used = [part.levels[np.flatnonzero(part.counts[1:])] for part in parts]
        levels = np.unique(np.concatenate([some for some in used if len(some)] or used[:1]))
        empty = cls(parts[0].name, levels, np.empty(0, np.int32))
        return cls(empty.name, levels, np.concatenate([empty.codes_of(p, 0) for p in parts]))

    def take(self, places: Any) -> "Field":
        return Field(self.name, self.levels, self.codes[places])

    @classmethod
    def for_each(cls, name: str, given: Any, count: int, what: str) -> "Field":
        """Read a value for each of so many rows or queries, or a lone one that serves for all."""
        check_ordered(given, f"field {name!r}")
        field = cls.of(name, given)
        is_lone = isinstance(given, str) or not getattr(given, "shape", hasattr(given, "__len__"))
        if is_lone:
            return field.take(np.zeros(count, np.intp))
        if len(field.codes) != count:
            raise ValueError(f"field {name!r} has {len(field.codes):,} values for {count:,} {what}")
        return field

    @property
    def kind(self) -> str | None:
        return _KINDS[self.levels.dtype.kind] if len(self.levels) else None

    def comparable(self, other: "Field") -> "Field":
        """Return other values of this field as it holds them, or refuse them."""
        if (self.kind, other.kind) == ("dates", "text"):
            try:
                dates = np.append("NaT", other.levels.astype(str)).astype(_TIME)
                return Field.of(self.name, dates[other.codes])
            except ValueError:
                pass
        if (
            self.kind == other.kind == "numbers"
            and min(self.levels.itemsize, other.levels.itemsize) < 8
        ):
            # As in NumPy, 0.1 beside float32 is the float32 that is nearest to it.
            dtype = self.levels.dtype if self.levels.dtype.kind == "f" else np.float64
            with np.errstate(over="ignore"):
                return Field.of(
                    self.name, np.append(np.nan, other.levels).astype(dtype)[other.codes]
                )
        if self.kind and other.kind and self.kind != other.kind:
            value = other.levels[:1].tolist()[0]
            raise TypeError(f"field {self.name!r} holds {self.kind}, and {value!r} is not such")
        return other

    def codes_of(self, other: "Field", absent: int) -> np.ndarray:
        """Give other values their codes here, and `absent` if they have none."""
        table = np.full(len(other.levels) + 1, absent, np.int32)
        if len(self.levels) and len(other.levels):
            places = self.levels.searchsorted(other.levels).clip(max=len(self.levels) - 1)
            table[1:] = np.where(self.levels[places] == other.levels, places + 1, absent)
        return table[other.codes]

    def among(self, wanted: "Field") -> np.ndarray:
        """Say which rows have one of these values. To want no value is to want the gaps."""
        codes = self.codes_of(wanted, -1)
        codes = np.where(wanted.codes == 0, 0, codes)
        if len(codes) == 1:
            return self.codes == codes[0]
        is_wanted = np.zeros(len(self.levels) + 1, bool)
        is_wanted[codes[codes >= 0]] = True
        return is_wanted[self.codes]

    def between(self, start: "Field", stop: "Field") -> np.ndarray:
        """Say which rows are from `start` and under `stop`. An end with no value is open."""
        low, high = (
            self.levels.searchsorted(end.levels[0]) if end.kind and self.kind else default
            for end, default in ((start, 0), (stop, len(self.levels)))
        )
        return (self.codes > int(low)) & (self.codes <= int(high))

    @cached_property
    def counts(self) -> np.ndarray:
        """The rows of each code, and 0 for the code after the last, which stands for any other."""
        return np.bincount(self.codes, minlength=len(self.levels) + 2)

    @cached_property
    def postings(self) -> dict[str, np.ndarray]:
        """The rows by code, and where each code's rows start."""
        rows = np.sort(self.codes.astype(np.int64) << 32 | np.arange(len(self.codes)))
        return {"starts": np.append(0, self.counts.cumsum()), "rows": rows.astype(np.int32)}


def _as_array(name: str, given: Any) -> np.ndarray:
    given = to_host(given)
    given = list(given) if isinstance(given, set | frozenset | range) else given
    if hasattr(given, "__array__") and np.asarray(given).dtype == np.float32:
        given = np.asarray(given)
    has_dtype = isinstance(getattr(given, "dtype", None), np.dtype)
    if not has_dtype:  # NumPy would make text of numbers that stand beside text, and round others.
        given = given.to_list() if hasattr(given, "to_list") else given
        given = given.to_pylist() if hasattr(given, "to_pylist") else given
    values = np.atleast_1d(np.asarray(given, None if has_dtype else object))
    if values.ndim != 1:
        raise TypeError(f"field {name!r} must have one plain value for each row")
    if values.dtype.kind == "M":
        return values.astype(_TIME)
    if values.dtype.kind in "iu" and values.max(initial=0) < 2**63:
        return values.astype(np.int64)
    return values if values.dtype.kind in "bf" else values.astype(object)


def _is_missing(value: Any) -> bool:
    """pandas' NA is neither equal nor unequal to itself."""
    is_equal = value == value
    return value is None or not (isinstance(is_equal, bool | np.bool_) and is_equal)


def _typed(name: str, values: list[Any]) -> np.ndarray:
    """Put distinct Python values in the array that holds their kind."""
    if all(isinstance(value, str) for value in values):
        return np.fromiter(map(str.__str__, values), object, len(values))
    if all(isinstance(value, bool | np.bool_) for value in values):
        return np.array(values, bool)
    if all(isinstance(value, datetime.date | np.datetime64) for value in values):
        return np.array([np.datetime64(_in_utc(value), "us") for value in values])
    if all(
        isinstance(value, numbers.Integral) and -(2**63) <= int(value) < 2**63 for value in values
    ):
        return np.array(values, np.int64)
    if all(isinstance(value, numbers.Real | decimal.Decimal) for value in values):
        if odd := [v for v in values if isinstance(v, numbers.Integral) and float(v) != int(v)]:
            raise ValueError(f"field {name!r} cannot hold {odd[0]} exactly; give it as text")
        return np.array(values, np.float64)
    kinds = " and ".join(sorted({type(value).__name__ for value in values}))
    raise TypeError(
        f"field {name!r} has {kinds}, and must be all text, numbers, truth values or dates"
    )


def _in_utc(moment: Any) -> Any:
    has_zone = getattr(moment, "tzinfo", None) is not None
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if has_zone else moment
