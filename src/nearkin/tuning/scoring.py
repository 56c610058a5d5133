"""The scores by which k is chosen, gathered over the queries. Lower is always better."""

import abc
import re
from typing import Any

import numpy as np

from nearkin.tuning import sweep
from nearkin.tuning.ranking import rarest
from nearkin.tuning.sweep import Places

_ERROR_NAMES = {
    "accuracy": "share misclassified",
    "balanced_accuracy": "balanced share misclassified",
    "brier": "Brier score",
    "f1": "shortfall in F1",
    "f1_macro": "shortfall in mean F1",
    "squared_error": "mean squared error",
    "absolute_error": "mean absolute error",
}
AMOUNT_SCORES = ("squared_error", "absolute_error")
CLASS_SCORES = (*(name for name in _ERROR_NAMES if name not in AMOUNT_SCORES), "top_2")


def _top_count(score: Any) -> int:
    """Return the n of "top_n", or 0 for any other score."""
    found = re.fullmatch(r"top_([1-9]\d*)", score) if isinstance(score, str) else None
    return int(found[1]) if found else 0


def is_class_score(score: Any) -> bool:
    return score in CLASS_SCORES or bool(_top_count(score))


def error_name(score: str) -> str:
    return _ERROR_NAMES.get(score) or f"share outside the top {_top_count(score)}"


def query_weights(weights: np.ndarray, truths: np.ndarray, score: str) -> np.ndarray:
    """Return what each query counts for. They add up to 1."""
    if score == "balanced_accuracy":
        weights = weights / np.bincount(truths, weights)[truths]
    return weights / weights.sum()


def _losses(places: Places, tally: np.ndarray, score: str) -> np.ndarray:
    """Return the loss of each k on each query. The Brier score is summed over the classes."""
    truths = places.truths
    if score in AMOUNT_SCORES:
        errors = tally[1] / tally[0] - truths
        return errors * errors if score == "squared_error" else abs(errors)
    seats = np.arange(len(tally))[:, None, None]
    if score == "brier":
        misses = tally / tally.sum(axis=0) - (seats == truths)
        return np.einsum("ckq,ckq->kq", misses, misses)
    if count := _top_count(score):
        own = np.take_along_axis(tally, truths[None, None], 0)
        ahead = (tally > own) | ((tally == own) & (seats < truths))
        return ((ahead.sum(axis=0) >= count) | (own[0] == 0)).astype(np.float64)
    leading = sweep.leaders(places, tally)
    wrong = ~(leading & (seats == truths)).any(axis=0) | (leading & (seats < truths)).any(axis=0)
    return wrong.astype(np.float64)


class Scorer(abc.ABC):
    """It takes the queries a few at a time."""

    def __init__(self) -> None:
        self._sums: Any = 0.0
        self._weight = 0.0
        self._squared_weight = 0.0

    @abc.abstractmethod
    def _weighted_sums(self, places: Places, tally: np.ndarray, weights: np.ndarray) -> Any: ...

    @abc.abstractmethod
    def _errors(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the error of each k, and the variance that one query would give it."""

    def add(self, places: Places, tally: np.ndarray, weights: np.ndarray) -> None:
        self._sums += self._weighted_sums(places, tally, weights)
        self._weight += weights.sum()
        self._squared_weight += (weights * weights).sum()

    def result(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the errors and their standard errors. A row that was tried twice counts once."""
        errors, variances = self._errors(self._sums / self._weight)
        count = min(rows, self._weight**2 / self._squared_weight)
        return errors, np.sqrt(variances / max(count - 1, 1))


class _MeanLoss(Scorer):
    def __init__(self, score: str, classes: int) -> None:
        super().__init__()
        self._score = score
        self._unit = 0.5 if score == "brier" and classes == 2 else 1.0  # as in scikit-learn

    def _weighted_sums(self, places: Places, tally: np.ndarray, weights: np.ndarray) -> Any:
        losses = _losses(places, tally, self._score)
        weighted = losses * weights
        return np.stack([weighted.sum(axis=1), np.einsum("kq,kq->k", weighted, losses)])

    def _errors(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses, squares = means
        return losses * self._unit, np.maximum(squares - losses * losses, 0) * self._unit**2


class _F1(Scorer):
    """The mean F1 of some classes, from the hits and mistakes of all the queries together."""

    def __init__(self, classes: int, scored: np.ndarray) -> None:
        super().__init__()
        self._classes = classes
        self._scored = scored

    def _weighted_sums(self, places: Places, tally: np.ndarray, weights: np.ndarray) -> Any:
        truths = places.classes_in(places.truths)
        sums = []
        for winners in places.classes_in(sweep.leaders(places, tally).argmax(axis=0)):
            wrong = weights * (winners != truths)
            hits = np.bincount(truths, weights - wrong, self._classes)
            mistakes = sum(np.bincount(each, wrong, self._classes) for each in (truths, winners))
            sums.append([hits, mistakes])
        return np.array(sums).swapaxes(0, 1)[..., self._scored]

    def _errors(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hits, mistakes = means
        met = np.maximum((hits + mistakes > 0).sum(axis=1), 1)
        totals = np.where(hits + mistakes > 0, 2 * hits + mistakes, 1)
        variances = 4 * hits * mistakes * (hits + mistakes) / totals**4  # to first order
        return 1 - (2 * hits / totals).sum(axis=1) / met, variances.sum(axis=1) / met**2


def scorer_for(score: str, targets: np.ndarray) -> Scorer:
    """Of two classes, "f1" is that of the rarer. Of more, it is the mean over all."""
    classes = 0 if targets.dtype.kind == "f" else int(targets.max()) + 1
    if score not in ("f1", "f1_macro"):
        return _MeanLoss(score, classes)
    alone = score == "f1" and classes == 2
    return _F1(classes, np.array([rarest(targets)]) if alone else np.arange(classes))
