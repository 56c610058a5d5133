"""Estimators that take a table as it comes, and make every choice themselves."""

import dataclasses
import math
import numbers
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.answering import Classifying, Estimating
from nearkin.estimators.inspection import Inspectable
from nearkin.estimators.saving import Savable
from nearkin.estimators.voting import checked_weights
from nearkin.learn import weights as kernels
from nearkin.learn.automatic import TableModel, fit_table
from nearkin.learn.columns import targets
from nearkin.learn.columns.coding import SCALINGS, Distance
from nearkin.learn.columns.meaning import Column, read_like
from nearkin.learn.columns.table import Table, as_table, cells_of
from nearkin.learn.labels import as_labels, class_weights, encode
from nearkin.learn.stored import from_stored, to_stored
from nearkin.learn.study import Study, as_row
from nearkin.learn.summary import counted, summary_of
from nearkin.learn.table_study import TableStudy
from nearkin.learn.training import Training, read_columns
from nearkin.learn.tuning.choices import Choices
from nearkin.learn.tuning.curve import Curve
from nearkin.learn.tuning.sweep import AMOUNT_SCORES, CLASS_SCORES
from nearkin.search import tensors
from nearkin.search.catalogue import POWERS, check_metric
from nearkin.search.validation import ParameterError
from nearkin.show.progress import progress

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
_LEAST_ROWS = 3
_LARGE = 500_000  # cells, from which a fit shows its progress
_METRICS = (*POWERS, "minkowski", "cosine")


