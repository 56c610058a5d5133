"""How much a neighbour's vote counts, by its distance."""

from collections.abc import Callable
from typing import Any

import numpy as np

Weighting = str | Callable[[Any], Any] | None

# Each takes the distance as a share of the bandwidth.
KERNELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "triangular": lambda share: 1 - share,
    "epanechnikov": lambda share: 1 - share * share,
    "gaussian": lambda share: np.exp(share * share / -2),
}
VANISHING = ("triangular", "epanechnikov")  # at the bandwidth
NAMES = ("uniform", "distance", *KERNELS)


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
