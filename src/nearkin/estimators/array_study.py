"""Explanations of the estimators that take rows of numbers as they are."""

from typing import Any

import numpy as np

from nearkin.learn import vote
from nearkin.learn.columns.column import Column
from nearkin.learn.contributions import as_shares, terms_of
from nearkin.learn.explanation import Explanation, Nearby, plain
from nearkin.learn.study import RUNNERS_UP, Study, as_row, metric_name, nearest_listed
from nearkin.learn.tuning.records import canonical, originals_of
from nearkin.search import tensors
from nearkin.search.locks import cached_property
from nearkin.search.validation import as_queries, is_sparse


class ArrayStudy(Study):
    def __init__(self, model: Any, targets: np.ndarray, classes: np.ndarray | None) -> None:
        self._model, self.targets, self.classes = model, targets, classes
        self._given = model.metric == "precomputed"
        self._named = hasattr(model, "feature_names_in_")
        count = 0 if self._given else model.n_features_in_
        self.names = (
            model.feature_names_in_.tolist()
            if self._named and count
            else [f"x{j}" for j in range(count)]
        )
        self.labels, self.sample_weights = model._row_labels, model._sample_weight
        self.target_name = model._target_name
        self.k, self.radius = getattr(model, "n_neighbors", None), getattr(model, "radius", None)
        self.shares_ties = getattr(model, "ties", None) == "share"
        metric, self._parameters = model.effective_metric_, model.effective_metric_params_
        self.metric = metric_name(
            metric if isinstance(metric, str) else "a custom", self._parameters.get("p")
        )
        self.weighting = "custom" if callable(model.weights) else model.weights or "uniform"

    def _as_query(self, row: Any) -> Any:
        row = as_row(row)
        if isinstance(row, list) and isinstance(row[0], dict):
            if absent := [name for name in self.names if name not in row[0]]:
                raise ValueError(f"the row has no column {absent[0]!r}")
            row = [[row[0][name] for name in self.names]]
        if not hasattr(row, "columns") and not is_sparse(row):  # which need carry no names
            row = as_queries(row, self._model.n_features_in_)
        else:
            row = self._model._search(row)[1]
        if row.shape[0] != 1:
            raise ValueError(f"explain takes one row, not {row.shape[0]}")
        return row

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
        values, point, names = self.points(rows), _dense(query)[0], self.names
        if self._given:
            values, point = np.empty((len(rows), 0)), point[:0]
        shown: Any = slice(None)
        if is_sparse(values):  # only the columns that any of these rows has
            shown = np.union1d(values.indices, np.flatnonzero(point))
            values, names = values[:, shown].toarray(), [names[j] for j in shown]
        terms = terms_of(
            model.effective_metric_, self._parameters, values.astype(float), point[shown]
        )
        return Explanation(
            self._prediction(ballot),
            dict(zip(names, point[shown].tolist(), strict=True)),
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

    def placed(self, columns: list[np.ndarray]) -> np.ndarray:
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
