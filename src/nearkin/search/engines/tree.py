"""The engine for few dimensions: a wide tree of boxes over float points."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.runtime.memory_maps import aligned
from nearkin.runtime.threads import pieces, share, slices
from nearkin.search.engines import costs
from nearkin.search.engines.engine import Arrays, Corpus, FilterBuilder, KernelEngine
from nearkin.search.engines.partition import Partition, aligned_beside, cut_regions, splitter_for
from nearkin.search.kernels.collector import Collector, verifier
from nearkin.search.kernels.frames import gather, rounding
from nearkin.search.kernels.ordering import STRIDE
from nearkin.search.kernels.splits import split
from nearkin.search.kernels.structs import Callback, Struct, launch
from nearkin.search.kernels.tree import FAN, LEAF, Tree, Walk, search_tree
from nearkin.search.kernels.tree_build import Level, Planter, plant, raise_level
from nearkin.search.kernels.tree_far import FarWalk, search_tree_from_afar

_LIKELY_COLUMNS = 16
MOST_TREE_COLUMNS = 31  # beyond these, a tree's float copy of the points is too much memory
_REGION = 1024  # rows that are split, and later searched, within the nearest cache
_RUN = 32  # regions planted in one call


def _level(count: int, width: int, dtype: np.dtype) -> Level:
    return Level(
        np.empty(count, np.int32), np.empty(count, np.int32), np.empty((count, 2, width), dtype)
    )


def _plant(corpus: Corpus, partition: Partition, rows: np.ndarray, leaves: np.ndarray) -> Level:
    """Fill in the rows and the points of every leaf, and return the leaves' level."""
    points, frame, threads, dtype = corpus.points, corpus.frame, corpus.threads, leaves.dtype
    order, edges = partition.group(points, corpus.rows, threads)
    runs = slices(len(edges) - 1, max(4, min(_RUN, len(edges) // (2 * threads))))
    longest_run = max(edges[run.stop] - edges[run.start] for run in runs)
    room = int(np.diff(edges).max()) * frame.width
    fetch = Callback(gather, points, np.int32, int, np.float64, float, dtype)
    planted: dict[int, list[np.ndarray]] = {}

    def work(mine: Iterator[slice]) -> None:
        splitter = splitter_for(aligned(room, dtype).reshape(-1, frame.width), LEAF)
        level, cut = _level(longest_run, frame.width, dtype), Callback(split, splitter, int, int)
        regions = (order, edges, partition.depths)
        planter = Planter(
            fetch, frame, cut, splitter, points.columns, *regions, rows, leaves, level
        )
        for run in mine:
            count = plant(planter, run.start, run.stop)
            planted[run.start] = [
                part[:count].copy() for part in (level.firsts, level.depths, level.boxes)
            ]

    share(runs, threads, work)
    return Level(*map(np.concatenate, zip(*(planted[run.start] for run in runs), strict=True)))


def _raise(level: Level, columns: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the boxes of all parents, and for each level upwards, each parent's first child."""
    count, _, width = level.boxes.shape
    boxes: list[np.ndarray] = []
    children, first, dtype = [], 0, level.boxes.dtype
    while count > 1 or not boxes:
        above = _level(count // 2 + 1, width, dtype)
        wide = np.empty((count // 2 + 1, columns * 2 * FAN), dtype)
        parents = launch(raise_level, level, count, above, width, columns, wide)
        children.append(above.firsts[:parents] + np.int32(first))
        boxes.append(wide[:parents].ravel())
        level, first, count = above, first + count, parents
    return np.concatenate(boxes, out=aligned(sum(map(len, boxes)), dtype)), children


class TreeEngine(KernelEngine):
    name = "tree"
    activity = "read {:,.0f} nodes"

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        super().__init__(corpus, arrays)
        columns, dtype = corpus.points.columns, arrays["leaves"].dtype
        leaf_count = len(arrays["edges"]) - 1
        self.description = f"{dtype} boxes and leaves"
        self.partition = Partition(arrays)
        self.tree = Tree(
            corpus.norm,
            corpus.frame,
            columns,
            arrays["leaves"],
            arrays["rows"],
            leaf_count,
            arrays["edges"],
            arrays["boxes"],
            arrays["first_children"],
            root=leaf_count + len(arrays["first_children"]) - 1,
            widen=1 + rounding(columns),
            grain=2 * float(np.finfo(dtype).eps),
            tight=corpus.tight,
        )
        self.likely_cost = self.cost(min(len(corpus.rows) / 20, 5 * 1.5 ** min(columns, 50)))

    @property
    def rows(self) -> np.ndarray:
        return self.tree.rows

    def for_far_queries(self) -> KernelEngine | None:
        return FarTreeEngine(self.corpus, self.arrays)

    def cost(self, work: float) -> float:
        return costs.tree(work, self.tree.columns * self.tree.leaves.itemsize // 4)

    def kernel(self, found: Collector) -> tuple[Any, Struct]:
        tree, room = self.tree, 2 * found.k + 256
        walk = Walk(
            tree,
            found,
            verifier(found),
            point=aligned(tree.frame.width, tree.leaves.dtype),
            stack=aligned((self.arrays["height"] + 1) * 2 * FAN, np.int32),
            leaf_keys=aligned(LEAF, np.float32),
            keys=aligned(room + LEAF + STRIDE, np.float32),
            rows=aligned(room + LEAF + STRIDE, np.int32),
            room=room,
        )
        return search_tree, walk


def _exact_columns(corpus: Corpus, dtype: np.dtype) -> np.ndarray:
    """Say which columns lose nothing in this dtype, as flags and small counts do not."""
    points, frame = corpus.points, corpus.frame
    exact = np.full(points.columns, not points.divided)
    for some in [slice(64), *pieces(len(points.values), 8)] if dtype != np.float64 else ():
        for column in np.flatnonzero(exact):
            with np.errstate(over="ignore"):
                local = (points.values[some, column] - frame.centre[column]) * frame.scale
                exact[column] = (local.astype(dtype) == local).all()
    return exact


class FarTreeEngine(TreeEngine):
    """The same tree, searched with float64 keys."""

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        super().__init__(corpus, arrays)
        self.description += ", with float64 keys"
        dtype = self.tree.leaves.dtype
        exact = _exact_columns(corpus, dtype)
        self._blurs = np.where(exact, 0, np.finfo(dtype).eps / 2) + 2.0**-52

    def for_far_queries(self) -> None:
        return None

    def cost(self, work: float) -> float:
        return costs.tree(work, 10 * self.tree.columns)

    def kernel(self, found: Collector) -> tuple[Any, Struct]:
        tree, levels = self.tree, self.arrays["height"]
        walk = FarWalk(
            tree,
            found,
            verifier(found),
            blurs=self._blurs,
            point=aligned(tree.frame.width, np.float64),
            keys=aligned(levels * FAN, np.float64),
            firsts=aligned(levels, np.int64),
            rows=aligned(LEAF, np.int32),
        )
        return search_tree_from_afar, walk


@dataclasses.dataclass(frozen=True)
class TreeBuilder(FilterBuilder):
    name = TreeEngine.name
    engine = TreeEngine
    needs_pruning = True
    dtype: type = np.float32

    def is_likely_best(self, corpus: Corpus) -> bool:
        return corpus.points.columns <= _LIKELY_COLUMNS

    def least_cost(self, corpus: Corpus) -> float:
        return 0.0 if corpus.points.columns <= MOST_TREE_COLUMNS else math.inf

    def most_precise(self, corpus: Corpus) -> FilterBuilder:
        return TreeBuilder(np.float64)

    def build_arrays(self, corpus: Corpus) -> Arrays:
        points, count = corpus.points, len(corpus.rows)
        regions = cut_regions(points, corpus.rows, corpus.frame, _REGION, self.dtype)
        rows = np.empty_like(corpus.rows)
        leaves = aligned_beside(points.values, count * points.columns, self.dtype)
        level = _plant(corpus, Partition(regions), rows, leaves)
        boxes, children = _raise(level, points.columns)
        return regions | {
            "rows": rows,
            "leaves": leaves,
            "edges": np.append(level.firsts, np.int32(count)),
            "boxes": boxes,
            "first_children": np.concatenate(children),
            "height": len(children),
        }
