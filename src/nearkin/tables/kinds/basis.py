"""Functions of one column's values, as weighted sums of a few simple ones."""

import abc
import dataclasses
import math
from typing import Any, ClassVar, Self

import numpy as np

from nearkin.storage import format2

_LEAST_GAPS = 5  # for a gap to have a value of its own
MOST_INDICATORS = 64


class Basis(abc.ABC):
    """A function is a *table*, with a row for each simple function and a column for each output."""

    name: ClassVar[str]
    schema: ClassVar[type]  # of its fields in a saved file
    is_exclusive: ClassVar[bool] = False  # whether a value has just one of the simple functions

    @property
    @abc.abstractmethod
    def size(self) -> int: ...

    @abc.abstractmethod
    def suits(self, levels: list[str], values: np.ndarray) -> bool:
        """Say whether fields that come from a saved file are sound, and those of such a column."""

    @abc.abstractmethod
    def matrix(self, values: np.ndarray) -> Any:
        """Return the simple functions of each value, in a sparse matrix if most are 0."""

    def apply(self, values: np.ndarray, table: np.ndarray) -> np.ndarray:
        """No row's result depends on the other rows, as it might in a matrix product."""
        return np.einsum("rf,fo->ro", self.matrix(values), table)

    def families(self, values: np.ndarray) -> list[np.ndarray]:
        """Return tables whose columns are alike in how much of each to expect, unless too many."""
        return []

    def examples(self, values: np.ndarray, table: np.ndarray, most: int) -> tuple[list[str], Any]:
        """Name the simple functions that do most for these values, and give their rows."""
        sizes = abs(self.matrix(values)).sum(axis=0) ** 0.25 * np.linalg.norm(table, axis=1)
        places = np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))]
        return list(map(self.label, places.tolist())), table[places]

    def label(self, place: int) -> str:
        return str(place)

    def updated(self, levels: list[str], table: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return the same function, for a column that now has these levels."""
        return self, table


@dataclasses.dataclass(frozen=True)
class Ramps(Basis):
    """Straight from knot to knot, and level beyond them. A table's last row is for a gap."""

    name = "ramps"
    schema = format2.Ramps
    knots: np.ndarray

    @property
    def size(self) -> int:
        return len(self.knots) + 1

    def suits(self, levels: list[str], values: np.ndarray) -> bool:
        listed = self.knots.ndim == 1 and self.knots.dtype == float and len(self.knots) > 0
        return listed and bool(np.isfinite(self.knots).all() and (np.diff(self.knots) > 0).all())

    def matrix(self, values: np.ndarray) -> np.ndarray:
        return self.apply(values, np.eye(self.size))

    def apply(self, values: np.ndarray, table: np.ndarray) -> np.ndarray:
        places = np.interp(values, self.knots, np.arange(len(self.knots)))
        places[np.isnan(values)] = len(self.knots)
        below = places.astype(np.int64)
        rises = np.diff(table, axis=0, append=table[-1:])
        return table[below] + (places - below)[:, None] * rises[below]

    def families(self, values: np.ndarray) -> list[np.ndarray]:
        """One line, a step between each two knots that have values, and being empty."""
        filled = values[~np.isnan(values)]
        if not len(filled) or filled.min() == filled.max():
            return [np.eye(self.size)[:, -1:]]
        line = (self.knots - filled.min()) / np.ptp(filled)
        families = [line[:, None] / np.interp(filled, self.knots, line).std()]
        steps = np.flatnonzero((self.knots > filled.min()) & (self.knots <= filled.max()))
        if len(steps) > 1:
            families.append((np.arange(len(line))[:, None] >= steps) * 2 / math.sqrt(len(steps)))
        # A gap starts from the mean of the others.
        families = [np.vstack([each, each[:1]]) for each in families]
        for each in families:
            each[-1] = self.apply(filled, each).mean(axis=0)
        has_gaps = len(values) - len(filled) >= _LEAST_GAPS
        return families + [np.eye(self.size)[:, -1:]] * has_gaps


def spread_knots(values: np.ndarray, pieces: int) -> np.ndarray:
    """Pick values with about as many rows between each two. A common one counts for one piece."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= pieces + 1:
        return distinct if len(distinct) else np.zeros(1)
    sizes = counts
    for _ in range(6):
        sizes = np.minimum(counts, max(sizes.sum() / pieces, 1))
    ranks = sizes.cumsum() - sizes / 2
    return np.unique(distinct[ranks.searchsorted(np.linspace(ranks[0], ranks[-1], pieces + 1))])


@dataclasses.dataclass(frozen=True)
class Indicators(Basis):
    """A table has a row for each level, and then for unseen ones and for gaps."""

    name = "indicators"
    schema = format2.Indicators
    is_exclusive = True
    levels: list[str]

    @property
    def size(self) -> int:
        return len(self.levels) + 2

    def label(self, place: int) -> str:
        return self.levels[place] if place < len(self.levels) else "(empty)"

    def suits(self, levels: list[str], values: np.ndarray) -> bool:
        return levels == self.levels

    def matrix(self, values: np.ndarray) -> Any:
        from scipy.sparse import csr_array

        starts = np.arange(len(values) + 1)
        return csr_array(
            (np.ones(len(values)), values % self.size, starts), (len(values), self.size)
        )

    def apply(self, values: np.ndarray, table: np.ndarray) -> np.ndarray:
        return table[values]

    def families(self, values: np.ndarray) -> list[np.ndarray]:
        met = np.unique(values % self.size)
        if len(met) > MOST_INDICATORS:
            return []
        if len(met) == 2:
            return [(np.arange(self.size)[:, None] == met) @ np.array([[0.5], [-0.5]])]
        return [(np.arange(self.size)[:, None] == met) * 1.0]

    def updated(self, levels: list[str], table: np.ndarray) -> tuple[Self, np.ndarray]:
        codes = {level: code for code, level in enumerate(self.levels)}
        return type(self)(levels), table[[*(codes.get(level, -2) for level in levels), -2, -1]]
