"""The vote of every k from one list of neighbours."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from nearkin.neighbors.vote import TIED
from nearkin.neighbors.weights import KERNELS, beyond_last, by_name, settled

FEW_CLASSES = 48


class Lists(NamedTuple):
    """Each query's voters, nearest first, with no tie cut short."""

    owners: np.ndarray
    distances: np.ndarray
    counts: np.ndarray  # of the rows that each voter stands for
    weights: np.ndarray
    values: np.ndarray  # its class, or its weight times its target
    baselines: np.ndarray | None = None  # by voter and output


class Places(NamedTuple):
    """What each query's first, second and later places add to its tally."""

    distances: np.ndarray  # (places + 1, queries); NaN where the rows have run out
    amounts: np.ndarray  # (classes, places, queries); for amounts, the weight and weight x target
    truths: np.ndarray
    fair: bool
    met: np.ndarray | None = None  # by seat and query, the class, if each query has its own seats
    baselines: np.ndarray | None = None  # (outputs, places, queries), times the weights

    def classes_in(self, seats: np.ndarray) -> np.ndarray:
        """The last axis of `seats` is the queries'."""
        return seats if self.met is None else self.met[seats, np.arange(len(self.truths))]


def check_spread(targets: np.ndarray) -> None:
    """The standard error of a squared error takes fourth powers."""
    spread = float(targets.max()) - float(targets.min())
    if spread and not 1e-60 < spread < 1e60:
        raise ValueError(f"the targets span {spread:g}; rescale them to between 1e-60 and 1e60")


