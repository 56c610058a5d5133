"""Explanations of the estimators that take rows of numbers as they are."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nearkin.learn import vote
from nearkin.learn.columns.column import Column
from nearkin.learn.contributions import as_shares, terms_of
from nearkin.learn.explanation import Explanation, Nearby, plain
from nearkin.learn.study import RUNNERS_UP, Study, as_row, metric_name, nearest_listed
from nearkin.learn.tuning.records import canonical, originals_of
from nearkin.runtime import tensors
from nearkin.runtime.locks import cached_property
from nearkin.search.alignment import NameFinder, column_names, merely_count
from nearkin.search.validation import as_queries, as_sparse_rows, is_sparse

_MOST_DENSE = 4096  # columns of sparse rows that are drawn


class _CountedNames(Sequence[str]):
    """x0, x1 and so on, made when asked for, since sparse rows may have billions of columns."""

    def __init__(self, count: int) -> None:
        self._places = range(count)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [f"x{each}" for each in self._places[place]]
        return f"x{self._places[place]}"


class ArrayStudy(Study):
    def __init__(self, model: Any, targets: np.ndarray, classes: np.ndarray | None) -> None:
        """`model` is a copy that nobody changes, so an explanation stays true to its answer."""
        self._model, self.targets, self.classes = model, targets, classes
        self._given = model.metric == "precomputed"
        count = 0 if self._given else model.n_features_in_
        names = model._names if count else None
        self.names = names if names and not merely_count(names) else _CountedNames(count)
        self.labels, self.sample_weights = model._row_labels, model._sample_weight
        self.target_name = model._target_name
        self.k, self.radius = getattr(model, "n_neighbors", None), getattr(model, "radius", None)
        self.shares_ties = getattr(model, "ties", None) == "share"
        metric, self._parameters = model.effective_metric_, model.effective_metric_params_
        self.metric = metric_name(
            metric if isinstance(metric, str) else "a custom", self._parameters.get("p")
        )
        self.weighting = "custom" if callable(model.weights) else model.weights or "uniform"

    def describes(self, model: Any) -> bool:
        ours = vars(self._model)
        return all(ours.get(name) is value for name, value in vars(model).items() if name[0] != "_")

    def _as_query(self, row: Any) -> Any:
        by_position = self._model._names is None and not isinstance(row, Mapping | list)
        row = as_row(row)
        if isinstance(row, list) and isinstance(row[0], dict):
            unmatched = by_position and "x0" not in row[0]
            row = [[*record.values()] if unmatched else self._in_order(record) for record in row]
        if is_sparse(row) or column_names(row) is not None:
            row = self._model._search(row)[1]
        else:  # It need carry no names.
            row = as_queries(row, self._model.n_features_in_)
        if row.shape[0] != 1:
            raise ValueError(f"explain takes one row, not {row.shape[0]}")
        return row

    def _in_order(self, record: dict[Any, Any]) -> list[Any]:
        finder, cells = NameFinder(list(map(str, record))), list(record.values())
        fitted = self._model._names  # A frame's may merely count, and so not be shown.
        names = fitted if fitted and finder.matches(fitted[0]) else self.names
        if absent := next((name for name in names if len(finder.matches(name)) != 1), None):
            raise ValueError(f"the row has no column {absent!r}")
        return [cells[finder.matches(name)[0]] for name in names]

    def explain(self, row: Any) -> Explanation:
        model, query = self._model, self._as_query(row)
        ballot, index = model._ballots_on(model._index, query), model._index
        order = ballot.distances.argsort(kind="stable")
        rows, distances = ballot.rows[order], ballot.distances[order]
        weights = np.ones(len(rows)) if ballot.weights is None else ballot.weights[order]
        (further,), (others,) = nearest_listed(
            index, query, min(len(rows) + RUNNERS_UP, model._voters)
        )
        behind = slice(len(rows), None)
        rows, distances = np.append(rows, others[behind]), np.append(distances, further[behind])
        nearby = Nearby(rows, distances, weights, self.targets[rows], np.ones(len(rows), np.int64))
        values, names = self.points(rows), self.names
        point: Any
        if self._given:
            values = np.empty((len(rows), 0))
            point = cells = np.empty(0)
        elif is_sparse(values):  # Only the columns that any of these rows has are shown.
            own = as_sparse_rows(query, "the row")
            shown = np.union1d(values.indices, own.indices)
            values, cells = _dense_columns(values, shown), _dense_columns(own, shown)[0]
            names = [names[place] for place in shown]
            if len(self.names) <= _MOST_DENSE:
                point = _dense(own)[0]
            else:
                stored = zip(own.indices.tolist(), own.data, strict=True)
                point = collections.defaultdict(float, stored)
        else:
            point = cells = _dense(query)[0]
        terms = terms_of(model.effective_metric_, self._parameters, values.astype(float), cells)
        return Explanation(
            self._prediction(ballot),
            dict(zip(names, cells.tolist(), strict=True)),
            self,
            nearby,
            point,
            point,
            values.tolist(),
            as_shares(terms),
            tensors.device_of(row),
        )

    def _prediction(self, ballot: Any) -> Any:
        if self.classes is None:
            return plain(self._model._narrowed(vote.means(ballot, self.targets), ballot)[0])
        (best,) = vote.winners(ballot, self.targets, len(self.classes), fair=self.shares_ties)
        if best != vote.NOBODY:
            return plain(self.classes[best])
        output = [codes is self.targets for _, codes in self._model._outputs].index(True)
        return (
            None
            if self._model.outlier_label_ is None
            else plain(self._model.outlier_label_[output])
        )

    def column(self, place: int) -> Column:
        values = _dense(tensors.to_host(self._model._fit_X[:, place : place + 1]))
        return Column(self.names[place], "number", values[:, 0])

    def points(self, rows: np.ndarray) -> Any:
        return tensors.to_host(self._model._fit_X[rows])

    def points_beside(self, rows: np.ndarray, point: Any) -> np.ndarray:
        points = self.points(rows)
        if not is_sparse(points):
            return np.vstack([points, point])
        used, counts = np.unique(points.indices, return_counts=True)
        used = np.sort(used[np.argsort(-counts, kind="stable")[:_MOST_DENSE]])
        used = used if len(used) else np.zeros(1, int)
        return np.vstack([_dense_columns(points, used), [point[place] for place in used.tolist()]])

    def placed(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return np.column_stack(columns)

    def distances(self, point: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self._model._index_of(point[None]).query(points, 1).distances[:, 0]

    def answers(self, points: np.ndarray, k: int | None) -> np.ndarray:
        ballots = self._model._ballots_on(self._model._index, points, k)
        if self.classes is None:
            return vote.means(ballots, self.targets)
        best = vote.winners(ballots, self.targets, len(self.classes), fair=self.shares_ties)
        return np.where(best == vote.NOBODY, np.nan, best)

    @cached_property
    def originals(self) -> np.ndarray:
        if self._given or is_sparse(self._model._fit_X):
            return np.arange(len(self.targets))
        columns = [self.column(place) for place in range(len(self.names))]
        return originals_of(*canonical(columns, self.targets, np.ones(len(self.targets))))

    def _searched(self) -> tuple[Any, int]:
        return self._model._index, self._model._voters


def _dense(rows: Any) -> np.ndarray:
    return np.asarray(rows.toarray() if is_sparse(rows) else rows, np.float64)


def _dense_columns(rows: Any, places: np.ndarray) -> np.ndarray:
    """`places` are in order. SciPy's own indexing takes memory for every column that there is."""
    cells, dense = rows.tocoo(), np.zeros((rows.shape[0], len(places)))
    wanted = np.isin(cells.col, places, kind="sort")
    dense[cells.row[wanted], places.searchsorted(cells.col[wanted])] = cells.data[wanted]
    return dense
