"""The margin, and the search for the least effort."""

import math

import numpy as np
import pytest

from nearkin.search.approximate.calibration import Outcome, least_effort, most_missed


@pytest.mark.parametrize("count", [100, 500, 3000])
@pytest.mark.parametrize(("k", "lumpy"), [(1, False), (10, False), (10, True)])
@pytest.mark.parametrize("missed", [0.002, 0.01, 0.05, 0.3])
def test_the_bound_on_misses_holds_in_99_of_100_samples(count, k, lumpy, missed):
    rng = np.random.default_rng(0)
    chances = (
        rng.beta(missed, 1 - missed, (1000, count)) if lumpy else np.full((1000, count), missed)
    )
    bounds = np.array([most_missed(1 - row / k) for row in rng.binomial(k, chances)])
    assert (bounds < missed).mean() < 0.01
    assert np.median(bounds) < missed + 5 * math.sqrt(missed / count) + 6 / count


@pytest.mark.parametrize("needed", [0.01, 0.3, 1, 7, 900])
@pytest.mark.parametrize("power", [0.3, 1, 4])
def test_the_least_effort_is_found_in_few_attempts(needed, power):
    efforts = []

    def attempt(effort):
        efforts.append(effort)
        return Outcome(effort, 0, min(1, 0.05 * (needed / effort) ** power), 0, effort)

    outcome = least_effort(attempt, 0.95, math.inf)
    assert needed <= outcome.effort <= needed * max(1.07, 0.9 ** (-1 / power))
    assert len(efforts) <= 8
    assert least_effort(attempt, 0.95, needed * 0.9) is None
