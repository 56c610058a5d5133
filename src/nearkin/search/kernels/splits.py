"""Cut a set of points in two, again and again, and send other points down the cuts."""

import math

import numpy as np

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.frames import Points
from nearkin.search.kernels.structs import Pointer, Struct
from nearkin.search.kernels.vectors import (
    bits,
    convert,
    largest,
    load,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    splat,
)

_SAMPLE = 16


class Cuts(Struct):
    """A binary tree. A point goes to `children[node]`, or to the next node if it is over the cut.

    A leaf is its own child under an infinite cut, so that a descent can run on without harm.
    """

    axes: Pointer
    cuts: Pointer
    children: Pointer
    starts: Pointer  # where each node's points begin in the order


class Splitter(Struct):
    cuts: Cuts
    points: Pointer  # [point, width]
    width: int
    order: Pointer
    depths: Pointer  # at the start of each leaf, how deep in the tree it parts from the one before
    stack: Pointer
    leaf_size: int


@helper
def _choose_cut(splitter: Splitter, start: int, stop: int, step: int) -> tuple[int, float]:
    """The column in which every `step`-th point varies most, and their mean in it."""
    points, width, order = splitter.points, splitter.width, splitter.order
    origin = points + order[start] * width
    axis, widest, column = 0, np.float32(0), 0
    while column < width:
        sums = squares = splat(np.float32(0), LANES)
        i, count = start, 0
        while i < stop:
            some = load(points + (order[i] * width + column), LANES) - load(origin + column, LANES)
            gaps = convert(some, np.float32)
            sums, squares = sums + gaps, multiply_add(gaps, gaps, squares)
            i, count = i + step, count + 1
        spreads = squares * count - sums * sums
        if largest(spreads) > widest:
            widest = largest(spreads)
            axis = column + lowest_bit(bits(spreads == widest))
        column += LANES
    mean, i = 0.0, start
    while i < stop:
        mean += points[order[i] * width + axis] - origin[axis]
        i += step
    return axis, origin[axis] + mean / count


@kernel
def split(splitter: Splitter, count: int, depth: int) -> int:
    """Order `count` points so that each leaf is a run of them. Returns the number of nodes."""
    cuts, order, stack = splitter.cuts, splitter.order, splitter.stack
    for i in range(count):
        order[i], splitter.depths[i] = i, 0
    splitter.depths[0] = depth
    node, nodes, top, start, stop = 0, 1, 0, 0, count
    while True:
        cuts.starts[node] = start
        if stop - start <= splitter.leaf_size:
            cuts.axes[node], cuts.cuts[node], cuts.children[node] = 0, math.inf, node
            if top == 0:
                return nodes
            top -= 3
            node, start, stop, depth = stack[top], stop, stack[top + 1], stack[top + 2]
            continue
        step = maximum(1, minimum((stop - start) >> 4, 2 + ((stop - start) >> 6)))
        while True:
            axis, cut = _choose_cut(splitter, start, stop, step)
            values, middle = splitter.points + axis, start
            for i in range(start, stop):
                point = order[i]
                order[i], order[middle] = order[middle], point
                middle += values[point * splitter.width] <= cut
            if start < middle < stop or step == 1:
                break
            step = 1
        if not start < middle < stop:  # the points are as good as equal
            middle, cut = (start + stop) >> 1, math.inf
        cuts.axes[node], cuts.cuts[node], cuts.children[node] = axis, cut, nodes
        depth += 1
        splitter.depths[middle] = depth
        stack[top], stack[top + 1], stack[top + 2] = nodes + 1, stop, depth
        node, nodes, top, stop = nodes, nodes + 2, top + 3, middle


class Router(Struct):
    cuts: Cuts  # in the points' own units
    regions: Pointer  # by node


class Routing(Struct):
    """Some of the points, on their way to their regions."""

    router: Router
    points: Points
    rows: Pointer
    homes: Pointer  # zeros, and then the region of each of `rows`
    counts: Pointer  # [share of the work, region]
    region_count: int
    order: Pointer  # `rows` by region


@helper
def descend(router: Router, node: int, values: Pointer, divisor: float) -> int:
    cuts = router.cuts
    return cuts.children[node] + (values[cuts.axes[node]] > cuts.cuts[node] * divisor)


@kernel
def route(routing: Routing, share: int, start: int, stop: int) -> None:
    """Find the homes of some rows, and count them by region."""
    points, homes = routing.points, routing.homes
    while start < stop:
        last, moved = minimum(start + 32, stop), True  # many descents in flight hide their latency
        while moved:
            moved = False
            for i in range(start, last):
                row = routing.rows[i]
                divisor = points.divisors[row] if points.divided else 1.0
                node = descend(
                    routing.router, homes[i], points.values + row * points.stride, divisor
                )
                moved |= node != homes[i]
                homes[i] = node
        for i in range(start, last):
            homes[i] = routing.router.regions[homes[i]]
            routing.counts[share * routing.region_count + homes[i]] += 1
        start = last


@kernel
def deal(routing: Routing, share: int, start: int, stop: int) -> None:
    """Write some rows into the order, once the counts have been turned into places."""
    places = routing.counts + share * routing.region_count
    for i in range(start, stop):
        routing.order[places[routing.homes[i]]] = routing.rows[i]
        places[routing.homes[i]] += 1
