"""Estimate the coordinates of a row's gaps from its other columns, and how unsure that is.

The coordinates are taken to be jointly normal. That is rough, but it needs no search, and a row's
estimate depends on nothing but the training rows and that row.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.threads import slices
from nearkin.search.repeats import equal_rows, row_hashes
from nearkin.tables.block import APART, Block
from nearkin.tables.kinds.column import Column

_SAMPLE = 4000  # rows
_WIDEST = 512  # coordinates that are modelled together
_GRID = 2.0**10  # steps in a standard deviation; on a grid, no batch size can change an estimate
_AT_ONCE = 2**21  # numbers


class _Normal:
    """The joint distribution of some coordinates."""

    def __init__(self, points: np.ndarray, missing: np.ndarray) -> None:
        present = (~missing).astype(np.float64)
        pairs = np.maximum(present.T @ present, 1)
        self._ends = points.min(axis=0), points.max(axis=0)
        self._centre = (points * present).sum(axis=0) / pairs.diagonal()
        spans = np.where(self._ends[1] > self._ends[0], self._ends[1] - self._ends[0], 1)
        offsets = (points - self._centre) * present / spans
        self._spreads = np.sqrt(np.square(offsets).sum(axis=0) / pairs.diagonal()) * spans
        self._sample = self._standardised(points, missing)
        # Correlations from different sets of rows need not be those of any one distribution.
        spectrum, directions = np.linalg.eigh(self._sample.T @ self._sample / pairs)
        ridge = 0.003 + points.shape[1] / (2 * len(points))
        self._precision = directions / (np.maximum(spectrum, 0) + ridge) @ directions.T

    def _standardised(self, points: np.ndarray, missing: np.ndarray) -> np.ndarray:
        offsets = np.where(missing, 0, points.clip(*self._ends) - self._centre)
        return offsets / np.where(self._spreads > 0, self._spreads, 1)

    def _conditionals(self, missing: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield rows with as many gaps, where those are, and their covariances given the rest."""
        counts = missing.sum(axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            for some in slices(len(alike), _AT_ONCE // (count * missing.shape[1])):
                places = np.nonzero(missing[alike[some]])[1].reshape(-1, count)
                firsts, pattern_of = equal_rows(places)
                blocks = self._precision[places[firsts, :, None], places[firsts, None]]
                yield alike[some], places, np.linalg.inv(blocks)[pattern_of]

    def estimate(self, points: np.ndarray, missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        known = self._standardised(points, missing)
        means, errors = np.zeros((2, *points.shape))
        for rows, places, covariances in self._conditionals(missing):
            pulls = np.einsum("rmd,rd->rm", self._precision[places], known[rows])
            means[rows[:, None], places] = -np.einsum("rmn,rn->rm", covariances, pulls)
            errors[rows[:, None], places] = np.sqrt(covariances.diagonal(0, 1, 2)).clip(max=1)
        means, errors = (np.rint(part * _GRID) / _GRID * self._spreads for part in (means, errors))
        return (self._centre + means).clip(*self._ends), errors

    def unexplained(self, missing: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        slopes = self._precision @ (self._sample.T @ (outcomes - outcomes.mean()) / len(outcomes))
        variances = np.zeros(len(missing))
        for rows, places, covariances in self._conditionals(missing):
            variances[rows] = np.einsum("rm,rmn,rn->r", slopes[places], covariances, slopes[places])
        return variances


class Imputer:
    def __init__(
        self,
        columns: Sequence[Column],
        encode: Callable[[Sequence[np.ndarray]], np.ndarray],
        owners: np.ndarray,
        unknown: np.ndarray,
    ) -> None:
        """`encode` gives all columns' coordinates. Only in the `unknown` columns are gaps so."""
        self._columns, self.encode, self.owners, self.unknown = columns, encode, owners, unknown
        self._normals: dict[int, _Normal] = {}

    @cached_property
    def has_unknown(self) -> np.ndarray:
        """Whether each column has unknown cells among the training rows."""
        return self.unknown & np.array([column.gaps.any() for column in self._columns])

    def gaps_in(self, values: Sequence[np.ndarray], rows: slice = slice(None)) -> np.ndarray:
        """Say for each row and column whether the cell is empty."""
        if not isinstance(values, Block):
            pairs = zip(self._columns, values, strict=True)
            return np.array([column.are_gaps(cells[rows]) for column, cells in pairs]).T
        numbers = np.isnan(values.numbers[:, rows])
        gaps = np.empty((len(values), numbers.shape[1]), bool)
        gaps[values.slots != APART] = numbers
        for place, cells in values.others.items():
            gaps[place] = self._columns[place].are_gaps(cells[rows])
        return gaps.T

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some training rows, picked by their values alone, with their points and their gaps."""
        order = row_hashes([column.keys for column in self._columns]).argsort(kind="stable")
        values = [column.values[order[:_SAMPLE]] for column in self._columns]
        return order[:_SAMPLE], self.encode(values), self.gaps_in(values) & self.unknown

    def _blocks(self, gaps: np.ndarray) -> Iterator[tuple[slice, _Normal, np.ndarray]]:
        """Yield each run of coordinates in which these rows have gaps, its model, and the gaps."""
        for run in slices(len(self.owners), _WIDEST):
            if (missing := gaps[:, self.owners[run]]).any():
                if run.start not in self._normals:
                    _, points, own = self._sample
                    self._normals[run.start] = _Normal(points[:, run], own[:, self.owners[run]])
                yield run, self._normals[run.start], missing

    def estimate(self, values: Sequence[np.ndarray], gaps: np.ndarray) -> list[np.ndarray]:
        """Return the likely value of each coordinate of a gap, and its standard error."""
        points = self.encode(values)
        errors = np.zeros(points.shape)
        for run, normal, missing in self._blocks(gaps):
            points[:, run], errors[:, run] = normal.estimate(points[:, run], missing)
        return [points, errors]

    def unexplained(self, gaps: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """Estimate the variance that each row's gaps add to a value that training rows have."""
        variances = np.zeros(len(gaps))
        for _, normal, missing in self._blocks(gaps & self.unknown):
            variances += normal.unexplained(missing, outcomes[self._sample[0]])
        return variances
