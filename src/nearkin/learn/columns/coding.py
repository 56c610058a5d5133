"""How columns become the coordinates between which distances are measured."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from nearkin.learn.columns.block import stacked
from nearkin.learn.columns.column import UNSEEN, Column
from nearkin.runtime.locks import cached_property
from nearkin.runtime.threads import for_each, slices, thread_count

SCALINGS = ("standard", "rank", "range", "none")
_KNOTS = 256
_INDICATORS = 48  # a category with more levels gets a pattern of bits for each
_BITS = 32
_ZERO = np.zeros(1)
_FEW_ROWS = 16
_NARROW = 512  # coordinates
_CELLS_AT_ONCE = 2**15
_TELLING_GAPS = 5  # with fewer, a row with a gap would take its answer from those few


class Distance(NamedTuple):
    name: str
    p: float  # 2 for cosine

    @property
    def options(self) -> dict[str, Any]:
        """As an index takes them."""
        return {"metric": "cosine"} if self.name == "cosine" else {"p": self.p}


def short(number: float) -> float:
    """To 12 bits, so that whole numbers are scaled exactly and equal distances stay equal."""
    fraction, exponent = math.frexp(number)
    return math.ldexp(round(fraction * 2**12), exponent - 12)


@dataclasses.dataclass(frozen=True)
class Scale:
    """A number, mapped straight from knot to knot and by `slope` beyond them."""

    knots: np.ndarray
    heights: np.ndarray
    slope: float
    fill: float  # what a gap is taken for
    marks_gaps: bool  # with a second coordinate
    contrast: float = 1.0  # what makes two values differ by as much as two categories do

    @property
    def width(self) -> int:
        return 1 + self.marks_gaps


class _Scales:
    """Several scales, applied at once to an array that has a row for each."""

    def __init__(self, scales: list[Scale]) -> None:
        self._fills = np.array([[scale.fill] for scale in scales])
        self._slopes = np.array([[scale.slope] for scale in scales])
        self._lows = np.array([scale.knots[:1] for scale in scales])
        self._ranked = np.flatnonzero([len(scale.knots) > 1 for scale in scales])
        ranked = [scales[place] for place in self._ranked]
        self._highs = np.array([scale.knots[-1:] for scale in ranked])
        # Each has at least one knot at infinity, so that every other starts a stretch.
        most = 1 + max((len(scale.knots) for scale in ranked), default=0)
        self._knots = np.full((len(ranked), most), np.inf)
        self._heights = np.zeros(self._knots.shape)
        for row, scale in enumerate(ranked):
            self._knots[row, : len(scale.knots)] = scale.knots
            self._heights[row, : len(scale.knots)] = scale.heights

    def apply(self, values: np.ndarray) -> np.ndarray:
        values = np.where(np.isnan(values), self._fills, values)
        scaled = (values - self._lows) * self._slopes
        if len(ranked := self._ranked):
            inside = np.minimum(np.maximum(values[ranked], self._lows[ranked]), self._highs)
            beyond = (values[ranked] - inside) * self._slopes[ranked]
            scaled[ranked] = self._interpolated(inside) + beyond
        return scaled

    def _interpolated(self, values: np.ndarray) -> np.ndarray:
        knots, heights, left = self._knots.ravel(), self._heights.ravel(), self._knots.shape[1] - 1
        firsts = np.arange(0, len(knots), left + 1)
        below = firsts.repeat(values.shape[1]).reshape(values.shape)
        while left > 1:  # This is a binary search for the last knot at or below each value.
            half = left // 2
            below += half * (knots[half:].take(below) <= values)
            left -= half
        knot, height = knots.take(below), heights.take(below)
        with np.errstate(over="ignore", invalid="ignore"):  # Knots may be a subnormal step apart.
            slopes = (heights[1:].take(below) - height) / (knots[1:].take(below) - knot)
            return np.where(values == knot, height, slopes * (values - knot) + height)


@dataclasses.dataclass(frozen=True)
class Levels:
    """A category. Each level has a pattern; so, at the end, have unseen ones and gaps."""

    patterns: np.ndarray  # in halves, by coordinate and then by level
    contrast: float

    @property
    def width(self) -> int:
        return len(self.patterns)

    def apply(self, values: np.ndarray) -> np.ndarray:
        return self.patterns[:, values] / 2


Coding = Scale | Levels


def coding_for(column: Column, scaling: str) -> Coding:
    return _levels(column) if column.kind == "category" else _scale(column, scaling)


def _levels(column: Column) -> Levels:
    """Different levels are equally far apart, or nearly so, and an unseen one as far from all."""
    has_gaps = bool(column.gaps.any())
    count = len(column.levels) + has_gaps
    if count <= 2:
        known, unseen, contrast = np.array([[0, 2][:count]]), 1, 2.0
    elif count <= _INDICATORS:
        known, unseen, contrast = 2 * np.eye(count), 0, 1.0
    else:  # the multiplier is odd and the shift reversible, so no two levels share a pattern
        words = np.arange(1, count + 1, dtype=np.uint32)
        for _ in range(3):
            words *= np.uint32(0x9E3779B1)
            words ^= words >> 15
        bits = words >> np.arange(_BITS, dtype=np.uint32)[:, None] & 1
        known, unseen, contrast = 2 * bits, 1, 4 / _BITS
    patterns = np.full((len(known), len(column.levels) - UNSEEN), unseen, np.uint8)
    patterns[:, : len(column.levels)] = known[:, : len(column.levels)]
    if has_gaps:
        patterns[:, -1] = known[:, -1]
    return Levels(patterns, contrast)


def _scale(column: Column, scaling: str) -> Scale:
    values = np.sort(column.values[~column.gaps])
    low, middle, high = values[[0, len(values) // 2, -1]].tolist()
    marks_gaps = len(column) - len(values) >= (_TELLING_GAPS if low < high else 1)
    line = functools.partial(Scale, heights=_ZERO, fill=middle, marks_gaps=marks_gaps)
    size = high - low
    if scaling == "none" or not 1e-300 < size < math.inf:
        return line(np.zeros(1) if scaling == "none" else np.array([middle]), slope=1.0)
    if ((values == low) | (values == high)).all():  # standardising would magnify a rare value
        return line(np.array([low]), slope=short(1 / size), contrast=2.0)
    if scaling == "range":
        return line(np.array([low]), slope=short(1 / size))
    slope = short(1 / (((values - middle) / size).std() * size))
    if scaling == "standard":
        return line(np.array([middle]), slope=slope)
    knots = np.unique(values[np.linspace(0, len(values) - 1, _KNOTS + 1).astype(int)])
    ranks = np.searchsorted(values, knots, "left") + np.searchsorted(values, knots, "right")
    heights = ranks * short(math.sqrt(3) / len(values))
    return line(knots, heights=_shared(heights.tobytes()), slope=slope)


@functools.lru_cache(16)
def _shared(heights: bytes) -> np.ndarray:
    """Columns without ties have equal heights, which in a wide table are as large as its values."""
    return np.frombuffer(heights)


@dataclasses.dataclass(frozen=True)
class Layout:
    """The codings of several columns, side by side and weighted."""

    codings: list[Coding]
    weights: np.ndarray
    distance: Distance

    @property
    def p(self) -> float:
        return self.distance.p

    @cached_property
    def owners(self) -> np.ndarray:
        """The column that each coordinate belongs to. A column of weight 0 has none."""
        widths = [coding.width for coding in self.codings]
        return np.arange(len(widths)).repeat(np.where(self.weights > 0, widths, 0))

    @cached_property
    def _factors(self) -> np.ndarray:
        """By which each column's coordinates are multiplied."""
        pairs = zip(self.codings, self.weights.tolist(), strict=True)
        return np.array([short(weight * each.contrast ** (1 / self.p)) for each, weight in pairs])

    @cached_property
    def _used(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The places of the categories, of the numbers, and of those numbers that mark gaps."""
        widths = np.array([each.width if isinstance(each, Scale) else 0 for each in self.codings])
        used = self.weights > 0
        levels, numbers, marking = used & (widths == 0), used & (widths > 0), used & (widths > 1)
        return np.flatnonzero(levels), np.flatnonzero(numbers), np.flatnonzero(marking)

    @cached_property
    def _starts(self) -> np.ndarray:
        """Each column's first coordinate."""
        return self.owners.searchsorted(np.arange(len(self.codings)))

    def _scales_at(self, places: np.ndarray) -> _Scales:
        return _Scales([cast(Scale, self.codings[place]) for place in places.tolist()])

    @cached_property
    def _all_scales(self) -> _Scales:
        """They are kept only for a few rows at a time, since they are as large as a table."""
        return self._scales_at(self._used[1])

    def points(self, columns: Sequence[np.ndarray], n_jobs: int | None = 1) -> np.ndarray:
        points = np.empty((len(columns[0]), len(self.owners)))

        def fill(rows: slice) -> None:
            if len(self.owners) > _NARROW:
                self._fill(points[rows].T, columns, rows)
            else:  # Few columns are quicker to write one after another, and then to turn.
                turned = np.empty(points[rows].shape[::-1])
                self._fill(turned, columns, rows)
                points[rows] = turned.T

        runs = slices(len(points), max(1024, 2**19 // len(self.owners)))
        for_each(runs, thread_count(n_jobs), fill)
        return points

    def _fill(self, out: np.ndarray, columns: Sequence[np.ndarray], rows: slice) -> None:
        """`out` has a row for each coordinate."""
        (levels, numbers, marking), starts, factors = self._used, self._starts, self._factors
        count = rows.stop - rows.start
        for place in levels.tolist():
            patterns = cast(Levels, self.codings[place]).apply(columns[place][rows])
            out[starts[place] : starts[place] + len(patterns)] = patterns * factors[place]
        few = count <= _FEW_ROWS
        for group in slices(len(numbers), len(numbers) if few else _CELLS_AT_ONCE // count):
            places = numbers[group]
            scales = self._all_scales if few else self._scales_at(places)
            out[starts[places]] = (
                scales.apply(stacked(columns, places, rows)) * factors[places, None]
            )
        if len(marking):
            gaps = np.isnan(stacked(columns, marking, rows))
            out[starts[marking] + 1] = gaps * factors[marking, None]
