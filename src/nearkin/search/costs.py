"""What each kind of work costs, in rough nanoseconds of one AVX2 core. Only ratios matter."""

from nearkin.search.kernels.distances import Formula
from nearkin.search.metrics import Metric

PILOTS = 1e7  # the least work for which it pays to try engines out
_DEAR_TERMS = {Formula.COSINE: 0.4, Formula.MINKOWSKI: 0.5, Formula.HAVERSINE: 20.0}


def brute(rows: float, columns: int, metric: Metric) -> float:
    return rows * (5 + columns * _DEAR_TERMS.get(metric.formula, 0.15))


def build(rows: float, columns: int) -> float:
    return 5e5 + rows * (80 + 1.5 * columns)


def verify(rows: float, columns: int) -> float:
    """Unlike `brute`, this reads rows from all over memory."""
    return rows * (20 + 0.45 * columns)


def screen(rows: float, columns: int) -> float:
    return rows * (15 + columns / 11)


def tree(nodes: float, columns: int) -> float:
    return 400 + nodes * (25 + 2 * columns)


def cells(rows: float, code_bytes: int, cell_count: int) -> float:
    return 3000 + rows * (0.15 + code_bytes / 100) + cell_count * (20 + code_bytes / 2)


def projection(rows: float, columns: int, width: int) -> float:
    return rows * columns * (0.5 + width / 35)
