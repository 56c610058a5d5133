"""The estimators of scikit-learn's kind that hold targets, and whose neighbours vote."""

import abc
import dataclasses
import math
import operator
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import check_array

from nearkin.estimators.arrays import ArrayEstimator, is_plain
from nearkin.estimators.compatibility import check_vote_settings
from nearkin.estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.estimators.supervised import Supervised, as_row, fitted_on, warn_of_column
from nearkin.neighbors.ballots import Vote
from nearkin.neighbors.model import Model
from nearkin.neighbors.pool import Pool
from nearkin.neighbors.samples import Samples, checked_weights
from nearkin.neighbors.settings import POSITIVE
from nearkin.neighbors.targets import Targets, name_of
from nearkin.neighbors.weights import TEMPERATURE, Weighting, with_temperature
from nearkin.runtime.tensors import to_host
from nearkin.search.alignment import column_names, in_order_of
from nearkin.search.protocol import Listed
from nearkin.search.validation import as_queries, check_fits, is_dask, is_sparse
from nearkin.storage import format1, format2
from nearkin.storage.checks import check_fields, record_of, require
from nearkin.tables.labels import as_labels, checked_names, row_labels
from nearkin.tuning.evaluation import Predictor

if TYPE_CHECKING:
    from nearkin.explanation.report import Report

