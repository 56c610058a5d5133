"""Regions of near points, cut from a sample."""

from typing import Any

import numpy as np

from nearkin.runtime.memory_maps import aligned, zeros_in_file
from nearkin.runtime.threads import for_each, slices
from nearkin.search.kernels.frames import Frame, Points, gather, padded
from nearkin.search.kernels.splits import Cuts, Router, Routing, Splitter, deal, route, split
from nearkin.search.kernels.structs import launch
from nearkin.storage.checks import check_exactly, check_places, require

_SAMPLE_PER_REGION = 24


def aligned_beside(rows: Any, size: int, dtype: Any) -> np.ndarray:
    """Return aligned zeros, which lie in a file if they are many and the rows do."""
    room = zeros_in_file(rows, (size,), dtype)
    return aligned(size, dtype) if room is None else room


def sample_of(rows: np.ndarray, size: int) -> np.ndarray:
    """Pick one row from each of `size` equal runs, the same every time."""
    if size >= len(rows):
        return rows
    edges = np.arange(size + 1) * len(rows) // size
    scatter = np.arange(size) ** 2 * 0.6180339887498949 % 1
    return rows[edges[:-1] + (scatter * np.diff(edges)).astype(np.int64)]


def exact_points(points: Points, rows: np.ndarray) -> np.ndarray:
    values = points.values[rows].astype(np.float64)
    return values / points.divisors[rows][..., None] if points.divided else values


def unit_scale(typical: float) -> float:
    """Return the power of two that brings a typical size to about 1."""
    # At the lowest scale, a difference that overflows is still beyond the frame's edge.
    return 2.0 ** int(np.clip(-np.frexp(typical)[1], -970, 940))


def frame_of(points: Points, rows: np.ndarray) -> Frame:
    """Return a frame in which a typical point is about 1 from the centre, whatever the outliers."""
    sample = exact_points(points, sample_of(rows, 63))
    centre = np.zeros(padded(points.columns))
    centre[: points.columns] = np.sort(sample, axis=0)[len(sample) // 2]
    extents = np.sort(abs(sample / 2 - centre[: points.columns] / 2).max(axis=1))
    extents = extents[extents > 0]
    typical = extents[len(extents) // 2] if len(extents) else abs(centre).max()
    return Frame(centre, unit_scale(typical), len(centre))


def framed(points: Points, rows: np.ndarray, frame: Frame, dtype: type = np.float32) -> np.ndarray:
    out: np.ndarray = np.empty((len(rows), frame.width), dtype)
    launch(gather, points, rows, len(rows), frame.centre, frame.scale, out)
    return out


def splitter_for(points: np.ndarray, leaf_size: int) -> Splitter:
    count, width = points.shape
    axes, children, starts = np.empty((3, 2 * count), np.int32)
    order, depths = np.empty((2, count), np.int32)
    cuts = Cuts(axes, np.empty(2 * count), children, starts)
    return Splitter(cuts, points, width, order, depths, np.empty(3 * count, np.int32), leaf_size)


def cut_regions(
    points: Points, rows: np.ndarray, frame: Frame, size: int, dtype: type = np.float32
) -> dict[str, np.ndarray]:
    """Return the arrays of a `Partition` into regions of at most about `size` of the rows."""
    sample = sample_of(rows, -(-len(rows) * _SAMPLE_PER_REGION // size))
    splitter = splitter_for(framed(points, sample, frame, dtype), _SAMPLE_PER_REGION)
    nodes, cuts = split(splitter, len(sample), 1), splitter.cuts
    arrays = {name: getattr(cuts, name)[:nodes].copy() for name in ("axes", "children", "starts")}
    with np.errstate(over="ignore"):
        arrays["cuts"] = frame.centre[arrays["axes"]] + cuts.cuts[:nodes] / frame.scale
    begins = splitter.depths > 0
    regions = (np.cumsum(begins) - 1)[arrays["starts"]].astype(np.int32)
    return arrays | {"regions": regions, "depths": splitter.depths[begins]}


def check_partition(arrays: dict[str, np.ndarray], columns: int, regions: int) -> None:
    """Refuse stored arrays that a kernel could not read safely."""
    nodes = len(children := arrays["children"])
    check_places(arrays["axes"], np.int32, nodes, 0, columns)
    check_places(arrays["regions"], np.int32, nodes, 0, regions)
    check_places(children, np.int32, nodes, 0, nodes)
    check_exactly(arrays["cuts"], np.float64, nodes)
    is_leaf = (children == np.arange(nodes)) & (arrays["cuts"] == np.inf)
    leads_on = (children > np.arange(nodes)) & (children < nodes - 1)
    require(nodes and (is_leaf | leads_on).all() and len(arrays["depths"]) == regions, "cuts")


class Partition:
    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        cuts = Cuts(arrays["axes"], arrays["cuts"], arrays["children"], arrays["starts"])
        self.router = Router(cuts, arrays["regions"])
        self.depths = arrays["depths"]

    def group(
        self, points: Points, rows: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows in the order of their regions, and where each region begins and ends."""
        regions = len(self.depths)
        shares = list(enumerate(slices(len(rows), max(8192, -(-len(rows) // (2 * threads))))))
        counts = np.zeros((len(shares), regions), np.int32)
        homes, order = np.zeros_like(rows), np.empty_like(rows)
        routing = Routing(self.router, points, rows, homes, counts, regions, order)
        for_each(shares, threads, lambda s: route(routing, s[0], s[1].start, s[1].stop))
        counts[...] = (np.cumsum(counts.T).reshape(regions, -1) - counts.T).T
        edges = np.append(counts[0], len(rows))
        for_each(
            shares,
            threads if len(rows) > 2**17 else 1,
            lambda s: deal(routing, s[0], s[1].start, s[1].stop),
        )
        return order, edges
