"""Rows that never change, with the engines over them; and a choice among those rows."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.runtime import tensors
from nearkin.runtime.locks import cached_property
from nearkin.runtime.memory_maps import empty_beside, is_mapped
from nearkin.runtime.threads import pieces, thread_count
from nearkin.search import validation
from nearkin.search.engines import costs
from nearkin.search.execution.planner import UNPLANNED, Plan, Planner
from nearkin.search.execution.radius import USUAL_K, search_radius
from nearkin.search.execution.searcher import Demand, Searcher
from nearkin.search.results import Answer, RadiusNeighbors
from nearkin.search.spaces.catalogue import device_metric, space_for
from nearkin.search.spaces.space import Space

if TYPE_CHECKING:
    from nearkin.search.engines.device.engine import TensorEngine

_DEVICE_COLUMNS = 2**18  # beyond these, a float32 sum bounds too little
_MOST_ROWS = 0.8  # a choice of more is worth an engine on all the rows, which later ones share


class Recipe:
    """An index's options, and where they have its rows searched."""

    def __init__(self, X: Any, options: dict[str, Any]) -> None:
        self.options, self.threads = options, thread_count(options["n_jobs"])
        self.algorithm = options["algorithm"].replace("tensor", "auto")
        self.device, self.why_on_host = self._device_for(X)

    def _device_for(self, X: Any) -> tuple[Any, str]:
        algorithm, asked = self.options["algorithm"], self.options["device"]
        if algorithm != "tensor" and asked in (None, "cpu") and not tensors.is_off_host(X):
            return None, ""
        device = tensors.device_named(asked or tensors.device_of(X) or "cpu")
        if algorithm != "tensor" and (device.type == "cpu" or algorithm != "auto"):
            return None, ""
        if device.type not in ("cuda", "cpu"):
            return None, f"{device.type} is not known to have exact float64"
        if not self.device_metric:
            return None, "the device engine has only the Euclidean and cosine metrics"
        dense = not (validation.is_sparse(X) or "sparse" in str(getattr(X, "layout", "")))
        if not dense or getattr(X, "shape", (0,))[-1:] > (_DEVICE_COLUMNS,):
            return None, f"the device engine takes dense rows of up to {_DEVICE_COLUMNS:,} columns"
        return device, ""

    @property
    def device_metric(self) -> str | None:
        metric, p, parameters = (self.options[name] for name in ("metric", "p", "metric_params"))
        return device_metric(metric, p, parameters or {})

    def space(self, X: Any, *, copy: bool) -> Space:
        metric, p, parameters = (self.options[name] for name in ("metric", "p", "metric_params"))
        rows, copy = tensors.to_host(X), copy and not tensors.is_off_host(X)
        return space_for(rows, metric, p, parameters or {}, copy=copy, threads=self.threads)


class Segment:
    def __init__(self, recipe: Recipe, rows: Any, ids: int | np.ndarray) -> None:
        """`rows` are checked, and nobody else's to change. `ids` rise: the first, or all."""
        self.recipe, self.rows, self.ids, self.count = recipe, rows, ids, rows.shape[0]

    @classmethod
    def of(cls, recipe: Recipe, X: Any, *, copy: bool) -> "Segment":
        """From rows as a user gave them."""
        if recipe.device is None:
            space = recipe.space(X, copy=copy)
            segment = cls(recipe, space.source, 0)
            segment.space = space
            return segment
        from nearkin.search.engines.device.rows import as_rows, placed

        validation.check_rows(rows := as_rows(X, "X"))
        segment = cls(recipe, placed(rows, "X", recipe.device, copy=copy), 0)
        segment.engine  # noqa: B018  (built now, since it checks the rows' lengths)
        return segment

    @cached_property
    def space(self) -> Space:
        """Rows on a device come to the host only when something there needs them."""
        return self.recipe.space(self.rows, copy=False)

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.space, None, self.recipe.algorithm, self.recipe.threads)

    @cached_property
    def engine(self) -> "TensorEngine":
        from nearkin.search.engines.device.engine import TensorEngine

        return TensorEngine(self.rows, str(self.recipe.device_metric))

    @property
    def pinned(self) -> bool:
        """Whether its rows must stay where they are."""
        return is_mapped(self.rows) or self.recipe.options["metric"] == "precomputed"

    def all_ids(self) -> np.ndarray:
        return np.arange(self.ids, self.ids + self.count) if isinstance(self.ids, int) else self.ids

    def ids_at(self, places: Any) -> Any:
        if isinstance(self.ids, int):
            return places + self.ids if self.ids else places
        return self.ids[tensors.to_host(places)]

    def places_of(self, ids: np.ndarray) -> np.ndarray:
        """Of those of the ids that it holds."""
        if isinstance(self.ids, int):
            return ids[(ids >= self.ids) & (ids < self.ids + self.count)] - self.ids
        places = self.ids.searchsorted(ids).clip(max=self.count - 1)
        return places[self.ids[places] == ids]


