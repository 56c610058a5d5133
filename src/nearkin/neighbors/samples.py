"""What is known of the training rows besides their values: their labels and their weights."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.dependence import Dependence
from nearkin.tables.labels import joined_labels


class Samples(NamedTuple):
    size: int
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    label_name: str = "row"
    used: np.ndarray | None = None  # for each row that was given, whether it is among these
    without_target: int = 0  # how many of the others had no target
    without_values: int = 0  # and how many had a target, but nothing to go by
    dependence: Dependence = Dependence()
    places: np.ndarray | None = None  # of these rows among those of the model that they stand for

    def extended(self, more: "Samples") -> "Samples":
        weights = None
        if self.weights is not None or more.weights is not None:
            weights = np.append(self.weights_or_ones(), more.weights_or_ones())
        return self._replace(
            size=self.size + more.size,
            labels=joined_labels(self.labels, more.labels, self.size, more.size),
            weights=weights,
            used=None
            if self.used is None or more.used is None
            else np.append(self.used, more.used),
            without_target=self.without_target + more.without_target,
            without_values=self.without_values + more.without_values,
            dependence=self.dependence.extended(more.dependence, more.size),
        )

    def take(self, rows: np.ndarray) -> "Samples":
        weights = None if self.weights is None else self.weights[rows]
        dependence = self.dependence.take(rows)
        return Samples(
            len(rows), self.labels_of(rows), weights, self.label_name, dependence=dependence
        )

    def without(self, blank: np.ndarray) -> "Samples":
        """Leave out the rows that have nothing to go by."""
        assert self.used is not None
        rows, used = np.flatnonzero(~blank), self.used.copy()
        used[used] = ~blank
        return self.take(rows)._replace(
            labels=np.flatnonzero(used) if self.labels is None else self.labels[rows],
            used=used,
            without_target=self.without_target,
            without_values=int(blank.sum()),
        )

    def weights_or_ones(self) -> np.ndarray:
        return np.ones(self.size) if self.weights is None else self.weights

    def places_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.places is None else self.places[rows]

    def labels_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.labels is None else self.labels[rows]


def checked_weights(given: Any, count: int, name: str) -> np.ndarray:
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
