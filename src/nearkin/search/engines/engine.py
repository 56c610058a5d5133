"""What the search needs of an engine, and what an engine is built from."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.search.engines import costs
from nearkin.search.engines.partition import Partition, frame_of
from nearkin.search.engines.sketch import Sketch
from nearkin.search.kernels.collector import Collector
from nearkin.search.kernels.frames import Frame, Norm, Points
from nearkin.search.kernels.structs import Struct, bound

# Answers the queries from one place to another in a batch's order, from one of so many parts of
# the rows: (first, stop, part, parts). Returns how many of the answers are not sound.
Worker = Callable[[int, int, int, int], int]


def worker_of(search: Any, state: Struct) -> Worker:
    return bound(search, state, int, int, int, int)


@dataclasses.dataclass(frozen=True)
class Material:
    points: Points
    rows: np.ndarray
    frame: Frame
    norm: Norm
    tight: bool  # whether the norm orders the points as the metric orders the rows
    threads: int
    sketch: Sketch | None = None  # that made the points

    def through(self, sketch: Sketch) -> "Material":
        frame = frame_of(sketch.points, self.rows)
        return Material(sketch.points, self.rows, frame, self.norm, False, self.threads, sketch)


class Engine(abc.ABC):
    """A way to pass a collector every one of `rows` that its queries may want."""

    name: str
    description = ""
    activity = ""  # what its count of work counts
    likely_work = 0.0  # that count, before any pilot has run
    rows: np.ndarray
    slots = 0  # queries that it likes to hold at once; 0 if it takes them one by one, whole
    partition: Partition | None = None  # by which to order the queries
    sketch: Sketch | None = None

    @abc.abstractmethod
    def worker(self, found: Collector) -> Worker:
        """A worker for one thread, with working memory of its own."""

    def cost(self, work: float) -> float:
        """What filtering costs a query, given the engine's count of its work."""
        return 0.0

    def verifying(self, row_cost: float) -> float:
        """What it costs to verify a row that this engine hands over."""
        return costs.verify(1, row_cost)

    def thinned(self, rows: np.ndarray) -> "Engine | None":
        """The same engine over a sample of its rows, if it gains from a bound found in one."""
        return None