class Choice:
    """Some of a segment's rows: those not removed, or those that a query asks for.

    It searches the segment's engine and skips the others, until that has cost as much as an
    engine of its own would.
    """

    def __init__(self, segment: Segment, mask: np.ndarray | None = None) -> None:
        self.segment = segment
        self.count: int = segment.count if mask is None else int(np.count_nonzero(mask))
        self.mask = mask if self.count < segment.count else None
        self._latest: Any = None
        self._own: Planner | None = None
        self._skipping: tuple[Searcher, Searcher] | None = None
        self._regret = 0.0

    def ids(self) -> np.ndarray:
        return self.segment.all_ids()[slice(None) if self.mask is None else self.mask]

    def within(self, chosen: np.ndarray) -> "Choice":
        """`chosen` is a mask over ids."""
        segment, ids = self.segment, self.segment.ids
        mask = chosen[ids : ids + segment.count] if isinstance(ids, int) else chosen[ids]
        return Choice(segment, mask if self.mask is None else mask & self.mask)

    @property
    def _price(self) -> float:
        """Of an engine of its own."""
        return costs.build(self.count, self.segment.rows.shape[1])

    def _own_planner(self) -> Planner:
        assert self.mask is not None
        segment, rows = self.segment, np.flatnonzero(self.mask).astype(np.int32)
        return Planner(segment.space, rows, segment.recipe.algorithm, segment.recipe.threads)

    def _relief(self, outrun: Searcher, demand: Demand) -> Searcher:
        """Where the rows that are skipped lie around the queries, skipping them can be dear."""
        whole = self.segment.planner
        if not len(outrun.mask):
            return (self._own or whole).relief(outrun, demand)
        affordable = (self._price - self._regret) / demand.size
        if not self._own and (other := whole.relief_within(outrun, demand, affordable)):
            self._regret += demand.size * other.cost
            return other
        own = self._latest = self._own = self._own or self._own_planner()
        return own.searcher_for(demand.size, demand.k)

    def _searcher(self, count: int, k: int) -> Searcher:
        segment = self.segment
        if self.mask is not None and not self._own:
            share, whole = self.count / segment.count, segment.planner
            self._regret += count * whole.cost * (1 / share - share) / 2
            brute = count * self.count * segment.space.row_cost
            if self._regret > min(brute, self._price) or (
                share < _MOST_ROWS and not whole.is_built
            ):
                self._own = self._own_planner()
        planner = self._latest = self._own or segment.planner
        searcher = planner.searcher_for(count, k)
        if self.mask is None or planner is self._own:
            return searcher
        skipping = self._skipping
        if not skipping or skipping[0] is not searcher:
            skipping = self._skipping = searcher, searcher.among(self.mask)
        return skipping[1]

    def _search_host(self, queries: Any, k: int, *, stored: bool = False) -> Answer:
        searcher = self._searcher(queries.shape[0], k)
        return searcher.search(queries, k, self.segment.recipe.threads, self._relief, stored)

    @cached_property
    def _engine(self) -> "TensorEngine":
        return self.segment.engine if self.mask is None else self.segment.engine.among(self.mask)

    def search(self, queries: Any, k: int) -> tuple[Any, Any]:
        """Distances and ids. None stands for all the segment's rows, each without itself."""
        segment, stored = self.segment, queries is None
        queries = segment.rows if stored else queries
        distances: Any
        places: Any
        if segment.recipe.device is None:
            distances, places = self._search_host(queries, k, stored=stored)
        else:
            distances, places = self._engine.search(queries, k, self._search_host, stored=stored)
            self._latest = self._engine
        return distances, segment.ids_at(places)

    def search_whole(self, Q: np.ndarray, k: int) -> Answer:
        """As `search`, from unchecked arguments, for all of a host segment whose ids start at 0."""
        segment = self.segment
        queries, planner = segment.space.as_queries(Q), segment.planner
        count, k, self._latest = queries.shape[0], validation.as_k(k, self.count, False), planner
        validation.check_answer(count, k)
        searcher = planner.searcher_for(count, k)
        return searcher.search(queries, k, segment.recipe.threads, planner.relief)

    def search_radius(self, queries: Any, radii: np.ndarray, *, by_row: bool) -> RadiusNeighbors:
        segment, stored = self.segment, queries is None
        found = search_radius(
            self._searcher(len(radii), USUAL_K),
            segment.space.source if stored else queries,
            radii,
            segment.recipe.threads,
            self._relief,
            stored=stored,
            by_row=by_row,
        )
        return found._replace(indices=segment.ids_at(found.indices))

    @property
    def plan(self) -> Plan:
        engine, reason = self._latest.plan if self._latest else UNPLANNED
        why = self.segment.recipe.why_on_host
        if self.segment.recipe.device and isinstance(self._latest, Planner):
            why = "the device engine has no radius search"
        return Plan(engine, f"{reason}; on the CPU, since {why}" if why else reason)


def joined(choices: list[Choice]) -> Choice:
    """The chosen rows, and no others, as one segment."""
    first = choices[0].segment
    if len(choices) == 1 and choices[0].mask is None:
        return choices[0]
    ids = np.concatenate([choice.ids() for choice in choices])
    compact = int(ids[0]) if ids[-1] - ids[0] == len(ids) - 1 else ids
    return Choice(Segment(first.recipe, _stacked(choices), compact))


def _stacked(choices: list[Choice]) -> Any:
    first = choices[0].segment.rows
    if not isinstance(first, np.ndarray):
        parts = [
            c.segment.rows if c.mask is None else c.segment.rows[np.flatnonzero(c.mask)]
            for c in choices
        ]
        if tensors.is_tensor(first):
            return sys.modules["torch"].cat(parts)
        return sys.modules["scipy.sparse"].vstack(parts, format="csr")
    dtype = np.result_type(*{choice.segment.rows.dtype for choice in choices})
    stack, filled = empty_beside(first, (sum(c.count for c in choices), first.shape[1]), dtype), 0
    for choice in choices:
        rows, mask = choice.segment.rows, choice.mask
        for some in [slice(None)] if mask is None else pieces(*rows.shape):
            part = rows if mask is None else rows[some][mask[some]]
            stack[filled : filled + len(part)], filled = part, filled + len(part)
    return stack
