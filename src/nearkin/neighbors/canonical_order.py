"""The training rows in an order that depends on their values alone."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.adjustment import Baselines
from nearkin.search.repeats import row_hashes, row_keys
from nearkin.tables.kinds.column import Column

TRAIN, TEST = 1, 2  # the roles of rows in a split
_DISPUTES = 0.2  # of the sets of equal rows; if more differ in target, none is a repeat
_CHANCE = 0.05  # equal rows that a row may expect to have, for them to count as coincidence


class _Sample(Sequence[Column]):
    """Some rows of each column. Of a wide table that is every row, so no copy is kept."""

    def __init__(self, columns: Sequence[Column], rows: np.ndarray) -> None:
        self._columns, self._rows = columns, rows

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, place: Any) -> Any:
        return self._columns[place].take(self._rows)


class Records(NamedTuple):
    columns: Sequence[Column]
    targets: np.ndarray  # whole numbers for classes, and floats for amounts
    weights: np.ndarray
    originals: np.ndarray  # for each row, the first row of which it is a mere repeat, or itself
    order: np.ndarray  # the training row that each is
    roles: np.ndarray | None = None  # by row and split, if rows are not held out one by one
    baselines: Baselines | None = None  # if the vote is adjusted

    @property
    def classes(self) -> int:
        return 0 if self.targets.dtype.kind == "f" else int(self.targets.max()) + 1

    def sample(self, most: int) -> np.ndarray:
        """Pick rows that are no repeats, in random order. A smaller sample is a prefix."""
        firsts = np.flatnonzero(self.originals == np.arange(len(self.originals)))
        return np.random.default_rng(0).permutation(firsts)[:most]

    def take(self, rows: np.ndarray) -> "Records":
        """Keep only some rows, which come from `sample`."""
        columns, originals = _Sample(self.columns, rows), np.arange(len(rows))
        roles = None if self.roles is None else self.roles[rows]
        return Records(
            columns, self.targets[rows], self.weights[rows], originals, self.order[rows], roles
        )

    def testable(self, rows: np.ndarray) -> np.ndarray:
        """Keep the rows that some split holds out."""
        return rows if self.roles is None else rows[(self.roles[rows] == TEST).any(axis=1)]

    def splits(self, queries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each split's training rows, and the places among `queries` of its test rows."""
        assert self.roles is not None
        for roles in self.roles.T:
            if len(tested := np.flatnonzero(roles[queries] == TEST)):
                yield np.flatnonzero(roles == TRAIN), tested

    def by_training_row(self, values: np.ndarray) -> np.ndarray:
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def training_originals(self) -> np.ndarray:
        """Return `originals` as it is for the rows in their first order."""
        return self.by_training_row(self.order[self.originals])


def canonical(columns: list[Column], targets: np.ndarray, weights: np.ndarray) -> Records:
    """Sort the rows and columns, and number the classes, so that no given order matters."""
    by_values = row_keys([column.keys for column in _in_order(columns)])
    if targets.dtype.kind != "f":
        marks = np.zeros(targets.max() + 1, np.int64)
        np.add.at(marks, targets, row_hashes([by_values, weights]))
        targets = marks.argsort(kind="stable").argsort()[targets]
    order = row_hashes([by_values, targets, weights]).argsort(kind="stable")
    columns = [column.take(order) for column in _in_order(columns)]
    originals = _originals(columns, by_values[order], targets[order])
    return Records(columns, targets[order], weights[order], originals, order)


def _in_order(columns: list[Column]) -> list[Column]:
    return sorted(columns, key=lambda column: int(row_hashes([column.keys]).sum()))


def _originals(columns: list[Column], hashes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Rows are repeats if they agree in everything, and chance cannot account for that.

    Where columns have few values, equal rows are different cases, and new rows will equal them too.
    """
    everyone = np.arange(len(hashes))
    if np.diff(np.sort(hashes)).all():
        return everyone
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    disputed = np.bincount(groups, targets != targets[firsts][groups]) > 0
    if len(firsts) == 1 or disputed.sum() > _DISPUTES * (np.bincount(groups) > 1).sum():
        return everyone
    expected = np.full(len(firsts), float(len(hashes)))
    for column in columns:
        own = column.keys[firsts]
        # In a column of measurements, a row's own repeats must not make its value look common.
        measured = column.ordered and len(np.unique(own)) >= max(30, len(own) / 2)
        values = np.sort(own if measured else column.keys)
        equal = np.searchsorted(values, own, "right") - np.searchsorted(values, own, "left")
        expected *= (equal - measured) / len(values)
    return np.where((disputed | (expected > _CHANCE))[groups], everyone, firsts[groups])
