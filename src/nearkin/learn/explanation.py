"""Why a model answered as it did: the table that a textbook works by hand."""

import dataclasses
import importlib.util
import json
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.tensors import on_device

if TYPE_CHECKING:
    from nearkin.learn.study import Study


class Neighbor(NamedTuple):
    row: int  # its place among the training rows
    label: Any  # its label in a frame's index, or its line in a file
    distance: float
    rank: int
    votes: bool  # whether it is among the k
    target: Any
    weight: float
    copies: int  # rows that this one stands for, where there are too many equal ones to list
    values: dict[str, Any]
    shares: dict[str, float]  # each column's part of the distance; empty if it has no parts


class Nearby(NamedTuple):
    """The voters and then the runners-up, nearest first."""

    rows: np.ndarray
    distances: np.ndarray
    weights: np.ndarray  # of the voters only
    targets: np.ndarray
    copies: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """One answer and the whole reason for it. `print` it, or leave it at the end of a cell.

    Attributes
    ----------
    prediction : a class or a number
    votes : dict
        Each class's weight, heaviest first; empty for regression.
    probabilities : dict
    neighbors, runners_up : list of Neighbor
        The rows that vote, and the next few that do not.
    query : dict
    is_far : bool
        Whether the query is unusually far from all the training rows.
    """

    prediction: Any
    query: dict[str, Any]
    study: "Study"
    nearby: Nearby
    point: np.ndarray  # the query's coordinates
    position: np.ndarray  # and its value in each of the study's columns
    _cells: list[list[Any]]
    _shares: np.ndarray | None
    device: Any = None  # of the query, if it was a tensor

    @property
    def distances(self) -> Any:
        """Of the rows that vote. Like `indices`, a tensor if the query was one."""
        return on_device(self.nearby.distances[: len(self.nearby.weights)], self.device)

    @property
    def indices(self) -> Any:
        return on_device(self.nearby.rows[: len(self.nearby.weights)], self.device)

    @cached_property
    def rows(self) -> list[Neighbor]:
        """The neighbours, and then the runners-up."""
        study, (rows, distances, weights, targets, copies) = self.study, self.nearby
        ranks = copies.cumsum() - copies + 1
        if study.shares_ties:
            ranks = ranks[distances.searchsorted(distances)]
        names, voters = list(self.query), len(weights)
        columns = (
            rows.tolist(),
            plain_list(rows if study.labels is None else study.labels[rows]),
            distances.tolist(),
            ranks.tolist(),
            [place < voters for place in range(len(rows))],
            plain_list(targets if study.classes is None else study.classes[targets]),
            weights.tolist() + [0.0] * (len(rows) - voters),
            copies.tolist(),
            [dict(zip(names, cells, strict=True)) for cells in self._cells],
            _largest_first(
                names, np.empty((len(rows), 0)) if self._shares is None else self._shares
            ),
        )
        return list(map(Neighbor._make, zip(*columns, strict=True)))

    @property
    def neighbors(self) -> list[Neighbor]:
        return self.rows[: len(self.nearby.weights)]

    @property
    def runners_up(self) -> list[Neighbor]:
        return self.rows[len(self.nearby.weights) :]

    @cached_property
    def votes(self) -> dict[Any, float]:
        classes, weights = self.study.classes, self.nearby.weights
        if classes is None:
            return {}
        met, seats = np.unique(self.nearby.targets[: len(weights)], return_inverse=True)
        tally = zip(map(plain, classes[met]), np.bincount(seats, weights).tolist(), strict=True)
        return dict(sorted(tally, key=lambda pair: (pair[0] != self.prediction, -pair[1])))

    @property
    def probabilities(self) -> dict[Any, float]:
        total = math.fsum(self.votes.values())
        return {label: weight / total for label, weight in self.votes.items()}

    @property
    def is_far(self) -> bool:
        return bool(self.study.are_far(self.nearby.distances[:1]).any())

    def table(self, *, order: str = "distance", width: int | None = None) -> str:
        """The worked table as text: nearest first or, with `order="row"`, in the rows' order."""
        from nearkin.show.worked import as_text

        return as_text(self, order, width)

    def plot(
        self,
        ax: Any = None,
        *,
        columns: Any = None,
        regions: bool = False,
        zoom: bool | None = None,
    ) -> Any:
        """Draw the query among the training rows, with its neighbours ringed. Returns the axes.

        `columns` names the two to draw; by default more than two are projected. With two in all,
        the edge of the neighbourhood is drawn too, and `regions` shades each place by its answer.
        By default the view zooms in where the neighbours would be too close to see.
        """
        from nearkin.show.neighbourhood import plot_neighbourhood

        return plot_neighbourhood(self, ax, columns, regions=regions, zoom=zoom)

    def to_frame(self, backend: Any = None) -> Any:
        """`rows` as a frame of "pandas", "polars" or "pyarrow"; by default, the first installed."""
        import narwhals as nw

        installed = (
            name for name in ("pandas", "polars", "pyarrow") if importlib.util.find_spec(name)
        )
        columns = {
            name: [getattr(row, name) for row in self.rows] for name in Neighbor._fields[:-2]
        }
        for name in self.query:
            own = f"{name} (value)" if name in columns else name
            columns[own] = [row.values[name] for row in self.rows]
        for name in self.query if self._shares is not None else ():
            columns[f"{name} (share)"] = [row.shares.get(name, 0.0) for row in self.rows]
        chosen: Any = backend or next(installed)
        return nw.from_dict(columns, backend=chosen).to_native()

    def to_dict(self) -> dict[str, Any]:
        return {
            "prediction": self.prediction,
            "votes": [{"class": label, "weight": weight} for label, weight in self.votes.items()],
            "is_far": self.is_far,
            "method": self.study.method,
            "query": self.query,
            "neighbors": [row._asdict() for row in self.neighbors],
            "runners_up": [row._asdict() for row in self.runners_up],
        }

    def to_json(self, **options: Any) -> str:
        """Strict JSON, with null for NaN and infinity. The options are those of `json.dumps`."""
        text = json.dumps(self.to_dict(), default=str)
        return json.dumps(json.loads(text, parse_constant=lambda _: None), **options)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        from nearkin.show.pages import explanation_html

        return explanation_html(self)


def plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    return value.item() if isinstance(value, np.generic) else value


def plain_list(values: np.ndarray) -> list[Any]:
    return [plain(value) for value in values] if values.dtype.kind in "OM" else values.tolist()


def _largest_first(names: list[str], shares: np.ndarray) -> list[dict[str, float]]:
    order = np.argsort(-shares, kind="stable")
    ranked = zip(order.tolist(), np.take_along_axis(shares, order, 1).tolist(), strict=True)
    return [{names[j]: share for j, share in zip(*row, strict=True) if share} for row in ranked]
