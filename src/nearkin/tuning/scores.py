"""How well a model does on rows that took no part in fitting or tuning it."""

import dataclasses
import math
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class HeldOut:
    """The data of `nearkin.Evaluation`, which describes it."""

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

    def to_dict(self) -> dict[str, Any]:
        """Gather the scores as plain values.

        Returns
        -------
        dict
            `method`, `rows`, `scores`, `baselines` and `standard_error`. A measure that is not
            defined is None.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"])
        >>> model.evaluate([[1], [7]], ["low", "low"]).to_dict()["scores"]["accuracy"]
        0.5
        """

        def defined(measures: dict[str, float]) -> dict[str, float | None]:
            return {
                name: value if math.isfinite(value) else None for name, value in measures.items()
            }

        sizes = {"method": self.method, "rows": len(self.rows)}
        scores = {"scores": defined(self.scores), "baselines": defined(self.baselines)}
        return sizes | scores | defined({"standard_error": self.standard_error})


def worst_places(held_out: HeldOut, count: int) -> np.ndarray:
    """Find the largest errors or, for classes, of the most confident mistakes."""
    sizes = abs(held_out.predicted - held_out.actual)
    if held_out.confidence is not None:
        sizes = (sizes > 0) * (1 + held_out.confidence)
    order = np.argsort(-sizes, kind="stable")[:count]
    return order[sizes[order] > 0]
