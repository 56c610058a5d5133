"""The engine for few dimensions: a wide tree of boxes over float points."""

from collections.abc import Iterator

import numpy as np

from nearkin.runtime.threads import pieces, share, slices
from nearkin.search.engines import costs
from nearkin.search.engines.arrays import aligned_beside
from nearkin.search.engines.engine import Engine, Material, Worker, worker_of
from nearkin.search.engines.partition import Partition, splitter_for
from nearkin.search.kernels.collector import Collector, verifier
from nearkin.search.kernels.frames import gather, rounding
from nearkin.search.kernels.ordering import STRIDE
from nearkin.search.kernels.splits import split
from nearkin.search.kernels.structs import Callback, aligned, launch
from nearkin.search.kernels.tree import FAN, LEAF, Tree, Walk, search_tree
from nearkin.search.kernels.tree_build import Level, Planter, plant, raise_level
from nearkin.search.kernels.tree_far import FarWalk, search_tree_from_afar

TREE_COLUMNS = 31  # beyond these, a tree's float copy of the points is too much memory
_REGION = 1024  # rows that are split, and later searched, within the nearest cache
_RUN = 32  # regions planted in one call


def _level(count: int, width: int, dtype: np.dtype) -> Level:
    return Level(
        np.empty(count, np.int32), np.empty(count, np.int32), np.empty((count, 2, width), dtype)
    )


def _plant(material: Material, partition: Partition, rows: np.ndarray, leaves: np.ndarray) -> Level:
    """Fill in the rows and the points of every leaf, and return the leaves' level."""
    points, frame, threads, dtype = material.points, material.frame, material.threads, leaves.dtype
    order, edges = partition.group(points, material.rows, threads)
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
    """The boxes of all parents, and for each level upwards, each parent's first child."""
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


class TreeEngine(Engine):
    name = "tree"
    activity = "read {:,.0f} nodes"

    def __init__(self, material: Material, dtype: type = np.float32) -> None:
        count, columns = len(material.rows), material.points.columns
        self.sketch, self.description = material.sketch, f"{np.dtype(dtype)} boxes and leaves"
        self.likely_work = min(count / 20, 5 * 1.5 ** min(columns, 50))
        self.partition = Partition(material.points, material.rows, material.frame, _REGION, dtype)
        self.rows = np.empty_like(material.rows)
        leaves = aligned_beside(material.points.values, count * columns, dtype)
        level = _plant(material, self.partition, self.rows, leaves)
        boxes, children = _raise(level, columns)
        self.material, self.height = material, len(children)
        self.tree = Tree(
            material.norm,
            material.frame,
            columns,
            leaves,
            self.rows,
            leaf_count=len(level.firsts),
            edges=np.append(level.firsts, np.int32(count)),
            boxes=boxes,
            children=np.concatenate(children),
            root=len(level.firsts) + sum(map(len, children)) - 1,
            widen=1 + rounding(columns),
            grain=2 * float(np.finfo(dtype).eps),
            tight=material.tight,
        )

    def cost(self, work: float) -> float:
        return costs.tree(work, self.tree.columns * self.tree.leaves.itemsize // 4)

    def worker(self, found: Collector) -> Worker:
        tree, room = self.tree, 2 * found.k + 256
        walk = Walk(
            tree,
            found,
            verifier(found),
            point=aligned(tree.frame.width, tree.leaves.dtype),
            stack=aligned((self.height + 1) * 2 * FAN, np.int32),
            leaf_keys=aligned(LEAF, np.float32),
            keys=aligned(room + LEAF + STRIDE, np.float32),
            rows=aligned(room + LEAF + STRIDE, np.int32),
            room=room,
        )
        return worker_of(search_tree, walk)


def _exact_columns(material: Material, dtype: np.dtype) -> np.ndarray:
    """Which columns lose nothing in this dtype, as flags and small counts do not."""
    points, frame = material.points, material.frame
    exact = np.full(points.columns, not points.divided)
    for some in [slice(64), *pieces(len(points.values), 8)] if dtype != np.float64 else ():
        for column in np.flatnonzero(exact):
            with np.errstate(over="ignore"):
                local = (points.values[some, column] - frame.centre[column]) * frame.scale
                exact[column] = (local.astype(dtype) == local).all()
    return exact


class FarTreeEngine(Engine):
    """A tree that is already built, searched with float64 keys."""

    name = TreeEngine.name
    activity = TreeEngine.activity

    def __init__(self, built: TreeEngine) -> None:
        self.rows, self.partition, self.sketch = built.rows, built.partition, built.sketch
        self.description = f"{built.description}, with float64 keys"
        self._built = built
        dtype = built.tree.leaves.dtype
        exact = _exact_columns(built.material, dtype)
        self._blurs = np.where(exact, 0, np.finfo(dtype).eps / 2) + 2.0**-52

    def cost(self, work: float) -> float:
        return costs.tree(work, 10 * self._built.tree.columns)

    def worker(self, found: Collector) -> Worker:
        tree, levels = self._built.tree, self._built.height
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
        return worker_of(search_tree_from_afar, walk)
