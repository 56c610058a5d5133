"""Quantiles of a new target, calibrated on the errors of held-out rows."""

import numpy as np

from nearkin.neighbors import vote
from nearkin.neighbors.ballots import Ballots
from nearkin.neighbors.pool import MergedPool
from nearkin.tuning.leave_one_out import held_out_means

_QUERIES = 4000


class Calibration:
    """An error is measured against the spread of the voters' targets, so that widths adapt."""

    def __init__(self, pool: MergedPool, k: int, kernel: str) -> None:
        targets, queries = pool.records.targets, pool.records.sample(_QUERIES)
        self._centre, self._ends = targets.mean(), (targets.min(), targets.max())
        powers = [(targets - self._centre) ** power for power in (1, 2)]
        pools = [pool.relabelled(values) for values in powers]
        self._moments = [each.seating.totals.targets for each in pools]
        means, squares = (held_out_means(each, queries, k, kernel) for each in pools)
        errors = powers[0][queries] - means
        self._least_spread = abs(errors).mean() / 2 or 1.0
        self._errors = errors / self._spreads(means, squares)

    def _spreads(self, means: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(squares - means * means, 0)) + self._least_spread

    def quantiles(self, ballots: Ballots, levels: np.ndarray) -> np.ndarray:
        means, squares = (vote.means(ballots, values) for values in self._moments)
        steps = np.quantile(self._errors, levels, method="weibull")
        offsets = means[:, None] + self._spreads(means, squares)[:, None] * steps
        return (self._centre + offsets).clip(*self._ends)
