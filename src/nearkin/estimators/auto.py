"""Estimators that take a table as it comes, and make every choice themselves."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.answering import (
    Classifying,
    Estimating,
    lazy_on_dask,
    require_y,
    warn_of_column,
)
from nearkin.estimators.inspection import Inspectable
from nearkin.estimators.saving import Savable
from nearkin.learn.automatic import TableModel
from nearkin.learn.columns.table import Table, as_table
from nearkin.learn.extending import extended
from nearkin.learn.fitting import fit_table
from nearkin.learn.labels import check_comparable
from nearkin.learn.settings import Settings
from nearkin.learn.stored import from_stored, to_stored
from nearkin.learn.study import Study
from nearkin.learn.summary import summary_of
from nearkin.learn.table_study import TableStudy
from nearkin.learn.tuning.curve import Curve
from nearkin.runtime import tensors
from nearkin.runtime.threads import thread_count
from nearkin.search.alignment import check_same_rows, row_index

_THREADED = (5000, 10**7)  # cells
_PARAMETERS = """n_neighbors : int, optional
    weights : {"uniform", "distance", "triangular", "epanechnikov", "gaussian"}, optional
    metric : {"euclidean", "manhattan", "chebyshev", "minkowski", "cosine"}, optional
    p : float, optional
    scaling : {"standard", "rank", "range", "none"}, optional
    column_weights : "equal", "learn" or dict, optional
        Each of these is chosen by leave-one-out unless it is given. A column that a dict does
        not name has weight 1. With `scaling="none"`, weights are equal unless "learn" is given.
    scoring : str, optional
        What k and the kernel are chosen by: any score of `choose_k`. By default the Brier score
        for classes, and squared error for amounts.
    drop, keep, categorical : lists of columns, optional
        To leave out; to keep though they look like IDs or free text; to read as categories.
    missing : list, optional
        Numbers or words that mean no value.
    progress : bool, optional
        By default, a large table shows a progress bar on a terminal or in a notebook.
    n_jobs, device
        As for `Index`."""
_ATTRIBUTES = """n_neighbors_, weights_, metric_, p_, scaling_, column_weights_
        The choices.
    curve_ : Curve
    tuning_score_ : float
        The error that made the choices. It flatters them: `evaluate` gives an honest figure.
    column_kinds_, dropped_columns_, leaks_ : dicts by column name
    n_dropped_rows_ : int
        Those that had no target."""


class _Automatic(Inspectable, Savable):
    column_weights: Any
    n_jobs: int | None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        text = (cls.__doc__ or "").replace("{parameters}", _PARAMETERS)
        cls.__doc__ = text.replace("{attributes}", _ATTRIBUTES)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, row_names: Any = None) -> Self:
        """Read the table, make every choice that was left open, and keep the rows.

        `y` is the targets, or the name of the column of `X` that holds them. A sample weight
        scales a row's vote, and a row of weight 0 is left out. Explanations call the rows by
        `row_names`, or by a frame's index.
        """
        settings = Settings(is_classifier(self), **self.get_params(deep=False))
        require_y(self, y)
        warn_of_column(y, 2)
        check_same_rows(row_index(X), y=y, sample_weight=sample_weight, row_names=row_names)
        settings = dataclasses.replace(settings, device=settings.device or tensors.device_of(X))
        return self._adopt(fit_table(as_table(X, row_names), y, sample_weight, settings))

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        row_names: Any = None,
    ) -> Self:
        """Take in more rows, new classes and levels included, under the choices made so far.

        The first call is `fit`. `classes` is taken for scikit-learn's sake, and is not needed.
        """
        with self._growing() as grown:
            if "_model" not in vars(grown):
                grown.fit(X, y, sample_weight, row_names=row_names)
            else:
                check_same_rows(row_index(X), y=y, sample_weight=sample_weight, row_names=row_names)
                table, weights = grown._table(X, row_names), tensors.to_host(sample_weight)
                class_weight = getattr(self, "class_weight", None)
                grown._adopt(extended(grown._model, table, y, weights, class_weight))
        return self

    def _adopt(self, model: TableModel) -> Self:
        training, tuned, self._model, self._studies = model.training, model.tuned, model, {}
        self.n_features_in_ = len(training.header)
        self.__dict__.pop("feature_names_in_", None)
        if training.named:
            self.feature_names_in_ = np.array(training.header, object)
        if training.classes is not None:
            self.classes_ = training.classes
        self.n_neighbors_, self.weights_, self.scaling_ = tuned.k, tuned.kernel, tuned.scaling
        self.metric_, self.p_ = tuned.layout.distance
        weights = dict(zip(model.names, tuned.layout.weights.tolist(), strict=True))
        self.column_weights_ = {column.name: weights[column.name] for column in training.kept}
        self.column_kinds_ = {column.name: column.kind for column in training.kept}
        self.dropped_columns_, self.leaks_ = dict(training.left_out), dict(model.leaks)
        self.curve_, self.tuning_score_ = tuned.curve, tuned.curve.error_at(tuned.k)
        self.n_samples_fit_ = len(training.targets)
        self.n_dropped_rows_ = training.rows_without_target
        return self

    @property
    def _names(self) -> list[str] | None:
        training = self._model.training
        return training.header if training.named else None

    def _table(self, X: Any, row_names: Any = None) -> Table:
        if "_model" not in vars(self):
            check_is_fitted(self, "_model")
        table = as_table(X, row_names)
        if not (table.named or table.file) and len(table.names) != self.n_features_in_:
            raise ValueError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table

    def _points(self, X: Any) -> tuple[TableModel, np.ndarray]:
        table, model = self._table(X), self._model
        values = model.read(table)
        if not table.file and (void := model.void_among(values)):
            message = f"X leaves {void} empty, unlike the training rows; fit with drop={void}"
            warnings.warn(message, stacklevel=5)
        return model, model.placed(values)

    def _answered(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        model, points = self._points(X)
        return model.answers(points)

    def _delivered(self, result: np.ndarray, X: Any) -> Any:
        return tensors.on_device(result, tensors.device_of(X))

    def summary(self) -> str:
        """What was chosen, left out and noticed."""
        check_is_fitted(self, "_model")
        return "\n".join(summary_of(self._model, self._study()))

    def plot_column_weights(self, ax: Any = None) -> Any:
        """Draw how much each column counts. Returns the axes."""
        from nearkin.show.charts import plot_column_weights

        return plot_column_weights(self._study(), ax)

    def _new_study(self, output: int) -> Study:
        if output:
            raise ValueError(f"output is {output}, but the model has one target")
        return TableStudy(self._model)

    def _refitted(self, rows: np.ndarray) -> Self:
        training, mapped = self._model.training, isinstance(self.column_weights, Mapping)
        model = clone(self).set_params(
            drop=[column.name for column in training.columns if column.name in training.left_out],
            keep=list(self.column_weights_),
            categorical=None,
            missing=None,
            column_weights={**self.column_weights_} if mapped else self.column_weights,
            progress=False,
        )
        y, given = training.targets[rows], training.sample_weights
        y = y if training.classes is None else training.classes[y]
        fitted = model.fit(self._rows(rows, rows), y, None if given is None else given[rows])._model
        # So that its explanations name rows and columns as this model's do.
        own = {column.name: column for column in fitted.training.columns}
        shown = dataclasses.replace(
            fitted.training,
            columns=[own.get(column.name) or column.take(rows) for column in training.columns],
            left_out=fitted.training.left_out | training.left_out,
            label_name=training.label_name,
            target_name=training.target_name,
        )
        return model._adopt(fitted.with_training(shown))

    def _threads_for_folds(self) -> int:
        """Tuning keeps little more than one core busy, and each fold holds a copy of the table."""
        cells = self.n_samples_fit_ * self.n_features_in_
        return thread_count(self.n_jobs) if _THREADED[0] <= cells <= _THREADED[1] else 1

    def _rows(self, rows: np.ndarray, known: np.ndarray) -> Table:
        return self._model.training.as_table().take(rows)

    def _each_row(self, X: Any, most: int) -> tuple[list[Any], int]:
        table = as_table(X)
        return [table.take(np.array([row])) for row in range(min(most, len(table)))], len(table)

    def _curve(self) -> Curve:
        return self.curve_

    def _test_targets(self, X: Any, y: Any) -> tuple[Table, np.ndarray]:
        return self._model.training.test_rows(as_table(X), y)[:2]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy or R², over the rows that have a target."""
        from sklearn.metrics import r2_score

        check_same_rows(row_index(X), y=y, sample_weight=sample_weight)
        model, points = self._points(table := as_table(X))
        _, actual, rows = model.training.test_rows(table, y)
        predicted = model.answers(points[rows])[0]
        given = tensors.to_host(sample_weight)
        weights = None if given is None else np.asarray(given)[rows]
        if model.training.classes is None:
            return r2_score(actual, predicted, sample_weight=weights)
        check_comparable(model.training.classes, actual)
        return float(np.average(predicted.astype(object) == actual.astype(object), weights=weights))

    def _stored(self) -> dict[str, Any]:
        return to_stored(self._model)

    def _restore(self, stored: dict[str, Any]) -> None:
        self._adopt(from_stored(stored, is_classifier(self), n_jobs=self.n_jobs, device=None))

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class AutoKNNClassifier(Classifying, _Automatic):
    """Classify the rows of a table as it comes: numbers, categories, dates and gaps.

    Parameters
    ----------
    {parameters}
    class_weight : dict or "balanced", optional
    any_k : bool, default=False
        Let the chosen k be 1 or even.

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> table = {"acid": [7, 7, 3, 1], "strength": [7, 4, 4, 4]}
    >>> model = AutoKNNClassifier().fit(table, ["bad", "bad", "good", "good"])
    >>> model.predict([{"acid": 3, "strength": 5}]).tolist()
    ['good']
    """

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        weights: str | None = None,
        metric: str | None = None,
        p: float | None = None,
        scaling: str | None = None,
        column_weights: Any = None,
        scoring: str | None = None,
        drop: Any = None,
        keep: Any = None,
        categorical: Any = None,
        missing: Any = None,
        progress: bool | None = None,
        n_jobs: int | None = None,
        device: Any = None,
        class_weight: Any = None,
        any_k: bool = False,
    ) -> None:
        self._keep(locals())

    score = _Automatic.score

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The class with the most votes. Columns are matched by name."""
        return self._delivered(self._answered(X)[0], X)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`."""
        model, points = self._points(X)
        return self._delivered(model.shares(points), X)


class AutoKNNRegressor(Estimating, _Automatic):
    """Predict an amount from a table as it comes: numbers, categories, dates and gaps.

    Its quantiles and intervals are calibrated on the errors of held-out rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        weights: str | None = None,
        metric: str | None = None,
        p: float | None = None,
        scaling: str | None = None,
        column_weights: Any = None,
        scoring: str | None = None,
        drop: Any = None,
        keep: Any = None,
        categorical: Any = None,
        missing: Any = None,
        progress: bool | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self._keep(locals())

    score = _Automatic.score

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The neighbours' weighted mean. Columns are matched by name."""
        return self._delivered(self._answered(X)[0], X)

    @lazy_on_dask
    def _quantiles(self, X: Any, levels: np.ndarray) -> Any:
        model, points = self._points(X)
        return self._delivered(model.quantiles(points, levels), X)


def estimator_for(model: TableModel, settings: Settings) -> _Automatic:
    kind = AutoKNNClassifier if settings.classifying else AutoKNNRegressor
    return kind(**settings.parameters)._adopt(model)
