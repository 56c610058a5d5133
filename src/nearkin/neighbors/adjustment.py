"""Correct a neighbour for how it differs from the query, as a valuer does.

Each column has an *effect*. A row's *baseline* is their sum, passed through a link. A neighbour's
target moves by a share of the query's baseline less its own.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.threads import slices
from nearkin.tables.kinds.basis import Basis
from nearkin.tables.kinds.column import Column

LINKS = ("identity", "log", "softmax")
LIMIT = "(limit)"
_ABSENT = -1000.0  # the score of a class that came after the fit, whose share is then 0


class Effect(NamedTuple):
    place: int  # of its column among the encoder's
    basis: Basis
    table: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        return self.basis.apply(values, self.table)


class Baselines(NamedTuple):
    """Each has a row for each record, and a column for each class or for the amount."""

    fitted: np.ndarray
    held_out: np.ndarray  # from a fit that had not seen the record


class Corrections(NamedTuple):
    """Of some rows for one query, in the amount or in the share of the class that wins."""

    answer: Any  # that amount, or that class's place
    shares: np.ndarray | None  # of all the classes
    names: list[str]
    parts: np.ndarray  # by row and by name
    limit: float  # by which every row moves besides, to keep the answer in its range

    def starts(self, targets: np.ndarray) -> np.ndarray:
        """Return what is corrected: the amounts, or whether each class is the one that wins."""
        return targets if self.shares is None else targets == self.answer

    def named(self) -> tuple[list[str], np.ndarray]:
        """Return the names and the parts, with the limit as the last if there is one."""
        if not self.limit:
            return self.names, self.parts
        return [*self.names, LIMIT], np.pad(
            self.parts, [(0, 0), (0, 1)], constant_values=self.limit
        )


@functools.cache
def _quadrature() -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.legendre.leggauss(24)


def softmax(scores: np.ndarray) -> np.ndarray:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Adjustment:
    effects: list[Effect]
    intercept: np.ndarray
    link: str
    ceiling: float = math.inf  # of a logarithm, so that no baseline runs far past the targets
    strength: float = 1.0
    held_rows: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))
    held_out: np.ndarray = dataclasses.field(default_factory=lambda: np.empty((0, 1)))

    def linked(self, scores: np.ndarray) -> np.ndarray:
        if self.link == "log":
            return np.exp(np.minimum(scores, self.ceiling))
        return softmax(scores) if self.link == "softmax" else scores

    def baselines(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """`values` has those of each of the encoder's columns."""
        parts = []
        for rows in slices(len(values[0]), 2**14) or [slice(0)]:
            effects = (effect.of(values[effect.place][rows]) for effect in self.effects)
            parts.append(self.linked(sum(effects, self.intercept)))
        return np.concatenate(parts)

    def of_records(self, columns: Sequence[Column], order: np.ndarray) -> Baselines:
        """`order` gives the training row that each record is."""
        fitted = self.baselines([column.values for column in columns])
        held_out = fitted.copy()
        held_out[self.held_rows] = self.held_out
        return Baselines(fitted[order], held_out[order])

    def corrections(
        self, query: Sequence[np.ndarray], rows: Sequence[np.ndarray], output: int
    ) -> np.ndarray:
        """Split the move of each row's target in one output among the effects.

        Under a link, each effect counts by the mean slope on the way from the row to the query.
        """
        starts, ends = (
            np.stack([effect.of(values[effect.place]) for effect in self.effects], axis=1)
            for values in (rows, query)
        )
        start, end = (each.sum(axis=1) + self.intercept for each in (starts, ends))
        nodes, weights = _quadrature()
        way = start + (nodes[:, None, None] + 1) / 2 * (end - start)
        slopes = np.einsum("n,nro->ro", weights / 2, self._slopes(way, output))
        parts = np.einsum("reo,ro->re", ends - starts, slopes)
        rest = (self.linked(end) - self.linked(start))[:, output] - parts.sum(axis=1)
        parts[np.arange(len(parts)), abs(parts).argmax(axis=1)] += rest
        return self.strength * parts

    def _slopes(self, scores: np.ndarray, output: int) -> np.ndarray:
        linked = self.linked(scores)
        if self.link == "softmax":
            return linked[..., output, None] * ((np.arange(linked.shape[-1]) == output) - linked)
        return linked * (scores < self.ceiling) if self.link == "log" else np.ones(scores.shape)

    def renumbered(self, old: np.ndarray, new: np.ndarray, count: int) -> "Adjustment":
        """Follow rows whose classes go from `old` to `new`, among `count`. Others get no effect."""
        places = np.empty(len(self.intercept), np.int64)
        places[old] = new

        def moved(table: np.ndarray, others: float = 0.0) -> np.ndarray:
            wide = np.full((*table.shape[:-1], count), others)
            wide[..., places] = table
            return wide

        return dataclasses.replace(
            self,
            effects=[effect._replace(table=moved(effect.table)) for effect in self.effects],
            intercept=moved(self.intercept, _ABSENT),
            held_out=moved(self.held_out),
        )

    def updated(self, columns: Sequence[Column]) -> "Adjustment":
        """Follow the encoder's columns, whose levels may have changed."""
        effects = [
            Effect(place, *basis.updated(columns[place].levels, table))
            for place, basis, table in self.effects
        ]
        return dataclasses.replace(self, effects=effects)
