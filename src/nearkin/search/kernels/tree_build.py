"""Build the wide tree: leaves of rows, then level upon level of nodes."""

import math

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.frames import Frame
from nearkin.search.kernels.splits import Splitter
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.tree import FAN
from nearkin.search.kernels.vectors import load, maximum, minimum, store


class Level(Struct):
    """Nodes side by side."""

    firsts: Pointer  # each one's first row or child
    depths: Pointer  # how deep among the cuts each parts from the one before
    boxes: Pointer  # [node, low or high, width]


class Planter(Struct):
    """One thread's means to turn regions into leaves."""

    gather: Callback
    frame: Frame
    split: Callback
    splitter: Splitter
    columns: int
    order: Pointer  # rows by region
    edges: Pointer  # where each region begins
    depths: Pointer  # by region
    rows: Pointer  # rows by leaf
    leaves: Pointer
    level: Level  # the leaves of the last call


@helper
def _plant_region(planter: Planter, start: int, stop: int, depth: int, leaf: int) -> int:
    """Split a region and store its leaves, numbered from `leaf`. Returns the next number."""
    splitter = planter.splitter
    level = planter.level
    frame = planter.frame
    columns = planter.columns
    count, width = stop - start, frame.width
    call(planter.gather, (planter.order + start, count, frame.centre, frame.scale, splitter.points))
    call(planter.split, (count, depth))
    first = 0
    while first < count:
        size = 1
        while first + size < count and splitter.depths[first + size] == 0:
            size += 1
        members, values = splitter.order + first, planter.leaves + (start + first) * columns
        level.firsts[leaf], level.depths[leaf] = start + first, splitter.depths[first]
        for i in range(size):
            planter.rows[start + first + i] = planter.order[start + members[i]]
            source, target, end = splitter.points + members[i] * width, i, size * columns
            while target < end:
                values[target] = source[0]
                source, target = source + 1, target + size
        for column in range(0, width, LANES):
            low = high = load(splitter.points + (members[0] * width + column), LANES)
            for i in range(size):
                some = load(splitter.points + (members[i] * width + column), LANES)
                low, high = minimum(low, some), maximum(high, some)
            store(level.boxes + (2 * leaf * width + column), low)
            store(level.boxes + ((2 * leaf + 1) * width + column), high)
        leaf, first = leaf + 1, first + size
    return leaf


@kernel
def plant(planter: Planter, first: int, stop: int) -> int:
    """Turn some regions into leaves, and return how many."""
    leaves, edges = 0, planter.edges
    for region in range(first, stop):
        if edges[region] < edges[region + 1]:
            leaves = _plant_region(
                planter, edges[region], edges[region + 1], planter.depths[region], leaves
            )
    return leaves


@kernel
def raise_level(
    below: Level, count: int, above: Level, width: int, columns: int, out: Pointer
) -> int:
    """Group `count` nodes under parents, parting them where the cuts are shallowest.

    `out` gets the boxes of each parent's children: [parent, column, low or high, child].
    """
    parent = first = 0
    while first < count:
        stop = count
        if count - first > FAN:
            stop = first + FAN
            for other in range(first + FAN - 1, first + 1, -1):
                stop = other if below.depths[other] < below.depths[stop] else stop
        above.firsts[parent], above.depths[parent] = first, below.depths[first]
        for column in range(columns):
            low, high = math.inf, -math.inf
            for child in range(FAN):
                out[child] = out[FAN + child] = math.inf
                if first + child < stop:
                    out[child] = below.boxes[2 * (first + child) * width + column]
                    out[FAN + child] = below.boxes[(2 * (first + child) + 1) * width + column]
                    low, high = minimum(low, out[child]), maximum(high, out[FAN + child])
            above.boxes[2 * parent * width + column] = low
            above.boxes[(2 * parent + 1) * width + column] = high
            out = out + 2 * FAN
        parent, first = parent + 1, stop
    return parent
