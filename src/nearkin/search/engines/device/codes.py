"""The device's filter: rows in bfloat16, scored against queries by a matrix product.

Every reduced-precision mode holds a bfloat16 exactly, so no setting of torch's loosens the bound.
docs/exactness.md derives it.
"""

import dataclasses
import functools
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


@functools.cache
def has_tensor_cores(device: torch.device) -> bool:
    """Say whether it has them for bfloat16, and is of the make that this code has run on."""
    nvidia = device.type == "cuda" and torch.version.hip is None
    return nvidia and torch.cuda.get_device_capability(device) >= (8, 0)


def _rounding(columns: int) -> float:
    return (columns + 256) * 2.0**-21


def _fit_frame(sample: Tensor) -> tuple[Tensor, float]:
    """Return a centre and a scale. They are medians, so that outliers move neither."""
    centre = sample.double().sort(dim=0).values[len(sample) // 2]
    spreads = (sample - centre).abs().amax(dim=1).clamp(max=2.0**1000).tolist()
    spreads = sorted(filter(None, spreads)) or [1.0]
    return centre, 2.0 ** -max(-960, min(960, math.frexp(spreads[len(spreads) // 2])[1]))


@dataclasses.dataclass(frozen=True)
class Codes:
    """Rows that follow one another are often alike, so they are dealt out to different groups."""

    codes: Tensor
    biases: Tensor
    row_at: Tensor
    worst_error: Tensor
    centre: Tensor
    scale: float
    narrow: bool  # whether float32 can frame the points

    @classmethod
    def fit(cls, rows: Tensor, divisors: Tensor | None) -> "Codes":
        """A row's point is the row, over its divisor if there are any."""
        count, columns = rows.shape

        def points(some: slice) -> Tensor:
            return rows[some] if divisors is None else rows[some] / divisors[some, None]

        sample = points(slice(None, None, -(-count // _SAMPLE)))
        centre, scale = _fit_frame(sample)
        groups = -(-count // (GROUP * BUNDLE)) * BUNDLE
        width = -(-columns // 64) * 64 if columns > 32 else 32
        order = torch.arange(groups * GROUP, device=rows.device)
        fitted = cls(
            rows.new_zeros((groups * GROUP, width), dtype=torch.bfloat16),
            rows.new_full((groups * GROUP,), ABSENT, dtype=torch.float32),
            order.view(GROUP, groups).T.flatten(),
            centre.new_zeros(()),
            centre,
            scale,
            narrow=sample.dtype != torch.float64 and 2.0**-60 <= scale <= 2.0**60,
        )
        for some in blocks(count, columns, rows.device):
            coded = fitted.code(points(some))
            places = order[some] % groups * GROUP + order[some] // groups
            fitted.codes[places, :columns] = coded.codes
            fitted.biases[places] = coded.lengths.square() * ((1 - _rounding(columns)) / 2)
            fitted.worst_error.copy_(fitted.worst_error.maximum(coded.errors.max().double()))
        return fitted

    @property
    def device(self) -> torch.device:
        return self.codes.device

    def restricted(self, mask: Tensor) -> "Codes":
        shut_out = ~mask[self.row_at.clamp(max=len(mask) - 1)]
        return dataclasses.replace(self, biases=self.biases.masked_fill(shut_out, ABSENT))

    def code(self, points: Tensor) -> Coded:
        # The centre is one of the rows' own values, so float32 holds it if it holds them.
        narrow = self.narrow and points.dtype != torch.float64
        framed = points - (self.centre.float() if narrow else self.centre)
        framed = framed.mul_(self.scale).float().clamp_(-_WIDEST, _WIDEST)
        codes = framed.bfloat16()
        lengths = vector_norm(codes, dim=1, dtype=torch.float32)
        errors = (
            vector_norm(framed.sub_(codes), dim=1) * (1 + _rounding(len(self.centre)))
            + lengths * 2.0**-21
        )
        return Coded(codes, lengths, errors)

    def limits(self, queries: Coded, reaches: Tensor) -> Tensor:
        """Return the highest score of a row whose point is within reach of each query's."""
        lengths = queries.lengths.double()
        gaps = reaches * (self.scale * (1 + 2.0**-20)) + queries.errors + 2.0**-24
        gaps += ((lengths * (1 + _rounding(len(self.centre))) + gaps) / 250).clamp(
            max=self.worst_error
        )
        return (
            ((gaps * gaps - lengths * lengths * (1 - _rounding(len(self.centre)))) / 2)
            .clamp(max=ABSENT / 4)
            .float()
        )

    def blocks(self, queries: int) -> list[slice]:
        """Cut runs of whole groups, whose scores for so many queries fit in bounded memory."""
        runs = blocks(len(self.codes) // GROUP, GROUP * max(queries, 64), self.device)
        return [slice(run.start * GROUP, run.stop * GROUP) for run in runs]

    def padded(self, codes: Tensor) -> Tensor:
        return torch.nn.functional.pad(codes, (0, self.codes.shape[1] - codes.shape[1]))

    def scores(self, queries: Tensor, places: slice) -> Tensor:
        """Return half the squared gap to each place's code, less a constant for each query."""
        queries, codes = self.padded(queries), self.codes[places].T
        if has_tensor_cores(self.device):
            products = torch.mm(queries, codes, out_dtype=torch.float32)
        else:
            products = torch.mm(queries.float(), codes.float())
        return torch.sub(self.biases[places], products, out=products)

    def leaders(self, queries: Tensor, group: int, count: int) -> Leaders:
        """Find the `count` best of the groups' best places."""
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
