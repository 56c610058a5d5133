"""An index's rows as a list of segments, and when those are compacted.

Added rows form a segment of their own, and segments of like size are joined, so that a row is
copied only a few times. Removed rows are masked, until they are a fifth of their segment.

An approximate answer depends on the segments, and a prepared index lets no query wait. So there
only a change joins them.
"""

from typing import Any

import numpy as np

from nearkin.runtime.locks import Lock, cached_property
from nearkin.search.engines import costs
from nearkin.search.records.records import Records
from nearkin.search.segment import Segment
from nearkin.search.subset import Subset, compacted
from nearkin.search.validation import is_sparse

_GROWTH = 4  # A segment is left alone if it is so many times as large as those after it.
_SMALL = 256  # rows
_MOST_SEGMENTS = 32
_MOST_REMOVED = 0.2

Subsets = tuple[Subset, ...]


class SegmentList:
    """Compaction replaces `subsets` at one stroke, and never changes which rows they hold."""

    def __init__(
        self, subsets: Subsets, issued: int, prepared: tuple[int, ...] = (), waste: float = 0.0
    ) -> None:
        """The subsets are in the order of their ids. Only a lone one may be empty."""
        self.subsets = subsets
        self.issued = issued  # ids
        self.size = sum(subset.count for subset in subsets)
        self.latest: Subset | None = None  # that answered
        self._waste = waste  # of searching several segments, since they were last joined
        self.prepared = prepared  # each k for which a change must leave it ready
        self._is_fixed = bool(prepared or subsets[0].segment.placement.options.aim)
        self._lock = Lock()

    @cached_property
    def has_keys(self) -> bool:
        return self.subsets[0].segment.records.keys is not None

    def ids(self) -> np.ndarray:
        return np.concatenate([subset.ids() for subset in self.subsets])

    def added(self, rows: Any, records: Records) -> "SegmentList":
        new = Subset(Segment(self.subsets[0].segment.placement, rows, self.issued, records))
        subsets = (*self.subsets, new) if self.size else (new,)
        if self._is_fixed or len(subsets) > _MOST_SEGMENTS:
            subsets = _joined(subsets, wholly=False)
        return SegmentList(subsets, self.issued + new.count, self.prepared, self._waste)

    def removed(self, ids: np.ndarray) -> "SegmentList":
        """The ids are distinct."""
        masked = [_without(subset, ids) for subset in self.subsets]
        if self.size - sum(subset.count for subset in masked) < len(ids):
            unknown = int(ids[~np.isin(ids, self.ids())][0])
            why = "has been removed already" if 0 <= unknown < self.issued else "was never added"
            raise ValueError(f"row {unknown} {why}, so nothing is removed")
        subsets = tuple(_purged(subset) for subset in masked if subset.count)
        return SegmentList(subsets or (_blank(masked[0]),), self.issued, self.prepared, self._waste)

    def prepared_for(self, k: int) -> "SegmentList":
        prepared = tuple(sorted({*self.prepared, k}))
        return SegmentList(_joined(self.subsets, wholly=not self._is_fixed), self.issued, prepared)

    @classmethod
    def unused(cls, like: Subset) -> "SegmentList":
        """Return a list that has given out no id, for rows like these."""
        return cls((_blank(like),), 0)

    def for_queries(self, count: int, k: int) -> Subsets:
        """Return the subsets, joined as far as the queries so far and these have repaid it."""
        if self._is_fixed:
            return self.subsets
        with self._lock.here():
            self._waste += (len(self.subsets) - 1) * costs.further_segment(count, k)
            wholly = self._waste > costs.build(self.size, self.subsets[0].segment.rows.shape[1])
            if len(joined := _joined(self.subsets, wholly=wholly)) < len(self.subsets):
                self.subsets = joined
            if wholly:
                self._waste = 0.0
            return self.subsets

    def rows(self) -> Any:
        if self._is_fixed:
            return self._copied_rows
        with self._lock.here():
            if (whole := compacted(self.subsets)) is not self.subsets[0]:
                self.subsets = (whole,)
                self.latest = None
            return whole.segment.rows

    @cached_property
    def _copied_rows(self) -> Any:
        return compacted(self.subsets).segment.rows


def _without(subset: Subset, ids: np.ndarray) -> Subset:
    segment = subset.segment
    if not len(places := segment.places_of(ids)):
        return subset
    mask = np.ones(segment.count, bool) if subset.mask is None else subset.mask.copy()
    mask[places] = False
    return Subset(segment, mask)


def _purged(subset: Subset) -> Subset:
    sparse = subset.count < (1 - _MOST_REMOVED) * subset.segment.count
    return compacted([subset]) if sparse and not subset.segment.pinned else subset


def _blank(emptied: Subset) -> Subset:
    """Return one masked row of zeros, which tells what new rows must be like."""
    segment = emptied.segment
    if segment.placement.options.metric == "precomputed":
        return emptied
    make = type(segment.rows) if is_sparse(segment.rows) else np.zeros
    rows = make((1, segment.rows.shape[1]))
    return Subset(Segment(segment.placement, rows, 0, segment.records.blank()), np.zeros(1, bool))


def _joined(subsets: Subsets, *, wholly: bool) -> Subsets:
    """Join the segments of like size or, if `wholly`, all that can be."""
    runs: list[list[Subset]] = []
    behind = 0
    for subset in reversed(subsets):
        alike = wholly or subset.count <= _GROWTH * behind + _SMALL
        if runs and alike and not subset.segment.pinned:
            runs[-1].insert(0, subset)
            behind += subset.count
        else:
            runs.append([subset])
            behind = subset.count
    return tuple(compacted(run) if len(run) > 1 else run[0] for run in reversed(runs))
