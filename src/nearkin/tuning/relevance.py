"""What each column tells of the target on its own."""

import math

import numpy as np

from nearkin.neighbors.canonical_order import Records
from nearkin.tables.kinds.column import Column

_GIVEAWAY = 0.95  # of the target's spread, removed by one column's value
_GIVEAWAY_BY_GAPS = 0.7
_LEAST_ROWS = 20


def _bins(column: Column) -> np.ndarray:
    if not column.ordered:
        return np.unique(column.values, return_inverse=True)[1]
    filled = np.sort(column.values[~column.gaps])
    count = int(min(32, max(3, len(filled) ** (1 / 3))))
    edges = np.unique(filled[np.arange(count) * len(filled) // count]) if len(filled) else filled
    at_or_between = sum(np.searchsorted(edges, column.values, side) for side in ("left", "right"))
    tied = len(np.unique(filled)) <= 2 * count
    bins = at_or_between if tied else np.searchsorted(edges, column.values, "right")
    return np.unique(np.where(column.gaps, -1, bins), return_inverse=True)[1]


def _explained(bins: np.ndarray, records: Records) -> float:
    """Return the share of the target's variance between the bins, less that of chance."""
    targets, sizes = records.targets, np.bincount(bins)
    count, used = len(bins), np.count_nonzero(sizes)
    if records.classes:
        cells, counts = np.unique(bins * records.classes + targets, return_counts=True)
        within = count - (counts * counts / sizes[cells // records.classes]).sum()
        whole = count - (np.bincount(targets) ** 2).sum() / count
    else:
        means = np.bincount(bins, targets) / np.maximum(sizes, 1)
        within, whole = ((targets - means[bins]) ** 2).sum(), targets.var() * count
    return 1 - (within / (count - used)) / (whole / (count - 1)) if whole and used < count else 0.0


def relevance(records: Records) -> np.ndarray:
    return np.array([max(0.0, _explained(_bins(column), records)) for column in records.columns])


def leaks(records: Records) -> dict[str, str]:
    """Name the columns that give the target away, and how. The rows must be in random order."""
    if len(records.targets) < _LEAST_ROWS:
        return {}
    targets, found = records.targets, {}
    if records.classes:
        chance = 1 - ((np.bincount(targets) / len(targets)) ** 2).sum()
    else:
        targets = np.searchsorted(np.sort(targets), targets).astype(np.float64)
        chance = 2 * targets.var()
    for column in records.columns:
        steps = np.diff(targets[np.argsort(column.values, kind="stable")])
        if _told_by_gaps(column.gaps, records):
            found[column.name] = "whether it is filled in gives the target away"
        elif np.mean(steps != 0 if records.classes else steps**2) < (1 - _GIVEAWAY) * chance:
            found[column.name] = "its value gives the target away"
    return found


def _told_by_gaps(gaps: np.ndarray, records: Records) -> bool:
    if min(gaps.sum(), (~gaps).sum()) < 5:
        return False
    if _explained(gaps.astype(np.int64), records) > _GIVEAWAY_BY_GAPS:
        return True
    # Or all who have it have one target, as only the dead have a body number.
    values, counts = np.unique(records.targets[~gaps], return_counts=True)
    usual = (records.targets == values[counts.argmax()]).mean()
    pure = counts.max() >= 0.99 * counts.sum() and usual < 0.9
    return bool(pure and counts.max() * math.log(usual) < math.log(1e-9))
