"""An index's snapshot as the fields of a file or a pickle, and back."""

import contextlib
from typing import Any

import numpy as np

from nearkin.search import validation
from nearkin.search.approximate.aim import Aim, Examples
from nearkin.search.kernels.cpu import LAYOUT_NAME
from nearkin.search.options import IndexOptions
from nearkin.search.preparing import prepare
from nearkin.search.records.field import Field
from nearkin.search.records.records import NO_RECORDS, Records
from nearkin.search.segment import Segment
from nearkin.search.segment_list import SegmentList
from nearkin.search.snapshot import Snapshot
from nearkin.search.spaces.dense import DenseSpace
from nearkin.search.subset import Subset, compacted
from nearkin.storage import format1, format3
from nearkin.storage.checks import check_fields, check_places, record_of, require

# Raise the number whenever an engine's arrays, or a decision, come to mean something else.
_EDITION = f"{LAYOUT_NAME} 1"


def in_one_piece(snapshot: Snapshot) -> Snapshot:
    """Return the same rows in one segment, without any that were removed."""
    segments = snapshot.segments
    # Precomputed distances need a column for every row, removed or not.
    if snapshot.placement.options.metric == "precomputed" or not segments.size:
        return snapshot
    whole = SegmentList((compacted(segments.subsets),), segments.issued, segments.prepared)
    return Snapshot(whole, snapshot.aim)


def to_stored(whole: Snapshot) -> dict[str, Any]:
    """Return the fields of a snapshot that is in one piece."""
    (subset,), aim = whole.segments.subsets, whole.aim
    segment, records = subset.segment, subset.segment.records
    stored = {
        "X": segment.rows,
        "options": record_of(whole.placement.options, format1.IndexOptions),
        "ids": segment.ids,
        "kept": None if subset.mask is None else subset.ids(),
        "issued": whole.segments.issued,
        "home": whole.placement.home,
    }
    if whole.placement.options.recall:
        examples = aim.examples.queries if aim and aim.examples else None
        stored["aim"] = format3.Aim(recall=float(whole.placement.options.recall), examples=examples)
    if records.keys is not None or records.fields:
        fields = [record_of(field, format3.Field) for field in records.fields.values()]
        stored["records"] = format3.Records(keys=records.keys, fields=fields)
    if whole.segments.prepared:
        stored["prepared"] = list(whole.segments.prepared)
    return stored


def version_of(stored: dict[str, Any]) -> int:
    is_new = "bfloat16" in str(stored["X"].dtype) or stored["options"]["metric"] == "bits"
    has_additions = any(name in stored for name in format3.Additions.__annotations__)
    return format3.VERSION if is_new or has_additions or not stored["issued"] else format1.VERSION


def engines_of(whole: Snapshot) -> dict[str, Any] | None:
    """Return what a prepared index has built, once it has built it for its one piece."""
    segment = whole.segments.subsets[0].segment
    if not (whole.segments.prepared and whole.size and isinstance(segment.space, DenseSpace)):
        return None
    prepare(whole)
    probes = whole.aim and not segment.why_exact
    return {
        "edition": _EDITION,
        "factors": segment.space.table.factors,
        "exact": segment.planner.to_stored(),
        "approximate": segment.probe_planner.to_stored() if probes else None,
    }


def from_stored(stored: dict[str, Any]) -> Snapshot:
    check_fields(stored, format1.Index)
    check_fields(stored, format3.Additions)
    engines = stored.get("engines") or {}
    engines = engines if engines.get("edition") == _EDITION else {}
    recall = stored["aim"]["recall"] if "aim" in stored else None
    options = IndexOptions(**stored["options"], restored=True, recall=recall)
    plain = Snapshot.of(stored["X"], options, copy=False, factors=engines.get("factors"))
    segment = plain.segments.subsets[0].segment
    issued, kept, prepared = stored["issued"], stored["kept"], tuple(stored.get("prepared", ()))
    is_unused = issued == 0 and kept is not None and not len(kept)
    require(is_unused or segment.count <= issued < 2**63, "count of ids")
    require(all(k > 0 for k in prepared), "k")
    if stored["ids"] is not None and not is_unused:
        segment.ids = validation.as_stored_ids(stored["ids"], segment.count, issued)
    segment.placement.home = stored.get("home")
    segment.records = _records(stored.get("records"), segment.count)
    subset = Subset(segment, None if kept is None else np.isin(segment.all_ids(), kept))
    _restore_engines(segment, engines)
    return prepare(Snapshot(SegmentList((subset,), issued, prepared), _aim(stored, plain)))


def _restore_engines(segment: Segment, engines: dict[str, Any]) -> None:
    """Whatever does not pass its checks is left to be built again."""
    if segment.placement.device:
        return
    for name, planner in (("exact", "planner"), ("approximate", "probe_planner")):
        if engines.get(name):
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                getattr(segment, planner).restore(engines[name])


def _aim(stored: dict[str, Any], plain: Snapshot) -> Aim | None:
    if not plain.aim:
        return None
    check_fields(stored["aim"], format3.Aim)
    if (queries := stored["aim"]["examples"]) is None:
        return plain.aim
    return plain.aim._replace(examples=Examples.of(plain.checked_queries(queries)))


def _records(stored: Any, count: int) -> Records:
    if stored is None:
        return NO_RECORDS
    check_fields(stored, format3.Records)
    if (keys := stored["keys"]) is not None:
        require(keys.shape == (count,) and set(map(type, keys)) in ({str}, {int}), "keys")
    fields = [Field(**each) for each in stored["fields"]]
    for field in fields:
        levels = field.levels
        check_places(field.codes, np.int32, count, 0, len(levels) + 1)
        require(levels.ndim == 1 and (levels[1:] > levels[:-1]).all(), "levels")
    return Records(keys, {field.name: field for field in fields})
