"""The metrics that are Euclidean once the rows have been mapped to points."""

import math

import numpy as np

from nearkin.search.kernels.collector import BoundCurve
from nearkin.search.kernels.formulas import Formula, RowTable, Storage, measure, table_of
from nearkin.search.kernels.structs import launch
from nearkin.search.spaces.metrics import LEAST_NORMAL, Metric


def lengths_of(table: RowTable, count: int, name: str, first_row: int) -> np.ndarray:
    """Return Euclidean lengths. A row of zeros gets infinity, so dividing leaves it zeros."""
    lengths = np.empty(count)
    origin = np.zeros(4 if table.storage is Storage.SPARSE else table.columns)
    launch(measure, table, origin, np.arange(count, dtype=np.int32), count, math.inf, lengths)
    return checked_lengths(lengths, name, first_row)


def checked_lengths(lengths: np.ndarray, name: str, first_row: int) -> np.ndarray:
    if not LEAST_NORMAL <= lengths.min() <= lengths.max() < np.inf:
        odd = np.flatnonzero((lengths != 0) & ~((lengths >= LEAST_NORMAL) & (lengths < np.inf)))
        if len(odd):
            raise ValueError(
                f"row {first_row + odd[0]} of {name} has length {lengths[odd[0]]}, outside the "
                "normal range of float64; rescale it"
            )
        lengths[lengths == 0] = np.inf
    return lengths


