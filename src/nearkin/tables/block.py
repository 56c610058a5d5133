"""Columns that stay in one array, so that a wide table costs no Python for each of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

APART = -1


class Block(Sequence[Any]):
    """A sequence of columns. Column j is `numbers[slots[j]]`, or `others[j]` if it is APART."""

    def __init__(self, numbers: np.ndarray, shared: np.ndarray, others: dict[int, Any]) -> None:
        """`shared` is true for the columns that are in `numbers`, which has a row for each."""
        self.numbers, self.others = numbers, others
        self.slots = np.where(shared, shared.cumsum() - 1, APART)

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, place: Any) -> Any:
        slot = self.slots[place]
        return self.others[place % len(self)] if slot == APART else self.numbers[slot]


def stack_columns(columns: Sequence[np.ndarray], places: np.ndarray, rows: slice) -> np.ndarray:
    """Take some rows of some columns of numbers, with one column in each row of the result."""
    if isinstance(columns, Block) and APART not in (slots := columns.slots[places]):
        return columns.numbers[slots, rows]
    return np.array([columns[place][rows] for place in places.tolist()], np.float64)
