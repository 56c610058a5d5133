"""The device's filter: rows in bfloat16, scored against queries by a matrix product.

Every reduced-precision mode holds a bfloat16 exactly, so no setting of torch's loosens the bound.
docs/exactness.md derives it.
"""

import copy
import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from nearkin.search.engines.device.distances import blocks

GROUP = 128  # places of which the first pass keeps only the best
BUNDLE = 8  # groups, of which the places are a whole number
ABSENT = 2.0**120  # the score of a place that holds no row, or one that may not be a neighbour
_WIDEST = 2.0**40  # of a coordinate, so that no score comes near ABSENT
_SAMPLE = 512


class Coded(NamedTuple):
    codes: Tensor
    lengths: Tensor
    errors: Tensor  # how far each code may lie from its point


class Leaders(NamedTuple):
    """What the first pass keeps of a block of queries' scores."""

    scores: Tensor  # the least groups' least scores, in no order
    places: Tensor
    runner_up: Tensor  # the least score of a place that does not lead its group


def has_tensor_cores(device: torch.device) -> bool:
    """For bfloat16, and of the make that this code has been run on."""
    nvidia = device.type == "cuda" and torch.version.hip is None
    return nvidia and torch.cuda.get_device_capability(device) >= (8, 0)


class Codes:
    """Rows that follow one another are often alike, so they are dealt out to different groups."""

    def __init__(self, rows: Tensor, divisors: Tensor | None) -> None:
        """A row's point is the row, over its divisor if there are any."""
        (count, columns), self.device = rows.shape, rows.device

        def points(some: slice) -> Tensor:
            return rows[some] if divisors is None else rows[some] / divisors[some, None]

        self._fit_frame(points(slice(None, None, -(-count // _SAMPLE))))
        self._rounding = (columns + 256) * 2.0**-21
        groups = -(-count // (GROUP * BUNDLE)) * BUNDLE
        width = -(-columns // 64) * 64 if columns > 32 else 32
        self.codes = rows.new_zeros((groups * GROUP, width), dtype=torch.bfloat16)
        self.biases = rows.new_full((groups * GROUP,), ABSENT, dtype=torch.float32)
        order = torch.arange(groups * GROUP, device=self.device)
        self.row_at, errors = order.view(GROUP, groups).T.flatten(), []
        for some in blocks(count, columns, self.device):
            coded, places = self.code(points(some)), order[some] % groups * GROUP
            places += order[some] // groups
            self.codes[places, :columns] = coded.codes
            self.biases[places] = coded.lengths.square() * ((1 - self._rounding) / 2)
            errors.append(coded.errors.max())
        self._worst_error = torch.stack(errors).max().double()
        self._native = has_tensor_cores(self.device)

    def among(self, mask: Tensor) -> "Codes":
        other, shut_out = copy.copy(self), ~mask[self.row_at.clamp(max=len(mask) - 1)]
        other.biases = self.biases.masked_fill(shut_out, ABSENT)
        return other

    def _fit_frame(self, sample: Tensor) -> None:
        """Medians, so that outliers move neither the centre nor the scale."""
        self._centre = sample.double().sort(dim=0).values[len(sample) // 2]
        spreads = (sample - self._centre).abs().amax(dim=1).clamp(max=2.0**1000).tolist()
        spreads = sorted(filter(None, spreads)) or [1.0]
        self._scale = 2.0 ** -max(-960, min(960, math.frexp(spreads[len(spreads) // 2])[1]))
        self._narrow = sample.dtype != torch.float64 and 2.0**-60 <= self._scale <= 2.0**60

    def code(self, points: Tensor) -> Coded:
        # The centre is one of the rows' own values, so float32 holds it if it holds them.
        narrow = self._narrow and points.dtype != torch.float64
        framed = points - (self._centre.float() if narrow else self._centre)
        framed = framed.mul_(self._scale).float().clamp_(-_WIDEST, _WIDEST)
        codes = framed.bfloat16()
        lengths = vector_norm(codes, dim=1, dtype=torch.float32)
        errors = vector_norm(framed.sub_(codes), dim=1) * (1 + self._rounding) + lengths * 2.0**-21
        return Coded(codes, lengths, errors)

    def limits(self, queries: Coded, reaches: Tensor) -> Tensor:
        """The highest score of a row whose point is within reach of each query's."""
        lengths = queries.lengths.double()
        gaps = reaches * (self._scale * (1 + 2.0**-20)) + queries.errors + 2.0**-24
        gaps += ((lengths * (1 + self._rounding) + gaps) / 250).clamp(max=self._worst_error)
        return (
            ((gaps * gaps - lengths * lengths * (1 - self._rounding)) / 2)
            .clamp(max=ABSENT / 4)
            .float()
        )

    def blocks(self, queries: int) -> list[slice]:
        """Runs of whole groups, whose scores for so many queries fit in bounded memory."""
        runs = blocks(len(self.codes) // GROUP, GROUP * max(queries, 64), self.device)
        return [slice(run.start * GROUP, run.stop * GROUP) for run in runs]

    def padded(self, codes: Tensor) -> Tensor:
        return torch.nn.functional.pad(codes, (0, self.codes.shape[1] - codes.shape[1]))

    def scores(self, queries: Tensor, places: slice) -> Tensor:
        """Half the squared gap to each place's code, less a constant for each query."""
        queries, codes = self.padded(queries), self.codes[places].T
        if self._native:
            products = torch.mm(queries, codes, out_dtype=torch.float32)
        else:
            products = torch.mm(queries.float(), codes.float())
        return torch.sub(self.biases[places], products, out=products)

    def leaders(self, queries: Tensor, group: int, count: int) -> Leaders:
        """The `count` best of the groups' best places."""
        best, places, runner_up = [], [], self.biases.new_full((len(queries),), ABSENT)
        for some in self.blocks(len(queries)):
            scores = self.scores(queries, some)
            if group > 1:
                grouped = scores.view(len(queries), -1, group)
                scores, within = grouped.min(dim=2)
                runner_up = runner_up.minimum(
                    grouped.scatter_(2, within[..., None], ABSENT).amin(dim=(1, 2))
                )
            least, at = scores.topk(min(count, scores.shape[1]), largest=False, sorted=False)
            best.append(least)
            places.append(some.start + (at * group + within.gather(1, at) if group > 1 else at))
            if len(best) > 1:
                least, kept = torch.cat(best, 1).topk(
                    min(count, sum(part.shape[1] for part in best)), largest=False, sorted=False
                )
                best, places = [least], [torch.cat(places, 1).gather(1, kept)]
        return Leaders(best[0], places[0], runner_up)
