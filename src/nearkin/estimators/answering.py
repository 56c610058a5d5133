"""The methods that follow from `predict`, for the drop-in and the automatic estimators alike."""

import abc
import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning

from nearkin.learn.labels import as_codes
from nearkin.search.validation import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """For a method that takes queries first."""

    @functools.wraps(method)
    def routed(self: Any, X: Any, *arguments: Any) -> Any:
        if not (is_dask(X) or hasattr(vars(self).get("_index"), "blocks")):
            return method(self._now(), X, *arguments)
        from nearkin.estimators.cluster import lazy_answer

        return lazy_answer(self, method.__name__, X, *arguments)

    return cast(Method, routed)


def require_y(model: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None"
        )


def warn_of_column(y: Any, stacklevel: int) -> None:
    if getattr(y, "shape", ())[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=stacklevel + 1)


class Classifying(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows classified rightly."""
        from sklearn.metrics import accuracy_score

        y, predicted, sample_weight = self._scored(X, y, sample_weight)
        actual, predicted = as_codes(y, predicted, self.classes_)
        if actual.ndim > 1:  # A row is right only if all its outputs are.
            actual, predicted = (actual == predicted).all(axis=1), np.ones(len(actual), bool)
        return accuracy_score(actual, predicted, sample_weight=sample_weight)


class Estimating(RegressorMixin):
    @abc.abstractmethod
    def _quantiles(self, X: Any, levels: np.ndarray) -> Any: ...

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the targets' variance that the predictions account for."""
        from sklearn.metrics import r2_score

        y, predicted, sample_weight = self._scored(X, y, sample_weight)
        return r2_score(y, predicted, sample_weight=sample_weight)

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> Any:
        """Quantiles of each row's target, along a new last axis.

        Except in `AutoKNNRegressor`, each is the least of the neighbours' targets that has the
        given share of their weight at or under it.
        """
        levels = np.atleast_1d(np.asarray(quantiles, np.float64))
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}")
        return self._quantiles(X, levels)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """The low and high ends of the middle `coverage` of each row's likely targets.

        `AutoKNNRegressor` calibrates it. Elsewhere it describes the neighbours: the range of k of
        them holds a new target only about (k - 1) / (k + 1) of the time.
        """
        if not 0 <= coverage <= 1:
            raise ValueError(f"coverage must be from 0 to 1, not {coverage!r}")
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])
