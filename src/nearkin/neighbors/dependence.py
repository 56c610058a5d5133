"""Which rows are not independent: those of one individual, and those of neighbouring times."""

import hashlib
import itertools
from typing import Any, NamedTuple, cast

import numpy as np

from nearkin.tables.kinds.column import Column

_ALONE = 0  # the group of a row that has none
_GROUP_FOLDS = 5
_GROUP_FOLDS_IN_TIME = 3

Masks = list[tuple[np.ndarray, np.ndarray]]  # of the training rows and the test rows of each split


class Dependence(NamedTuple):
    groups: np.ndarray | None = None  # a hash of each row's label, so that no label is kept
    group_name: str = ""  # of the column, if it was one
    times: np.ndarray | None = None
    time_name: str = ""

    @property
    def is_known(self) -> bool:
        return self.groups is not None or self.times is not None

    def take(self, rows: np.ndarray) -> "Dependence":
        groups, times = (None if part is None else part[rows] for part in (self.groups, self.times))
        return self._replace(groups=groups, times=times)

    def extended(self, more: "Dependence", count: int) -> "Dependence":
        """Rows that come with no group stand alone, and those with no time are the latest."""
        groups, times = self.groups, self.times
        if groups is not None:
            groups = np.append(
                groups, np.full(count, _ALONE) if more.groups is None else more.groups
            )
        if times is not None:
            later = np.full(count, np.nanmax(times) + 1)
            times = np.append(times, later if more.times is None else more.times)
        return self._replace(groups=groups, times=times)

    def group_keys(self) -> np.ndarray | None:
        """Return numbers that are equal just for the rows of one group."""
        if self.groups is None:
            return None
        return np.where(self.groups == _ALONE, -1 - np.arange(len(self.groups)), self.groups)

    def group_codes(self) -> np.ndarray:
        """Number the groups from 0, largest first."""
        keys = cast(np.ndarray, self.group_keys())
        _, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        return np.argsort(-sizes, kind="stable").argsort()[codes]

    def splits(self, periods: int, share: float) -> Masks:
        """Hold out whole groups, and the last `share` of the rows in so many `periods`."""
        masks: list[tuple[Any, Any]] = [(True, True)]
        if (times := self.times) is not None:
            levels = np.linspace(1 - share, 1, periods + 1)[:-1]
            starts = np.unique(np.nanquantile(times, levels, method="higher"))
            ends = itertools.pairwise([*starts, np.inf])
            masks = [(times < start, (times >= start) & (times < end)) for start, end in ends]
        if self.groups is not None:
            count = _GROUP_FOLDS if times is None else _GROUP_FOLDS_IN_TIME
            folds = self.group_codes() % count
            pairs = itertools.product(masks, range(count))
            masks = [(train & (folds != f), test & (folds == f)) for (train, test), f in pairs]
        return [(train, test) for train, test in masks if np.sum(train) > 1 and np.any(test)]


def hashed_groups(column: Column) -> np.ndarray:
    _, firsts, codes = np.unique(column.keys, return_index=True, return_inverse=True)
    labels = column.shown(firsts)
    return np.array([_hash(label) for label in labels], np.int64)[codes]


def _hash(label: Any) -> int:
    if label is None:
        return _ALONE
    text = str(label).removesuffix(".0").encode(errors="replace")
    return 1 + int.from_bytes(hashlib.blake2b(text, digest_size=7).digest())
