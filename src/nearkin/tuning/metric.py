"""Learn the distance by gradient descent on a smooth vote.

There is a weight for each column. With the columns' effects to start from, each number's scale is
also stretched piece by piece, and a few blends of the numbers become further coordinates.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.adjustment import Effect
from nearkin.neighbors.canonical_order import Records
from nearkin.runtime.threads import slices
from nearkin.search.kernels.pairs import LANES
from nearkin.tables.encoder import TableEncoder
from nearkin.tables.kinds.basis import Ramps
from nearkin.tables.kinds.scale import Scale
from nearkin.tuning.effects import outcomes_of
from nearkin.tuning.smooth_vote import SmoothVote
from nearkin.tuning.sweep import wide_queries_at_once

_QUERIES = 1500  # in a round
_LEAST_QUERIES = 64
_STEPS = 12  # in a round
_RATE = 0.15
_BLENDS = 3
_BLEND_STEP = 0.5
_LEAST_WEIGHT = 0.01  # of the heaviest column's; above 0, so that equal points have equal effects

# These pull each part back to its start, in rows' worth of evidence.
_WEIGHT_RIDGE = 20.0
_PIECE_RIDGE = 20.0
_BLEND_RIDGE = 6.0


class _Warp(NamedTuple):
    place: int  # of the column
    knots: np.ndarray  # as coordinates
    rises: np.ndarray  # from each knot to the next, at the start


def _first_warp(encoder: TableEncoder, effect: Effect) -> _Warp | None:
    """A piece starts halfway between its usual width and its share of the effect's changes."""
    scale, basis = encoder.encodings[effect.place], effect.basis
    if not (isinstance(scale, Scale) and isinstance(basis, Ramps) and len(scale.knots) > 2):
        return None
    values = np.unique(basis.knots.clip(scale.knots[0], scale.knots[-1]))
    values[[0, -1]] = scale.knots[[0, -1]]
    knots = scale.apply(values)
    if len(values) < 3 or not (np.diff(knots) > 0).all():
        return None
    shares = (values - values[0]) / np.ptp(values)
    spread = np.interp(np.linspace(knots[0], knots[-1], 256), knots, shares).std()
    rises = np.sqrt(np.diff(shares) / spread * np.diff(knots)) + 0.02 * np.diff(knots)
    changes = np.linalg.norm(np.diff(effect.of(values), axis=0), axis=1)
    return _Warp(effect.place, knots, (rises + changes / (changes.sum() or 1) * rises.sum()) / 2)


def _spreads(coordinates: np.ndarray) -> np.ndarray:
    deviations = abs(coordinates - np.median(coordinates, axis=0))
    return deviations.mean(axis=0, dtype=np.float64) + 1e-6


class _Warps:
    """All the warps at once, for rows whose coordinates stay."""

    def __init__(self, warps: list[_Warp], coordinates: np.ndarray) -> None:
        self._first = np.zeros((len(warps), max((len(each.knots) for each in warps), default=1)))
        positions = np.empty(coordinates.shape)
        for row, (_, knots, rises) in enumerate(warps):
            self._first[row, : len(rises)] = rises
            positions[:, row] = np.interp(coordinates[:, row], knots, np.arange(len(knots)))
        self._pieces = positions.astype(np.int64) + np.arange(len(warps)) * self._first.shape[1]
        self._fractions = (positions % 1).astype(np.float32)
        self._first_spreads = _spreads(coordinates)
        self.logs = np.zeros(self._first.shape)

    def rises(self) -> np.ndarray:
        return self._first * np.exp(self.logs)

    def heights(self) -> np.ndarray:
        rises = self.rises()
        return rises.cumsum(axis=1) - rises

    def coordinates(self) -> np.ndarray:
        heights, rises = (part.astype(np.float32) for part in (self.heights(), self.rises()))
        return heights.take(self._pieces) + self._fractions * rises.take(self._pieces)

    def gains(self) -> np.ndarray:
        """Say by how much each warp has spread its rows out."""
        return _spreads(self.coordinates()) / self._first_spreads

    def slopes(self, by_coordinate: np.ndarray) -> np.ndarray:
        """A piece lifts all the rows above it, and in part those within it."""
        whole, within = (
            np.bincount(self._pieces.ravel(), part.ravel(), self.logs.size).reshape(self.logs.shape)
            for part in (by_coordinate, by_coordinate * self._fractions)
        )
        return (whole.sum(axis=1, keepdims=True) - whole.cumsum(axis=1) + within) * self.rises()


class _Adam:
    """It moves numbers that start at 0. It is damped, so one with a faint slope moves little."""

    def __init__(self, numbers: np.ndarray, ridge: float, damping: float) -> None:
        self._numbers, self._ridge, self._damping = numbers, ridge, damping
        self._mean, self._square = np.zeros((2, *numbers.shape))

    def step(self, slopes: np.ndarray, pull: float, count: int, rate: float) -> None:
        if not slopes.size:
            return
        slopes = slopes + pull * self._ridge * self._numbers
        self._mean = 0.7 * self._mean + 0.3 * slopes
        self._square = 0.95 * self._square + 0.05 * slopes**2
        scale = np.sqrt(self._square / (1 - 0.95**count))
        typical = scale.sum() / max(np.count_nonzero(scale), 1)
        self._numbers -= (
            rate / (1 - 0.7**count) * self._mean / (scale + self._damping * typical + 1e-12)
        )