class _Automatic(Inspectable, Savable):
    n_neighbors: int | None
    weights: str | None
    metric: str | None
    p: float | None
    scaling: str | None
    column_weights: Any
    scoring: str | None
    drop: Any
    keep: Any
    categorical: Any
    missing: Any
    progress: bool | None
    n_jobs: int | None
    device: Any
    any_k = True
    class_weight: Any = None
    _scores: tuple[str, ...]
    _usual_score: str

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        text = (cls.__doc__ or "").replace("{parameters}", _PARAMETERS)
        cls.__doc__ = text.replace("{attributes}", _ATTRIBUTES)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Read the table, make every choice that was left open, and keep the rows.

        `y` is the targets, or the name of the column of `X` that holds them. A sample weight
        scales a row's vote, and a row of weight 0 is left out.
        """
        self._check_settings()
        table = self._table(X)
        shown = len(table) * len(table.names) >= _LARGE if self.progress is None else self.progress
        with progress("Reading the columns", 5, shown=shown, forced=bool(self.progress)) as report:
            training = self._training(table, y, tensors.to_host(sample_weight))
            device = self.device or (X.device if tensors.is_off_host(X) else None)
            model = fit_table(
                training,
                self._row_weights(training),
                self._fixed(training),
                self.scoring or self._usual_score,
                report,
                any_k=self.any_k,
                n_jobs=self.n_jobs,
                device=device,
            )
        return self._adopt(model)

    def _adopt(self, model: TableModel) -> Self:
        training, tuned, self._model, self._studies = model.training, model.tuned, model, {}
        self.n_features_in_ = len(training.header)
        vars(self).pop("feature_names_in_", None)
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

    def _check_settings(self) -> None:
        choices = {
            "weights": kernels.NAMES,
            "metric": _METRICS,
            "scaling": SCALINGS,
            "scoring": self._scores,
            "column_weights": ("equal", "learn"),
            "class_weight": ("balanced",),
        }
        for name, names in choices.items():
            value, mapped = getattr(self, name), name.startswith(("column", "class"))
            if not (
                value is None
                or (isinstance(value, str) and value in names)
                or (mapped and isinstance(value, Mapping))
            ):
                listed = ", ".join(map(repr, names)) + ", a dict" * mapped
                raise ParameterError(f"{name} must be {listed} or None, not {value!r}")
        k = self.n_neighbors
        if k is not None and not (isinstance(k, numbers.Integral) and k >= 1):
            raise ParameterError(f"n_neighbors must be a whole number from 1 or None, not {k!r}")
        check_metric(self.metric, self.p)

    def _table(self, X: Any) -> Table:
        table = as_table(X)
        if not table.names or not (len(table) or table.file):
            shape = (len(table) if table.names else len(X), len(table.names))
            raise ValueError(
                f"{table.source} has no rows"
                if table.names
                else f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
            )
        if not (missing := _listed(self.missing)):
            return table
        markers = tuple(dict.fromkeys((*table.spelling.missing, *map(str, missing))))
        table.spelling.missing = markers
        return table

    def _given_targets(self, table: Table, y: Any) -> tuple[np.ndarray, str, int | None]:
        """The targets with their gaps, their name, and their place if they are in the table."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        classes = self._scores is CLASS_SCORES
        if isinstance(y, str):
            place = table.locate(y)
            read = targets.classes_in if classes else targets.amounts_in
            return read(table, place), table.names[place], place
        name, values = (
            str(getattr(y, "name", None) or "target"),
            np.asarray(as_labels(tensors.to_host(y))),
        )
        if values.ndim == 2 and values.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        elif values.ndim != 1:
            raise ValueError(f"y must have one target for each row, not shape {values.shape}")
        if len(values) != len(table):
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {len(table)} and y has {len(values)}"
            )
        if classes:
            return values.ravel(), name, None
        column = Table(["y"], [cells_of(values.ravel())], spelling=table.spelling)
        return targets.amounts_in(column, 0), name, None

    def _training(self, whole: Table, y: Any, sample_weight: Any) -> Training:
        given, name, place = self._given_targets(whole, y)
        drop, keep, categorical = (
            {whole.names[whole.locate(key)] for key in _listed(keys)}
            - {name if place is not None else None}
            for keys in (self.drop, self.keep, self.categorical)
        )
        table = whole.only([other for other in range(len(whole.names)) if other != place])
        usable = ~(gaps := targets.gaps_in(given))
        if sample_weight is not None:
            sample_weight = checked_weights(sample_weight, len(given), "sample_weight")
            usable &= sample_weight > 0
        rows = np.flatnonzero(usable)
        if len(rows) < (max(2, self.n_neighbors) if self.n_neighbors else _LEAST_ROWS):
            need = (
                f"k is {self.n_neighbors}"
                if (self.n_neighbors or 0) > 1
                else "there are too few rows"
            )
            count = counted(len(rows), "row" if whole.file else "sample")
            raise ValueError(f"{need}: {whole.source} has only {count} with a {name!r} that is not empty or NaN")
        classes, values = (
            encode(given[rows]) if self._scores is CLASS_SCORES else (None, given[rows])
        )
        if classes is not None and len(classes) == 1:
            raise ValueError(
                f"{name!r} has only one class, {classes.tolist()[0]!r}; a classifier needs two"
            )
        if classes is not None and classes.dtype == object:
            classes = _narrowed(classes)
        table = table.take(rows) if len(rows) < len(given) else table
        columns, left_out = read_columns(
            table, len(given), drop=drop, keep=keep, categorical=categorical
        )
        return Training(
            header=table.names,
            named=table.named,
            columns=columns,
            left_out=left_out,
            labels=table.labels,
            label_name="line" if table.file else "row",
            target_name=name,
            target_place=place,
            targets=values,
            classes=classes,
            sample_weights=None if sample_weight is None else sample_weight[rows],
            rows_without_target=int(gaps.sum()),
        )

    def _row_weights(self, training: Training) -> np.ndarray:
        given, codes = training.sample_weights, training.targets
        weights = np.ones(len(codes)) if given is None else given
        if self.class_weight is None or training.classes is None:
            return weights
        order = slice(None) if given is None else given.argsort()  # so that sums round alike
        by_class = class_weights(self.class_weight, training.classes, codes[order], weights[order])
        if not ((by_class > 0) & (by_class < np.inf)).all():
            raise ValueError("class_weight must be finite and above 0; drop a class's rows instead")
        return weights * by_class[codes]

    def _fixed(self, training: Training) -> Choices:
        distance, given, weights = None, self.column_weights, None
        if self.metric == "cosine":
            distance = Distance("cosine", 2.0)
        elif self.metric or self.p:
            p = float(self.p or POWERS.get(self.metric or "", 2))
            names = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
            distance = Distance(names.get(p, "minkowski"), p)
        if isinstance(given, Mapping):
            table = Table(training.header, [], training.named)
            named = {training.header[table.locate(key)]: weight for key, weight in given.items()}
            listed = [named.get(column.name, 1) for column in training.kept]
            weights = checked_weights(listed, len(listed), "column_weights")
        elif given == "equal" or (given is None and self.scaling == "none"):
            weights = np.ones(len(training.kept))
        return Choices(
            self.scaling,
            distance,
            weights,
            self.weights,
            self.n_neighbors and int(self.n_neighbors),
        )

    def _points(self, X: Any) -> np.ndarray:
        if "_model" not in vars(self):
            check_is_fitted(self, "_model")
        table = self._table(X)
        if not (table.named or table.file) and len(table.names) != self.n_features_in_:
            raise ValueError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return self._model.points(table)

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

    def explain(self, row: Any, *, output: int = 0) -> Any:
        why = super().explain(self._table(as_row(row)), output=output)
        return dataclasses.replace(why, device=tensors.device_of(row))

    explain.__doc__ = Inspectable.explain.__doc__

    def _new_study(self, output: int) -> Study:
        if output:
            raise ValueError(f"output is {output}, but the model has one target")
        return TableStudy(self._model)

    def _refitted(self, rows: np.ndarray) -> Self:
        training = self._model.training
        weights = (
            {**self.column_weights_}
            if isinstance(self.column_weights, Mapping)
            else self.column_weights
        )
        model = clone(self).set_params(
            drop=[column.name for column in training.columns if column.name in training.left_out],
            keep=list(self.column_weights_),
            categorical=None,
            column_weights=weights,
            progress=False,
        )
        y = (
            training.targets[rows]
            if training.classes is None
            else training.classes[training.targets[rows]]
        )
        given = training.sample_weights
        fitted = model.fit(
            training.as_table().take(rows), y, None if given is None else given[rows]
        )
        fitted._study().label_name = training.label_name
        fitted._study().target_name = training.target_name
        return fitted

    def _rows(self, rows: np.ndarray, known: np.ndarray) -> Table:
        return self._model.training.as_table().take(rows)

    def _each_row(self, X: Any, most: int) -> tuple[list[Any], int]:
        table = self._table(X)
        self._points(table.take(np.arange(min(most, len(table)))))
        return [table.take(np.array([row])) for row in range(min(most, len(table)))], len(table)

    def _curve(self) -> Curve:
        return self.curve_

    def _test_targets(self, X: Any, y: Any) -> tuple[Table, np.ndarray]:
        training = self._model.training
        table = training.aligned(self._table(X))
        given = self._given_targets(table, training.target_name if y is None else y)[0]
        rows = np.flatnonzero(~targets.gaps_in(given))
        if not len(rows):
            raise ValueError(f"{table.source} has no row with a {training.target_name!r}")
        given = given[rows]
        if table.file and training.classes is not None:  # the file may spell a class differently
            known = Column("", "category", rows, [str(label) for label in training.classes])
            codes = read_like(Table([""], [cells_of(given)]), 0, known)
            given = np.where(codes >= 0, training.classes.astype(object)[codes.clip(0)], given)
        return table.take(rows), given

    def _stored(self) -> dict[str, Any]:
        return to_stored(self._model)

    def _restore(self, stored: dict[str, Any]) -> None:
        self._adopt(from_stored(stored, n_jobs=self.n_jobs, device=None))

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _listed(values: Any) -> list[Any]:
    return (
        []
        if values is None
        else [values]
        if isinstance(values, str | numbers.Real)
        else list(values)
    )


def _narrowed(classes: np.ndarray) -> np.ndarray:
    """Whole numbers and truth values, which a gap among them had made objects of."""
    kinds = {type(label) for label in classes.tolist()}
    return np.array(classes.tolist()) if kinds in ({int}, {bool}, {float}) else classes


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

    _scores, _usual_score = CLASS_SCORES, "brier"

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

    def _answered(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        points = self._points(X)
        best, shares = self._model.winners(points)
        return self.classes_[best], shares

    def predict(self, X: Any) -> Any:
        """The class with the most votes. Columns are matched by name."""
        return self._delivered(self._answered(X)[0], X)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`."""
        points = self._points(X)
        return self._delivered(self._model.shares(points), X)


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

    _scores, _usual_score = AMOUNT_SCORES, "squared_error"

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

    def _answered(self, X: Any) -> tuple[np.ndarray, None]:
        points = self._points(X)
        return self._model.means(points), None

    def predict(self, X: Any) -> Any:
        """The neighbours' weighted mean. Columns are matched by name."""
        return self._delivered(self._answered(X)[0], X)

    def _quantiles(self, X: Any, levels: np.ndarray) -> Any:
        points = self._points(X)
        return self._delivered(self._model.quantiles(points, levels), X)
