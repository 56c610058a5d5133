"""One record for each metric: its reference distance, and the norm in which it is filtered."""

import dataclasses
import math
import numbers
from collections.abc import Callable

import numpy as np

from nearkin.search.kernels.collector import Curve
from nearkin.search.kernels.distances import Formula, Table, measure
from nearkin.search.kernels.frames import Norm
from nearkin.search.kernels.structs import launch

# Each takes some rows, their name, and the number of the first.
Factors = Callable[[np.ndarray, str, int], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Metric:
    name: str
    formula: Formula
    norm: Norm = Norm.SQUARES
    p: float = 2.0
    curve: Curve = Curve.STRAIGHT
    factors: Factors | None = None  # one number for each row, which the formula needs
    divided: bool = False  # points are rows over their factors
    embed: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # or made from both
    slack: float = 0.0  # how far rounding can move two embedded points apart

    @property
    def tight(self) -> bool:
        """Whether the filter's norm orders points as this metric orders rows."""
        return self.formula is not Formula.MINKOWSKI

    def filter_norm(self, columns: int) -> tuple[Norm, float]:
        """The norm that bounds this metric best, and by what factor it can be the larger."""
        exponents = {Norm.SUM: 1.0, Norm.SQUARES: 0.5, Norm.MAXIMUM: 0.0}
        norm, factor = self.norm, 1.0
        if self.formula is Formula.MINKOWSKI:
            norm = min(Norm, key=lambda norm: abs(exponents[norm] - 1 / self.p))
            factor = columns ** max(0.0, exponents[norm] - 1 / self.p)
        error = 2.0**-40 + (columns + 8) * 2.0**-51 / min(self.p, 1)
        return norm, factor * math.exp(min(error, 700))


def table_of(formula: Formula, rows: np.ndarray, factors: np.ndarray, p: float = 2.0) -> Table:
    columns, line = rows.shape[1], 64 // rows.itemsize
    return Table(formula, rows, columns, factors, p, 2 + 16 * line // max(columns, line), line)


def _lengths(rows: np.ndarray, name: str, first_row: int) -> np.ndarray:
    """Euclidean lengths, with infinity for a row of zeros, which leaves it zeros when divided."""
    lengths = np.empty(len(rows))
    table = table_of(Formula.EUCLIDEAN, rows, lengths)
    every = np.arange(len(rows), dtype=np.int32)
    launch(measure, table, np.zeros(rows.shape[1]), every, len(rows), math.inf, lengths)
    odd = np.flatnonzero((lengths != 0) & ((lengths < 2.0**-1022) | (lengths == np.inf)))
    if len(odd):
        raise ValueError(
            f"row {first_row + odd[0]} of {name} has length {lengths[odd[0]]}, outside the normal "
            "range of float64; rescale it, which changes no cosine distance"
        )
    lengths[lengths == 0] = np.inf
    return lengths


def _latitude_cosines(rows: np.ndarray, name: str, first_row: int) -> np.ndarray:
    if rows.shape[1] != 2:
        raise ValueError(
            f"haversine needs 2 columns, latitude and longitude, but {name} has {rows.shape[1]}"
        )
    for column, (angle, most) in enumerate({"latitude": np.pi / 2, "longitude": 2 * np.pi}.items()):
        beyond = np.flatnonzero(abs(rows[:, column]) > np.float32(most))
        if len(beyond):
            raise ValueError(
                f"{name} has {angle} {rows[beyond[0], column]} at row {first_row + beyond[0]}, column "
                f"{column}; haversine takes latitude, then longitude, in radians (see np.radians)"
            )
    return np.cos(rows[:, 0].astype(np.float64))


def _on_sphere(rows: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    latitudes, longitudes = rows.T.astype(np.float64)
    return np.column_stack(
        [cosines * np.cos(longitudes), cosines * np.sin(longitudes), np.sin(latitudes)]
    )


_MANHATTAN = Metric("manhattan", Formula.MANHATTAN, Norm.SUM, 1.0)
_EUCLIDEAN = Metric("euclidean", Formula.EUCLIDEAN)
_CHEBYSHEV = Metric("chebyshev", Formula.CHEBYSHEV, Norm.MAXIMUM, math.inf)
_BY_NAME = {
    "euclidean": _EUCLIDEAN,
    "l2": _EUCLIDEAN,
    "manhattan": _MANHATTAN,
    "cityblock": _MANHATTAN,
    "l1": _MANHATTAN,
    "chebyshev": _CHEBYSHEV,
    "cosine": Metric(
        "cosine", Formula.COSINE, curve=Curve.HALF_SQUARE, factors=_lengths, divided=True
    ),
    "haversine": Metric(
        "haversine",
        Formula.HAVERSINE,
        curve=Curve.ARC,
        factors=_latitude_cosines,
        embed=_on_sphere,
        slack=2.0**-44,
    ),
}


def find_metric(name: str | None, p: float | None) -> Metric:
    if p is not None and (not isinstance(p, numbers.Real) or not p > 0):
        raise ValueError(f"p must be a number above 0, not {p!r}")
    if name in (None, "minkowski"):
        power = 2.0 if p is None else float(p)
        named = {metric.p: metric for metric in (_MANHATTAN, _EUCLIDEAN, _CHEBYSHEV)}
        return named.get(power) or Metric("minkowski", Formula.MINKOWSKI, p=power)
    if not isinstance(name, str) or name not in _BY_NAME:
        raise ValueError(
            f"metric {name!r} is not one of {', '.join(sorted([*_BY_NAME, 'minkowski']))}"
        )
    if p is not None and p != _BY_NAME[name].p:
        raise ValueError(f"p={p} contradicts metric={name!r}; p goes with metric='minkowski'")
    return _BY_NAME[name]
