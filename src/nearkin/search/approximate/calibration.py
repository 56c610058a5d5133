"""Find the least effort at which pilot queries, whose true neighbours are known, show a recall."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Standard errors. A trial then fails once in 2,000, or once in 100 if it is itself measured on
# only a thousand queries.
_MARGIN = 3.3
_RUNGS = 16  # of effort, for each doubling
_LOWEST, _FIRST, _HIGHEST = (_RUNGS * exponent for exponent in (-10, 0, 14))
_CLOSE = 0.9  # of the misses that are allowed, from which a lower rung is not worth trying
_SLOPE = 0.08  # by which the logarithm of the misses usually falls on each rung
_FEWEST_PILOTS, MOST_PILOTS = 500, 6000


def pilot_count(recall: float, k: int, times: int) -> int:
    """Rare misses take more pilots to count, and most when each is a query's whole answer."""
    lumpiness = max(1 / k, 0.15)
    return min(times * max(round(60 * lumpiness / (1 - recall)), _FEWEST_PILOTS), MOST_PILOTS)


def most_missed(pilot_recalls: np.ndarray) -> float:
    """Bound the share of neighbours that such queries miss, by Wilson's score interval.

    Misses come in lumps, whose size sets the variance. Two more are assumed, each of half an
    answer, so that pilots which happen to miss little do not claim that no query can miss much.
    """
    misses, count = 1 - pilot_recalls, len(pilot_recalls)
    mean = math.fsum(misses) / count
    lump = (math.fsum(misses**2) + 0.5) / (math.fsum(misses) + 1)
    spread = _MARGIN**2 / count
    root = math.sqrt(spread * max(0.0, mean * (lump - mean)) + (spread * lump / 2) ** 2)
    return (mean + spread * lump / 2 + root) / (1 + spread)


class Outcome(NamedTuple):
    """How the pilots did at one effort."""

    effort: float
    recall: float
    most_missed: float
    scored: float  # rows for each pilot
    cost: float  # of each, in nanoseconds


def _effort_at(rung: int) -> float:
    doublings, rest = divmod(rung, _RUNGS)
    return math.ldexp(1 + rest / _RUNGS, doublings)


def least_effort(attempt: Callable[[float], Outcome], recall: float, most: float) -> Outcome | None:
    """Return the outcome that shows the recall, or None if a query would cost over `most`."""
    allowed, tried = 1 - recall, {}
    failed, passed, rung = _LOWEST - 1, _HIGHEST + 1, _FIRST
    while passed - failed > 1:
        outcome = tried[rung] = attempt(_effort_at(rung))
        if outcome.most_missed <= allowed:
            passed = rung
            if outcome.most_missed >= _CLOSE * allowed or outcome.cost == math.inf:
                break
        elif outcome.cost > most:
            return None
        else:
            failed = rung
        rung = min(max(_next_rung(tried, allowed), failed + 1), passed - 1)
    return tried[passed] if passed in tried and tried[passed].cost <= most else None


def _next_rung(tried: dict[int, Outcome], allowed: float) -> int:
    """Take the logarithm of the misses to fall in a straight line, through the last two tries."""
    *earlier, (rung, excess) = ((r, math.log(o.most_missed / allowed)) for r, o in tried.items())
    slope = (earlier[-1][1] - excess) / (rung - earlier[-1][0]) if earlier else _SLOPE
    # Where the line is flat, steps grow until the answer is enclosed.
    return rung + math.ceil(excess / max(slope, _SLOPE / 2 ** len(earlier)))
