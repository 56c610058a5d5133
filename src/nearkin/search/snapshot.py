"""The search over rows in this process. A change makes a new snapshot, so no query sees half."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nearkin.runtime import tensors
from nearkin.runtime.locks import cached_property
from nearkin.search import validation
from nearkin.search.approximate.aim import Aim, Examples
from nearkin.search.options import IndexOptions, Placement
from nearkin.search.probing import probe, probing_searcher
from nearkin.search.protocol import Order, Search
from nearkin.search.records.records import NO_RECORDS
from nearkin.search.results import (
    UNPLANNED,
    Neighbors,
    Plan,
    RadiusNeighbors,
    merge,
    radius_order,
    without_own,
)
from nearkin.search.segment import Segment
from nearkin.search.segment_list import SegmentList, Subsets
from nearkin.search.spaces.space import Space
from nearkin.search.subset import Subset, compacted


class Snapshot(Search):
    def __init__(
        self, segments: SegmentList, aim: Aim | None, mask: np.ndarray | None = None
    ) -> None:
        """Only where the `mask` over ids is true may a row be a neighbour. No `aim` is exact."""
        self.segments, self.aim, self._mask = segments, aim, mask
        subsets = segments.subsets
        self.placement = subsets[0].segment.placement
        # These are all the subsets, and what the mask leaves of them.
        self._eligible: tuple[Subsets, Subsets] = (), ()
        self._latest_restriction: tuple[np.ndarray, Snapshot] | None = None
        self.size = sum(subset.count for subset in self._eligible_in(subsets))
        # One query takes microseconds, so rows that are as they were given have a short way.
        whole = self.size == segments.issued == subsets[0].segment.count
        self._whole = subsets[0] if whole and self.placement.device is None else None

    @classmethod
    def of(
        cls, X: Any, options: IndexOptions, *, copy: bool = True, factors: Any = None
    ) -> "Snapshot":
        """Check rows as a user gave them, unless their `factors` are known. No map is copied."""
        X = tensors.stacked(X)
        placement = Placement(X, options)
        space = placement.space(X, copy=copy and not isinstance(X, np.memmap), factors=factors)
        segment = Segment(placement, space.source, 0)
        segment.space = space
        return cls(SegmentList((Subset(segment),), segment.count), options.aim)

    @property
    def space(self) -> Space:
        """The first segment's space, which checks new rows and queries for them all."""
        return self.segments.subsets[0].segment.space

    @property
    def rows(self) -> Any:
        return self.segments.rows()

    @property
    def plan(self) -> Plan:
        latest = self.segments.latest
        return latest.plan if latest else UNPLANNED

    def new_rows(self, rows: Any) -> Any:
        """Return a checked copy of rows that are to be added."""
        if self.placement.options.metric == "precomputed":
            raise ValueError("rows cannot be added to precomputed distances")
        rows = rows if self.placement.device else tensors.to_host_compactly(rows)
        checked = self.space.new_rows(self.space.as_queries(rows, "X"))
        validation.check_count(self.segments.size + checked.shape[0])
        return checked

    def added(self, rows: Any) -> "Snapshot":
        checked = self.new_rows(rows)
        segments = self.segments.added(checked, NO_RECORDS) if checked.shape[0] else self.segments
        return Snapshot(segments, self.aim)

    def exact(self) -> "Snapshot":
        return self._exact if self.aim else self

    @cached_property
    def _exact(self) -> "Snapshot":
        return self.aiming(None)

    def aiming(self, aim: Aim | None) -> "Snapshot":
        """Return a search of the same rows and engines. The recall is that of the options."""
        return self if aim is self.aim else Snapshot(self.segments, aim, self._mask)

    def aim_for(self, Q: Any) -> Aim | None:
        """Return the aim under which the recall holds for queries like these too."""
        queries = self.checked_queries(Q)
        if not (self.aim and isinstance(queries, np.ndarray)):
            return self.aim
        return self.aim._replace(examples=Examples.drawn_from(queries))

    def checked_queries(self, Q: Any) -> Any:
        """Return a copy of some queries, to be asked later."""
        space = self.space.on_host
        queries = space.new_rows(space.as_queries(Q), "Q")
        if not queries.shape[0]:
            raise ValueError("Q has no queries to calibrate on")
        return queries

    def restricted(self, mask: np.ndarray | None) -> "Snapshot":
        """The latest mask is remembered, so that it can earn an engine of its own."""
        if mask is None:
            return self if self._mask is None else Snapshot(self.segments, self.aim)
        latest = self._latest_restriction
        if not (latest and np.array_equal(latest[0], mask)):
            mask = mask.copy()
            latest = self._latest_restriction = mask, Snapshot(self.segments, self.aim, mask)
        return latest[1]

    def _eligible_in(self, subsets: Subsets) -> Subsets:
        if self._mask is None:
            return subsets if self.segments.size else ()
        known, eligible = self._eligible
        if known is not subsets:
            masked = (subset.restricted(self._mask) for subset in subsets)
            eligible = tuple(subset for subset in masked if subset.count)
            self._eligible = subsets, eligible
        return eligible

    def eligible(self, count: int, k: int) -> Subsets:
        """Return the subsets in which so many queries may find neighbours."""
        subsets = self.segments.subsets
        return self._eligible_in(
            self.segments.for_queries(count, k) if len(subsets) > 1 else subsets
        )

    def _to_search(self, queries: Any, count: int, k: int) -> tuple[Subsets, Any]:
        """Return the subsets and the queries, which stay None if one segment can serve as both."""
        eligible, subsets = self.eligible(count, k), self.segments.subsets
        self.segments.latest = eligible[0] if eligible else None
        if queries is None and eligible:
            is_whole = len(subsets) == 1 and subsets[0].mask is None
            # Another thread may have joined the segments meanwhile.
            if not (is_whole and eligible[0].segment is subsets[0].segment):
                return eligible, compacted(subsets).segment.rows
        return eligible, queries

    def query(self, Q: Any, k: int) -> Neighbors:
        if (whole := self._whole) and type(Q) is np.ndarray:
            return self._query_whole(whole, Q, k)
        queries = None if Q is None else self.space.as_queries(Q)
        count = self.segments.size if queries is None else queries.shape[0]
        k = validation.as_k(k, self.size, Q is None)
        validation.check_answer(count, k)
        subsets, queries = self._to_search(queries, count, k)
        if Q is None and queries is not None:
            nearest = map(tensors.to_host, self._nearest(subsets, queries, k + 1))
            return Neighbors(*self.delivered(without_own(self.segments.ids(), *nearest), Q))
        return Neighbors(*self.delivered(self._nearest(subsets, queries, k), Q))

    def _query_whole(self, whole: Subset, Q: np.ndarray, k: int) -> Neighbors:
        segment = whole.segment
        queries = segment.space.as_queries(Q)
        count, k = queries.shape[0], validation.as_k(k, self.size, False)
        validation.check_answer(count, k)
        self.segments.latest = whole
        if self.aim and (probing := probing_searcher(whole, k, self.aim)):
            searcher, fallback = probing
        else:
            planner = whole.answerer = segment.planner
            searcher, fallback = planner.searcher_for(count, k), planner.fallback
        found = searcher.search(queries, k, self.placement.threads, fallback)
        return tuple.__new__(Neighbors, found)

    def _nearest(self, subsets: Subsets, queries: Any, k: int) -> Sequence[Any]:
        parts = [self.nearest_in(subset, queries, min(k, subset.count)) for subset in subsets]
        if len(parts) == 1:
            return parts[0]
        return merge([list(map(tensors.to_host, part)) for part in parts], k)

    def nearest_in(self, subset: Subset, queries: Any, k: int) -> tuple[Any, Any]:
        return probe(subset, queries, k, self.aim) if self.aim else subset.query(queries, k)

    def as_radii(self, radius: Any, count: int) -> np.ndarray:
        signed = self.space.metric.name in ("inner_product", "a function")
        return validation.as_radii(tensors.to_host(radius), count, signed=signed)

    def query_radius(self, Q: Any, radius: Any, *, order: Order = "distance") -> RadiusNeighbors:
        by_row, space = validation.is_by_row(order), self.space.on_host
        queries = None if Q is None else space.as_queries(Q)
        count = self.segments.size if queries is None else queries.shape[0]
        radii = self.as_radii(radius, count)
        subsets, queries = self._to_search(queries, count, 1)
        found = _within(subsets, tensors.to_host(queries), radii, by_row=by_row)
        if Q is None and queries is not None:
            found = found.only(found.indices != self.segments.ids()[found.owners])
        return RadiusNeighbors(*self.delivered(found, Q))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled explanation holds a model's search, from which no row is ever removed."""
        return _rebuilt, (self.rows, self.placement.options, self._mask)

    def delivered(self, parts: Iterable[Any], Q: Any) -> list[Any]:
        device = self.placement.home if Q is None else tensors.device_of(Q)
        return [tensors.on_device(part, device) for part in parts]


def _rebuilt(rows: Any, options: IndexOptions, mask: np.ndarray | None) -> Snapshot:
    return Snapshot.of(rows, options, copy=False).restricted(mask)


def _within(subsets: Subsets, queries: Any, radii: np.ndarray, *, by_row: bool) -> RadiusNeighbors:
    if not subsets:
        offsets = np.zeros(len(radii) + 1, np.int64)
        return RadiusNeighbors(offsets, np.empty(0), np.empty(0, np.int64))
    if len(subsets) == 1:
        return subsets[0].query_radius(queries, radii, by_row=by_row)
    parts = [subset.query_radius(queries, radii, by_row=True) for subset in subsets]
    return radius_order(parts, by_row=by_row)[0]
