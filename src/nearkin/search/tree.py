"""The engine for few dimensions: a wide tree of boxes over float points."""

from collections.abc import Iterator

import numpy as np

from nearkin.search import costs
from nearkin.search.engine import Engine, Material, Worker, worker_of
from nearkin.search.kernels.collector import Collector, verifier
from nearkin.search.kernels.frames import gather, rounding
from nearkin.search.kernels.ordering import STRIDE
from nearkin.search.kernels.splits import split
from nearkin.search.kernels.structs import Callback, aligned, launch
from nearkin.search.kernels.tree import FAN, LEAF, Tree, Walk, search_tree
from nearkin.search.kernels.tree_build import Level, Planter, plant, raise_level
from nearkin.search.partition import Partition, splitter_for
from nearkin.search.threads import share, slices

_REGION = 1024  # rows that are split, and later searched, within the nearest cache
_RUN = 32  # regions planted in one call


def _level(count: int, width: int, dtype: type) -> Level:
    return Level(
        np.empty(count, np.int32), np.empty(count, np.int32), np.empty((count, 2, width), dtype)
    )


class TreeEngine(Engine):
    name = "tree"
    activity = "read {:,.0f} nodes"

    def __init__(self, material: Material, dtype: type = np.float32) -> None:
        points, rows, frame, threads = (
            material.points,
            material.rows,
            material.frame,
            material.threads,
        )
        self.sketch, self.description = material.sketch, f"{np.dtype(dtype)} boxes and leaves"
        columns, width = points.columns, frame.width
        self.partition = partition = Partition(points, rows, frame, _REGION, dtype)
        order, edges = partition.group(points, rows, threads)
        self.rows, self.likely_work = (
            np.empty_like(rows),
            min(len(rows) / 20, 5 * 1.5 ** min(columns, 50)),
        )
        leaves = aligned(len(rows) * columns, dtype)
        largest = int(np.diff(edges).max())
        fetch = Callback(gather, points, np.int32, int, np.float64, float, dtype)
        planted: dict[int, list[np.ndarray]] = {}

        def plant_regions(mine: Iterator[slice]) -> None:
            splitter = splitter_for(aligned(largest * width, dtype).reshape(-1, width), LEAF)
            level, cut = _level(longest, width, dtype), Callback(split, splitter, int, int)
            planter = Planter(
                fetch,
                frame,
                cut,
                splitter,
                columns,
                order,
                edges,
                partition.depths,
                self.rows,
                leaves,
                level,
            )
            for run in mine:
                count = plant(planter, run.start, run.stop)
                planted[run.start] = [
                    part[:count].copy() for part in (level.firsts, level.depths, level.boxes)
                ]

        runs = slices(len(edges) - 1, max(4, min(_RUN, len(edges) // (2 * threads))))
        longest = max(edges[run.stop] - edges[run.start] for run in runs)
        share(runs, threads, plant_regions)
        level = Level(
            *map(np.concatenate, zip(*(planted[region] for region in sorted(planted)), strict=True))
        )
        count = leaf_count = len(level.firsts)
        leaf_edges = np.append(level.firsts, np.int32(len(rows)))
        children: list[np.ndarray] = []
        levels, parents, first = [], 0, 0
        while count > 1 or not parents:
            above, wide = (
                _level(count // 2 + 1, width, dtype),
                np.empty((count // 2 + 1, columns * 2 * FAN), dtype),
            )
            added = launch(raise_level, level, count, above, width, columns, wide)
            children.append(above.firsts[:added] + np.int32(first))
            levels.append(wide[:added].ravel())
            level, first, count, parents = above, first + count, added, parents + added
        boxes = np.concatenate(levels, out=aligned(parents * columns * 2 * FAN, dtype))
        self._height = len(children)
        self._tree = Tree(
            material.norm,
            frame,
            columns,
            leaves,
            self.rows,
            leaf_count,
            leaf_edges,
            boxes,
            np.concatenate(children),
            root=first,
            widen=1 + rounding(columns),
            grain=2 * float(np.finfo(dtype).eps),
            tight=material.tight,
        )

    def cost(self, work: float) -> float:
        return costs.tree(work, self._tree.columns * self._tree.leaves.itemsize // 4)

    def worker(self, found: Collector) -> Worker:
        tree, room = self._tree, 2 * found.k + 256
        walk = Walk(
            tree,
            found,
            verifier(found),
            point=aligned(tree.frame.width, tree.leaves.dtype),
            stack=aligned((self._height + 1) * 2 * FAN, np.int32),
            leaf_keys=aligned(LEAF, np.float32),
            keys=aligned(room + LEAF + STRIDE, np.float32),
            rows=aligned(room + LEAF + STRIDE, np.int32),
            room=room,
        )
        return worker_of(search_tree, walk)
