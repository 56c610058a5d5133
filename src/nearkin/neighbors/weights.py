"""How much a neighbour's vote counts, by its distance."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

Weighting = str | Callable[[Any], Any] | None

# Each takes the distance as a share of the bandwidth.
KERNELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "triangular": lambda share: 1 - share,
    "peaked": lambda share: (1 - share) ** 2,
    "epanechnikov": lambda share: 1 - share * share,
    "gaussian": lambda share: np.exp(share * share / -2),
}
VANISHING = ("triangular", "peaked", "epanechnikov")  # at the bandwidth
NAMES = ("uniform", "distance", *KERNELS)
TEMPERATURE = 0.07  # the usual one for cosine distances between embeddings


@dataclasses.dataclass(frozen=True)
class _Softmax:
    temperature: float

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        """The nearest row has weight 1, so that the weights cannot all underflow."""
        with np.errstate(over="ignore"):
            return np.exp((distances[:, :1] - distances) / self.temperature)

    def __str__(self) -> str:
        return f"softmax (temperature {self.temperature:g})"


_softmax = functools.lru_cache(64)(_Softmax)  # Votes are compared by identity.


def with_temperature(weighting: Weighting, temperature: float) -> Weighting:
    """Turn "softmax" into its function of each query's distances."""
    return _softmax(float(temperature)) if weighting == "softmax" else weighting


def name_of(weighting: Weighting) -> str:
    is_custom = callable(weighting) and not isinstance(weighting, _Softmax)
    return "custom" if is_custom else str(weighting or "uniform")


def beyond_last(distances: np.ndarray, k: int) -> np.ndarray:
    """A kernel reaches to the first row left out or, if there is none, a step beyond the last."""
    return distances * (k + 1) / k


def by_name(name: str, distances: np.ndarray, bandwidths: Any) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if name == "distance":
            return 1 / distances
        return KERNELS[name](np.where(distances < bandwidths, distances / bandwidths, 1))


def settled(
    weights: np.ndarray, owners: np.ndarray, count: int, *, level_if_none: bool
) -> np.ndarray:
    """Give exact matches, whose weights are infinite, all of their query's weight.

    With `level_if_none`, neighbours that all lie at the very edge of a kernel count equally.
    """
    if weights.max(initial=0) == np.inf:
        exact = weights == np.inf
        weights = np.where(np.bincount(owners, exact, count)[owners] > 0, exact, weights)
    if level_if_none and weights.min(initial=1) == 0:
        weights = np.where(np.bincount(owners, weights, count)[owners] > 0, weights, 1)
    return weights
