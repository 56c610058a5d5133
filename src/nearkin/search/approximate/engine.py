"""What the approximate engines share: each fills a shortlist by estimates, which is verified."""

import abc
import copy
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.search.approximate import kmeans
from nearkin.search.approximate.coding import (
    empty_codes,
    point_coder,
    tiled_over,
)
from nearkin.search.engines.engine import Arrays, Corpus, KernelEngine
from nearkin.search.kernels.centres import Ranker
from nearkin.search.kernels.collector import NEW, Collector, verifier
from nearkin.search.kernels.estimates import code_points
from nearkin.search.kernels.frames import Frame, points_of
from nearkin.search.kernels.shortlisted import Shortlisted, search_shortlisted
from nearkin.search.kernels.shortlists import Shortlists, ordering
from nearkin.search.kernels.structs import Callback, Struct
from nearkin.search.kernels.tiles import QUERIES

_TASK_VALUES = 2**22  # of the queries that one thread holds at once
_MOST_SLOTS = 8192
NO_ROWS = np.empty(0, np.int32)


class Tuning(NamedTuple):
    effort: float  # Each engine's kernel says what it means.
    doubt: float  # how far two estimates can be in the wrong order, in a query's steps
    k: int  # for which the effort was calibrated
    depth: int = 0  # under a mask, how many of the nearest rows the answer is taken from
    hidden: np.ndarray = NO_ROWS  # for each query, a row that must be of no help to it


class ShortlistEngine(KernelEngine):
    """Unlike the others, it may drop rows that a query wants. Its tuning decides how many."""

    is_exact = divisible = False
    follows_links = False  # whether a stored row, once found, gives away its neighbours
    tuning = Tuning(0.0, 0.0, 0)

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        super().__init__(corpus, arrays)
        self.slots = int(np.clip(_TASK_VALUES // corpus.points.columns, QUERIES, _MOST_SLOTS))
        self._frame = Frame(arrays["centre"], corpus.frame.scale, corpus.frame.width)
        self._centres = tiled_over(arrays["centres"], corpus.points.columns)

    def tuned(self, tuning: Tuning) -> Self:
        """Return an engine of the same arrays."""
        engine = copy.copy(self)
        engine.tuning = tuning
        return engine

    def has_few_dimensions(self, work: float) -> bool:
        """Say whether so little work for a query shows that a tree would prune as well."""
        return False

    def kernel(self, found: Collector) -> tuple[Any, Struct]:
        queries = empty_codes(len(found.held), self._frame.width)
        points = points_of(found.batch.points, self.corpus.points.columns)
        coder = point_coder(points, self._frame, queries)
        is_stored = found.batch.first_row != NEW  # Such a query finds itself too.
        depth = max(self.tuning.depth, found.k + is_stored)
        fill, lists = self._filler(kmeans.ranker_for(queries, self._centres), depth, found)
        code = Callback(code_points, coder, np.int32, int, int)
        search = Shortlisted(found, verifier(found), code, fill, lists, ordering(lists), depth)
        return search_shortlisted, search

    @abc.abstractmethod
    def _filler(self, ranker: Ranker, depth: int, found: Collector) -> tuple[Callback, Shortlists]:
        """Return one thread's kernel that fills shortlists, and those lists."""
