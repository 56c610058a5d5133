"""Regression by the neighbours' mean."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from nearkin.estimators.voting import NearestVoting, RadiusVoting, Voting
from nearkin.learn import vote
from nearkin.learn.ballots import Ballots
from nearkin.learn.weights import Weighting
from nearkin.search.tensors import to_host


class _Regressor(RegressorMixin, Voting):
    def _learn(self, y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray | None:
        self._flat, self._single = y.ndim == 1, y.dtype == np.float32
        self._targets = y.reshape(len(y), -1).T.astype(np.float64, order="C")
        if len(wrong := np.argwhere(~np.isfinite(self._targets))):
            raise ValueError(
                f"y has {self._targets[tuple(wrong[0])]} at row {wrong[0, 1]}; a target must not "
                "be NaN or infinite"
            )
        return sample_weight

    def _answer(self, X: Any, summary: Callable[[Ballots, np.ndarray], np.ndarray]) -> np.ndarray:
        ballots = self._ballots(X)
        columns = [summary(ballots, targets) for targets in self._targets]
        if isinstance(self, RadiusVoting) and np.isnan(columns[0]).any():
            message = (
                "One or more samples have no neighbors within specified radius; predicting NaN."
            )
            warnings.warn(message, stacklevel=3)
        answer = columns[0] if self._flat else np.stack(columns, axis=1)
        narrow = self._single and ballots.weights is None
        return self._delivered(answer.astype(np.float32) if narrow else answer, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the targets' variance that the predictions account for."""
        y, predicted, sample_weight = map(to_host, (y, self.predict(X), sample_weight))
        return r2_score(y, predicted, sample_weight=sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """The neighbours' weighted mean. `X=None` predicts each fitted row from the others."""
        return self._answer(X, vote.means)

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Weighted quantiles of the neighbours' targets, along a new last axis.

        Each is the least target that has the given share of the weight at or under it.
        """
        levels = np.atleast_1d(np.asarray(quantiles, np.float64))
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}")
        return self._answer(X, lambda ballots, targets: vote.quantiles(ballots, targets, levels))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """The low and high ends of the middle `coverage` of the neighbours' targets.

        It describes the neighbours. The range of k of them holds a new target only about
        (k - 1) / (k + 1) of the time, so a wide interval needs a large k.
        """
        if not 0 <= coverage <= 1:
            raise ValueError(f"coverage must be from 0 to 1, not {coverage!r}")
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])


class KNeighborsRegressor(_Regressor, NearestVoting):
    """Predict the mean target of the k nearest rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : str or callable, default="uniform"
        As for `KNeighborsClassifier`.
    {parameters}
    ties : {"first", "share"}, default="first"
        Whether the lower row takes a tied place, or all rows tied at the k-th distance share it.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
        ties: str = "first",
    ) -> None:
        self._keep(locals())


class RadiusNeighborsRegressor(_Regressor, RadiusVoting):
    """Predict the mean target of all rows within a radius, or NaN and a warning if there is none.

    Parameters
    ----------
    radius : float, default=1.0
    weights : str or callable, default="uniform"
        As for `KNeighborsClassifier`, with kernels scaled by the radius.
    {parameters}
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self._keep(locals())