class _Metric:
    """Some records' points under the numbers that are learnt. Warped coordinates come first."""

    def __init__(self, records: Records, encoder: TableEncoder, effects: Sequence[Effect]) -> None:
        self._encoder = encoder
        plain = encoder.weighted(np.ones(len(encoder.weights)))
        self._listed = [warp for effect in effects if (warp := _first_warp(encoder, effect))]
        warped = [warp.place for warp in self._listed]
        others = {e.place for e in effects if isinstance(encoder.encodings[e.place], Scale)}
        self._numbers = np.array(warped + sorted(others - set(warped)), np.int64)
        firsts = plain.owners.searchsorted(self._numbers)
        order = np.append(firsts, np.setdiff1d(np.arange(len(plain.owners)), firsts))
        self._owners = plain.owners[order]
        self._plain = np.empty((len(records.order), len(order)), np.float32)
        for rows in slices(len(records.order), wide_queries_at_once(self._plain)):
            self._plain[rows] = plain.encode_rows(records.order[rows]).clip(-1e9, 1e9)[:, order]
        self._warps = _Warps(self._listed, self._plain[:, : len(warped)])
        self._logs = np.zeros(len(encoder.weights))
        self._first_blends = self._turns = np.zeros((len(firsts), 0))
        if len(firsts) > 1:
            self._first_blends = _first_blends(
                self.points()[:, : len(firsts)], outcomes_of(records.targets, records.classes)
            )
            self._turns = np.zeros(self._first_blends.shape)
        self._movers = (
            _Adam(self._logs, _WEIGHT_RIDGE, 0.3),
            _Adam(self._warps.logs, _PIECE_RIDGE, 1.0),
            _Adam(self._turns, _BLEND_RIDGE, 1.0),
        )

    def _weights(self) -> np.ndarray:
        return self._encoder.weights * np.exp(self._logs)

    def _blends(self) -> np.ndarray:
        return (self._first_blends + _BLEND_STEP * self._turns).astype(np.float32)

    def points(self) -> np.ndarray:
        (count, width), blends = self._plain.shape, self._blends()
        end = width + blends.shape[1]
        self._plain[:, : len(self._listed)] = self._warps.coordinates()
        points = np.zeros((count, math.ceil(end / LANES) * LANES), np.float32)
        np.multiply(
            self._plain, self._weights().astype(np.float32)[self._owners], points[:, :width]
        )
        points[:, width:end] = points[:, : len(blends)] @ blends
        return points

    def step(self, vote: SmoothVote, rows: int, count: int, rate: float) -> None:
        """The more of the error is noise, the more of a gain is chance, and the harder the pull."""
        points, blends, width = self.points(), self._blends(), len(self._owners)
        unexplained, by_point = vote.slopes(points)
        by_blend = by_point[:, width : width + blends.shape[1]]
        by_point[:, : len(blends)] += by_blend @ blends.T
        by_coordinate = np.einsum("rc,rc->c", by_point[:, :width], points[:, :width])
        warped = self._numbers[: len(self._listed)]
        slopes = (
            np.bincount(self._owners, by_coordinate, len(self._logs)),
            self._warps.slopes(by_point[:, : len(warped)]) * self._weights()[warped, None],
            _BLEND_STEP * points[:, : len(blends)].T @ by_blend,
        )
        for mover, own in zip(self._movers, slopes, strict=True):
            mover.step(own, (0.1 + 5 * unexplained) / rows, count, rate)

    def encoder(self) -> TableEncoder:
        """A warp keeps the ranks' spread, so that a weight says how much its column counts."""
        old, weights = self._encoder, self._weights()
        encodings: list[Any] = list(old.encodings)
        warps = zip(self._listed, self._warps.heights(), self._warps.gains(), strict=True)
        for (place, knots, _), heights, gain in warps:
            encodings[place] = encodings[place].warped(knots, heights[: len(knots)] / gain)
            weights[place] *= gain
        blends = None
        if self._turns.size:
            blends = np.zeros((self._turns.shape[1], len(weights)))
            blends[:, self._numbers] = self._blends().T
        new = TableEncoder.of(old.columns, encodings, old.unknown) if self._listed else old
        return new.weighted(np.maximum(weights / weights.max(), _LEAST_WEIGHT), old.p).blended(
            blends
        )


def _first_blends(points: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Start from the directions in which a linear fit changes most, and from faint others."""
    centred = (points - points.mean(axis=0)).astype(np.float64)
    gram = centred.T @ centred
    gram += (0.1 * gram.diagonal().mean() or 1) * np.eye(len(gram))
    slopes = np.linalg.solve(gram, centred.T @ (outcomes - outcomes.mean(axis=0)))
    directions, sizes, _ = np.linalg.svd(slopes)
    sizes = np.append(sizes / (sizes[0] or 1), np.zeros(_BLENDS)).clip(0.1)
    count = min(_BLENDS, len(gram))
    return directions[:, :count] * sizes[:count]


def learn_metric(
    records: Records, encoder: TableEncoder, effects: Sequence[Effect], n_jobs: int | None
) -> TableEncoder:
    """Start from the encoder's weights. The rows must be in random order."""
    count, metric = len(records.targets), _Metric(records, encoder, effects)
    testable = records.testable(np.arange(count))
    size = min(len(testable), _QUERIES, max(_LEAST_QUERIES, 2**19 // len(encoder.owners)))
    rounds = 4 if count < 2 * _QUERIES else 7
    for turn in range(rounds):
        queries = testable[np.arange(turn * size, (turn + 1) * size) % len(testable)]
        vote = SmoothVote(metric.points(), records, queries, 1 if encoder.p == 1 else 2, n_jobs)
        for step in range(turn * _STEPS + 1, (turn + 1) * _STEPS + 1):
            rate = _RATE * (1 - 0.7 * step / (rounds * _STEPS))
            metric.step(vote, min(count, 2 * size), step, rate)
    return metric.encoder()
