"""The encoding of numbers, dates and times: standardised, ranked, ranged, or as they are."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.threads import slices
from nearkin.storage import format1
from nearkin.tables.block import stack_columns
from nearkin.tables.kinds.column import Encoding, Slots, Writer

SCALINGS = ("standard", "rank", "range", "none", "learned")
_KNOTS = 256
_ZERO = np.zeros(1)
_FEW_ROWS = 16
_CELLS_AT_ONCE = 2**15


def short(number: float) -> float:
    """Round to 12 bits, so that whole numbers scale exactly and equal distances stay equal."""
    fraction, exponent = math.frexp(number)
    return math.ldexp(round(fraction * 2**12), exponent - 12)


@dataclasses.dataclass(frozen=True)
class Scale(Encoding):
    """A number, mapped straight from knot to knot and by `slope` beyond them."""

    schema = format1.Scale
    knots: np.ndarray
    heights: np.ndarray
    slope: float
    fill: float  # what a gap is taken for
    marks_gaps: bool  # with a second coordinate
    contrast: float = 1.0

    @property
    def width(self) -> int:
        return 1 + self.marks_gaps

    def apply(self, values: np.ndarray) -> np.ndarray:
        return _Scales([self]).apply(values[None])[0]

    def warped(self, old: np.ndarray, new: np.ndarray) -> "Scale":
        """Move the heights `old` to `new`, and those between them along."""
        heights = np.interp(self.heights, old, new)
        slope = np.ptp(heights) / np.ptp(self.knots) if self.slope else 0.0
        return dataclasses.replace(self, heights=heights, slope=float(slope))

    def flat_beyond(self, low: float, high: float) -> "Scale":
        """Return the same scale from `low` to `high`, and level outside them."""
        if len(self.knots) > 1:
            return dataclasses.replace(self, slope=0.0)
        knots = np.array([low, high])
        heights = (knots - self.knots[0]) * self.slope
        return dataclasses.replace(self, knots=knots, heights=heights, slope=0.0)

    def stretched_to(self, low: float, high: float) -> "Scale":
        """Carry a level scale on, at its mean slope, over a wider range."""
        knots = np.union1d(self.knots, [low, high])
        inside = knots.clip(self.knots[0], self.knots[-1])
        beyond = (knots - inside) * (np.ptp(self.heights) / np.ptp(self.knots))
        heights = np.interp(inside, self.knots, self.heights) + beyond
        return dataclasses.replace(self, knots=knots, heights=heights)

    @classmethod
    def writer(cls, encodings: Sequence[Self], slots: Slots) -> Writer:
        return _ScaleWriter(encodings, slots)


class _ScaleWriter:
    def __init__(self, scales: Sequence[Scale], slots: Slots) -> None:
        self._scales, self._slots = scales, slots
        self._marking = np.flatnonzero([scale.marks_gaps for scale in scales])

    @cached_property
    def _all_scales(self) -> "_Scales":
        """They are kept only for a few rows at a time, since they are as large as a table."""
        return _Scales(self._scales)

    def __call__(self, out: np.ndarray, columns: Sequence[np.ndarray], rows: slice) -> None:
        places, starts, factors = self._slots
        count = rows.stop - rows.start
        few = count <= _FEW_ROWS
        for some in slices(len(places), len(places) if few else _CELLS_AT_ONCE // count):
            scales = self._all_scales if few else _Scales(self._scales[some])
            scaled = scales.apply(stack_columns(columns, places[some], rows))
            out[starts[some]] = scaled * factors[some, None]
        if len(marking := self._marking):
            gaps = np.isnan(stack_columns(columns, places[marking], rows))
            out[starts[marking] + 1] = gaps * factors[marking, None]


class _Scales:
    """Several scales, applied at once to an array that has a row for each."""

    def __init__(self, scales: Sequence[Scale]) -> None:
        self._fills = np.array([[scale.fill] for scale in scales])
        self._slopes = np.array([[scale.slope] for scale in scales])
        self._lows = np.array([scale.knots[:1] for scale in scales])
        self._ranked = np.flatnonzero([len(scale.knots) > 1 for scale in scales])
        ranked = [scales[place] for place in self._ranked.tolist()]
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


def fit_scale(column: np.ndarray, scaling: str, *, marks_gaps: bool) -> Scale:
    """A scale that is to be learned starts from the ranks."""
    values = np.sort(column[~np.isnan(column)])
    low, middle, high = values[[0, len(values) // 2, -1]].tolist()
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
