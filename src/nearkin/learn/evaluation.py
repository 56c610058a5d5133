"""How well a model does on rows that took no part in fitting or tuning it."""

import dataclasses
import math
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Held-out predictions, beside those of always answering the commonest class, or the mean.

    Attributes
    ----------
    score, baseline : float
        Accuracy for classes, and R² for amounts.
    standard_error : float
    scores, baselines : dict
        These and other measures, by name.
    rows, actual, predicted : arrays
        For classes, `actual` and `predicted` are places in `classes`.
    confidence : array or None
    """

    method: str
    rows: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    guessed: np.ndarray  # by the baseline
    confidence: np.ndarray | None
    classes: np.ndarray | None
    weights: np.ndarray
    target_name: str

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def _measures(self, answers: np.ndarray) -> dict[str, float]:
        if self.classes is not None:
            right, sizes = answers == self.actual, np.bincount(self.actual, self.weights)
            recalls = np.bincount(self.actual, right * self.weights)[sizes > 0] / sizes[sizes > 0]
            return {"accuracy": self._mean(right), "balanced accuracy": float(recalls.mean())}
        squares = self._mean((answers - self.actual) ** 2)
        return {
            "R²": 1 - squares / self._variance if self._variance else math.nan,
            "root mean squared error": math.sqrt(squares),
            "mean absolute error": self._mean(abs(answers - self.actual)),
        }

    @property
    def _variance(self) -> float:
        return self._mean((self.actual - self._mean(self.actual)) ** 2)

    @property
    def scores(self) -> dict[str, float]:
        return self._measures(self.predicted)

    @property
    def baselines(self) -> dict[str, float]:
        return self._measures(self.guessed)

    @property
    def score(self) -> float:
        return next(iter(self.scores.values()))

    @property
    def baseline(self) -> float:
        return next(iter(self.baselines.values()))

    @property
    def found(self) -> dict[Any, tuple[int, int]]:
        """For each class, how many of its rows were named rightly, and how many it has."""
        if self.classes is None:
            return {}
        rights, sizes = (
            np.bincount(codes, minlength=len(self.classes)).tolist()
            for codes in (self.actual[self.actual == self.predicted], self.actual)
        )
        counts = zip(self.classes.tolist(), rights, sizes, strict=True)
        return {label: (right, size) for label, right, size in counts if size}

    @property
    def baseline_name(self) -> str:
        return "always the mean" if self.classes is None else "always the commonest"

    @property
    def standard_error(self) -> float:
        losses = (self.predicted != self.actual) * 1.0
        if self.classes is None:  # of a ratio of two means, to first order
            spreads = (self.actual - self._mean(self.actual)) ** 2
            losses = (self.predicted - self.actual) ** 2 - (1 - self.score) * spreads
            losses /= self._variance or math.nan
        count = min(self.weights.sum() ** 2 / (self.weights**2).sum(), len(np.unique(self.rows)))
        return math.sqrt(self._mean((losses - self._mean(losses)) ** 2) / max(count - 1, 1))

    def worst(self, count: int) -> np.ndarray:
        """The places of the largest errors or, for classes, of the most confident mistakes."""
        sizes = abs(self.predicted - self.actual)
        if self.confidence is not None:
            sizes = (sizes > 0) * (1 + self.confidence)
        order = np.argsort(-sizes, kind="stable")[:count]
        return order[sizes[order] > 0]

    def to_dict(self) -> dict[str, Any]:
        """With None for a measure that is not defined."""

        def defined(measures: dict[str, float]) -> dict[str, float | None]:
            return {
                name: value if math.isfinite(value) else None for name, value in measures.items()
            }

        sizes = {"method": self.method, "rows": len(self.rows)}
        scores = {"scores": defined(self.scores), "baselines": defined(self.baselines)}
        return sizes | scores | defined({"standard_error": self.standard_error})

    def plot(self, ax: Any = None) -> Any:
        """Draw the confusion matrix, or predicted against actual. Returns the axes."""
        from nearkin.show.charts import plot_confusion, plot_errors

        return (plot_errors if self.classes is None else plot_confusion)(self, ax)

    def __repr__(self) -> str:
        from nearkin.show.scores import as_text

        return as_text(self)