def queries_at_once(k: int, classes: int) -> int:
    return max(64, 2**19 // (k * max(2, min(classes, max(k, FEW_CLASSES)))))


def wide_queries_at_once(points: np.ndarray) -> int:
    """A search copies its queries twice, which must stay small beside a wide table."""
    return max(2**18 // points.shape[1], len(points) // 4, 16)


def _renumbered(
    owners: np.ndarray, labels: np.ndarray, truths: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray, int, np.ndarray | None]:
    """Of very many classes, count for each query only those that it meets, in the same order."""
    if classes <= FEW_CLASSES:
        return labels, truths, classes, None
    everyone = np.arange(len(truths))
    keys = np.append((owners * classes + labels).ravel(), everyone * classes + truths)
    met, places = np.unique(keys, return_inverse=True)
    places -= np.searchsorted(met, everyone * classes)[keys // classes]
    seated = np.zeros((places.max() + 1, len(truths)), np.int64)
    seated[places, keys // classes] = keys % classes
    return places[: labels.size].reshape(labels.shape), places[labels.size :], len(seated), seated


def strict_places(
    distances: np.ndarray, targets: np.ndarray, truths: np.ndarray, k: int, classes: int
) -> Places:
    """Seat one row in each place, from lists k or k + 1 long. `classes` is 0 for amounts."""
    padded = np.full((k + 1, len(truths)), np.nan)
    padded[: distances.shape[1]], targets = distances.T, np.ascontiguousarray(targets[:, :k].T)
    voting = padded[:k] < np.inf
    padded[padded == np.inf] = np.nan
    if not classes:
        return Places(padded, np.stack([voting, targets * voting]), truths, False)
    targets, truths, classes, met = _renumbered(np.arange(len(truths)), targets, truths, classes)
    votes = (targets == np.arange(classes)[:, None, None]) & voting
    return Places(padded, votes, truths, False, met)


def shared_places(lists: Lists, truths: np.ndarray, k: int, classes: int) -> Places:
    """Rows that are equally far each take an equal part of all their places."""
    owners, count = lists.owners, len(truths)
    opens = np.append(True, (np.diff(owners) != 0) | (np.diff(lists.distances) != 0))
    ties, heads = opens.cumsum() - 1, np.flatnonzero(opens)
    sizes, slots = np.bincount(ties, lists.counts).astype(np.int64), len(heads) + 1
    met = None
    if classes:
        labels, truths, classes, met = _renumbered(owners, lists.values, truths, classes)
        totals = np.bincount(labels * slots + ties, lists.weights, classes * slots)
    else:
        totals = np.stack(
            [np.bincount(ties, part, slots) for part in (lists.weights, lists.values)]
        )
    before = sizes.cumsum() - sizes
    before -= before[np.searchsorted(owners[heads], np.arange(count))][owners[heads]]
    seated = np.arange(len(heads)).repeat(np.clip(k + 1 - before, 0, sizes))
    mine = owners[heads][seated]
    tie_at = np.full((k + 1, count), slots - 1)  # the last slot is empty
    tie_at[np.arange(len(seated)) - np.searchsorted(mine, np.arange(count))[mine], mine] = seated

    def by_place(totals: np.ndarray) -> np.ndarray:
        means = totals.reshape(-1, slots) / np.append(np.maximum(sizes, 1), 1)
        return means.take(tie_at[:k], axis=1)

    baselines = None
    if lists.baselines is not None:
        sums = [np.bincount(ties, part * lists.weights, slots) for part in lists.baselines.T]
        baselines = by_place(np.array(sums))
    distances = np.append(lists.distances[heads], np.nan)[tie_at]
    return Places(distances, by_place(totals), truths, True, met, baselines)


def adjusted_tallies(
    places: Places, ks: np.ndarray, weighting: str, own: np.ndarray, strengths: Sequence[float]
) -> Iterator[np.ndarray]:
    """Yield the tallies under each strength. `own` has the queries' baselines, by output."""
    both = np.concatenate([places.amounts, cast(np.ndarray, places.baselines)])
    plain, theirs = np.split(tallies(places._replace(amounts=both), ks, weighting), [-len(own)])
    is_amount = len(own) == 1
    moves = own[:, None] * (plain[0] if is_amount else plain.sum(axis=0)) - theirs
    for strength in strengths:
        if is_amount:
            yield np.stack([plain[0], plain[1] + strength * moves[0]])
        else:
            yield np.maximum(plain + strength * moves, 0)


def tallies(places: Places, ks: np.ndarray, weighting: Any) -> np.ndarray:
    """Return the tally of each class, for each k and each query."""
    distances, amounts = places.distances, places.amounts
    if callable(weighting):
        return np.stack([_function_tally(places, k, weighting) for k in ks.tolist()], axis=1)
    if weighting in KERNELS:  # each k has its own bandwidth
        return np.stack([_kernel_tally(places, k, weighting) for k in ks.tolist()], axis=1)
    if weighting == "distance":
        weights = np.nan_to_num(by_name(weighting, distances[:-1], None), posinf=np.inf)
        amounts = amounts * np.where(weights[0] == np.inf, weights == np.inf, weights)
    running: Any = amounts.astype(np.int32 if amounts.dtype == bool else np.float64)
    for place in range(1, ks[-1]):  # several times as fast as cumsum along this axis
        running[:, place] += running[:, place - 1]
    return running if len(ks) == running.shape[1] else running[:, ks - 1]


def _kernel_tally(places: Places, k: int, kernel: str) -> np.ndarray:
    distances, beyond = places.distances[:k], places.distances[k]
    if (short := np.isnan(beyond)).any():
        beyond = np.where(short, beyond_last(np.fmax.reduce(distances), k), beyond)
    weights = by_name(kernel, distances, beyond)
    weights[:, weights[0] == 0] = 1
    return np.einsum("ckq,kq->cq", places.amounts[:, :k], weights)


def _function_tally(places: Places, k: int, function: Callable[[Any], Any]) -> np.ndarray:
    """As in a prediction, the function is given the k distances of each query."""
    distances = places.distances[:k].T
    voting = ~np.isnan(distances)
    given = np.asarray(function(np.where(voting, distances, np.inf)), np.float64)
    if given.shape != distances.shape or not (given >= 0).all(where=voting):
        raise ValueError("the weights function must give a weight from 0 up for each distance")
    owners = np.arange(len(distances)).repeat(k)
    flat = np.where(voting, given, 0).ravel()
    weights = settled(flat, owners, len(distances), level_if_none=False).reshape(-1, k)
    if not weights.any(axis=1).all():
        raise ValueError(f"the weights function gives all {k} neighbours of a row no weight")
    return np.einsum("ckq,qk->cq", places.amounts[:, :k], weights)


def leaders(places: Places, tally: np.ndarray) -> np.ndarray:
    """Say which classes lead, for each k and each query. The first of them wins."""
    most = tally.max(axis=0)
    leading = tally >= (most * TIED if places.fair else most)
    if places.fair:
        nearest = np.where(places.amounts > 0, places.distances[:-1], np.inf).min(axis=1)[:, None]
        leading &= nearest == np.where(leading, nearest, np.inf).min(axis=0)
    return leading
