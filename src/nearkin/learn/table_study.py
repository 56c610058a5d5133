"""Explanations of a tuned model of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.learn import vote
from nearkin.learn.automatic import TableModel
from nearkin.learn.columns.column import Column
from nearkin.learn.columns.meaning import cell_text
from nearkin.learn.columns.screening import IDENTIFYING
from nearkin.learn.columns.table import as_table
from nearkin.learn.contributions import as_shares, terms_of
from nearkin.learn.explanation import Explanation, Nearby, plain
from nearkin.learn.study import RUNNERS_UP, Study, as_row, metric_name, nearest_listed
from nearkin.learn.summary import cautions_of
from nearkin.learn.training import read_matching
from nearkin.runtime.tensors import device_of
from nearkin.search.index import Index

_MOST_LISTED = 200  # voters beyond k, after which equal rows are listed once


class TableStudy(Study):
    shares_ties = True

    def __init__(self, model: TableModel) -> None:
        training, tuned, self._model = model.training, model.tuned, model
        self._columns, self._layout = training.kept, tuned.layout
        self.names = [column.name for column in self._columns]
        places = {name: place for place, name in enumerate(self.names)}
        self._in_layout = np.array([places[name] for name in model.names])
        self._from_layout = self._in_layout.argsort()
        self.importances = tuned.layout.weights[self._from_layout]
        self.labels, self.label_name = training.labels, training.label_name
        self.targets, self.classes = training.targets, training.classes
        telling = (name for name, why in training.left_out.items() if why in IDENTIFYING)
        self.identifier = next(telling, None)
        self.sample_weights, self.used = training.sample_weights, training.used
        self.target_name, self.k = training.target_name, tuned.k
        self.metric = metric_name(*tuned.layout.distance)
        self.weighting, self.scaling = tuned.kernel, tuned.scaling

    @property
    def originals(self) -> np.ndarray:
        return self._model.originals

    @property
    def cautions(self) -> list[str]:
        return cautions_of(self._model)

    @property
    def fates(self) -> list[tuple[str, str, float | None, str]]:
        model, fates = self._model, list[tuple[str, str, float | None, str]]()
        assert self.importances is not None
        for column, weight in zip(self._columns, self.importances.tolist(), strict=True):
            levels, gaps = len(column.levels), int(column.gaps.sum())
            remarks = [
                f"{levels:,} levels" * bool(levels),
                f"{gaps:,} empty" * bool(gaps),
                "told nothing" * (not weight),
                f"probable leak: {model.leaks.get(column.name)}" * (column.name in model.leaks),
            ]
            fates.append((column.name, column.kind, weight, "; ".join(filter(None, remarks))))
        fates.sort(key=lambda fate: -(fate[2] or 0))
        return fates + [
            (name, "left out", None, why) for name, why in model.training.left_out.items()
        ]

    def titles(self, rows: np.ndarray) -> list[str]:
        titles, columns = super().titles(rows), self._model.training.columns
        for column in (column for column in columns if column.name == self.identifier):
            pairs = zip(column.shown(rows), titles, strict=True)
            titles = [
                title if cell is None else str(cell).removesuffix(".0") for cell, title in pairs
            ]
        return titles

    def explain(self, row: Any) -> Explanation:
        model, pool, table = self._model, self._model.pool, as_table(as_row(row))
        if len(table) != 1:
            raise ValueError(f"explain takes one row, not {len(table)}")
        table = model.training.aligned(table)
        values = read_matching(table, self._columns)
        point = self.placed(values)
        near = pool.near(point, model.tuned.k, model.tuned.kernel)
        ballot, labels = pool.weighed(near, pool.totals), pool.totals.targets
        if self.classes is None:
            prediction = vote.means(ballot, labels)[0]
        else:
            prediction = self.classes[vote.winners(ballot, labels, len(self.classes), fair=True)[0]]
        nearby, places = self._nearby(near, point)
        shown = model.training.columns
        read = dict(zip(self.names, values, strict=True))
        query = {column.name: _query_cell(table, column, read.get(column.name)) for column in shown}
        cells = [list(row) for row in zip(*(c.shown(nearby.rows) for c in shown), strict=True)]
        distance = self._layout.distance
        terms = terms_of(distance.name, {"p": distance.p}, pool.points[places], point[0])
        assert terms is not None
        places_shown = {name: place for place, name in enumerate(query)}
        owners = np.array([places_shown[name] for name in model.names])[self._layout.owners]
        by_column = np.zeros((len(shown), len(terms)))
        np.add.at(by_column, owners, terms.T)
        position = np.array([value[0] for value in values], np.float64)
        return Explanation(
            plain(prediction),
            query,
            self,
            nearby,
            point[0],
            position,
            cells,
            as_shares(by_column.T),
            device_of(row),
        )

    def _nearby(self, near: Any, point: np.ndarray) -> tuple[Nearby, np.ndarray]:
        """Also the pool's point of each."""
        pool, voting = self._model.pool, len(near.rows)
        distances, points = nearest_listed(
            pool.index, point, min(voting + RUNNERS_UP, len(pool.points))
        )
        listed = near._replace(
            owners=np.zeros_like(points[0]), rows=points[0], distances=distances[0], weights=None
        )
        rows = len(points[0]) if pool.counts is None else pool.counts[points[0]].sum()
        voters = pool.members if rows <= self._model.tuned.k + _MOST_LISTED else pool.totals
        weights = pool.weighed(near, voters).weights
        count = len(voters.seated(near).rows)
        listed = voters.seated(listed)
        seats, distances = listed.rows[: count + RUNNERS_UP], listed.distances[: count + RUNNERS_UP]
        nearby = Nearby(
            self._model.order[voters.rows[seats]],
            distances,
            np.ones(count) if weights is None else weights,
            voters.targets[seats],
            voters.counts[seats],
        )
        return nearby, pool.point_of[voters.rows[seats]]

    def column(self, place: int) -> Column:
        return self._columns[place]

    def points(self, rows: np.ndarray) -> np.ndarray:
        return self.placed([column.values[rows] for column in self._columns])

    def placed(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return self._layout.points([columns[place] for place in self._in_layout])

    def distances(self, point: np.ndarray, points: np.ndarray) -> np.ndarray:
        return Index(point[None], **self._layout.distance.options).query(points, 1).distances[:, 0]

    def answers(self, points: np.ndarray, k: int | None) -> np.ndarray:
        if self.classes is None:
            return self._model.means(points, k)
        return self._model.winners(points, k)[0]

    def _searched(self) -> tuple[Any, int]:
        return self._model.pool.index, len(self._model.pool.points)


def _query_cell(table: Any, column: Column, values: np.ndarray | None) -> Any:
    """As it was read or, if it was not or is a new level, as it was given."""
    if values is not None and (column.kind != "category" or values[0] >= -1):
        return Column(column.name, column.kind, values, column.levels).shown(slice(None))[0]
    places = table.matches(column.name)
    return cell_text(table, places[0]) if places else None
