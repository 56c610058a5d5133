"""What each column tells of the target on its own."""

import math
from collections.abc import Callable

import numpy as np

from nearkin.neighbors.canonical_order import Records
from nearkin.tables.kinds.column import Column

BY_GAPS = "whether it is filled in gives the target away"
_GIVEAWAY = 0.002  # of the target's spread that one column may leave, and still be a leak
_GIVEAWAY_BY_GAPS = 0.7
_LEAST_ROWS = 20


def _bins(column: Column) -> np.ndarray:
    if not column.ordered:
        return np.unique(column.keys, return_inverse=True)[1]
    filled = np.sort(column.values[~column.gaps])
    count = int(min(32, max(3, len(filled) ** (1 / 3))))
    edges = np.unique(filled[np.arange(count) * len(filled) // count]) if len(filled) else filled
    at_or_between = sum(np.searchsorted(edges, column.values, side) for side in ("left", "right"))
    tied = len(np.unique(filled)) <= 2 * count
    bins = at_or_between if tied else np.searchsorted(edges, column.values, "right")
    return np.unique(np.where(column.gaps, -1, bins), return_inverse=True)[1]


def _explained(bins: np.ndarray, targets: np.ndarray) -> float:
    """Return the share of the target's variance between the bins, less that of chance."""
    sizes = np.bincount(bins)
    count, used = len(bins), np.count_nonzero(sizes)
    if targets.dtype.kind != "f":
        classes = targets.max() + 1
        cells, counts = np.unique(bins * classes + targets, return_counts=True)
        within = count - (counts * counts / sizes[cells // classes]).sum()
        whole = count - (np.bincount(targets) ** 2).sum() / count
    else:
        means = np.bincount(bins, targets) / np.maximum(sizes, 1)
        within, whole = ((targets - means[bins]) ** 2).sum(), targets.var() * count
    return 1 - (within / (count - used)) / (whole / (count - 1)) if whole and used < count else 0.0


def relevance(records: Records) -> np.ndarray:
    told = [_explained(_bins(column), records.targets) for column in records.columns]
    return np.maximum(told, 0)


def tell_of(bins: np.ndarray, targets: np.ndarray) -> bool:
    """Say whether the target differs between the bins, by more than chance does once in 300."""
    freedom = len(np.unique(bins)) - 1
    outcomes = 1.0  # that vary freely; over several classes, chance averages out
    if targets.dtype.kind != "f":
        outcomes = max(1.0, len(targets) ** 2 / (np.bincount(targets) ** 2).sum() - 1)
    chance = 3 * math.sqrt(2 * freedom / outcomes) + 4 / outcomes
    return bool(len(bins) * _explained(bins, targets) > chance)


def drifts(column: Column, targets: np.ndarray) -> bool:
    """Say whether rows that are near in this column have like targets."""
    filled = column.values[~column.gaps]
    if tell_of(_bins(column), targets):
        return True
    # Rows of one time are averaged, so that their order plays no part.
    moments = np.unique(filled, return_inverse=True)[1]
    scores = (
        _ranked(targets) if targets.dtype.kind == "f" else targets == np.bincount(targets).argmax()
    )
    means = np.bincount(moments, scores[~column.gaps]) / np.bincount(moments)
    return len(means) > _LEAST_ROWS and _steps(means) < 1 - 3 / math.sqrt(len(means))


def _ranked(targets: np.ndarray) -> np.ndarray:
    if targets.dtype.kind != "f":
        return targets
    return np.searchsorted(np.sort(targets), targets).astype(np.float64)


def _steps(targets: np.ndarray) -> float:
    """Measure how much each target differs from the next, where a random order gives 1."""
    if targets.dtype.kind == "f":
        steps, chance = np.diff(targets) ** 2, 2 * targets.var()
    else:
        steps, chance = (
            np.diff(targets) != 0,
            1 - ((np.bincount(targets) / len(targets)) ** 2).sum(),
        )
    return float(steps.mean() / chance) if chance else 1.0


def sorting_test(targets: np.ndarray) -> Callable[[Column], bool]:
    """Return a test of whether a column sorts the targets all but perfectly."""
    ranks = _ranked(targets)
    limit = min(1.5 * _steps(np.sort(ranks)) + _GIVEAWAY, 0.2)
    return lambda column: _steps(ranks[np.argsort(column.keys, kind="stable")]) < limit


def leaks(records: Records) -> dict[str, str]:
    """Name the columns that give the target away, and how. The rows must be in random order."""
    found, sorts = {}, sorting_test(records.targets)
    for column in records.columns if len(records.targets) >= _LEAST_ROWS else ():
        if told_by_gaps(column.gaps, records.targets):
            found[column.name] = BY_GAPS
        elif sorts(column):
            found[column.name] = "its value gives the target away"
    return found


def told_by_gaps(gaps: np.ndarray, targets: np.ndarray) -> bool:
    if len(gaps) < _LEAST_ROWS or min(gaps.sum(), (~gaps).sum()) < 5:
        return False
    if _explained(gaps.astype(np.int64), targets) > _GIVEAWAY_BY_GAPS:
        return True
    # Or all who have it have one target, as only the dead have a body number.
    values, counts = np.unique(targets[~gaps], return_counts=True)
    usual = (targets == values[counts.argmax()]).mean()
    pure = counts.max() >= 0.99 * counts.sum() and usual < 0.9
    return bool(pure and counts.max() * math.log(usual) < math.log(1e-9))
