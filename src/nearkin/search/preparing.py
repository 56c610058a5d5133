"""Build, calibrate and compile ahead, so that no query has to."""

import contextlib

from nearkin.search.approximate.aim import Aim
from nearkin.search.probing import prepare_probes
from nearkin.search.snapshot import Snapshot
from nearkin.search.subset import Subset

_BATCH = 17  # queries, which take every kernel that fewer or more do


def prepare(snapshot: Snapshot) -> Snapshot:
    """Do what is left to do for each k that its segments are prepared for, and return it."""
    for k in snapshot.segments.prepared:
        snapshot.segments.latest = snapshot.segments.subsets[0]
        for subset in snapshot.segments.subsets:
            if subset.count:
                _prepare(snapshot, subset, min(k, subset.count))
    return snapshot


def _build_engines(subset: Subset, k: int, aim: Aim | None) -> None:
    segment = subset.segment
    for_filters = bool(segment.records.fields) and k not in segment.prepared_for
    needs_exact = not aim or prepare_probes(subset, k, aim, for_filters=for_filters)
    if needs_exact and not segment.batch_engine:
        segment.planner.settle(k)


def _prepare(snapshot: Snapshot, subset: Subset, k: int) -> None:
    segment = subset.segment
    _build_engines(subset, k, snapshot.aim)
    if k not in segment.prepared_for:
        with contextlib.suppress(ValueError):  # A row need not be fit to be a query.
            snapshot.nearest_in(subset, segment.rows[:_BATCH], k)
        segment.prepared_for.add(k)
