"""Find rows that are equal."""

import numpy as np

from nearkin.search.kernels.collector import NO_ROW
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.structs import Pointer, Struct
from nearkin.search.kernels.vectors import reinterpret

_ODD = 0x5851F42D4C957F2D


@helper
def _stirred(word: int) -> int:
    """A different word for every word, with its high bits carried down and its low bits up."""
    word = (word ^ ((word >> 32) & 0xFFFFFFFF)) * _ODD
    return word ^ ((word >> 29) & 0x7FFFFFFFF)


@kernel
def hash_rows(values: Pointer, columns: int, rows: Pointer, count: int, hashes: Pointer) -> None:
    for i in range(count):
        digest, row = 0, values + rows[i] * columns
        for column in range(columns):
            word = _stirred(reinterpret(np.float64(row[column]), np.int64))
            digest += _stirred(word + column * _ODD)
        hashes[i] = digest


class Chains(Struct):
    values: Pointer
    columns: int
    rows: Pointer
    count: int
    hashes: Pointer
    bucket_mask: int
    heads: Pointer  # each bucket's first distinct row
    links: Pointer  # by row, from here on: the bucket's next distinct row
    last_copy: Pointer  # of a row that is the first of its kind; else NO_ROW
    next_copy: Pointer


@kernel
def chain_copies(chains: Chains, low: int, high: int) -> None:
    """Link each row whose bucket is from `low` to `high` to the one before it that is equal."""
    for i in range(chains.count):
        row = chains.rows[i]
        bucket = chains.hashes[row] & chains.bucket_mask
        if not low <= bucket < high:
            continue
        first, values = chains.heads[bucket], chains.values + row * chains.columns
        while first != NO_ROW:
            if chains.hashes[first] == chains.hashes[row]:
                column, others = 0, chains.values + first * chains.columns
                while column < chains.columns and values[column] == others[column]:
                    column += 1
                if column == chains.columns:
                    break
            first = chains.links[first]
        if first == NO_ROW:
            chains.links[row], chains.heads[bucket], first = chains.heads[bucket], row, row
        else:
            chains.next_copy[chains.last_copy[first]] = row
        chains.last_copy[first] = row
