"""One answer and the rows behind it: the table that a textbook works by hand."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.explanation.attribution import shares_of
from nearkin.neighbors.adjustment import Corrections
from nearkin.neighbors.ballots import Ballots
from nearkin.neighbors.model import Model
from nearkin.neighbors.vote import NOBODY
from nearkin.runtime.locks import cached_property
from nearkin.runtime.public import public
from nearkin.runtime.tensors import on_device
from nearkin.storage import old_pickles
from nearkin.tables.kinds.column import Relation

_RUNNERS_UP = 3


@public
class Neighbor(NamedTuple):
    """One training row of an explanation.

    Attributes
    ----------
    row : int
        Its place among the training rows.
    label : object
        Its label in a frame's index, or its line in a file.
    distance : float
        From the query.
    rank : int
        From 1. Where ties are shared, rows at one distance have one rank.
    votes : bool
        Whether it is among those that vote.
    target : object
        Its class or amount.
    weight : float
        Of its vote.
    copies : int
        How many rows it stands for, where there are too many equal ones to list.
    values : dict
        Its cells, by column.
    shares : dict
        Each column's part of the distance, largest first; empty if the distance has no parts.
    corrections : dict or None
        If the vote is adjusted, what each column adds to the target, largest first. For classes,
        the target counts as 1 if it is the predicted class, and as 0 if not. An entry "(limit)"
        keeps the answer within its range.
    adjusted : float or None
        The target with those corrections.
    relations : dict or None
        For each column of text, the heaviest words that it shares with the query. For each place,
        its distance from the query's in kilometres.

    Examples
    --------
    >>> import nearkin
    >>> model = nearkin.KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"])
    >>> nearest = model.explain([2]).neighbors[0]
    >>> nearest.row, nearest.distance, nearest.target
    (0, 2.0, 'low')
    """

    row: int
    label: Any
    distance: float
    rank: int
    votes: bool
    target: Any
    weight: float
    copies: int
    values: dict[str, Any]
    shares: dict[str, float]
    corrections: dict[str, float] | None = None
    adjusted: float | None = None
    relations: dict[str, Any] | None = None


class Nearby(NamedTuple):
    """The voters and then the runners-up, nearest first."""

    rows: np.ndarray
    distances: np.ndarray
    weights: np.ndarray  # of the voters only
    targets: np.ndarray
    copies: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """The data of `nearkin.Explanation`, which describes it."""

    prediction: Any
    query: dict[str, Any]
    model: Model
    nearby: Nearby
    point: np.ndarray  # the query's coordinates
    position: Any  # and its value in each of the measured columns
    cells: list[list[Any]]
    shares: np.ndarray | None
    device: Any  # of the query, if it was a tensor
    corrections: Corrections | None = None
    relations: dict[str, Relation] | None = None  # by column
    inexact: Sequence[str] = ()  # columns whose cells may not be as the table had them

    @property
    def distances(self) -> Any:
        """The distances to the rows that vote. Like `indices`, a tensor if the query was one."""
        return on_device(self.nearby.distances[: len(self.nearby.weights)], self.device)

    @property
    def indices(self) -> Any:
        """The places of the rows that vote."""
        voters = self.nearby.rows[: len(self.nearby.weights)]
        return on_device(self.model.samples.places_of(voters), self.device)

    @cached_property
    def rows(self) -> list[Neighbor]:
        """The neighbours, and then the runners-up."""
        model, (rows, distances, weights, targets, copies) = self.model, self.nearby
        ranks = copies.cumsum() - copies + 1
        if model.vote.share_ties:
            ranks = ranks[distances.searchsorted(distances)]
        names, voters = list(self.query), len(weights)
        shares = np.empty((len(rows), 0)) if self.shares is None else self.shares
        columns = (
            model.samples.places_of(rows).tolist(),
            plain_list(model.samples.labels_of(rows)),
            distances.tolist(),
            ranks.tolist(),
            [place < voters for place in range(len(rows))],
            plain_list(model.output.as_given(targets)),
            weights.tolist() + [0.0] * (len(rows) - voters),
            copies.tolist(),
            [dict(zip(names, cells, strict=True)) for cells in self.cells],
            _largest_first(names, shares, shares),
        )
        absent = [None] * len(rows)
        more: dict[str, Any] = {"corrections": absent, "adjusted": absent, "relations": absent}
        if corrected := self.corrections:
            causes, parts = corrected.named()
            more["corrections"] = _largest_first(causes, parts, abs(parts))
            more["adjusted"] = (corrected.starts(targets) + parts.sum(axis=1)).tolist()
        if relations := self.relations:
            more["relations"] = [
                {name: relation.cells[place] for name, relation in relations.items()}
                for place in range(len(rows))
            ]
        return list(itertools.starmap(Neighbor, zip(*columns, *more.values(), strict=True)))

    @property
    def neighbors(self) -> list[Neighbor]:
        """The rows that vote."""
        return self.rows[: len(self.nearby.weights)]

    @property
    def runners_up(self) -> list[Neighbor]:
        """The next few rows, which do not vote."""
        return self.rows[len(self.nearby.weights) :]

    @cached_property
    def votes(self) -> dict[Any, float]:
        """Each class's weight, heaviest first, after any corrections."""
        classes, weights = self.model.output.classes, self.nearby.weights
        if classes is None:
            return {}
        met, seats = np.unique(self.nearby.targets[: len(weights)], return_inverse=True)
        totals = np.bincount(seats, weights)
        if self.corrections and (shares := self.corrections.shares) is not None:
            met = np.union1d(met, np.flatnonzero(shares))
            totals = shares[met] * weights.sum()
        tally = zip(map(plain, classes[met]), totals.tolist(), strict=True)
        return dict(sorted(tally, key=lambda pair: (pair[0] != self.prediction, -pair[1])))

    @property
    def probabilities(self) -> dict[Any, float]:
        """Each class's share of the vote."""
        total = math.fsum(self.votes.values())
        return {label: weight / total for label, weight in self.votes.items()}

    @property
    def is_far(self) -> bool:
        """Whether the query is unusually far from all the training rows."""
        far = self.model.are_far(self.nearby.distances[:1]).any()
        return bool(far or self.model.outrun_trend(self.position) or self.unknown_texts)

    @cached_property
    def unknown_texts(self) -> list[str]:
        """The columns of text in which the query has no word that the model knows."""
        return self.model.features.unknown_texts(self.position)

    @property
    def gaps(self) -> list[str]:
        """The columns that count, and that the query leaves empty."""
        return self.model.features.lacking(self.position)

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The ends of the 90% interval, where the model can calibrate one."""
        ends = self.model.interval(self.position)
        return None if ends is None else tuple(ends.tolist())

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = old_pickles.upgraded_explanation(state)
        self.__dict__.update(state, nearby=Nearby(*state["nearby"]))


def evidence_for(model: Model, inputs: Any, device: Any = None) -> Evidence:
    """Answer one new row by the steps of a prediction, so that the two cannot differ."""
    model = model.answering(inputs)
    features, pool, output = model.features, model.pool, model.output
    query, point, position = features.locate(inputs)
    near = pool.near(query, model.vote)
    nearby = _nearby(model, query, near)
    if corrections := model.corrections(position, nearby.rows):
        answer = corrections.answer
    else:
        voters = output._replace(values=pool.by_voter(output.values))
        (answer,) = model.count(pool.weighed(near), voters)
    if output.classes is not None and answer == NOBODY:
        prediction = None if model.outlier_labels is None else model.outlier_labels[0]
    else:
        prediction = output.as_given(answer)
    compared = features.compare(inputs, point, position, nearby.rows)
    shown = compared.cells, shares_of(features, compared)
    return Evidence(
        plain(prediction),
        compared.query,
        model,
        nearby,
        point,
        position,
        *shown,
        device,
        corrections,
        dict(compared.relations),
    )


def _nearby(model: Model, query: Any, near: Ballots) -> Nearby:
    order, voting = near.distances.argsort(kind="stable"), len(near.rows)
    (further,), (others,) = model.pool.nearest(query, voting + _RUNNERS_UP)
    silent = ~np.isin(others, near.rows)  # With a recall, the voters need not be the first.
    points = np.append(near.rows[order], others[silent])
    distances = np.append(near.distances[order], further[silent])
    listing = model.pool.listing(points, model.output.values, model.vote)
    voters = np.count_nonzero(listing.points < voting)
    rows, targets, copies, places, weights = (part[: voters + _RUNNERS_UP] for part in listing)
    by_distance = 1 if near.weights is None else near.weights[order][places[:voters]]
    return Nearby(rows, distances[places], weights[:voters] * by_distance, targets, copies)


def plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    return value.item() if isinstance(value, np.generic) else value


def plain_list(values: np.ndarray) -> list[Any]:
    return [plain(value) for value in values] if values.dtype.kind in "OM" else values.tolist()


def _largest_first(
    names: list[str], shares: np.ndarray, sizes: np.ndarray
) -> list[dict[str, float]]:
    order = np.argsort(-sizes, kind="stable")
    ranked = zip(order.tolist(), np.take_along_axis(shares, order, 1).tolist(), strict=True)
    return [{names[j]: share for j, share in zip(*row, strict=True) if share} for row in ranked]
