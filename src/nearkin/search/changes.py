"""Each change to an index, as a step from one snapshot to the next."""

from typing import Any

import numpy as np

from nearkin.search import keyed
from nearkin.search.filtering import query_filtered
from nearkin.search.preparing import prepare
from nearkin.search.records.records import Records
from nearkin.search.snapshot import Snapshot


def with_rows(
    snapshot: Snapshot, rows: Any, keys: Any, fields: Any, labels: Any, *, replace: bool
) -> Snapshot:
    """Add rows, whose frame has these `labels`. If they `replace` any, those have their keys."""
    segments, checked = snapshot.segments, snapshot.new_rows(rows)
    records = Records.of(keys, fields, checked.shape[0], labels)
    if not checked.shape[0]:
        return snapshot
    replaced = np.full(checked.shape[0], -1)
    if records.keys is not None:
        replaced = keyed.ids_of(segments, records.keys)
        if not replace and (replaced >= 0).any():
            key = records.keys[replaced.argmax()]
            raise ValueError(f"the index has the key {key!r} already; upsert replaces a row")
    records = keyed.fitted(segments, records, replaced)
    if (replaced >= 0).any():
        segments = segments.removed(np.sort(replaced[replaced >= 0]))
    return prepare(Snapshot(segments.added(checked, records), snapshot.aim))


def without_rows(snapshot: Snapshot, ids: np.ndarray) -> Snapshot:
    return prepare(Snapshot(snapshot.segments.removed(ids), snapshot.aim))


def prepared_for(snapshot: Snapshot, k: int) -> Snapshot:
    segments = snapshot.segments.prepared_for(k)
    if segments.has_keys:
        keyed.ids_of(segments, np.empty(0, object))  # This builds the tables of keys.
    prepared, first = Snapshot(segments, snapshot.aim), segments.subsets[0].segment
    for name in first.records.fields:  # This lists each field's rows, and compiles their search.
        query_filtered(prepared, first.rows[:1], k, same={name: None})
    return prepare(prepared)
