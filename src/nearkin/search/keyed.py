"""Find rows by key across an index's segments, and fit new keys and fields to those it has."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.runtime.tensors import to_host_compactly
from nearkin.search.records.field import Field
from nearkin.search.records.records import Records
from nearkin.search.segment import Segment
from nearkin.search.segment_list import SegmentList
from nearkin.search.validation import common_dtype, is_sparse


class UnknownKey(KeyError, ValueError):
    """A key that an index does not hold. An unknown id is a `ValueError`, so this is one too."""

    def __str__(self) -> str:
        return str(self.args[0])


def ids_of(segments: SegmentList, keys: np.ndarray) -> np.ndarray:
    """Return each key's id, or -1 if the index does not hold it."""
    if segments.issued and not segments.has_keys:
        raise ValueError("the index has no keys; give it keys= when it is made")
    ids = np.full(len(keys), -1)
    for subset in segments.subsets:
        known = subset.segment.records.places
        places = np.fromiter((known.get(key, -1) for key in keys), np.int64, len(keys))
        held = places >= 0 if subset.mask is None else (places >= 0) & subset.mask[places]
        ids[held] = subset.segment.ids_at(places[held])
    return ids


def held_ids(segments: SegmentList, keys: np.ndarray) -> np.ndarray:
    ids = ids_of(segments, keys)
    if (ids < 0).any():
        raise UnknownKey(f"the index has no key {keys[ids.argmin()]!r}")
    return ids


def _by_segment(segments: SegmentList, ids: np.ndarray) -> Iterator[tuple[Segment, Any, Any]]:
    """Yield each segment, which of these held ids it has, and their places. It skips -1."""
    for subset in segments.subsets:
        segment = subset.segment
        first, last = segment.id_range
        mine = (ids >= first) & (ids <= last)
        yield segment, mine, segment.places_of(ids[mine])


def keys_of(segments: SegmentList, ids: np.ndarray) -> np.ndarray:
    """Return the key of each id, and None for -1."""
    keys = np.empty(ids.shape, object)
    for segment, mine, places in _by_segment(segments, ids):
        assert segment.records.keys is not None
        keys[mine] = segment.records.keys[places]
    return keys


def rows_of(segments: SegmentList, ids: np.ndarray) -> np.ndarray:
    """Return a dense copy of the rows."""
    parts = [
        (mine, _dense(segment.rows[places])) for segment, mine, places in _by_segment(segments, ids)
    ]
    dtype = common_dtype({rows.dtype for _, rows in parts})
    gathered = np.empty((len(ids), parts[0][1].shape[1]), dtype)
    for mine, rows in parts:
        gathered[mine] = rows
    return gathered


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if is_sparse(rows) else to_host_compactly(rows)


def comparable(segments: SegmentList, given: Field) -> Field:
    """Return values of a field as the index holds them. Refuse another name or kind."""
    known = segments.subsets[0].segment.records.fields
    if given.name not in known:
        listed = f"its fields are {', '.join(map(repr, known))}" if known else "it has none"
        raise UnknownKey(f"the index has no field {given.name!r}; {listed}")
    for subset in segments.subsets:
        given = subset.segment.records.fields[given.name].comparable(given)
    return given


def fitted(segments: SegmentList, new: Records, replaced: np.ndarray) -> Records:
    """Check the records of new rows, each of which replaces an id or -1.

    A field that is left out keeps its value. The first rows decide which fields there are.
    """
    if not segments.issued:
        return new
    old = segments.subsets[0].segment.records
    if (old.keys is None) != (new.keys is None):
        needed = "has no keys" if old.keys is None else "has keys, so new rows need keys="
        raise ValueError(f"the index {needed}")
    if old.keys is not None and new.keys is not None and type(new.keys[0]) is not type(old.keys[0]):
        kind = "strings" if isinstance(old.keys[0], str) else "whole numbers"
        raise TypeError(f"the index's keys are {kind}, and {new.keys[0]!r} is not one")
    fields = {name: comparable(segments, field) for name, field in new.fields.items()}
    for name in (name for name in old.fields if name not in fields):
        if (replaced < 0).any():
            raise ValueError(f"new rows need the field {name!r}; pass None where it has no value")
        fields[name] = _field_of(segments, name, replaced)
    return Records(new.keys, fields)


def _field_of(segments: SegmentList, name: str, ids: np.ndarray) -> Field:
    parts = [
        s.records.fields[name].take(places) for s, _, places in _by_segment(segments, np.sort(ids))
    ]
    return Field.joined(parts).take(ids.argsort().argsort())
