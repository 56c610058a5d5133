"""A few principal coordinates that stand in for many columns, and never lengthen a distance."""

import math

import numpy as np

from nearkin.runtime.memory_maps import aligned, empty_beside
from nearkin.runtime.threads import for_each, slices
from nearkin.search.engines.partition import aligned_beside, framed, sample_of
from nearkin.search.kernels.codes import Range, encoder
from nearkin.search.kernels.collector import Collector
from nearkin.search.kernels.frames import FLOOR, Frame, Points, points_of
from nearkin.search.kernels.products import PANEL, ROWS, multiply, orthonormalise, product_rounding
from nearkin.search.kernels.screen import RowCodes, Screen, code_rows
from nearkin.search.kernels.structs import launch
from nearkin.search.kernels.tiles import LINE, Coding
from nearkin.storage.checks import check_exactly, require

_SAMPLE = 1020
_PROBES = 48
_NEIGHBOURS = 2
# Narrower rows are as quick to verify as to screen, and the sum of wider codes may not fit float32.
_SCREENED = range(128, 2**17)


def _panels(matrix: np.ndarray) -> np.ndarray:
    inner, width = matrix.shape
    wide = np.zeros((inner, -(-width // PANEL) * PANEL), np.float32)
    wide[:, :width] = matrix
    panels = aligned(wide.size, np.float32).reshape(-1, inner, PANEL)
    panels[...] = wide.reshape(inner, -1, PANEL).transpose(1, 0, 2)
    return panels


def _times_panels(left: np.ndarray, panels: np.ndarray) -> np.ndarray:
    count, width = len(left), len(panels) * PANEL
    if count % ROWS:
        left = np.concatenate([left, np.zeros((-count % ROWS, left.shape[1]), np.float32)])
    out = np.zeros((len(left), width), np.float32)
    launch(multiply, left, len(left), left.shape[1], panels, width, out)
    return out[:count]


def _product(left: np.ndarray, right: np.ndarray, threads: int) -> np.ndarray:
    panels, out = _panels(right), np.empty((len(left), right.shape[1]), np.float32)

    def fill(some: slice) -> None:
        out[some] = _times_panels(np.ascontiguousarray(left[some]), panels)[:, : out.shape[1]]

    for_each(slices(len(left), ROWS * (1 + 2**21 // right.size)), threads, fill)
    return out


def _squares(table: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", table, table)


def _empty_arrays(points: Points, frame: Frame, basis: np.ndarray) -> dict[str, np.ndarray]:
    count = len(points.values)
    coded = count * (points.columns in _SCREENED)
    return {
        "basis": basis,
        "sketches": empty_beside(points.values, (count, len(basis)), np.float32),
        "codes": aligned_beside(points.values, coded * frame.width, np.int8),
        "facts": np.empty((coded, 4), np.float32),
    }


def check_sketch(points: Points, frame: Frame, arrays: dict[str, np.ndarray]) -> None:
    """Refuse stored arrays that a kernel could not read safely."""
    count, width = len(points.values), len(arrays["basis"])
    coded = count * (points.columns in _SCREENED)
    require(0 < width <= points.columns, "width")
    check_exactly(arrays["basis"], np.float32, width, frame.width)
    check_exactly(arrays["sketches"], np.float32, count, width)
    check_exactly(arrays["codes"], np.int8, coded * frame.width)
    check_exactly(arrays["facts"], np.float32, coded, 4)


class Sketch:
    """The sketches of all points, and, if they are wide, their full codes for a second look."""

    def __init__(
        self,
        points: Points,
        frame: Frame,
        basis: np.ndarray,
        threads: int,
        arrays: dict[str, np.ndarray] | None = None,
    ) -> None:
        """`basis` has a row for each coordinate. Its rows need only be roughly orthonormal.

        `arrays` are those of an earlier sketch of the same points.
        """
        self.width, self._frame, self._panels = len(basis), frame, _panels(basis.T)
        overlaps = abs(_product(basis, basis.T, threads)).sum(axis=0, dtype=np.float64).max()
        growth = math.sqrt(max(1, overlaps) * (1 + self.width * product_rounding(frame.width)))
        self._error = growth * (1 + math.sqrt(self.width)) * product_rounding(frame.width)
        self.stretch = frame.scale * (growth + self._error)

        self._columns = points.columns
        self.arrays = arrays or _empty_arrays(points, frame, basis)
        self.points = points_of(self.arrays["sketches"])
        self._coded = None
        if points.columns in _SCREENED:
            self._coded = RowCodes(
                frame, points.columns, self.arrays["codes"], self.arrays["facts"]
            )
        if not arrays:
            self._fill(points, threads)

    def _fill(self, points: Points, threads: int) -> None:
        frame, width, sketches = self._frame, self._frame.width, self.arrays["sketches"]
        every = np.arange(len(points.values), dtype=np.int32)
        encode = encoder(Coding.BYTES, width, Range.UNTILED)
        ones = (np.arange(width + LINE) < width).astype(np.uint8)

        def fill(some: slice) -> None:
            local = framed(points, every[some], frame)
            sketches[some] = _times_panels(local, self._panels)[:, : self.width]
            if self._coded:
                launch(
                    code_rows, self._coded, encode, local, some.start, some.stop, ones, np.empty(4)
                )

        for_each(slices(len(every), ROWS * (1 + 2**17 // (ROWS * width))), threads, fill)

    def map_queries(self, queries: np.ndarray, points: np.ndarray, slacks: np.ndarray) -> None:
        every = np.arange(len(queries), dtype=np.int32)
        local = framed(points_of(queries, self._columns), every, self._frame)
        points[:] = _times_panels(local, self._panels)[:, : self.width]
        slacks[:] = slacks * self.stretch + 2.5 * self._error * np.sqrt(_squares(local)) + FLOOR

    def screen(self, found: Collector, scale: float) -> Screen | None:
        if not self._coded:
            return None
        slots, width = len(found.held), self._frame.width
        stride, point = -(-width // LINE) * LINE, aligned(width, np.float32)
        codes, facts = aligned(slots * stride, np.uint8), np.empty(4 * slots)
        return Screen(
            self._coded,
            found,
            encoder(Coding.BYTES, width, Range.UNTILED),
            scale,
            point,
            stride,
            codes,
            facts,
        )


def _centred_sample(points: Points, rows: np.ndarray, frame: Frame, size: int) -> np.ndarray:
    sample = framed(points, sample_of(rows, size), frame)
    sample -= np.sort(sample[:: 1 + len(sample) // 64], axis=0)[16:-16].mean(axis=0)
    return sample


def _tamed(sample: np.ndarray) -> np.ndarray:
    """Shorten rows to a typical length, so that outliers do not choose the directions."""
    lengths = np.sqrt(_squares(sample))
    return sample / np.maximum(lengths, np.median(lengths) + 2.0**-40)[:, None]


def effective_columns(points: Points, rows: np.ndarray, frame: Frame) -> float:
    """Estimate how many independent columns of equal spread would leave rows so unlike."""
    sample = _tamed(_centred_sample(points, rows, frame, 4 * _PROBES))
    overlaps = _product(sample[:_PROBES], sample[_PROBES:].T, 1)
    return float(_squares(sample).mean() ** 2 / max((overlaps**2).mean(), 2.0**-100))


class Spectrum:
    """The principal directions of a sample, and how well the first few would filter it."""

    def __init__(
        self, points: Points, rows: np.ndarray, frame: Frame, most: int, threads: int
    ) -> None:
        sample = _centred_sample(points, rows, frame, 2 * _SAMPLE)
        taught, self._held_out = _tamed(sample[::2]), sample[1::2]
        self.basis = taught[:: len(taught) // most][:most]
        for _ in range(2):  # orthogonal iteration, which also puts the directions in order
            self.basis = _product(_product(taught, self.basis.T, threads).T, taught, threads)
            launch(orthonormalise, self.basis, most, frame.width)
        self._coordinates = _product(self._held_out, self.basis.T, threads)

    def survivors(self, widths: list[int]) -> list[float]:
        """Estimate for each width how many rows would pass the sketch for each one wanted."""
        bounds = np.partition(_probe(self._held_out), _NEIGHBOURS, axis=0)[_NEIGHBOURS]
        passing = ((_probe(self._coordinates[:, :width]) <= bounds).sum(axis=0) for width in widths)
        return [max(1.0, (counts.mean() - 1) / _NEIGHBOURS) for counts in passing]


def _probe(table: np.ndarray) -> np.ndarray:
    """Estimate the squared distances from every row to a few of them."""
    probes, squares = slice(0, None, 1 + len(table) // _PROBES), _squares(table)
    return squares[:, None] + squares[probes] - 2 * _product(table, table[probes].T, 1)
