"""Read what a query asks of its neighbours' fields and distances."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.search import keyed
from nearkin.search.records.field import Field
from nearkin.search.records.records import Records, columns_of
from nearkin.search.segment_list import SegmentList


class Where:
    """Conditions that hold for every query. They are read only when a mask is not yet known."""

    def __init__(self, segments: SegmentList, given: Any) -> None:
        self._segments = segments
        self._conditions = given if type(given) is dict else columns_of(given, "where")
        self.key = tuple((name, _key_of(wanted)) for name, wanted in self._conditions.items())
        try:
            hash(self.key)
        except TypeError:
            raise TypeError(
                f"where takes a value, a list of values or a slice for each field, not {given!r}"
            ) from None

    def _values(self, name: str, wanted: Any) -> Field:
        return keyed.comparable(self._segments, Field.of(name, wanted))

    def mask_for(self, records: Records) -> np.ndarray:
        masks = []
        for name, wanted in self._conditions.items():
            if not isinstance(wanted, slice):
                values = self._values(name, wanted)
                masks.append(records.fields[name].among(values))
            elif wanted.step is None:
                ends = [self._values(name, end) for end in (wanted.start, wanted.stop)]
                masks.append(records.fields[name].between(*ends))
            else:
                raise ValueError(f"the range for field {name!r} has a step, {wanted.step!r}")
        return np.logical_and.reduce(masks) if len(masks) > 1 else masks[0]


def _key_of(wanted: Any) -> tuple[Any, ...]:
    """True equals 1, yet only one of them suits a field, so the type is part of the key."""
    if isinstance(wanted, slice):
        return slice, *map(_key_of, (wanted.start, wanted.stop, wanted.step))
    if isinstance(wanted, str) or not hasattr(wanted, "__len__"):
        return type(wanted), wanted
    values = wanted.tolist() if hasattr(wanted, "tolist") else wanted
    return (
        list,
        tuple(values) if hasattr(values, "__len__") else values,
        str(getattr(wanted, "dtype", "")),
    )


class Pairing(NamedTuple):
    """For each query, values that its neighbours must have, and values that they must not."""

    same: list[Field]
    other: list[Field]

    @classmethod
    def of(cls, segments: SegmentList, same: Any, other: Any, count: int) -> "Pairing":
        def read(given: Any, what: str) -> list[Field]:
            columns = columns_of(given, what).items()
            fields = (Field.for_each(name, values, count, "queries") for name, values in columns)
            return [keyed.comparable(segments, field) for field in fields]

        return cls(read(same, "same"), read(other, "other"))
