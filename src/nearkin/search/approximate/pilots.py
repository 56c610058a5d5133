"""The queries on which a search is calibrated."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.search.results import Answer, recalls, without_own

# Finds the k nearest rows to some queries, exactly.
ExactSearch = Callable[[Any, int], Answer]

_LEAST_DEPTH = 16


class Pilots:
    """Queries, and their true neighbours as far as they have been needed."""

    def __init__(self, source: Any, own: np.ndarray | None) -> None:
        """The queries are the rows of `source`. If they are stored rows, `own` lists them."""
        self._source, self.own = source, own
        self.truth: Answer = np.empty((0, 0)), np.empty((0, 0), np.int64)
        self.size = len(source if own is None else own)

    def queries(self, count: int) -> np.ndarray:
        return self._source[slice(count) if self.own is None else self.own[:count]]

    def depth(self, k: int) -> int:
        """Return how many rows to find, so that k are left besides a pilot's own."""
        return k + (self.own is not None)

    def recalls(self, found: Answer, unaided: Answer, k: int) -> list[np.ndarray]:
        """Return each pilot's recall, and for stored rows also the `unaided` one without itself.

        Both count, since under inner products a row can be the hardest of its neighbours to find.
        """
        count = len(found[0])
        truth = [part[:count] for part in self.truth]
        as_asked = recalls([part[:, :k] for part in found], truth)
        if self.own is None:
            return [as_asked]
        own = self.own[:count]
        return [as_asked, recalls(without_own(own, *unaided), without_own(own, *truth))]

    def learn_truth(self, exact: ExactSearch, count: int, k: int, row_count: int) -> None:
        known, depth = self.truth[0].shape
        if known < count or depth < self.depth(k):
            deeper = max(_LEAST_DEPTH, depth, 1 << (self.depth(k) - 1).bit_length())
            self.truth = exact(self.queries(max(known, count)), min(deeper, row_count))
