"""The reference distances of `kernels/formulas.py`, bit for bit, in torch.

Each step is an operation of its own, so nothing is fused or reordered.
"""

import math

import numpy as np
import torch
from torch import Tensor

from nearkin.runtime.threads import slices
from nearkin.search.kernels.formulas import LANES, RESCALE, TINY
from nearkin.search.spaces.mapped_metrics import checked_lengths


def blocks(count: int, width: int, device: torch.device) -> list[slice]:
    """Cut runs of rows, each of enough values to keep the device busy and no more."""
    return slices(count, (2**22 if device.type == "cpu" else 2**27) // width)


def _sum_squares(gaps: Tensor) -> Tensor:
    """Add up the squares in the kernels' order, overwriting `gaps`."""
    terms, columns = gaps.mul_(gaps), gaps.shape[-1]
    interleaved = columns - columns % LANES if columns >= 2 * LANES else 0
    addends = list(terms[..., interleaved:].unbind(-1))
    if interleaved:
        sums = _in_order(list(torch.split(terms[..., :interleaved], LANES, -1)))
        while sums.shape[-1] > 1:
            sums = torch.add(*sums.chunk(2, -1))
        addends.insert(0, sums[..., 0])
    return _in_order(addends)


def _in_order(addends: list[Tensor]) -> Tensor:
    total = addends[0].clone(memory_format=torch.contiguous_format)
    for addend in addends[1:]:
        total += addend
    return total


def _root(squares: Tensor) -> Tensor:
    # On a CPU, torch's square root is not always correctly rounded.
    return torch.from_numpy(np.sqrt(squares.numpy())) if squares.is_cpu else squares.sqrt()


def euclidean(values: Tensor, queries: Tensor) -> Tensor:
    """`queries` are float64, and broadcast against the rows' `values`."""
    squares = _sum_squares(values - queries)
    distances = _root(squares)
    odd = ((squares < TINY) | (squares == math.inf)).nonzero(as_tuple=True)
    if len(odd[0]):
        units = torch.full_like(squares[odd], RESCALE).masked_fill_(squares[odd] > 1, 1 / RESCALE)
        gaps = values[odd] - queries.expand(values.shape)[odd]
        distances[odd] = _root(_sum_squares(gaps * units[:, None])) / units
    return distances


def cosine(values: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
    """`queries` are unit vectors, or zeros."""
    distances = _sum_squares((values / lengths[..., None]).sub_(queries)) / 2
    return distances.masked_fill_((lengths == math.inf) | ~queries.any(dim=-1), 1.0)


def lengths_of(rows: Tensor, name: str) -> Tensor:
    """Return Euclidean lengths, with infinity for a row of zeros."""
    origin = rows.new_zeros(rows.shape[1], dtype=torch.float64)
    lengths = origin.new_empty(len(rows))
    for some in blocks(len(rows), rows.shape[1], rows.device):
        lengths[some] = euclidean(rows[some], origin)
    if ((lengths < 2.0**-1022) | (lengths == math.inf)).any():
        return torch.from_numpy(checked_lengths(lengths.cpu().numpy(), name, 0)).to(rows.device)
    return lengths
