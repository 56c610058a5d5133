"""Search the same tree with float64 keys, for queries that lie far from their neighbours.

From far away all rows are at nearly one distance, and a float32 key cannot tell them apart.
"""

import math

import numpy as np

from nearkin.search.kernels.collector import (
    STEPS,
    Collector,
    allow,
    begin,
    finish,
    has_outrun,
    reach,
)
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.frames import FLOOR, Norm, add_term, localise
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.tree import FAN, LARGEST_KEY, LEAF, Tree
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    bits,
    convert,
    count_bits,
    lane_numbers,
    load,
    lowest_bit,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)


class FarWalk(Struct):
    """One thread's state."""

    tree: Tree
    found: Collector
    verify: Callback
    blurs: Pointer  # by column: over the relative error of the tree's values
    point: Pointer
    keys: Pointer  # for each level: of the children, with infinity for those visited
    firsts: Pointer  # for each level: the first child
    rows: Pointer  # of the candidates


@helper
def _add_gaps(walk: FarWalk, keys: Vector, values: Vector, column: int) -> Vector:
    """Each gap is shortened by what rounding may have done to that one stored value."""
    doubts = minimum(absolute(values), LARGEST_KEY) * walk.blurs[column]
    gaps = absolute(values - walk.point[column]) - doubts
    return add_term(walk.tree.norm, keys, maximum(gaps, 0.0))


@helper
def _box_keys(walk: FarWalk, node: int) -> Vector:
    tree, keys = walk.tree, splat(0.0, FAN)
    boxes = tree.boxes + (node - tree.leaf_count) * tree.columns * 2 * FAN
    for column in range(tree.columns):
        low = convert(load(boxes + 2 * FAN * column, FAN), np.float64)
        high = convert(load(boxes + (2 * FAN * column + FAN), FAN), np.float64)
        keys = _add_gaps(walk, keys, minimum(maximum(low, walk.point[column]), high), column)
    return keys


@helper
def _key_limit(walk: FarWalk, slack: float) -> float:
    tree = walk.tree
    widen = 1 + (tree.columns + 8) * 2.0**-53
    gap = reach(walk.found, 0, walk.found.bounds[0]) * tree.frame.scale * widen + slack
    return minimum(gap * gap if tree.norm == Norm.SQUARES else gap, LARGEST_KEY)


@helper
def _verify_lanes(walk: FarWalk, start: int, lanes: int) -> None:
    count = 0
    while lanes:
        walk.rows[count] = walk.tree.rows[start + lowest_bit(lanes)]
        count += 1
        lanes &= lanes - 1
    call(walk.verify, (0, walk.rows, count))


@helper
def _search_leaf(walk: FarWalk, leaf: int, limit: float, slack: float) -> float:
    """Verify the rows that are within the limit, and return the new limit."""
    tree, start = walk.tree, walk.tree.edges[leaf]
    size, keys = tree.edges[leaf + 1] - start, splat(0.0, LEAF)
    for column in range(tree.columns):
        values = load(tree.leaves + (start * tree.columns + column * size), LEAF)
        keys = _add_gaps(walk, keys, convert(values, np.float64), column)
    keys = where(lane_numbers(LEAF) < size, keys, math.inf)
    hits = bits(keys <= limit)
    if count_bits(hits) > 2 * walk.found.k:  # The best k will rule out most of the others.
        kth = smallest(keys)
        for _ in range(walk.found.k - 1):
            kth = smallest(where(keys > kth, keys, math.inf))
        best = hits & bits(keys <= kth)
        _verify_lanes(walk, start, best)
        limit = _key_limit(walk, slack)
        hits = bits(keys <= limit) & ~best
    if not hits:
        return limit
    _verify_lanes(walk, start, hits)
    return _key_limit(walk, slack)


@helper
def _descend(walk: FarWalk, slack: float) -> None:
    tree, node, level = walk.tree, walk.tree.root, -1
    limit = _key_limit(walk, slack)
    while not has_outrun(walk.found):
        walk.found.tally[STEPS] += 1
        if node >= tree.leaf_count:
            level += 1
            store(walk.keys + level * FAN, _box_keys(walk, node))
            walk.firsts[level] = tree.children[node - tree.leaf_count]
        else:
            limit = _search_leaf(walk, node, limit, slack)
        while level >= 0 and smallest(load(walk.keys + level * FAN, FAN)) > limit:
            level -= 1
        if level < 0:
            return
        keys = load(walk.keys + level * FAN, FAN)
        nearest = lowest_bit(bits(keys == smallest(keys)))
        walk.keys[level * FAN + nearest] = math.inf
        node = walk.firsts[level] + nearest


@kernel
def search_tree_from_afar(walk: FarWalk, first: int, stop: int, part: int, parts: int) -> int:
    tree, found, batch, unsound = walk.tree, walk.found, walk.found.batch, 0
    for position in range(first, stop):
        query = batch.order[position]
        source = batch.points + query * batch.point_width
        localise(source, tree.columns, 1.0, tree.frame.centre, tree.frame.scale, walk.point)
        slack = FLOOR
        for column in range(tree.columns):
            slack += abs(walk.point[column]) * 2.0**-52
        begin(found, 0, query)
        allow(found, 1)
        _descend(walk, slack)
        unsound += finish(found, 0)
    return unsound
