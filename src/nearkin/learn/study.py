"""A fitted model as explanations, pictures and reports see it."""

import abc
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.learn.explanation import Explanation, plain
from nearkin.runtime.locks import cached_property
from nearkin.runtime.tensors import to_host
from nearkin.search.alignment import as_record

if TYPE_CHECKING:
    from nearkin.learn.columns.column import Column

RUNNERS_UP = 3
_SAMPLE = 256
_FAR = 1.25  # times the distance within which nearly every training row has a neighbour


class Study(abc.ABC):
    names: Sequence[str]  # of the columns that the model measures
    importances: np.ndarray | None = None  # of those
    labels: np.ndarray | None  # of the training rows
    label_name = "row"
    identifier: str | None = None  # a column that is not measured, but tells the rows apart
    target_name = "target"
    targets: np.ndarray  # amounts, or places in `classes`
    classes: np.ndarray | None
    sample_weights: np.ndarray | None
    used: np.ndarray | None = None  # for each row that was given, whether it is a training row
    shares_ties: bool
    k: int | None  # None if the rows within `radius` vote
    radius: float | None = None
    metric: str
    weighting: str
    scaling = "none"

    @property
    @abc.abstractmethod
    def originals(self) -> np.ndarray:
        """For each training row, the row of which it is a mere repeat, or itself."""

    @property
    def cautions(self) -> list[str]:
        return []

    @property
    def fates(self) -> list[tuple[str, str, float | None, str]]:
        """Each column's name, kind, weight if it is used, and a remark."""
        return [(name, "number", 1.0, "") for name in self.names]

    @abc.abstractmethod
    def explain(self, row: Any) -> Explanation: ...

    @abc.abstractmethod
    def column(self, place: int) -> "Column":
        """One of `names`, for all the training rows."""

    @abc.abstractmethod
    def points(self, rows: np.ndarray) -> Any:
        """The coordinates of some training rows."""

    @abc.abstractmethod
    def placed(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """The coordinates of rows with these values for `names`."""

    @abc.abstractmethod
    def distances(self, point: np.ndarray, points: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def answers(self, points: np.ndarray, k: int | None) -> np.ndarray:
        """As `targets` has them, and NaN where nobody votes."""

    @abc.abstractmethod
    def _searched(self) -> tuple[Any, int]:
        """The index, and how many of its rows can be neighbours."""

    def points_beside(self, rows: np.ndarray, point: Any) -> np.ndarray:
        """The coordinates of some training rows and then of a query, in one dense table."""
        return np.vstack([self.points(rows), point])

    def describes(self, model: Any) -> bool:
        """Whether it still tells of this estimator, whose settings may have been changed."""
        return True

    @property
    def row_index(self) -> np.ndarray:
        """The training rows' labels, or else their places among the rows that were given."""
        if self.labels is not None:
            return self.labels
        return np.arange(len(self.targets)) if self.used is None else np.flatnonzero(self.used)

    def label_of(self, row: int) -> Any:
        return plain(row if self.labels is None else self.labels[row])

    def titles(self, rows: np.ndarray) -> list[str]:
        """What a reader would know these training rows by."""
        return [f"{self.label_name} {self.label_of(row)}" for row in rows]

    def are_far(self, nearest: np.ndarray) -> np.ndarray:
        """Whether queries with their nearest rows so far off are unlike all the training rows."""
        return nearest > (np.inf if self.usual_distance is None else _FAR * self.usual_distance)

    def target_of(self, value: Any) -> Any:
        return plain(value if self.classes is None else self.classes[value])

    @property
    def method(self) -> str:
        who = (
            f"The {self.k} nearest".replace(" 1 ", " ")
            if self.k
            else f"Those within {self.radius:g}"
        )
        scaled = {"standard": "standardised", "rank": "ranked", "range": "0-to-1"}.get(self.scaling)
        weighted = self.importances is not None and np.ptp(self.importances) > 0
        kinds = ", ".join(filter(None, [scaled, "weighted" * bool(weighted)]))
        vote = {"uniform": "equal weight", "distance": "weight 1/distance"}.get(
            self.weighting, f"{self.weighting} weights"
        )
        return (
            f"{who} of {len(self.targets):,} rows, by {self.metric} distance"
            + f" on {kinds} columns" * bool(kinds)
            + f", with {vote}."
        )

    @cached_property
    def usual_distance(self) -> float | None:
        """Within which 99% of a sample of the training rows have a different row."""
        index, available = self._searched()
        if available < 3 or self.metric == "inner product":
            return None
        count = index._source.shape[0]
        rows = np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False)
        distances = nearest_listed(index, index._source[rows], min(available, 8))[0]
        nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
        nearest = nearest[nearest < np.inf]
        return float(np.quantile(nearest, 0.99, method="higher")) if len(nearest) else 0.0


def nearest_listed(index: Any, queries: Any, k: int) -> list[np.ndarray]:
    """The k nearest, or as many as a precomputed graph lists."""
    if hasattr(queries, "indptr") and not hasattr(index, "plan"):
        k = min(k, int(np.diff(queries.indptr).min()))
    return [to_host(part) for part in index.query(queries, k)]


def metric_name(name: str, p: float | None) -> str:
    proper = name.replace("_", " ")
    if name in ("euclidean", "manhattan", "chebyshev", "minkowski", "mahalanobis", "hamming"):
        proper = name.capitalize()
    return f"{proper} (p={p:g})" if name in ("minkowski", "p") and p else proper


def as_row(row: Any) -> Any:
    """One row, however it is given, as a table of one row."""
    row = to_host(row)
    if hasattr(row, "_fields") or getattr(row, "ndim", 2) == 1:
        row = as_record(row)
    if isinstance(row, Mapping):
        return [dict(row)]
    if isinstance(row, list | tuple):
        return row if row and (isinstance(row[0], Mapping) or np.ndim(row[0])) else [row]
    return row.reshape(1, -1) if getattr(row, "ndim", 2) == 1 else row
