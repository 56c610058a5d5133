"""The estimators that hold a target: whose rows vote, and how they are weighed."""

import abc
import copy
import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array

from nearkin.estimators.answering import require_y
from nearkin.estimators.base import NeighborsBase, is_plain
from nearkin.estimators.inspection import Inspectable
from nearkin.estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.learn.ballots import Ballots, nearest_ballots, radius_ballots
from nearkin.learn.labels import (
    as_labels,
    checked_names,
    checked_weights,
    joined_labels,
    name_of,
    row_labels,
)
from nearkin.learn.study import Study
from nearkin.learn.tuning.curve import Curve
from nearkin.learn.weights import Weighting
from nearkin.runtime.tensors import to_host
from nearkin.search.alignment import check_same_rows, column_names, in_order_of, row_index
from nearkin.search.index import Index
from nearkin.search.validation import check_fits, is_dask, is_sparse
from nearkin.storage.checks import is_of, require
from nearkin.storage.values import storable

_CURVE_ROWS = 5000  # held out for the curve of a large model


class Voting(Inspectable, NeighborsBase):
    weights: Weighting
    _output_names: list[str] | None = None

    @abc.abstractmethod
    def _ballots_on(self, index: Any, queries: Any, k: int | None = None) -> Ballots: ...

    @abc.abstractmethod
    def _targets_of(self, output: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Amounts and None, or codes and their classes."""

    @property
    @abc.abstractmethod
    def _output_count(self) -> int: ...

    @property
    @abc.abstractmethod
    def _given_targets(self) -> np.ndarray: ...

    @abc.abstractmethod
    def _take_in(self, y: np.ndarray, *, more: bool = False) -> None:
        """Keep the targets; with `more`, after those that it has."""

    def _weighed(self, sample_weight: np.ndarray | None) -> np.ndarray | None:
        """Each row's weight."""
        return sample_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, row_names: Any = None) -> Any:
        """Keep a copy of the rows and their targets. A refused call changes nothing.

        A sample weight scales a row's vote, and a row of weight 0 is never a neighbour.
        Explanations call the rows by `row_names`, or by a frame's index.
        """
        require_y(self, y)
        check_same_rows(row_index(X), y=y, sample_weight=sample_weight, row_names=row_names)
        with self._unchanged_if_refused():
            if is_dask(X):
                from nearkin.estimators.cluster import fit_spread

                fit_spread(self, X, y, sample_weight)
            else:
                self._fit(X)
                self._fit_targets(to_host(y), to_host(sample_weight))
            self._row_labels = None if is_dask(X) else _names(X, row_names, self.n_samples_fit_)
        self._target_name = name_of(y)
        self._output_names = column_names(y) if len(getattr(y, "shape", ())) == 2 else None
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        row_names: Any = None,
    ) -> Any:
        """Take in more rows, new classes included, as if they had all been given to `fit`.

        A refused call changes nothing. `classes` lists any that have no row yet.
        """
        with self._growing() as grown:
            if "_index" in vars(grown):
                grown._extend(X, y, classes, to_host(sample_weight), row_names)
            else:
                grown._fitted_on(X, y, sample_weight=sample_weight, row_names=row_names)
                grown._expecting(classes)
        return self

    def _extend(self, X: Any, y: Any, classes: Any, weights: Any, row_names: Any) -> None:
        if not isinstance(self._index, Index):
            raise ValueError(
                "rows cannot be added to a precomputed graph, or to a cluster's shards"
            )
        check_same_rows(row_index(X), y=y, sample_weight=weights, row_names=row_names)
        y = self._in_output_order(y)
        rows, known, before = self._search(X)[1], self.n_samples_fit_, self._sample_weight
        self._index, self._allowed = copy.copy(self._index), None
        count = len(self._index.add(rows))
        self._index._restrict(None)
        self.n_samples_fit_, y = known + count, _checked_targets(to_host(y), count)
        if y.size != count * self._output_count:
            raise ValueError(
                f"y has shape {y.shape}, but the model has {self._output_count} outputs"
            )
        if weights is not None or before is not None:
            if np.any(1 if weights is None else weights):  # all may be 0, since others are not
                weights = checked_weights(1 if weights is None else weights, count, "sample_weight")
            before = np.ones(known) if before is None else before
            weights = np.append(before, np.broadcast_to(weights, count))
        self._take_in(y.reshape(count, -1), more=True)
        self._expecting(classes)._weigh(weights)
        names = _names(X, row_names, count)
        self._row_labels = joined_labels(self._row_labels, names, known, count)

    def _in_output_order(self, y: Any) -> Any:
        several = len(self._output_names or ()) > 1
        return in_order_of(self._output_names, y, "y") if several else y

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """The targets, the predictions and the weights, on the host."""
        check_same_rows(row_index(X), y=y, sample_weight=sample_weight)
        y = _dense_targets(to_host(self._in_output_order(y)))
        return y, to_host(self.predict(X)), to_host(sample_weight)

    def _fitted_on(self, X: Any, y: Any, **more: Any) -> Any:
        """A subclass's `fit` may take no more than scikit-learn's does."""
        return self.fit(X, y, **{name: value for name, value in more.items() if value is not None})

    def _expecting(self, classes: Any) -> Any:
        return self

    @abc.abstractmethod
    def _ballots(self, X: Any) -> Ballots:
        """As in scikit-learn, a subclass that finds neighbours its own way has those vote."""

    def _fit_targets(self, y: Any, sample_weight: Any) -> None:
        y = _checked_targets(y, self.n_samples_fit_)
        if sample_weight is not None:
            sample_weight = checked_weights(sample_weight, len(y), "sample_weight")
        self._take_in(y)
        self._weigh(sample_weight)

    def _weigh(self, sample_weight: np.ndarray | None) -> None:
        weights = self._weighed(sample_weight)
        if weights is not None and not checked_weights(weights, len(weights), "class_weight").all():
            self._restrict(weights > 0)
        self._row_weights, self._sample_weight, self._studies = weights, sample_weight, {}

    def _new_study(self, output: int) -> Study:
        from nearkin.estimators.array_study import ArrayStudy

        if not 0 <= output < self._output_count:
            raise ValueError(f"output is {output}, but y has {self._output_count} outputs")
        return ArrayStudy(copy.copy(self), *self._targets_of(output))

    def _rows(self, rows: np.ndarray, known: np.ndarray) -> Any:
        X = to_host(self._fit_X[rows])
        return X[:, known] if self.metric == "precomputed" else X

    def _folds(self, cv: Any, groups: Any) -> Any:
        self._check_one_target()
        return super()._folds(cv, groups)

    def _test_targets(self, X: Any, y: Any) -> Any:
        self._check_one_target()
        return super()._test_targets(X, y)

    def _check_one_target(self) -> None:
        self._study()  # which says so if the model is not fitted
        if (count := self._output_count) > 1:
            raise ValueError(f"only a model of one target is evaluated, and y has {count}")

    def _refitted(self, rows: np.ndarray) -> Any:
        weights = None if self._sample_weight is None else self._sample_weight[rows]
        X, y = self._rows(rows, rows), self._given_targets[rows]
        model = clone(self)
        if self.metric_params:  # The rows have lost the names by which these were put in order.
            model.metric_params = self._ordered_parameters()
        model = model._fitted_on(X, y, sample_weight=weights)
        model._row_labels = rows if self._row_labels is None else self._row_labels[rows]
        model._study().names, model._study().target_name = self._study().names, self._target_name
        return model

    def _each_row(self, X: Any, most: int) -> tuple[list[Any], int]:
        queries = to_host(self._search(X)[1])
        count = queries.shape[0]
        return [queries[row : row + 1] for row in range(min(most, count))], count

    def _curve(self) -> Curve | None:
        return None

    def _stored(self) -> dict[str, Any]:
        return super()._stored() | {
            "y": self._given_targets,
            "classes": vars(self).get("classes_") if self._output_count == 1 else None,
            "sample_weight": self._sample_weight,
            "labels": storable(self._row_labels),
            "output_names": self._output_names,
            "target_name": self._target_name,
        }

    def _restore(self, stored: dict[str, Any]) -> None:
        super()._restore(stored)
        self._fit_targets(stored["y"], stored["sample_weight"])
        self._expecting(stored["classes"])
        self._row_labels, self._target_name = stored["labels"], stored["target_name"]
        self._output_names = stored.get("output_names")
        require(is_of(self._output_names, list[str] | None), "output_names")
        labels, count = self._row_labels, self.n_samples_fit_
        require(labels is None or labels.shape == (count,), "labels")
        require(isinstance(self._target_name, str), "target_name")


