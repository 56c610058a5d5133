"""The estimators that hold a target: whose rows vote, and how they are weighed."""

import abc
from typing import Any

import numpy as np
from sklearn.utils import check_array

from nearkin.estimators.base import NeighborsBase, is_plain
from nearkin.estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.learn.ballots import Ballots, nearest_ballots, radius_ballots
from nearkin.learn.labels import as_labels
from nearkin.learn.weights import Weighting
from nearkin.search.tensors import to_host


class Voting(NeighborsBase):
    weights: Weighting

    @abc.abstractmethod
    def _ballots(self, X: Any) -> Ballots: ...

    @abc.abstractmethod
    def _learn(self, y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray | None:
        """Take in the targets, and return each row's weight."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Keep a copy of the rows and their targets.

        A sample weight scales a row's vote, and a row of weight 0 is never a neighbour.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        try:
            self._fit(X)
            self._fit_targets(to_host(y), to_host(sample_weight))
        except BaseException:
            self.__dict__.pop("_index", None)  # new rows must never meet old targets
            raise
        return self

    def _fit_targets(self, y: Any, sample_weight: Any) -> None:
        if not (is_plain(y) and y.ndim == 1):
            y = check_array(
                as_labels(y), dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y"
            )
        if len(y) != self.n_samples_fit_:
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {self.n_samples_fit_} and y has "
                f"{len(y)}"
            )
        if sample_weight is not None:
            sample_weight = _checked_weights(sample_weight, len(y), "sample_weight")
        weights = self._learn(y, sample_weight)
        self._row_weights = (
            weights if weights is None else _checked_weights(weights, len(y), "class_weight")
        )
        if weights is not None and not weights.all():
            self._restrict(np.flatnonzero(weights).astype(np.int32))


def _checked_weights(given: Any, count: int, name: str) -> np.ndarray:
    weights = np.array(given, np.float64)
    weights = np.full(count, weights) if weights.ndim == 0 else weights
    if weights.shape != (count,):
        raise ValueError(f"{name} has shape {weights.shape}, but there are {count} rows")
    if len(wrong := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
        raise ValueError(
            f"{name} is {weights[wrong[0]]} at row {wrong[0]}; a weight must be finite and not "
            "negative"
        )
    if not weights.any():
        raise ValueError(f"{name} gives every row a weight of zero")
    return weights


class NearestVoting(KNeighborsMixin, Voting):
    ties: str

    def _ballots(self, X: Any) -> Ballots:
        index, queries = self._search(X)
        k, available = self._checked_k(None, queries), self._voters - (X is None)
        return nearest_ballots(
            index, queries, k, available, self.weights, share=self.ties == "share"
        ).scaled(self._row_weights)


class RadiusVoting(RadiusNeighborsMixin, Voting):
    def _ballots(self, X: Any) -> Ballots:
        index, queries = self._search(X)
        return radius_ballots(index, queries, self.radius, self.weights).scaled(self._row_weights)
