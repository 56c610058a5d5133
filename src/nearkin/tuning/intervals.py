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
_FEW_PERIODS = 1.43  # Student's 95% quantile for three of them, over the normal one
_LEAST_ERRORS = 100  # for rows with gaps, or those with none, to go by their own
_LEARNED_BESIDES = 10  # numbers that a learned distance has in effect, besides its weights


class Calibration:
    """An error is measured against the spread of the voters' targets, so that widths adapt."""

    def __init__(
        self,
        pool: MergedPool,
        records: Records,
        rule: Vote,
        strength: float,
        gap_variances: Callable[[Any], Any],
        *,
        forward: bool,
        learned_columns: int,
    ) -> None:
        """`gap_variances` gives what the gaps of some training rows add to their uncertainty."""
        targets, queries = records.targets, records.testable(records.sample(len(records.targets)))
        queries = queries[:_QUERIES]
        actual = targets[queries]
        if records.baselines:  # Then the neighbours vote on what the baselines leave.
            targets = targets - strength * records.baselines.fitted[:, 0]
            actual = actual - strength * records.baselines.held_out[queries, 0]
        self._centre = targets.mean()
        powers = [(targets - self._centre) ** power for power in (1, 2)]
        self._moments, held_out = [], []
        for values in powers:
            relabelled, own = (
                pool.relabelled(values),
                records._replace(targets=values, baselines=None),
            )
            weights, sums = held_out_tallies(relabelled, own, queries, rule)
            self._moments.append(relabelled.seating.totals.targets)
            held_out.append(sums / weights)
        errors = actual - self._centre - held_out[0]
        self._least_spread = abs(errors).mean() / 2 or 1.0
        spreads = self._spreads(*held_out)
        # This turns a variance of the target into one of spreads, which are larger than errors.
        self._exchange = np.mean(spreads**2) / (np.mean(errors**2) or 1.0)
        variances = gap_variances(records.order[queries])
        errors /= self._widened(spreads, variances)
        if learned_columns:  # A learned distance flatters the errors that it was fitted to.
            errors *= min(1 + (_LEARNED_BESIDES + learned_columns) / len(targets), 2)
        errors = _for_another_period(errors, records, queries) if forward else errors[None]
        self._errors = [
            errors[:, alike] if alike.sum() >= _LEAST_ERRORS else errors
            for alike in (variances == 0, variances > 0)
        ]

    def _spreads(self, means: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(squares - means * means, 0)) + self._least_spread

    def _widened(self, spreads: np.ndarray, variances: np.ndarray) -> np.ndarray:
        return np.where(variances > 0, np.sqrt(spreads**2 + self._exchange * variances), spreads)

    def moments(self, ballots: Ballots) -> np.ndarray:
        return np.column_stack([vote.means(ballots, values) for values in self._moments])

    def quantiles(self, moments: np.ndarray, variances: np.ndarray, levels: np.ndarray) -> Any:
        spreads = self._widened(self._spreads(*moments.T), variances)
        whole, gappy = (np.quantile(each, levels, method="weibull") for each in self._errors)
        steps = np.where(variances[:, None] > 0, gappy, whole)
        return self._centre + (moments[:, :1] + spreads[:, None] * steps)


def _for_another_period(errors: np.ndarray, records: Records, queries: np.ndarray) -> np.ndarray:
    """Each of a few periods erred one way. The next may err further, and the other way."""
    widened = errors.copy()
    for _, tested in records.splits(queries) if records.roles is not None else ():
        widened[tested] += (_FEW_PERIODS - 1) * errors[tested].mean()
    return np.array([widened, -widened])
