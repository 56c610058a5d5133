"""How well a model does on rows that took no part in fitting or tuning it."""

import dataclasses
import math
from typing import Any, cast

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.tuning.ranking import area_under_curve, average_precision, rarest

_RARE = 0.3  # of an even share of the rows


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
    probabilities: np.ndarray | None = None
    groups: np.ndarray | None = None  # of the rows, if each was held out whole
    shuffled: "HeldOut | None" = None

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    @property
    def _sizes(self) -> np.ndarray:
        """The weight of each class's rows."""
        return np.bincount(self.actual, self.weights, len(cast(np.ndarray, self.classes)))

    def _class_measures(self, answers: np.ndarray, shares: np.ndarray | None) -> dict[str, float]:
        right, sizes = answers == self.actual, self._sizes
        met = np.flatnonzero(sizes)
        recalls = np.bincount(self.actual, right * self.weights, len(sizes))[met] / sizes[met]
        measures = {"accuracy": self._mean(right), "balanced accuracy": float(recalls.mean())}
        if shares is None:
            return measures
        ranked = [rarest(self.actual)] if len(met) == 2 else met
        for name, measure in (("AUC", area_under_curve), ("average precision", average_precision)):
            each = [measure(self.actual == code, shares[:, code], self.weights) for code in ranked]
            measures[name] = float(np.mean(each))
        misses = shares - (self.actual[:, None] == np.arange(len(sizes)))
        unit = 0.5 if len(sizes) == 2 else 1  # as in scikit-learn
        return measures | {"Brier score": unit * self._mean((misses * misses).sum(axis=1))}

    def _amount_measures(self, answers: np.ndarray) -> dict[str, float]:
        errors = abs(answers - self.actual)
        squares = self._mean(errors**2)
        measures = {
            "R²": 1 - squares / self._variance if self._variance else math.nan,
            "root mean squared error": math.sqrt(squares),
            "mean absolute error": self._mean(errors),
        }
        if self.actual.min() > 0:
            measures["mean percentage error"] = self._mean(errors / self.actual)
        return measures

    @property
    def _variance(self) -> float:
        return self._mean((self.actual - self._mean(self.actual)) ** 2)

    @cached_property
    def scores(self) -> dict[str, float]:
        if self.classes is None:
            return self._amount_measures(self.predicted)
        return self._class_measures(self.predicted, self.probabilities)

    @cached_property
    def baselines(self) -> dict[str, float]:
        if self.classes is None:
            return self._amount_measures(self.guessed)
        shares = self.probabilities
        if shares is not None:
            shares = np.broadcast_to(self._sizes / self.weights.sum(), shares.shape)
        return self._class_measures(self.guessed, shares)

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

    def _share_right(self, codes: np.ndarray) -> dict[Any, float]:
        """Find the share that is right of the rows that have each class among these codes."""
        if self.classes is None:
            return {}
        right = self.weights * (self.actual == self.predicted)
        hits, totals = (
            np.bincount(codes, each, len(self.classes)) for each in (right, self.weights)
        )
        shares = np.divide(hits, totals, out=np.full(len(hits), np.nan), where=totals > 0)
        met = self._sizes > 0
        return dict(zip(self.classes[met].tolist(), shares[met].tolist(), strict=True))

    @property
    def precision(self) -> dict[Any, float]:
        return self._share_right(self.predicted)

    @property
    def recall(self) -> dict[Any, float]:
        return self._share_right(self.actual)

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
        if self.groups is not None:  # The rows of one group err together.
            group_of = np.unique(self.groups, return_inverse=True)[1]
            sums = np.bincount(group_of, (losses - self._mean(losses)) * self.weights)
            return math.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)) / self.weights.sum()
        count = min(self.weights.sum() ** 2 / (self.weights**2).sum(), len(np.unique(self.rows)))
        return math.sqrt(self._mean((losses - self._mean(losses)) ** 2) / max(count - 1, 1))

    def to_dict(self) -> dict[str, Any]:
        """Gather the scores as plain values.

        Returns
        -------
        dict
            `method`, `rows`, `scores`, `baselines` and `standard_error`; for classes,
            `classes`, with the precision and recall of each; and `shuffled`, where there is such a
            score. A measure that is not defined is None.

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
        found = sizes | scores | defined({"standard_error": self.standard_error})
        if self.classes is not None:
            precision = self.precision
            found["classes"] = [
                {"class": label, **defined({"precision": precision[label], "recall": recall})}
                for label, recall in self.recall.items()
            ]
        return found | ({"shuffled": self.shuffled.to_dict()} if self.shuffled else {})


def rare_class(codes: np.ndarray) -> int | None:
    """Find a class so rare that accuracy would hardly notice if it were never predicted."""
    sizes = np.bincount(codes)
    code = rarest(codes)
    return code if sizes[code] < _RARE * len(codes) / np.count_nonzero(sizes) else None


def worst_places(held_out: HeldOut, count: int) -> np.ndarray:
    """Find the largest errors or, for classes, of the most confident mistakes."""
    sizes = abs(held_out.predicted - held_out.actual)
    if held_out.confidence is not None:
        sizes = (sizes > 0) * (1 + held_out.confidence)
    order = np.argsort(-sizes, kind="stable")[:count]
    return order[sizes[order] > 0]
