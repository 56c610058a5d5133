"""What a user asks of an approximate search."""

import hashlib
from typing import NamedTuple

import numpy as np

from nearkin.search.approximate.calibration import MOST_PILOTS


class Examples(NamedTuple):
    """Queries of the user's own, on which the recall must hold too."""

    queries: np.ndarray
    digest: bytes  # which stands for them, even in another process

    @classmethod
    def of(cls, queries: np.ndarray) -> "Examples":
        return cls(queries, hashlib.sha256(queries.tobytes()).digest())

    @classmethod
    def drawn_from(cls, queries: np.ndarray) -> "Examples":
        """Draw as many as can be of use, in a random order."""
        return cls.of(queries[shuffled(len(queries))[:MOST_PILOTS]])


class Aim(NamedTuple):
    recall: float
    examples: Examples | None = None


def shuffled(count: int, seed: int = 0) -> np.ndarray:
    """Unlike NumPy's newer generators, this one gives the same order in every release."""
    return np.random.RandomState(seed).permutation(count).astype(np.int32)
