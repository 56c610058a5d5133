"""Answer queries that have filters, and so may find fewer than k rows."""

from typing import Any

import numpy as np

from nearkin.runtime import tensors
from nearkin.search import validation
from nearkin.search.approximate.aim import Aim
from nearkin.search.engines import costs
from nearkin.search.engines.brute import LabelEngine
from nearkin.search.engines.engine import Corpus
from nearkin.search.execution.searcher import NO_MASK, Searcher
from nearkin.search.filters import Pairing, Where
from nearkin.search.kernels.collector import NO_ROW, Matching
from nearkin.search.probing import depth_for, filtering_searcher
from nearkin.search.records.field import Field
from nearkin.search.repeats import NO_COPIES
from nearkin.search.results import Answer, Neighbors, merge, without_own
from nearkin.search.segment_list import SegmentList, Subsets
from nearkin.search.snapshot import Snapshot
from nearkin.search.subset import Subset, compacted

_NO_ID = np.iinfo(np.int64).max  # which comes after any row, even one at infinity


def query_filtered(
    snapshot: Snapshot,
    Q: Any,
    k: int,
    *,
    where: Any = None,
    same: Any = None,
    other: Any = None,
    within: Any = None,
) -> Neighbors:
    """Answer as `Snapshot.query` does, but end a short answer in infinity and -1."""
    segments, space = snapshot.segments, snapshot.space
    queries = None if Q is None else space.as_queries(Q)
    count = segments.size if queries is None else queries.shape[0]
    k = validation.as_k(k, validation.MOST_ROWS, False)
    validation.check_answer(count, k)
    radii = None if within is None else snapshot.as_radii(within, count)
    subsets, pairing = snapshot.eligible(count, k), None
    if segments.issued:  # Until then it has no fields, so none is unknown.
        subsets = _passing(segments, subsets, where)
        if same is not None or other is not None:
            pairing = Pairing.of(segments, same, other, count)
    subsets = tuple(subset for subset in subsets if subset.count and count)
    if queries is None and count:
        queries = compacted(segments.subsets).segment.rows
    width = k + (Q is None)
    parts = [_nearest(snapshot, subset, queries, width, pairing) for subset in subsets]
    segments.latest = subsets[0] if subsets else None
    distances, ids = _filled_up(parts, count, width)
    if Q is None:
        distances, ids = without_own(segments.ids(), distances, ids)
    if radii is not None:
        beyond = distances > radii[:, None]
        distances[beyond], ids[beyond] = np.inf, _NO_ID
    ids[ids == _NO_ID] = -1
    return Neighbors(*snapshot.delivered((distances, ids), Q))


def _passing(segments: SegmentList, subsets: Subsets, where: Any) -> Subsets:
    if where is None or not (conditions := Where(segments, where)).key:
        return subsets
    if not subsets:  # A wrong name is refused all the same.
        conditions.mask_for(segments.subsets[0].segment.records)
    return tuple(subset.where(conditions.key, conditions.mask_for) for subset in subsets)


def _filled_up(parts: list[Answer], count: int, k: int) -> Any:
    if sum(distances.shape[1] for distances, _ in parts) < k:
        parts = [*parts, (np.full((count, k), np.inf), np.full((count, k), _NO_ID))]
    return parts[0] if len(parts) == 1 else merge(parts, k)


def _nearest(
    snapshot: Snapshot, subset: Subset, queries: Any, k: int, pairing: Pairing | None
) -> Answer:
    k = min(k, subset.count)
    if pairing and (pairing.same or pairing.other):
        return _Paired(subset, tensors.to_host(queries), k, pairing).answer(snapshot.aim)
    distances, ids = snapshot.nearest_in(subset, queries, k)
    return tensors.to_host(distances), tensors.to_host(ids)


class _Paired:
    """Sends each query the cheapest way: to the rows with its label, to probes, or to them all."""

    def __init__(self, subset: Subset, queries: Any, k: int, pairing: Pairing) -> None:
        self._subset, self._queries, self._k = subset, queries, k
        records, count = subset.segment.records, queries.shape[0]
        same = sorted(pairing.same, key=lambda given: -len(records.fields[given.name].levels))
        asked = [*same, *pairing.other]
        self._fields = [records.fields[given.name] for given in asked]
        labels = np.column_stack(list(map(_labels, self._fields, asked)))
        row_labels = records.labels(tuple(given.name for given in asked))
        self._matching = Matching(row_labels, labels, len(asked), len(same))
        self._answer = np.empty((count, k)), np.empty((count, k), np.int64)

    def answer(self, aim: Aim | None) -> Answer:
        subset, (distances, places) = self._subset, self._answer
        subset.decision = None
        waiting = self._by_label(np.arange(len(places)))
        if aim and len(waiting):
            waiting = self._by_probes(waiting, aim)
        if len(waiting):
            self._search(subset.searcher_for(len(waiting), self._k), waiting)
        is_row = places != NO_ROW
        return distances, np.where(is_row, subset.segment.ids_at(places * is_row), _NO_ID)

    def _search(self, searcher: Searcher, some: np.ndarray) -> None:
        threads, matching = self._subset.segment.placement.threads, self._matching.take(some)
        try:
            found = searcher.search_matching(self._queries[some], self._k, threads, matching)
        except ValueError:
            searcher.space.new_rows(self._queries, "Q")  # This names the query by its own place.
            raise
        self._answer[0][some], self._answer[1][some] = found

    def _by_label(self, waiting: np.ndarray) -> np.ndarray:
        """Answer the queries whose first label is rare, and return the others."""
        if not self._matching.shared:
            return waiting
        subset, field, labels = self._subset, self._fields[0], self._matching.queries[:, 0]
        space = subset.segment.space.on_host
        prices = field.counts[labels] * space.row_cost
        is_rare = prices < costs.cells(subset.count, space.source.shape[1], 0)
        if len(rare := waiting[is_rare]):
            engine = LabelEngine(Corpus(space, field.postings["rows"], 1), field.postings)
            mask = NO_MASK if subset.mask is None else subset.mask
            searcher = Searcher(engine, NO_COPIES, float(prices[rare].mean()) + 1, mask)
            self._search(searcher, rare[labels[rare].argsort(kind="stable")])
            subset.answered_by_label(field.name)
        return waiting[~is_rare]

    def _by_probes(self, waiting: np.ndarray, aim: Aim) -> np.ndarray:
        """Answer the queries that find enough among their nearest rows, and return the others."""
        subset, matching = self._subset, self._matching
        shares = np.full(len(waiting), subset.count / subset.segment.count)
        for place, field in enumerate(self._fields):
            equal = field.counts[matching.queries[waiting, place]] / subset.segment.count
            shares *= equal if place < matching.shared else 1 - equal
        distinct, kinds = np.unique(shares.clip(1e-9), return_inverse=True)
        depths = np.array([depth_for(self._k, share) for share in distinct], np.int64)[kinds]
        answered = np.zeros(len(waiting), bool)
        for depth in np.unique(depths).tolist():
            if searcher := filtering_searcher(subset, depth, aim):
                some = waiting[depths == depth]
                self._search(searcher, some)
                answered[depths == depth] = self._answer[1][some, -1] != NO_ROW
        return waiting[~answered]


def _labels(field: Field, given: Field) -> np.ndarray:
    """No value is the same as another, so a gap gets the code that no row has."""
    return field.codes_of(given, len(field.levels) + 1)