class Cosine(Metric):
    name, formula, curve, stretch = "cosine", Formula.COSINE, BoundCurve.ROOT, math.sqrt(2)
    has_factors, divided, term_cost = True, True, 0.4

    def __init__(self, weights: np.ndarray | None) -> None:
        self._weights = weights
        if weights is not None:
            self.recodes = True

    def recode(self, rows: np.ndarray) -> np.ndarray:
        if self._weights is None:
            return self._centred(rows, None)
        weights = self._weights[self._weights > 0]
        values = rows[:, self._weights > 0].astype(np.float64, order="C")
        # A row's size plays no part, and near 1 no weight can take it out of range.
        exponents = np.frexp(abs(values).max(axis=1, keepdims=True))[1]
        return self._centred(np.ldexp(values, -exponents), weights) * np.sqrt(weights)

    def _centred(self, rows: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return rows

    def factors(self, rows: np.ndarray, name: str, first_row: int) -> np.ndarray:
        return lengths_of(table_of(Formula.EUCLIDEAN, rows), len(rows), name, first_row)


class Correlation(Cosine):
    name, recodes = "correlation", True

    def _centred(self, rows: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """A row that overflows here is then refused for its length."""
        origin = 0 if weights is None else int(weights.argmax())
        with np.errstate(over="ignore", invalid="ignore"):
            shifted = rows - rows[:, [origin]].astype(np.float64)  # A constant row is now zeros.
            if weights is None:
                parts = shifted / rows.shape[1]
            else:
                parts = shifted * (weights / math.fsum(weights))
            return shifted - np.cumsum(parts, axis=1)[:, -1:]


class InnerProduct(Metric):
    """One more column puts every row on the unit sphere, where a larger product is nearer."""

    name, formula, curve = "inner_product", Formula.INNER_PRODUCT, BoundCurve.PRODUCT
    has_factors = embeds = True

    def factors(self, rows: np.ndarray, name: str, first_row: int) -> np.ndarray:
        lengths = lengths_of(table_of(Formula.EUCLIDEAN, rows), len(rows), name, first_row)
        odd = np.flatnonzero((abs(np.log10(lengths)) > 140) & (lengths < np.inf))
        if len(odd):
            raise ValueError(
                f"row {first_row + odd[0]} of {name} has length {lengths[odd[0]]}; products "
                "are only exact for lengths from 1e-140 to 1e140, so rescale it"
            )
        return lengths

    def fit(self, rows: np.ndarray, factors: np.ndarray) -> None:
        self._longest = float(factors.max(where=factors < np.inf, initial=1e-140))
        self.base, self.gain = 2 + (rows.shape[1] + 8) * 2.0**-48, 2 / self._longest

    def embed(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
        shares = np.where(factors < np.inf, factors / self._longest, 0)
        return np.column_stack([rows / np.float64(self._longest), np.sqrt(1 - shares**2)]).astype(
            np.float32
        )

    def embed_queries(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return np.column_stack([rows / factors[:, None], np.zeros(len(rows))])

    def slacks(self, points: np.ndarray) -> float:
        return 2.0**-23


class Haversine(Metric):
    name, formula, curve, term_cost = "haversine", Formula.HAVERSINE, BoundCurve.ARC, 20.0
    has_factors = embeds = True

    def __init__(self, columns: int, *, any_angle: bool = False) -> None:
        """By default an angle that no place has is refused, since it is likely to be in degrees."""
        if columns != 2:
            raise ValueError(
                f"haversine needs 2 columns, latitude and longitude, but X has {columns}"
            )
        self._limits = (1e6, 1e6) if any_angle else (np.float32(np.pi / 2), np.float32(2 * np.pi))
        self._slack = 2.0**-23 if any_angle else 2.0**-44

    def factors(self, rows: np.ndarray, name: str, first_row: int) -> np.ndarray:
        for column, angle in enumerate(("latitude", "longitude")):
            beyond = np.flatnonzero(abs(rows[:, column]) > self._limits[column])
            if len(beyond):
                raise ValueError(
                    f"{name} has {angle} {rows[beyond[0], column]} at row "
                    f"{first_row + beyond[0]}, column "
                    f"{column}; haversine takes latitude, then longitude, in radians (see "
                    "np.radians)"
                )
        return np.cos(rows[:, 0].astype(np.float64))

    def embed(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
        latitudes, longitudes = rows.T.astype(np.float64)
        return np.column_stack(
            [factors * np.cos(longitudes), factors * np.sin(longitudes), np.sin(latitudes)]
        )

    def slacks(self, points: np.ndarray) -> float:
        return self._slack


class Mahalanobis(Metric):
    name, formula, least = "mahalanobis", Formula.MAHALANOBIS, LEAST_NORMAL

    def __init__(self, matrix: np.ndarray) -> None:
        columns, diagonal = len(matrix), matrix.diagonal()
        self.term_cost = 1 + columns / 8
        # On a unit diagonal, neither range nor conditioning depends on the columns' units.
        widest = np.maximum(abs(matrix).max(axis=0), abs(matrix).max(axis=1))
        used = widest > 0
        scales = np.sqrt(np.where(diagonal > 0, diagonal, np.where(used, widest, 1)))
        with np.errstate(over="ignore"):
            balanced = matrix / scales / scales[:, None]
        if abs(balanced).max() > 2.0**200:
            raise ValueError("VI has a diagonal that no inverse of a covariance matrix has")
        powers = np.ldexp(1.0, np.frexp(scales)[1])  # Scaling by these rounds nothing.
        wide = np.zeros((columns, -(-columns // 8) * 8))
        wide[:, :columns] = matrix / powers / powers[:, None]
        panels = wide.reshape(columns, -1, 8).transpose(1, 0, 2)
        self.constants = np.append(powers * used, panels)

        spectrum, directions = np.linalg.eigh((balanced + balanced.T) / 2)
        size = float(np.linalg.norm(balanced))
        # A square below 0 is mere rounding, unless the matrix is indefinite. Then it is refused.
        self.p = -math.inf if spectrum[0] < -(2.0**-26) * size else 0.0
        self._error = (columns + 8) ** 1.5 * 2.0**-49 * size / max(float(spectrum[0]), 1e-200)
        self.embeds = bool(self._error < 0.01)
        self.norm = self.norm if self.embeds else None
        self._map = scales[:, None] * directions * np.sqrt(abs(spectrum))

    def fit(self, rows: np.ndarray, factors: np.ndarray) -> None:
        sample = np.sort(rows[:: 1 + len(rows) // 63], axis=0)
        self._centre = sample[len(sample) // 2].astype(np.float64)

    def embed(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            points = np.einsum("ij,jk->ik", rows - self._centre, self._map)
        if not (abs(points) < 1e300).all():
            largest = max(abs(rows).max(), abs(self._centre).max())
            raise ValueError(f"values as large as {largest} overflow float64 under this VI")
        return points

    def slacks(self, points: np.ndarray) -> np.ndarray:
        return abs(points).sum(axis=1) * self._error + 2.0**-1000

    def rounding(self, columns: int) -> float:
        return 2.0**-40 + (columns + 8) * 2.0**-51 + 2 * self._error
