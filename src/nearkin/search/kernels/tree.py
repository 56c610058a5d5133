"""Search a tree whose nodes are read 16 boxes at a time, and whose leaves 32 rows at a time.

A key is a float32 distance in the tree's frame, squared if the norm is Euclidean.
"""

import math

import numpy as np

from nearkin.search.kernels.collector import (
    STEPS,
    Collector,
    allow,
    begin,
    expect_query,
    expect_row,
    finish,
    has_outrun,
    is_allowed,
    may_skip,
    reach,
)
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.frames import FLOOR, Frame, Norm, add_term, localise
from nearkin.search.kernels.ordering import rough_kth, sift
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.vectors import (
    bits,
    convert,
    lane_numbers,
    load,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    shifted_up,
    smallest,
    splat,
    store,
)

FAN = 16
LEAF = 32
_LIST = 16  # the k up to which the best keys stay in registers
_HALF_LIST = _LIST // 2
_METERED = 32  # nodes between looks at the meter
LARGEST_KEY = 2.0**127  # over that of any row, and under that of an absent child


class Tree(Struct):
    norm: Norm
    frame: Frame
    columns: int
    leaves: Pointer  # each leaf's points, column by column
    rows: Pointer  # in the order of the leaves
    leaf_count: int  # nodes below this number are leaves
    edges: Pointer  # where each leaf begins
    boxes: Pointer  # [parent, column, low or high, child]
    children: Pointer  # each parent's first
    root: int
    widen: float  # covers the rounding of a key
    grain: float  # covers the rounding of points, relative to the query's size
    tight: int  # whether near keys mean near rows


class Walk(Struct):
    """One thread's state."""

    tree: Tree
    found: Collector
    verify: Callback
    point: Pointer
    stack: Pointer  # for each level: the children's keys, the first child, the least unvisited key
    leaf_keys: Pointer
    keys: Pointer  # of the candidates
    rows: Pointer
    room: int


@helper
def _key_limit(walk: Walk, slack: float) -> float:
    """No row that is still wanted has a larger key."""
    gap = (
        reach(walk.found, 0, walk.found.bounds[0]) * walk.tree.frame.scale * walk.tree.widen + slack
    )
    return minimum(gap * gap if walk.tree.norm == Norm.SQUARES else gap, LARGEST_KEY)


