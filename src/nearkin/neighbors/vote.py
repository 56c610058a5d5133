"""The one vote: from ballots to class shares, winners, means and quantiles."""

import numpy as np

from nearkin.neighbors.ballots import Ballots

NOBODY = -1  # the winner of an empty ballot
TIED = 1 - 1e-12  # shares of a place, such as thirds, need not add up exactly


def _totals(ballots: Ballots) -> np.ndarray:
    """Return each ballot's weight, which is NaN if it is empty."""
    totals = np.bincount(ballots.owners, ballots.weights, ballots.size).astype(np.float64)
    if not totals.all():
        if len(weightless := ballots.owners[totals[ballots.owners] == 0]):
            query = np.flatnonzero(np.arange(ballots.size)[ballots.of_query] == weightless[0])[0]
            raise ValueError(
                "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
                f"avoid this case if you are using a user-defined function. It is query {query}."
            )
        totals[totals == 0] = np.nan
    return totals


def _tally(ballots: Ballots, keys: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(keys, ballots.weights, ballots.size * classes).reshape(-1, classes)


def shares(ballots: Ballots, labels: np.ndarray, classes: int) -> np.ndarray:
    """Return each class's share of each query's vote, or NaN where nobody votes."""
    keys = ballots.owners * classes + labels[ballots.rows]
    return (_tally(ballots, keys, classes) / _totals(ballots)[:, None])[ballots.of_query]


def share_of(ballots: Ballots, labels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the share of one class on each ballot, for each query."""
    return _mean(ballots, labels[ballots.rows] == chosen[ballots.owners])


def winners(ballots: Ballots, labels: np.ndarray, classes: int, *, fair: bool) -> np.ndarray:
    """Find the class with most weight. A tie goes to the first or, if `fair`, to the nearer."""
    if ballots.weights is not None:
        _totals(ballots)
    keys = ballots.owners * classes + labels[ballots.rows]
    if ballots.size * classes > 4 * len(keys):
        return _sparse_winners(ballots, keys, classes, fair=fair)[ballots.of_query]
    tally = _tally(ballots, keys, classes)
    best = tally.argmax(axis=1)
    best[~tally.any(axis=1)] = NOBODY
    if fair and (tied := (tally >= tally.max(axis=1)[:, None] * TIED).sum(axis=1) > 1).any():
        kept = tied[ballots.owners]
        close = ballots._replace(
            distances=ballots.distances[kept],
            weights=None if ballots.weights is None else ballots.weights[kept],
        )
        best[tied] = _sparse_winners(close, keys[kept], classes, fair=True)[tied]
    return best[ballots.of_query]


def _sparse_winners(ballots: Ballots, keys: np.ndarray, classes: int, *, fair: bool) -> np.ndarray:
    # Only the classes that have a voter are counted, since there may be very many others.
    standing, firsts, seats = np.unique(keys, return_index=True, return_inverse=True)
    tally, (owners, standing) = np.bincount(seats, ballots.weights), np.divmod(standing, classes)
    most = np.full(ballots.size, -np.inf)
    np.maximum.at(most, owners, tally)
    leading = tally >= most[owners] * (TIED if fair else 1)
    if fair:  # a ballot lists its nearest rows first
        nearest, distances = np.full(ballots.size, np.inf), ballots.distances[firsts]
        np.minimum.at(nearest, owners[leading], distances[leading])
        leading &= distances == nearest[owners]
    best = np.full(ballots.size, classes)
    np.minimum.at(best, owners[leading], standing[leading])
    return np.where(best == classes, NOBODY, best)


def means(ballots: Ballots, targets: np.ndarray) -> np.ndarray:
    """Return the weighted mean of the voters' targets, or NaN where nobody votes."""
    return _mean(ballots, targets[ballots.rows])


def means_of_each(ballots: Ballots, outputs: np.ndarray) -> np.ndarray:
    """Return `means` of each row of `outputs`, side by side."""
    sums = np.column_stack([_sum(ballots, targets[ballots.rows]) for targets in outputs])
    return (sums / _totals(ballots)[:, None])[ballots.of_query]


def _sum(ballots: Ballots, values: np.ndarray) -> np.ndarray:
    weighted = values if ballots.weights is None else values * ballots.weights
    return np.bincount(ballots.owners, weighted, ballots.size)


def _mean(ballots: Ballots, values: np.ndarray) -> np.ndarray:
    return (_sum(ballots, values) / _totals(ballots))[ballots.of_query]


def quantiles(ballots: Ballots, targets: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Find for each level the least target with that share of the weight at or under it."""
    totals = _totals(ballots)[ballots.owners]
    order = np.lexsort((targets[ballots.rows], ballots.owners))
    parts = ((1 if ballots.weights is None else ballots.weights) / totals)[order]
    order, parts = order[parts > 0], parts[parts > 0]
    owners, values = ballots.owners[order], targets[ballots.rows[order]]
    # Whole numbers add up exactly, so no ballot's answer depends on those before it.
    running = np.cumsum(np.rint(parts * 2.0**50).astype(np.uint64))
    starts = np.searchsorted(owners, np.arange(ballots.size + 1))
    below = (running - np.append(np.uint64(0), running)[starts[owners]]) / 2.0**50
    found = np.full((ballots.size, len(levels)), np.nan)
    voted = np.diff(starts) > 0
    for column, level in enumerate(levels):
        short = np.bincount(owners, below < level - 1e-9, ballots.size).astype(np.int64)
        found[voted, column] = values[(starts[:-1] + short)[voted]]
    return found[ballots.of_query]
