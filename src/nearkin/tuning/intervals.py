"""Quantiles of a new target, calibrated on the errors of held-out rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.neighbors import vote
from nearkin.neighbors.ballots import Ballots, Vote
from nearkin.neighbors.canonical_order import Records
from nearkin.neighbors.pool import MergedPool
from nearkin.tuning.held_out_votes import held_out_tallies

_QUERIES = 4000


class Calibration:
    """An error is measured against the spread of the voters' targets, so that widths adapt."""

    def __init__(
        self, pool: MergedPool, records: Records, rule: Vote, gap_variances: Callable[[Any], Any]
    ) -> None:
        """`gap_variances` gives what the gaps of some training rows add to their uncertainty."""
        targets, queries = records.targets, records.testable(records.sample(len(records.targets)))
        queries = queries[:_QUERIES]
        self._centre = targets.mean()
        powers = [(targets - self._centre) ** power for power in (1, 2)]
        self._moments, held_out = [], []
        for values in powers:
            relabelled, own = pool.relabelled(values), records._replace(targets=values)
            weights, sums = held_out_tallies(relabelled, own, queries, rule.k, str(rule.weighting))
            self._moments.append(relabelled.seating.totals.targets)
            held_out.append(sums / weights)
        errors = powers[0][queries] - held_out[0]
        self._least_spread = abs(errors).mean() / 2 or 1.0
        spreads = self._spreads(*held_out)
        # This turns a variance of the target into one of spreads, which are larger than errors.
        self._exchange = np.mean(spreads**2) / (np.mean(errors**2) or 1.0)
        self._errors = errors / self._widened(spreads, gap_variances(records.order[queries]))

    def _spreads(self, means: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(squares - means * means, 0)) + self._least_spread

    def _widened(self, spreads: np.ndarray, variances: np.ndarray) -> np.ndarray:
        return np.where(variances > 0, np.sqrt(spreads**2 + self._exchange * variances), spreads)

    def moments(self, ballots: Ballots) -> np.ndarray:
        return np.column_stack([vote.means(ballots, values) for values in self._moments])

    def quantiles(
        self, moments: np.ndarray, variances: np.ndarray, levels: np.ndarray, *, mirrored: bool
    ) -> Any:
        """Errors are `mirrored` where they come from a few periods, each of which erred one way."""
        errors = np.append(self._errors, -self._errors) if mirrored else self._errors
        spreads = self._widened(self._spreads(*moments.T), variances)
        steps = np.quantile(errors, levels, method="weibull")
        return self._centre + (moments[:, :1] + spreads[:, None] * steps)
