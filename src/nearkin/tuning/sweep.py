"""The vote of every k from one list of neighbours."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.vote import TIED
from nearkin.neighbors.weights import KERNELS, beyond_last, by_name

CLASS_SCORES = ("accuracy", "balanced_accuracy", "brier")
AMOUNT_SCORES = ("squared_error", "absolute_error")
_FEW_CLASSES = 48


class Lists(NamedTuple):
    """Each query's voters, nearest first, with no tie cut short."""

    owners: np.ndarray
    distances: np.ndarray
    counts: np.ndarray  # of the rows that each voter stands for
    weights: np.ndarray
    values: np.ndarray  # its class, or its weight times its target


class Places(NamedTuple):
    """What each query's first, second and later places add to its tally."""

    distances: np.ndarray  # (places + 1, queries); NaN where the rows have run out
    amounts: np.ndarray  # (classes, places, queries); for amounts, the weight and weight x target
    truths: np.ndarray
    fair: bool


def check_spread(targets: np.ndarray) -> None:
    """The standard error of a squared error takes fourth powers."""
    spread = float(targets.max()) - float(targets.min())
    if spread and not 1e-60 < spread < 1e60:
        raise ValueError(f"the targets span {spread:g}; rescale them to between 1e-60 and 1e60")


def queries_at_once(k: int, classes: int) -> int:
    return max(64, 2**19 // (k * max(2, min(classes, max(k, _FEW_CLASSES)))))


def wide_queries_at_once(points: np.ndarray) -> int:
    """A search copies its queries twice, which must stay small beside a wide table."""
    return max(2**18 // points.shape[1], len(points) // 4, 16)


def _renumbered(
    owners: np.ndarray, labels: np.ndarray, truths: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Of very many classes, count for each query only those that it meets, in the same order."""
    if classes <= _FEW_CLASSES:
        return labels, truths, classes
    everyone = np.arange(len(truths))
    keys = np.append((owners * classes + labels).ravel(), everyone * classes + truths)
    met, places = np.unique(keys, return_inverse=True)
    places -= np.searchsorted(met, everyone * classes)[keys // classes]
    return places[: labels.size].reshape(labels.shape), places[labels.size :], places.max() + 1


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
    targets, truths, classes = _renumbered(np.arange(len(truths)), targets, truths, classes)
    return Places(padded, (targets == np.arange(classes)[:, None, None]) & voting, truths, False)


def shared_places(lists: Lists, truths: np.ndarray, k: int, classes: int) -> Places:
    """Rows that are equally far each take an equal part of all their places."""
    owners, count = lists.owners, len(truths)
    opens = np.append(True, (np.diff(owners) != 0) | (np.diff(lists.distances) != 0))
    ties, heads = opens.cumsum() - 1, np.flatnonzero(opens)
    sizes, slots = np.bincount(ties, lists.counts).astype(np.int64), len(heads) + 1
    if classes:
        labels, truths, classes = _renumbered(owners, lists.values, truths, classes)
        totals = np.bincount(labels * slots + ties, lists.weights, classes * slots)
    else:
        totals = np.stack([np.bincount(ties, part, slots) for part in lists[-2:]])
    before = sizes.cumsum() - sizes
    before -= before[np.searchsorted(owners[heads], np.arange(count))][owners[heads]]
    seated = np.arange(len(heads)).repeat(np.clip(k + 1 - before, 0, sizes))
    mine = owners[heads][seated]
    tie_at = np.full((k + 1, count), slots - 1)  # the last slot is empty
    tie_at[np.arange(len(seated)) - np.searchsorted(mine, np.arange(count))[mine], mine] = seated
    means = totals.reshape(-1, slots) / np.append(np.maximum(sizes, 1), 1)
    distances = np.append(lists.distances[heads], np.nan)[tie_at]
    return Places(distances, means.take(tie_at[:k], axis=1), truths, True)


def tallies(places: Places, ks: np.ndarray, weighting: str) -> np.ndarray:
    """Return the tally of each class, for each k and each query."""
    distances, amounts = places.distances, places.amounts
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


def losses(places: Places, ks: np.ndarray, weighting: str, score: str) -> np.ndarray:
    """Return the loss of each k on each query. The Brier score is summed over the classes."""
    tally, truths = tallies(places, ks, weighting), places.truths
    if score in AMOUNT_SCORES:
        errors = tally[1] / tally[0] - truths
        return errors * errors if score == "squared_error" else abs(errors)
    right = (np.arange(len(tally))[:, None] == truths)[:, None]
    if score == "brier":
        misses = tally / tally.sum(axis=0) - right
        return np.einsum("ckq,ckq->kq", misses, misses)
    most = tally.max(axis=0)
    leading = tally >= (most * TIED if places.fair else most)
    if places.fair:
        nearest = np.where(places.amounts > 0, places.distances[:-1], np.inf).min(axis=1)[:, None]
        leading &= nearest == np.where(leading, nearest, np.inf).min(axis=0)
    earlier = (np.arange(len(tally))[:, None] < truths)[:, None]
    return (~(leading & right).any(axis=0) | (leading & earlier).any(axis=0)).astype(np.float64)


def query_weights(weights: np.ndarray, truths: np.ndarray, score: str) -> np.ndarray:
    """Return what each query counts for in the mean loss. They add up to 1."""
    if score == "balanced_accuracy":
        weights = weights / np.bincount(truths, weights)[truths]
    return weights / weights.sum()


class Averages:
    """The weighted mean of the losses for each k, and its standard error."""

    def __init__(self, score: str, classes: int) -> None:
        self._unit = 0.5 if score == "brier" and classes == 2 else 1.0  # as in scikit-learn
        self._sums: list[np.ndarray] = []
        self._weight = self._squared_weight = 0.0

    def add(self, losses: np.ndarray, weights: np.ndarray) -> None:
        weighted = losses * weights
        self._sums.append(np.stack([weighted.sum(axis=1), np.einsum("kq,kq->k", weighted, losses)]))
        self._weight += weights.sum()
        self._squared_weight += (weights * weights).sum()

    def result(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """A row that was tried several times still counts once among the `rows`."""
        means, squares = np.sum(self._sums, axis=0) / self._weight
        count = min(rows, self._weight**2 / self._squared_weight)
        spreads = np.sqrt(np.maximum(squares - means * means, 0) / max(count - 1, 1))
        return means * self._unit, spreads * self._unit
