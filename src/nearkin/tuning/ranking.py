"""How well shares of the vote put one class's rows ahead of the others."""

import math
from typing import NamedTuple

import numpy as np


class OperatingPoint(NamedTuple):
    share: float  # from which a row is given the class
    precision: float
    recall: float


def rarest(codes: np.ndarray) -> int:
    """Find the rarest class that has rows; of several, the last."""
    sizes = np.bincount(codes)
    return int(np.flatnonzero(sizes == sizes[sizes > 0].min())[-1])


def _running(members: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return each distinct share, highest first, with the members and others that reach it."""
    levels, steps = np.unique(-shares.round(12), return_inverse=True)
    counts = (np.bincount(steps, weights * part).cumsum() for part in (members, ~members))
    return [-levels, *counts]


def area_under_curve(members: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> float:
    _, hits, alarms = (np.append(0, part) for part in _running(members, shares, weights))
    pairs = hits[-1] * alarms[-1]
    return float(np.trapezoid(hits, alarms) / pairs) if pairs else math.nan


def average_precision(members: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> float:
    _, hits, alarms = _running(members, shares, weights)
    found = np.diff(hits, prepend=0)
    return float(found @ (hits / (hits + alarms)) / hits[-1]) if hits[-1] else math.nan


def best_threshold(members: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> OperatingPoint:
    """Find the threshold of highest F1. It lies halfway to the next share that occurs."""
    levels, hits, alarms = _running(members, shares, weights)
    best = int(np.argmax(hits / (hits + alarms + hits[-1])))
    share = np.clip((levels[best] + np.append(levels, 0)[best + 1]) / 2, 1e-3, 1 - 1e-3)
    precision = hits[best] / (hits[best] + alarms[best])
    return OperatingPoint(
        float(f"{share:.3g}"), float(precision), float(hits[best] / (hits[-1] or 1))
    )
