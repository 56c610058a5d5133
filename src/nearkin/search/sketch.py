"""A few principal coordinates that stand in for many columns, and never lengthen a distance."""

import math

import numpy as np

from nearkin.search.kernels.frames import FLOOR, Frame, Points, rounding
from nearkin.search.kernels.products import PANEL, ROWS, multiply
from nearkin.search.kernels.structs import aligned, launch
from nearkin.search.partition import framed, sample_of
from nearkin.search.space import PIECE, points_of
from nearkin.search.threads import for_each, slices

_SAMPLE = 1020
_PROBES = 48
_NEIGHBOURS = 2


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
    out = np.empty((len(left), width), np.float32)
    launch(multiply, left, len(left), left.shape[1], panels, width, out)
    return out[:count]


def _product(left: np.ndarray, right: np.ndarray, threads: int) -> np.ndarray:
    panels, out = _panels(right), np.empty((len(left), right.shape[1]), np.float32)

    def fill(some: slice) -> None:
        out[some] = _times_panels(np.ascontiguousarray(left[some]), panels)[:, : out.shape[1]]

    for_each(slices(len(left), ROWS * (1 + 2**21 // right.size)), threads, fill)
    return out


class Sketch:
    def __init__(self, frame: Frame, columns: int, basis: np.ndarray) -> None:
        self.width = basis.shape[1]
        self._frame, self._columns, self._panels = frame, columns, _panels(basis)
        exact = basis.astype(np.float64)
        growth = math.sqrt(abs(np.einsum("ji,jk->ik", exact, exact)).sum(axis=0).max()) * (
            1 + 2.0**-30
        )
        self._error = growth * (1 + math.sqrt(self.width)) * rounding(frame.width)
        self.stretch = frame.scale * (growth + self._error)

    def map_rows(self, points: Points, threads: int) -> Points:
        every = np.arange(len(points.values), dtype=np.int32)
        out = np.empty((len(every), self.width), np.float32)

        def fill(some: slice) -> None:
            out[some] = _times_panels(framed(points, every[some], self._frame), self._panels)[
                :, : self.width
            ]

        for_each(
            slices(len(every), ROWS * (1 + 2 * PIECE // (ROWS * self._columns))), threads, fill
        )
        return points_of(out)

    def map_queries(self, queries: np.ndarray, points: np.ndarray, slacks: np.ndarray) -> None:
        every = np.arange(len(queries), dtype=np.int32)
        local = framed(points_of(queries, self._columns), every, self._frame)
        points[:] = _times_panels(local, self._panels)[:, : self.width]
        slacks[:] = 2.5 * self._error * np.sqrt(np.einsum("ij,ij->i", local, local)) + FLOOR


class Spectrum:
    """The principal directions of a sample, and how well the first few would filter it."""

    def __init__(
        self, points: Points, rows: np.ndarray, frame: Frame, most: int, threads: int
    ) -> None:
        self._frame, self._columns = frame, points.columns
        sample = framed(points, sample_of(rows, 2 * _SAMPLE), frame)
        sample -= np.sort(sample[:: 1 + len(sample) // 64], axis=0)[16:-16].mean(axis=0)
        # Each row counts for no more than a typical one, so that outliers do not choose the basis.
        lengths = np.sqrt(np.einsum("ij,ij->i", sample[::2], sample[::2]))
        taught = sample[::2] / np.maximum(lengths, np.median(lengths) + 2.0**-40)[:, None]
        start = np.linalg.qr(
            _product(taught.T, _product(taught, taught[:most].T, threads), threads)
        )[0]
        seen = _product(taught, start, threads)
        turn = np.linalg.eigh(_product(seen.T, seen, threads))[1][:, ::-1]
        self._basis = _product(start, turn, threads)
        self._held_out = sample[1::2]
        self._coordinates = _product(self._held_out, self._basis, threads)
        self._threads = threads

    def _squared_distances(self, table: np.ndarray) -> np.ndarray:
        probes = slice(0, None, 1 + len(table) // _PROBES)
        squares = np.einsum("ij,ij->i", table, table)
        return (
            squares[:, None] + squares[probes] - 2 * _product(table, table[probes].T, self._threads)
        )

    def survivors(self, widths: list[int]) -> list[float]:
        """For each width, how many rows would pass the sketch for each one that is wanted."""
        bounds = np.partition(self._squared_distances(self._held_out), _NEIGHBOURS, axis=0)[
            _NEIGHBOURS
        ]
        passing = (
            (self._squared_distances(self._coordinates[:, :width]) <= bounds).sum(axis=0)
            for width in widths
        )
        return [max(1.0, (counts.mean() - 1) / _NEIGHBOURS) for counts in passing]

    def sketch(self, width: int) -> Sketch:
        return Sketch(self._frame, self._columns, self._basis[:, :width])