@helper
def _descend(walk: Walk, slack: float, guessing: bool) -> float:
    """Verify every row whose key is within a limit that falls on the way. Returns the limit.

    While `guessing`, the limit follows the k-th key before any row is verified.
    """
    tree, found, point, columns = walk.tree, walk.found, walk.point, walk.tree.columns
    k = found.k + (found.batch.first_row >= 0)
    limit = np.float32(_key_limit(walk, slack))
    # The least keys so far, by rank. Apart like this, only half of each insertion waits on a shift.
    evens = odds = splat(np.float32(math.inf), _HALF_LIST)
    node, level, held, due, tested = tree.root, 0, 0, k, 0
    candidates = (walk.keys, walk.rows)
    skipping = may_skip(found)
    while True:
        tested += 1
        if tested == _METERED:
            found.tally[STEPS] += tested
            tested = 0
            if has_outrun(found):
                return math.inf
        if node >= tree.leaf_count:
            gaps = splat(np.float32(0), FAN)
            boxes = tree.boxes + (node - tree.leaf_count) * columns * 2 * FAN
            for column in range(columns):
                low = load(boxes + 2 * FAN * column, FAN)
                high = load(boxes + (2 * FAN * column + FAN), FAN)
                nearest = minimum(maximum(low, point[column]), high)
                gaps = add_term(tree.norm, gaps, convert(nearest - point[column], np.float32))
            # Keys order like their bits. A child's number takes the place of the last four.
            level += 2 * FAN
            store(walk.stack + level, (reinterpret(gaps, np.int32) & -FAN) | lane_numbers(FAN))
            walk.stack[level + FAN] = tree.children[node - tree.leaf_count]
            walk.stack[level + FAN + 1] = 0
        else:
            start = tree.edges[node]
            size, keys = tree.edges[node + 1] - start, splat(np.float32(0), LEAF)
            values = tree.leaves + start * columns
            for column in range(columns):
                some = load(values + column * size, LEAF) - point[column]
                keys = add_term(tree.norm, keys, convert(some, np.float32))
            hits = bits(keys <= limit) & ((1 << size) - 1)
            if hits:
                store(walk.leaf_keys, keys)
                while hits:
                    lane = lowest_bit(hits)
                    key, hits = walk.leaf_keys[lane], hits & (hits - 1)
                    if skipping and not is_allowed(found, 0, tree.rows[start + lane]):
                        continue
                    walk.keys[held], walk.rows[held], held = key, tree.rows[start + lane], held + 1
                    evens, odds = (
                        minimum(maximum(shifted_up(odds), key), evens),
                        minimum(maximum(evens, key), odds),
                    )
                    expect_row(found, tree.rows[start + lane])
                if guessing and held >= due:
                    if k <= _LIST:
                        store(walk.leaf_keys, evens if k & 1 else odds)
                        kth = np.float64(walk.leaf_keys[(k - 1) >> 1])
                    else:
                        kth = rough_kth(walk.keys, held, k)
                    gap = math.sqrt(kth) if tree.norm == Norm.SQUARES else kth
                    gap = gap * (1 + 2.0**-12) + 3 * slack
                    limit = minimum(
                        limit, np.float32(gap * gap if tree.norm == Norm.SQUARES else gap)
                    )
                    if k > _LIST:
                        held = sift(candidates, held, -1.0, limit, candidates)
                        due = held + (held >> 1)
                if held > walk.room or not (guessing or found.hits.capacity):
                    call(
                        walk.verify, (0, walk.rows, sift(candidates, held, -1.0, limit, candidates))
                    )
                    limit, held, due = minimum(limit, np.float32(_key_limit(walk, slack))), 0, k
        while level:  # go to the nearest unvisited child within the limit
            least = walk.stack[level + FAN + 1]
            nearest_key = (
                smallest(reinterpret(load(walk.stack + level, FAN) - least, np.uint32)) + least
            )
            if nearest_key <= reinterpret(limit, np.int32) | (FAN - 1):
                walk.stack[level + FAN + 1] = nearest_key + 1
                node = walk.stack[level + FAN] + (nearest_key & (FAN - 1))
                break
            level -= 2 * FAN
        if not level:
            call(walk.verify, (0, walk.rows, sift(candidates, held, -1.0, limit, candidates)))
            found.tally[STEPS] += tested
            return np.float64(limit)


@kernel
def search_tree(walk: Walk, first: int, stop: int, part: int, parts: int) -> int:
    tree, found, batch, unsound = walk.tree, walk.found, walk.found.batch, 0
    for position in range(first, stop):
        query = batch.order[position]
        expect_query(batch, batch.order[minimum(position + 2, stop - 1)], found.k)
        worth_trying = allow(found, 1)
        localise(
            batch.points + query * batch.point_width,
            tree.columns,
            1.0,
            tree.frame.centre,
            tree.frame.scale,
            walk.point,
        )
        slack = FLOOR
        for column in range(tree.columns):
            slack += abs(walk.point[column]) * tree.grain
        begin(found, 0, query)
        guessing = tree.tight != 0 and found.hits.capacity == 0
        # A guess stands only if the distances then found prove that it left nothing out.
        while worth_trying:
            limit = _descend(walk, slack, guessing)
            if not guessing or limit >= np.float32(_key_limit(walk, slack)):
                break
            bound, guessing = found.bounds[0], False
            begin(found, 0, query)
            found.bounds[0] = bound
        unsound += finish(found, 0)
    return unsound
