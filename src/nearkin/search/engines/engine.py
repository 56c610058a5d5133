"""The interface of every engine, and of the builder that makes it."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.search.engines.partition import Partition, frame_of
from nearkin.search.engines.sketch import Sketch
from nearkin.search.kernels.collector import Collector
from nearkin.search.kernels.frames import Frame, Norm, Points
from nearkin.search.kernels.structs import Struct
from nearkin.search.results import Answer, Plan
from nearkin.search.spaces.space import Space

# All that an engine has built, by name: arrays, which must stay `aligned`, and a few numbers.
Arrays = dict[str, Any]

# Finds the k nearest rows to some float64 queries, by the kernel engines.
HostSearch = Callable[[np.ndarray, int], Answer]


@dataclasses.dataclass(frozen=True)
class Corpus:
    """The rows of a space that an engine is to hold."""

    space: Space
    rows: np.ndarray
    threads: int
    sketch: Sketch | None = None  # whose points stand in for the space's own

    @property
    def points(self) -> Points:
        return (self.sketch or self.space).points

    @cached_property
    def frame(self) -> Frame:
        return frame_of(self.points, self.rows)

    @property
    def norm(self) -> Norm:
        return cast(Norm, self.space.metric.norm)

    @property
    def tight(self) -> bool:
        """Whether the norm orders the points as the metric orders the rows."""
        return self.space.metric.tight and not self.sketch


class Engine:
    """A search over arrays that are already built."""

    name: str

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        self.corpus = corpus
        self.arrays = arrays


class BatchEngine(Engine, abc.ABC):
    """An engine that answers whole batches itself, ahead of the planner."""

    plan: Plan

    @abc.abstractmethod
    def restricted(self, mask: np.ndarray) -> Self:
        """Return the same engine, skipping the rows where the mask is false."""

    @abc.abstractmethod
    def search(self, queries: Any, k: int, fallback: HostSearch, *, stored: bool) -> Any:
        """Return distances and rows. `stored` queries are rows that must not find themselves."""


class KernelEngine(Engine, abc.ABC):
    """An engine whose kernel passes the collector every row that a query may want."""

    description = ""
    activity = ""  # what its count of work counts
    likely_cost: float  # of a query, before any pilot has run
    is_exact = True  # or else it may drop rows that a query wants
    exhaustive = False  # whether it measures every row
    slots = 0  # queries that it likes to hold at once; 0 if it takes them one by one, whole
    divisible = True  # whether threads can share out its rows, if it has slots and few queries
    partition: Partition | None = None  # by which to order the queries

    @property
    def rows(self) -> np.ndarray:
        """The rows that it holds. If near ones are together, an even sample meets every region."""
        return self.corpus.rows

    @abc.abstractmethod
    def kernel(self, found: Collector) -> tuple[Any, Struct]:
        """Return the kernel, and its state for one thread. It is called as a `Worker`."""

    def cost(self, work: float) -> float:
        """Return what filtering costs a query, given the engine's count of its work."""
        return 0.0

    def has_pruned(self, work: float) -> bool:
        """Say whether this count of work shows that whole regions were ruled out."""
        return True

    def thinned(self, rows: np.ndarray) -> "KernelEngine | None":
        """Build the same engine over a sample, if it gains from a bound that is found there."""
        return None

    def to_stored(self) -> dict[str, Any] | None:
        """Return what a file should hold of it, or None if it is better built again."""
        return None

    def for_far_queries(self) -> "KernelEngine | None":
        """Return another search of the same arrays, if there is one that suits far queries."""
        return None


Built = TypeVar("Built", bound=Engine)


class EngineBuilder(abc.ABC, Generic[Built]):
    name: ClassVar[str]
    engine: ClassVar[Any]  # the class that `assemble` makes

    def accepts(self, space: Space) -> bool:
        return True

    @abc.abstractmethod
    def build_arrays(self, corpus: Corpus) -> Arrays:
        """Do all the slow work."""

    def assemble(self, corpus: Corpus, arrays: Arrays) -> Built:
        """Make an engine of arrays that were built for the same corpus, now or earlier."""
        return self.engine(corpus, arrays)

    def check(self, corpus: Corpus, arrays: Arrays) -> None:
        """Refuse stored arrays that a kernel could not read safely. By default none are stored."""
        raise ValueError(f"{self.name} is always built anew")

    def build(self, corpus: Corpus) -> Built:
        return self.assemble(corpus, self.build_arrays(corpus))


class FilterBuilder(EngineBuilder[KernelEngine]):
    """The builder of an engine that rules rows out by their points. It is hashable."""

    needs_pruning: ClassVar[bool] = False  # whether it can win only where regions can be ruled out

    def is_likely_best(self, corpus: Corpus) -> bool:
        return False

    @abc.abstractmethod
    def least_cost(self, corpus: Corpus) -> float:
        """Return the least that a query is likely to cost, or infinity to stay out of trials."""

    def most_precise(self, corpus: Corpus) -> "FilterBuilder":
        """Return the variant that lets the fewest rows through."""
        return self

    def gains_from_precision(self, filtering: float, verifying: float) -> bool:
        """Say whether that variant deserves a trial, given what this one has cost a query."""
        return True
