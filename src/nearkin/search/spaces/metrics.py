"""The metrics that are a norm of the difference of two rows, and what every metric tells."""

import math

import numpy as np

from nearkin.search.kernels.collector import BoundCurve
from nearkin.search.kernels.formulas import Formula, Storage
from nearkin.search.kernels.frames import Norm

NOTHING = np.empty(0)
LEAST_NORMAL = 2.0**-1022
_TIGHT = {
    1: ("manhattan", Formula.MANHATTAN),
    2: ("euclidean", Formula.EUCLIDEAN),
    math.inf: ("chebyshev", Formula.CHEBYSHEV),
}
# Any other p is filtered by the norm whose 1 / p is nearest.
_EXPONENTS = {Norm.SUM: 1.0, Norm.SQUARES: 0.5, Norm.MAXIMUM: 0.0}


class Metric:
    """A reference distance, and how a norm on the rows' points bounds it from below."""

    name: str
    formula: Formula
    storage = Storage.DENSE
    p = 2.0
    constants = NOTHING
    term_cost = 0.15  # nanoseconds for each column of one distance
    surcharge = 0  # how many times that it costs besides, where no shortcut rules a row out
    least = 0.0  # if it is not 0, a neighbour that is nearer than this, but not at 0, is refused
    may_be_infinite = False  # or else an infinite distance has overflowed

    norm: Norm | None = Norm.SQUARES  # None if nothing filters it
    tight = True  # whether the norm orders points as the metric orders rows
    curve = BoundCurve.STRAIGHT
    stretch = 1.0  # how much longer the norm can be than the curve says, rounding aside
    base = gain = 0.0  # of BoundCurve.PRODUCT

    checks = False  # whether `check` may refuse a row
    recodes = False  # whether the formula reads `recode` of the rows
    has_factors = False
    divided = False  # points are rows over their factors
    embeds = False  # points are `embed` of the rows

    def check(self, rows: np.ndarray, name: str, first_row: int) -> None:
        """Refuse finite rows that it cannot take."""

    def recode(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def factors(self, rows: np.ndarray, name: str, first_row: int) -> np.ndarray:
        """Return the formula's number for each row, and refuse rows that it cannot take."""
        raise NotImplementedError

    def fit(self, rows: np.ndarray, factors: np.ndarray) -> None:
        """Look at all the stored rows, before any is embedded."""

    def embed(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def embed_queries(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return self.embed(rows, factors)

    def slacks(self, points: np.ndarray) -> np.ndarray | float:
        """Bound how far the rounding in `embed` can move a query's point and a row's apart."""
        return 0.0

    def rounding(self, columns: int) -> float:
        """Bound the relative error of the reference distance."""
        return math.expm1(min(2.0**-40 + (columns + 8) * 2.0**-51 / min(self.p, 1), 700))


class Minkowski(Metric):
    """Any p, with or without a weight for each column's term."""

    def __init__(self, p: float, columns: int, weights: np.ndarray | None = None) -> None:
        self.p, self.tight = p, p in _TIGHT
        self.name, self.formula = _TIGHT.get(p, ("minkowski", Formula.MINKOWSKI))
        self.norm = Norm.SUM if p <= 4 / 3 else Norm.SQUARES if p <= 4 else Norm.MAXIMUM
        self.stretch = columns ** max(0.0, _EXPONENTS[self.norm] - 1 / p)
        if not self.tight:
            self.term_cost, self.surcharge = 0.5, 12
        if weights is not None:
            self._weigh(weights)

    def _weigh(self, weights: np.ndarray) -> None:
        if self.p < 2.0**-20:
            raise ValueError(f"with weights, p={self.p} would magnify rounding; use 1e-6 or more")
        self.storage, self.embeds, self.least = Storage.WEIGHTED, True, LEAST_NORMAL
        with np.errstate(over="ignore"):
            roots = np.where(weights > 0, weights ** (1 / self.p), 0)
        # A root leaves the normal range only under a small p, where filters alone use it.
        self._scales = np.where(roots < LEAST_NORMAL, 0, roots.clip(max=2.0**1000))
        self.constants = weights if self.p in (1, 2) else np.concatenate([self._scales, weights])
        if not self.tight:
            self.formula = Formula.WEIGHTED_MINKOWSKI

    def embed(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (rows * self._scales).clip(-(2.0**1000), 2.0**1000)

    def slacks(self, points: np.ndarray) -> np.ndarray:
        return abs(points).sum(axis=1) * 2.0**-51 + 2.0**-1000

    def rounding(self, columns: int) -> float:
        if self.tight and not self.embeds:  # No call of `pow` needs to be allowed for.
            return (columns + 8) * 2.0**-53
        return super().rounding(columns)


class SquaredEuclidean(Minkowski):
    curve = BoundCurve.ROOT

    def __init__(self, columns: int, weights: np.ndarray | None) -> None:
        super().__init__(2.0, columns, weights)
        self.name, self.formula, self.least = "sqeuclidean", Formula.SQUARED, LEAST_NORMAL


class Hamming(Metric):
    name, formula, norm = "hamming", Formula.HAMMING, None

    def __init__(self, columns: int, weights: np.ndarray | None) -> None:
        self.p = float(columns)
        if weights is not None:
            self.storage, self.constants, self.p = Storage.WEIGHTED, weights, math.fsum(weights)


class Bits(Metric):
    """The count of bits in which two rows of bytes differ."""

    name, formula, norm, checks, term_cost = "bits", Formula.BITS, None, True, 0.5

    def check(self, rows: np.ndarray, name: str, first_row: int) -> None:
        if rows.dtype == np.uint8:
            return
        values = rows.astype(np.float64, copy=False)
        if len(places := np.argwhere(values != values.clip(0, 255).round())):
            row, column = places[0]
            raise ValueError(
                f"{name} has {values[row, column]:g} at row {first_row + row}, column {column}; "
                "metric 'bits' takes bytes from 0 to 255, as np.packbits(bits, axis=1) gives. For "
                "packed int8, pass .view(np.uint8)"
            )


class Binary(Metric):
    """A metric on rows of truth values, where any number but 0 is true."""

    formula, norm, recodes, has_factors, term_cost = Formula.BINARY, None, True, True, 0.5

    # With b and c the columns true in only one row, a those true in both and d in neither:
    # top = (bc, b + c, d) . first three, and the distance is top / (top + (a, d, ad) . the rest).
    FORMS = {  # noqa: RUF012
        "dice": (0, 1, 0, 2, 0, 0),
        "jaccard": (0, 1, 0, 1, 0, 0),
        "rogerstanimoto": (0, 2, 0, 1, 1, 0),
        "russellrao": (0, 1, 1, 1, 0, 0),
        "sokalmichener": (0, 2, 0, 1, 1, 0),
        "sokalsneath": (0, 2, 0, 1, 0, 0),
        "yule": (1, 0, 0, 0, 0, 1),
    }

    def __init__(self, name: str, columns: int) -> None:
        self.name, self.p = name, float(columns)
        self.constants = np.array([*self.FORMS[name], 2 if name == "yule" else 1], np.float64)

    def recode(self, rows: np.ndarray) -> np.ndarray:
        packed = np.zeros((len(rows), -(-rows.shape[1] // 64) * 8), np.uint8)
        packed[:, : -(-rows.shape[1] // 8)] = np.packbits(rows != 0, axis=1)
        return packed.view(np.int64)

    def factors(self, rows: np.ndarray, name: str, first_row: int) -> np.ndarray:
        return np.bitwise_count(rows.view(np.uint64)).sum(axis=1, dtype=np.float64)
