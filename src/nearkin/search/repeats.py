"""On a repetitive table, engines hold each distinct row once, and a chain leads to its copies."""

import math
from collections.abc import Sequence

import numpy as np

from nearkin.runtime.threads import for_each, pieces, slices
from nearkin.search.kernels.collector import NO_ROW
from nearkin.search.kernels.repeats import Chains, chain_copies, hash_rows
from nearkin.search.kernels.structs import launch

NO_COPIES = np.empty(0, np.int32)
_WORTHWHILE = 4  # copies of a typical row


def _hashes(values: np.ndarray, rows: np.ndarray, threads: int) -> np.ndarray:
    hashes, columns = np.empty(len(rows), np.int64), values.shape[1]
    for_each(
        pieces(len(rows), columns),
        threads,
        lambda some: launch(hash_rows, values, columns, rows[some], len(rows[some]), hashes[some]),
    )
    return hashes


def hashes_of(values: np.ndarray) -> np.ndarray:
    """Hash each row of a C-ordered float64 table."""
    return _hashes(values, np.arange(len(values), dtype=np.int32), 1)


def row_hashes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Hash the rows that these columns make up. Every NaN is alike, and so is either zero."""
    hashes = np.empty(len(columns[0]), np.int64)
    for start in range(0, len(hashes), 2**14):
        block = np.stack([column[start : start + 2**14] for column in columns], 1, dtype=np.float64)
        hashes[start : start + 2**14] = hashes_of(np.where(block == block, block + 0.0, np.inf))
    return hashes


def row_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Cut `row_hashes` to what float64 holds exactly, so that they can be hashed again."""
    return row_hashes(columns) >> 11


def equal_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each set of equal rows, in order, and each row's set."""
    values, everyone = np.ascontiguousarray(values, np.float64), np.arange(len(values))
    if np.diff(np.sort(hashes := hashes_of(values))).all():
        return everyone, everyone
    _, firsts, sets = np.unique(hashes, return_index=True, return_inverse=True)
    heads = firsts[sets]
    for some in pieces(*values.shape):  # a row whose hash is equal by accident stands alone
        equal = (values[some] == values[heads[some]]).all(axis=1)
        heads[some] = np.where(equal, heads[some], everyone[some])
    return np.flatnonzero(heads == everyone), (np.cumsum(heads == everyone) - 1)[heads]


def distinct_rows(
    values: np.ndarray, rows: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to index and each one's next copy: NO_COPIES, if a sample shows few."""
    count = len(rows)
    sample = np.random.default_rng(0).choice(rows, min(count, 4 * math.isqrt(count)), replace=False)
    copies = np.unique(_hashes(values, sample, threads), return_counts=True)[1]
    if copies @ (copies - 1) * count < _WORTHWHILE * len(sample) ** 2:
        return rows, NO_COPIES
    buckets, hashes = 2 ** count.bit_length(), np.empty(len(values), np.int64)
    heads, last_copy, next_copy = (
        np.full(size, NO_ROW, np.int32) for size in (buckets, len(values), len(values))
    )
    hashes[rows] = _hashes(values, rows, threads)
    links = np.empty_like(next_copy)
    chains = Chains(
        values,
        values.shape[1],
        rows,
        count,
        hashes,
        buckets - 1,
        heads,
        links,
        last_copy,
        next_copy,
    )
    for_each(
        slices(buckets, max(2**16, buckets // threads)),
        threads,
        lambda some: chain_copies(chains, some.start, some.stop),
    )
    return np.flatnonzero(last_copy != NO_ROW).astype(np.int32), next_copy
