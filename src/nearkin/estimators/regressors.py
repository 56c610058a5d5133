"""Regression by the neighbours' mean."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.estimators.answering import Estimating, lazy_on_dask
from nearkin.estimators.voting import NearestVoting, RadiusVoting, Voting
from nearkin.learn import vote
from nearkin.learn.ballots import Ballots
from nearkin.learn.weights import Weighting


class _Regressor(Estimating, Voting):
    def _take_in(self, y: np.ndarray, *, more: bool = False) -> None:
        targets = y.reshape(len(y), -1).T.astype(np.float64, order="C")
        if len(wrong := np.argwhere(~np.isfinite(targets))):
            raise ValueError(
                f"y has {targets[tuple(wrong[0])]} at row {wrong[0, 1]}; a target must not "
                "be NaN or infinite"
            )
        self._flat: bool = self._flat if more else y.ndim == 1
        self._single: bool = y.dtype == np.float32 and (not more or self._single)
        self._targets: np.ndarray = np.hstack([self._targets, targets]) if more else targets

    def _answer(self, X: Any, summary: Callable[[Ballots, np.ndarray], np.ndarray]) -> np.ndarray:
        ballots = self._ballots(X)
        columns = [summary(ballots, targets) for targets in self._targets]
        if isinstance(self, RadiusVoting) and np.isnan(columns[0]).any():
            message = (
                "One or more samples have no neighbors within specified radius; predicting NaN."
            )
            warnings.warn(message, stacklevel=3)
        answer = columns[0] if self._flat else np.stack(columns, axis=1)
        return self._delivered(self._narrowed(answer, ballots), X)

    def _narrowed(self, answer: np.ndarray, ballots: Ballots) -> np.ndarray:
        return answer.astype(np.float32) if self._single and ballots.weights is None else answer

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The neighbours' weighted mean. `X=None` predicts each fitted row from the others."""
        return self._answer(X, vote.means)

    @lazy_on_dask
    def _quantiles(self, X: Any, levels: np.ndarray) -> Any:
        return self._answer(X, lambda ballots, targets: vote.quantiles(ballots, targets, levels))

    def _answered(self, X: Any) -> tuple[np.ndarray, None]:
        return self.predict(X), None

    def _targets_of(self, output: int) -> tuple[np.ndarray, None]:
        return self._targets[output], None

    @property
    def _output_count(self) -> int:
        return len(self._targets)

    @property
    def _given_targets(self) -> np.ndarray:
        y = self._targets[0] if self._flat else self._targets.T
        return y.astype(np.float32) if self._single else y

    _y = _given_targets  # private in scikit-learn, but its subclasses and recipes read it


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
