"""Filter by a matrix product, verify a shortlist, and go wider where that settles nothing."""

import math
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor

from nearkin.search.engines.device import distances
from nearkin.search.engines.device.codes import (
    ABSENT,
    GROUP,
    Coded,
    Codes,
    Leaders,
    has_tensor_cores,
)
from nearkin.search.engines.device.distances import blocks
from nearkin.search.engines.device.space import DeviceSpace
from nearkin.search.engines.engine import Arrays, BatchEngine, Corpus, HostSearch
from nearkin.search.kernels.collector import NO_ROW
from nearkin.search.results import UNPLANNED, Plan
from nearkin.search.validation import refuse_overflow

Answer = tuple[Tensor, Tensor]

_CROWDED = 32  # a query that keeps one row in so many is faster on the CPU engines
_PATIENCE = 64  # but to move a row there costs as much as to verify it this many times
_LEAST_PATIENCE = 2**22


class TensorEngine(BatchEngine):
    name = "tensor"

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        super().__init__(corpus, arrays)
        space = cast(DeviceSpace, corpus.space)
        self.rows, self.device, self._lengths = space.source, space.source.device, space.lengths
        self._codes = Codes(**arrays)
        self._fused = has_tensor_cores(self.device)
        self.plan = UNPLANNED

    def restricted(self, mask: np.ndarray) -> Self:
        codes = self._codes.restricted(torch.tensor(mask, device=self.device))
        return type(self)(self.corpus, vars(codes))

    def search(self, queries: Tensor, k: int, fallback: HostSearch, *, stored: bool) -> Answer:
        wanted, count, places = k + stored, len(queries), len(self._codes.codes)
        shortlist = min(2 * wanted + 12, places)
        group = GROUP if places >= 16 * GROUP * shortlist else 1
        answer = (
            queries.new_empty((count, k), dtype=torch.float64),
            queries.new_empty((count, k), dtype=torch.int64),
        )
        lengths = None if self._lengths is None else distances.lengths_of(queries, "Q")
        widened = moved = 0
        width = max(places // GROUP, 8 * shortlist, 4 * queries.shape[1], 2**12)
        with torch.autocast(self.device.type, enabled=False):
            for wave in blocks(count, width, self.device):
                points = queries[wave].double()
                points = points if lengths is None else points / lengths[wave, None]
                coded = self._codes.code(points)
                leaders = self._leaders(coded.codes, group, shortlist)
                found, limits, unsettled = self._first_pass(points, coded, leaders, wanted)
                if len(unsettled):
                    widened += len(unsettled)
                    wider, crowded = self._wider_pass(
                        points[unsettled], coded.codes[unsettled], limits[unsettled], wanted
                    )
                    _put(found, unsettled, wider)
                    if len(crowded := unsettled[crowded]):
                        moved += len(crowded)
                        values = queries[wave][crowded].double().cpu().numpy()
                        _put(found, crowded, map(torch.from_numpy, fallback(values, wanted)))
                _put(answer, wave, _without_own(found, wave) if stored else found)
        self._describe(group, shortlist, count, widened, moved)
        if answer[0].isinf().any():
            refuse_overflow(answer[0].cpu().numpy(), answer[1].cpu().numpy())
        return answer

    def _leaders(self, queries: Tensor, group: int, count: int) -> Leaders:
        if self._fused and group == GROUP:
            try:
                from nearkin.search.engines.device import fused

                return fused.leaders(self._codes, queries, count)
            except torch.OutOfMemoryError:
                raise
            except Exception:  # Triton, or the C compiler that it needs, is not installed
                self._fused = False
        return self._codes.leaders(queries, group, count)

    def _describe(self, group: int, shortlist: int, count: int, widened: int, moved: int) -> None:
        how = "a fused kernel" if self._fused and group == GROUP else "torch operations"
        reason = (
            f"a bfloat16 product on {self.device}, by {how}; each query verified {shortlist:,} "
            f"rows, and {widened:,} of {count:,} needed a wider pass"
        )
        if moved:
            reason += f"; {moved:,} had too many rows alike and went to the CPU engines"
        self.plan = Plan(self.name, reason)

    def _measure(self, rows: Tensor, queries_of: Callable[[slice], Tensor]) -> Tensor:
        """Measure the distance to each of `rows`, from the queries that go with each run."""
        measured = rows.new_empty(rows.shape, dtype=torch.float64)
        for some in blocks(len(rows), rows[0].numel() * self.rows.shape[1], self.device):
            values, queries = self.rows[rows[some]], queries_of(some)
            measured[some] = (
                distances.euclidean(values, queries)
                if self._lengths is None
                else distances.cosine(values, self._lengths[rows[some]], queries)
            )
        return measured

    def _first_pass(
        self, points: Tensor, coded: Coded, leaders: Leaders, k: int
    ) -> tuple[Answer, Tensor, Tensor]:
        """Return the shortlist's best, each query's limit, and the queries left unsettled."""
        absent = leaders.scores > ABSENT / 2
        rows = self._codes.row_at[leaders.places].masked_fill_(absent, NO_ROW).sort().values
        absent = rows == NO_ROW
        measured = self._measure(rows.masked_fill(absent, 0), lambda some: points[some, None])
        measured, order = measured.masked_fill_(absent, math.inf).sort(stable=True)
        bounds = measured[:, k - 1].clamp(min=2.0**-1000)
        limits = self._codes.limits(coded, bounds if self._lengths is None else (2 * bounds).sqrt())
        unseen = torch.minimum(leaders.scores.amax(dim=1), leaders.runner_up)
        return (measured[:, :k], rows.gather(1, order[:, :k])), limits, _where(unseen <= limits)

    def _wider_pass(
        self, points: Tensor, codes: Tensor, limits: Tensor, k: int
    ) -> tuple[Answer, Tensor]:
        """Verify every row under its query's limit. Also gives the queries that it gave up on."""
        count, places = len(points), len(self._codes.codes)
        found = (
            points.new_full((count, k), math.inf),
            points.new_full((count, k), NO_ROW, dtype=torch.int64),
        )
        kept, pending = found[1].new_zeros(count), []
        patience = max(_PATIENCE * places, _LEAST_PATIENCE) + 16 * k * count
        for some in self._codes.blocks(2 * count):
            passed = (self._codes.scores(codes, some) <= limits[:, None]).nonzero()
            passed[:, 1] += some.start
            pending.append(passed)
            if sum(map(len, pending)) < 2**20 and some.stop < places:
                continue
            pairs, pending = torch.cat(pending), []
            kept += pairs[:, 0].bincount(minlength=count)
            if kept.sum() * (places / some.stop) > patience:
                limits = limits.masked_fill(kept > (some.stop + 64 * k) / _CROWDED, -math.inf)
                pairs = pairs[limits[pairs[:, 0]] > -math.inf]
            for part in torch.split(pairs, 2**22) if len(pairs) else ():
                found = self._offer(found, points, part[:, 0], self._codes.row_at[part[:, 1]])
        return found, _where(limits == -math.inf)

    def _offer(self, found: Answer, points: Tensor, owners: Tensor, rows: Tensor) -> Answer:
        """Verify more rows, and keep each query's k nearest. Ties go to the lower row."""
        count, k = found[0].shape
        measured = self._measure(rows, lambda some: points[owners[some]])
        everyone = torch.arange(count, device=self.device)
        owners = torch.cat([everyone.repeat_interleave(k), owners])
        measured = torch.cat([found[0].flatten(), measured])
        rows = torch.cat([found[1].flatten(), rows])
        order = rows.argsort()
        for key in (measured, owners):
            order = order[key[order].argsort(stable=True)]
        firsts = torch.searchsorted(owners[order], everyone)
        order = order[firsts[:, None] + torch.arange(k, device=self.device)]
        return measured[order], rows[order]


def _where(mask: Tensor) -> Tensor:
    return mask.nonzero()[:, 0]


def _put(answer: Answer, queries: Tensor | slice, parts: Any) -> None:
    for whole, part in zip(answer, parts, strict=True):
        whole[queries] = part.to(whole.device)


def _without_own(found: Answer, wave: slice) -> Answer:
    """Drop each query's own row or, where equal rows have crowded it out, the last."""
    own = found[1] == torch.arange(wave.start, wave.stop, device=found[1].device)[:, None]
    past = own.cumsum(dim=1)[:, :-1] > 0
    return found[0][:, 1:].where(past, found[0][:, :-1]), found[1][:, 1:].where(
        past, found[1][:, :-1]
    )