def _names(X: Any, row_names: Any, count: int) -> np.ndarray | None:
    return row_labels(X) if row_names is None else checked_names(row_names, count)


def _dense_targets(y: Any) -> Any:
    if not is_sparse(y):
        return y
    check_fits(16 * math.prod(y.shape), f"the {y.shape[-1]:,} outputs of y")
    return y.toarray()


def _checked_targets(y: Any, count: int) -> np.ndarray:
    y = _dense_targets(y)
    if not (is_plain(y) and y.ndim == 1):
        y = check_array(
            as_labels(y), dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y"
        )
    if len(y) != count:
        raise ValueError(f"Found inconsistent numbers of samples: X has {count} and y has {len(y)}")
    return y


class NearestVoting(KNeighborsMixin, Voting):
    ties: str

    def _ballots_on(self, index: Any, queries: Any, k: int | None = None) -> Ballots:
        available = self._voters - (queries is None)
        if self._allowed is not None and k is None and 0 < available < (self.n_neighbors or 0):
            # Too few have any weight, as in a small bootstrap, so they all vote.
            k = available if self.n_neighbors <= self.n_samples_fit_ else None
        k, share = self._checked_k(k, queries), self.ties == "share"
        ballots = nearest_ballots(index, queries, k, available, self.weights, share=share)
        return ballots.scaled(self._row_weights)

    def _ballots(self, X: Any) -> Ballots:
        if type(self).kneighbors is KNeighborsMixin.kneighbors:
            return self._ballots_on(*self._search(X))
        found = self.kneighbors(X)
        listed, k = SimpleNamespace(query=lambda *_: found), found[0].shape[1]
        return nearest_ballots(listed, X, k, k, self.weights, share=False).scaled(self._row_weights)

    def _curve(self) -> Curve | None:
        """Where `choose_k` can repeat this model's vote."""
        from nearkin.estimators.choosing import choose_k

        study, count = self._study(), self.n_samples_fit_
        if callable(self.weights) or self._row_weights is not None or self._output_count > 1:
            return None
        if count < 4 or not isinstance(self._index, Index):
            return None
        order, held = np.random.default_rng(0).permutation(count), _CURVE_ROWS
        options = self._index._options
        return choose_k(
            self._fit_X,
            study.targets,
            range(1, min(max(50, 2 * self.n_neighbors), count - 1 - held * (count > 5 * held)) + 1),
            [(np.sort(order[held:]), order[:held])] if count > 5 * held else "loo",
            scoring="squared_error" if study.classes is None else "accuracy",
            weights=self.weights or "uniform",
            **options,
        )


class RadiusVoting(RadiusNeighborsMixin, Voting):
    def _ballots(self, X: Any) -> Ballots:
        if type(self).radius_neighbors is RadiusNeighborsMixin.radius_neighbors:
            return self._ballots_on(*self._search(X))
        distances, rows = ([*map(to_host, runs)] for runs in self.radius_neighbors(X))
        found = np.cumsum([0, *map(len, rows)]), np.concatenate(distances), np.concatenate(rows)
        return self._ballots_on(SimpleNamespace(query_radius=lambda *_, **__: found), X)

    def _ballots_on(self, index: Any, queries: Any, k: int | None = None) -> Ballots:
        if k is not None:
            raise ValueError("a model that votes within a radius has no k")
        return radius_ballots(index, queries, self.radius, self.weights).scaled(self._row_weights)
