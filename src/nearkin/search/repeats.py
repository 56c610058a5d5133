"""On a repetitive table, engines hold each distinct row once, and a chain leads to its copies."""

import math

import numpy as np

from nearkin.search.kernels.collector import NO_ROW
from nearkin.search.kernels.repeats import Chains, chain_copies, hash_rows
from nearkin.search.kernels.structs import launch
from nearkin.search.space import PIECE
from nearkin.search.threads import for_each, slices

NO_COPIES = np.empty(0, np.int32)
_WORTHWHILE = 4  # copies of a typical row


def _hashes(values: np.ndarray, rows: np.ndarray, threads: int) -> np.ndarray:
    hashes, columns = np.empty(len(rows), np.int64), values.shape[1]
    for_each(
        slices(len(rows), 4 * PIECE // columns),
        threads,
        lambda some: launch(hash_rows, values, columns, rows[some], len(rows[some]), hashes[some]),
    )
    return hashes


def distinct_rows(values: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to index, and the next copy of each row, or NO_COPIES if a sample shows few."""
    count = len(values)
    every = np.arange(count, dtype=np.int32)
    sample = np.random.default_rng(0).choice(
        every, min(count, 4 * math.isqrt(count)), replace=False
    )
    copies = np.unique(_hashes(values, sample, threads), return_counts=True)[1]
    if copies @ (copies - 1) * count < _WORTHWHILE * len(sample) ** 2:
        return every, NO_COPIES
    buckets = 2 ** count.bit_length()
    heads, last_copy, next_copy = (
        np.full(size, NO_ROW, np.int32) for size in (buckets, count, count)
    )
    hashes = _hashes(values, every, threads)
    chains = Chains(
        values,
        values.shape[1],
        count,
        hashes,
        buckets - 1,
        heads,
        np.empty_like(every),
        last_copy,
        next_copy,
    )
    for_each(
        slices(buckets, max(PIECE, buckets // threads)),
        threads,
        lambda some: chain_copies(chains, some.start, some.stop),
    )
    return every[last_copy != NO_ROW], next_copy