_CURVE_ROWS = 5000  # held out for the curve of a large model


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Voting(ArrayEstimator, Supervised):
    weights: Weighting = "uniform"

    _EXPECTS_CLASSES = True

    @abc.abstractmethod
    def _vote(self) -> Vote: ...

    def _current(self) -> Any:
        """As in scikit-learn, the settings of the vote need no new fit."""
        model, vote = self._fitted_model(), self._vote()
        same = all(map(operator.is_, vote, model.vote))
        if same:
            return model
        check_vote_settings(self._settings(), type(self).__name__)
        return dataclasses.replace(model, vote=vote)

    def _fit(self, X: Any, y: Any, sample_weight: Any, row_names: Any) -> Model:
        rows, settings = self._checked_settings(X)
        classify = isinstance(self, ClassifierMixin)
        if is_dask(X):
            from nearkin.estimators.distributed import spread_targets

            targets, samples, spread = spread_targets(rows, y, sample_weight, settings, classify)
            features = self._fit_features(rows, settings, **spread)
            pool = Pool(features.search, features.shape[0], None)
            return Model(features, pool, targets, samples, self._vote(), settings)
        features = self._fit_features(rows, settings)
        count = features.shape[0]
        checked = _checked_targets(to_host(y), count)
        if classify:
            warn_of_column(checked)
        names = column_names(y) if len(getattr(y, "shape", ())) == 2 else None
        targets = Targets.of(checked, name_of(y), names, classify=classify)
        samples = _samples(count, _row_labels(X, row_names, count), sample_weight)
        return Model.of(features, targets, samples, self._vote(), settings)

    def _more_rows(
        self, model: Any, X: Any, y: Any, sample_weight: Any, row_names: Any
    ) -> tuple[Any, np.ndarray, Samples]:
        if X is None:
            raise TypeError("X must be a table of real numbers, not None")
        y, inputs = _in_output_order(model, y), self._inputs(model, X)
        count = inputs.shape[0]
        labels = _row_labels(X, row_names, count)
        weightless = sample_weight is not None and not np.any(sample_weight)
        if weightless and np.shape(sample_weight) in (
            (),
            (count,),
        ):  # The earlier rows have weight.
            samples = Samples(count, labels, np.broadcast_to(sample_weight, count).astype(float))
        else:
            samples = _samples(count, labels, sample_weight)
        return inputs, _checked_targets(y, count), samples

    def _test_rows(self, model: Any, X: Any, y: Any) -> tuple[Any, Any, Any]:
        return X, _dense_targets(_in_output_order(model, y)), ...

    def _one_row(self, model: Any, row: Any) -> Any:
        features = model.features
        by_position = features.header is None and not isinstance(row, Mapping | list)
        row = as_row(row)
        if isinstance(row, list) and isinstance(row[0], dict):
            unmatched = by_position and "x0" not in row[0]
            row = [[*each.values()] if unmatched else features.in_order(each) for each in row]
        if is_sparse(row) or column_names(row) is not None:
            return self._inputs(model, row)
        return as_queries(row, features.shape[1])  # It need carry no names.

    def _predictor(self, model: Any) -> Predictor:
        """A subclass's own `fit` and `predict` are what is tested."""

        def answer(X: Any) -> tuple[Any, Any, Any]:
            predicted = to_host(self.predict(X))
            if model.output.classes is None:
                return predicted, None, None
            shares = to_host(self.predict_proba(X))
            return predicted, shares.max(axis=1), shares

        def refit(rows: np.ndarray) -> Predictor:
            fold, weights = clone(self), model.samples.weights
            if self.metric_params:  # The rows have lost the names by which these were put in order.
                fold.metric_params = model.settings["metric_params"]
            X, y = model.features.inputs(rows, rows), model.targets.as_given()[rows]
            fitted_on(fold, X, y, sample_weight=None if weights is None else weights[rows])
            return fold._predictor(fold._current())

        return Predictor(model, answer, refit)

    def _completed(self, report: "Report") -> "Report":
        """Add the curve, where `choose_k` can repeat this model's vote."""
        from nearkin.estimators.choosing import choose_k

        model, count = report.model, report.model.samples.size
        options, vote, rows = model.features.options, model.vote, model.pool.search.rows
        weighted = (
            model.samples.weights is not None or model.settings.get("class_weight") is not None
        )
        graph = options.metric == "precomputed" and is_sparse(rows)
        unusual = vote.by_radius or callable(vote.weighting) or len(model.targets.outputs) > 1
        if weighted or graph or unusual or count < 4:
            return report
        order, held = np.random.default_rng(0).permutation(count), _CURVE_ROWS
        curve = choose_k(
            rows,
            model.output.values,
            range(1, min(max(50, 2 * vote.k), count - 1 - held * (count > 5 * held)) + 1),
            [(np.sort(order[held:]), order[:held])] if count > 5 * held else "loo",
            scoring="squared_error" if model.output.classes is None else "accuracy",
            weights=str(vote.weighting or "uniform"),
            **record_of(options, format1.IndexOptions),
        )
        return report._replace(curve=curve)

    def _attributes(self, model: Any) -> dict[str, Any]:
        attributes, targets = super()._attributes(model), model.targets
        if model.output.classes is not None:
            classes = [output.classes for output in targets.outputs]
            attributes["classes_"] = classes[0] if targets.flat else classes
            attributes["outputs_2d_"] = not targets.flat
        if "outlier_label" in model.settings:
            attributes["outlier_label_"] = model.outlier_labels
        return attributes

    @property
    def _y(self) -> np.ndarray:
        """This is private in scikit-learn, but its subclasses and recipes read it."""
        targets = self._fitted_model().targets
        y = targets.stacked([output.values for output in targets.outputs])
        return y.astype(np.float32) if targets.float32 else y

    def _to_stored(self, model: Any) -> Any:
        targets = model.targets
        return super()._to_stored(model) | format1.Targets(
            y=targets.as_given(),
            classes=model.output.classes if targets.flat else None,
            sample_weight=model.samples.weights,
            labels=model.samples.labels,
            target_name=targets.name,
            output_names=targets.output_names,
        )

    def _from_stored(self, stored: Any, settings: dict[str, Any]) -> Model:
        features = self._stored_features(stored, settings)
        check_fields(stored, format1.Targets)
        count, labels = features.shape[0], stored["labels"]
        require(labels is None or labels.shape == (count,), "labels")
        y, names = _checked_targets(stored["y"], count), stored.get("output_names")
        classify = isinstance(self, ClassifierMixin)
        targets = Targets.of(y, stored["target_name"], names, classify=classify)
        samples = _samples(count, labels, stored["sample_weight"])
        return Model.of(
            features, targets.expecting(stored["classes"]), samples, self._vote(), settings
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = True
        return tags


def _samples(count: int, labels: np.ndarray | None, weights: Any) -> Samples:
    weights = None if weights is None else checked_weights(weights, count, "sample_weight")
    return Samples(count, labels, weights)


def _row_labels(X: Any, row_names: Any, count: int) -> np.ndarray | None:
    return row_labels(X) if row_names is None else checked_names(row_names, count)


def _in_output_order(model: Model, y: Any) -> Any:
    names = model.targets.output_names
    return to_host(in_order_of(names, y, "y") if len(names or ()) > 1 else y)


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


@dataclasses.dataclass(eq=False, repr=False)
class NearestVoting(KNeighborsMixin, Voting):
    n_neighbors: int = 5
    _: KW_ONLY
    temperature: float = TEMPERATURE
    ties: str = "first"
    recall: float | None = None

    def _vote(self) -> Vote:
        is_usable = self.weights != "softmax" or POSITIVE.holds(self.temperature)
        if self.ties not in ("first", "share") or not is_usable:
            check_vote_settings(self._settings(), type(self).__name__)
        weighting = with_temperature(self.weights, self.temperature)
        return Vote(self.n_neighbors, weighting, self.ties == "share")

    def _saved(self, settings: dict[str, Any]) -> tuple[dict[str, Any], int]:
        """Format 1 knows no temperature."""
        settings, version = super()._saved(settings)
        if self.weights == "softmax" or self.temperature != TEMPERATURE:
            return settings, max(version, format2.VERSION)
        return {n: value for n, value in settings.items() if n != "temperature"}, version

    def _queries(self, model: Any, X: Any) -> tuple[Model, Any]:
        """As in scikit-learn, a subclass that finds neighbours its own way has those vote."""
        if type(self).kneighbors is KNeighborsMixin.kneighbors:
            return model, self._inputs(model, X)
        found = self.kneighbors(X)
        k = found[0].shape[1]
        return model.searching(Listed(k, nearest=found)).voting(k=k), ()


@dataclasses.dataclass(eq=False, repr=False)
class RadiusVoting(RadiusNeighborsMixin, Voting):
    radius: float = 1.0

    def _vote(self) -> Vote:
        return Vote(None, self.weights, by_radius=True, radius=self.radius)

    def _queries(self, model: Any, X: Any) -> tuple[Model, Any]:
        if type(self).radius_neighbors is RadiusNeighborsMixin.radius_neighbors:
            return model, self._inputs(model, X)
        distances, rows = ([*map(to_host, runs)] for runs in self.radius_neighbors(X))
        found = np.cumsum([0, *map(len, rows)]), np.concatenate(distances), np.concatenate(rows)
        return model.searching(Listed(model.samples.size, within=found)), ()
