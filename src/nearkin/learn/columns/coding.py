"""How columns become the coordinates between which distances are measured."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.learn.columns.column import UNSEEN, Column
from nearkin.search.locks import cached_property
from nearkin.search.threads import for_each, slices, thread_count

SCALINGS = ("standard", "rank", "range", "none")
_KNOTS = 256
_INDICATORS = 48  # a category with more levels gets a pattern of bits for each
_BITS = 32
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

    def apply(self, values: np.ndarray) -> np.ndarray:
        gaps = np.isnan(values)
        values = np.where(gaps, self.fill, values)
        if len(self.knots) == 1:
            scaled = (values - self.knots[0]) * self.slope
        else:
            beyond = values - np.minimum(np.maximum(values, self.knots[0]), self.knots[-1])
            scaled = np.interp(values, self.knots, self.heights) + beyond * self.slope
        return np.stack([scaled, gaps]) if self.marks_gaps else scaled[None]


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
    line = functools.partial(Scale, heights=np.zeros(1), fill=middle, marks_gaps=marks_gaps)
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
    return line(knots, heights=ranks * short(math.sqrt(3) / len(values)), slope=slope)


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

    def points(self, columns: list[np.ndarray], n_jobs: int | None = 1) -> np.ndarray:
        count, points = len(columns[0]), np.empty((len(columns[0]), len(self.owners)))
        used = [
            (coding, values, short(weight * coding.contrast ** (1 / self.p)))
            for coding, values, weight in zip(self.codings, columns, self.weights, strict=True)
            if weight
        ]

        def fill(some: slice) -> None:
            parts = [coding.apply(values[some]) * by for coding, values, by in used]
            points[some] = np.concatenate(parts).T

        for_each(slices(count, max(1024, 2**19 // len(self.owners))), thread_count(n_jobs), fill)
        return points
