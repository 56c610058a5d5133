"""What every classifier and regressor does: grow, answer, explain, and evaluate itself."""

import abc
import copy
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_consistent_length

from nearkin.estimators.base import Estimator
from nearkin.explanation.evidence import evidence_for
from nearkin.neighbors.classes import are_right
from nearkin.neighbors.model import Model, Question, predictions_of, probabilities_of, quantiles_of
from nearkin.neighbors.samples import Samples
from nearkin.runtime import tensors
from nearkin.runtime.locks import Lock
from nearkin.runtime.public import warn
from nearkin.runtime.tensors import to_host
from nearkin.search.alignment import as_record, check_same_rows, row_index
from nearkin.search.protocol import SPREAD
from nearkin.search.validation import is_dask
from nearkin.show.results import Evaluation, Explanation, as_evaluation
from nearkin.tables.labels import as_labels
from nearkin.tuning.evaluation import Predictor, cross_validate, evaluate_on
from nearkin.tuning.folds import check_one_target, training_folds

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from nearkin.explanation.report import Report


def warn_of_column(y: Any) -> None:
    if getattr(y, "shape", ())[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()"
        warn(message, DataConversionWarning)


class Supervised(Estimator):
    _EXPECTS_CLASSES = False  # whether `partial_fit` keeps classes that have no row yet

    @abc.abstractmethod
    def _fit(self, X: Any, y: Any, sample_weight: Any, row_names: Any) -> Model: ...

    @abc.abstractmethod
    def _more_rows(
        self, model: Any, X: Any, y: Any, sample_weight: Any, row_names: Any
    ) -> tuple[Any, np.ndarray, Samples]:
        """Check rows to be taken in, and return their inputs, targets and samples."""

    @abc.abstractmethod
    def _test_rows(self, model: Any, X: Any, y: Any) -> tuple[Any, Any, Any]:
        """Return the rows that have a target, their targets, and their places."""

    @abc.abstractmethod
    def _predictor(self, model: Any) -> Predictor: ...

    @abc.abstractmethod
    def _completed(self, report: "Report") -> "Report":
        """Add what only this kind of estimator can tell."""

    @abc.abstractmethod
    def _one_row(self, model: Any, row: Any) -> Any:
        """Return the inputs of a row that is given in any form."""

    def _current(self) -> Any:
        """Return the model, under any settings that may change after a fit."""
        return self._fitted_model()

    def _local(self) -> Any:
        if (model := self._current()).pool.search.is_distributed:
            raise ValueError(SPREAD)
        return model

    def _queries(self, model: Any, X: Any) -> tuple[Model, Any]:
        """Return the model to ask about new rows, and their inputs."""
        return model, self._inputs(model, X)

    def _ask(self, X: Any, question: Question) -> Any:
        model = self._current()
        if model.pool.search.is_distributed or is_dask(X):
            from nearkin.estimators.distributed import lazy_answer

            ask = functools.partial(copy.copy(self)._ask, question=question)
            return lazy_answer(model, X, question, ask)
        asked, inputs = self._queries(model, X)
        return self._delivered(model, asked.ask(inputs, question), X)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, row_names: Any = None) -> Self:
        """Keep a copy of the rows and their targets, and make any choices that were left open.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, columns)
            The rows, in any form that the class takes.
        y : array-like or str
            The targets. For an automatic model, it may name the column of `X` that holds them.
        sample_weight : array-like, optional
            What each row's vote is multiplied by. A row of weight 0 is never a neighbour.
        row_names : array-like, optional
            What explanations call the rows. By default, a frame's index.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a setting or the data cannot be used. The estimator then stays as it was.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.classes_.tolist()
        ['a', 'b']
        """
        return self._checked_fit(X, y, sample_weight, row_names)

    def _checked_fit(self, X: Any, y: Any, sample_weight: Any, row_names: Any, **more: Any) -> Self:
        """`more` is for the subclass's `_fit`, and has values for the rows."""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        check_same_rows(row_index(X), y=y, sample_weight=sample_weight, row_names=row_names, **more)
        return self._adopt(self._fit(X, y, to_host(sample_weight), row_names, **more))

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        row_names: Any = None,
    ) -> Self:
        """Take in more rows, new classes included. The first call is `fit`.

        An automatic model keeps the choices that it has made. Any other then answers as if all
        the rows had been given to `fit`. Other threads may ask the model meanwhile.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, columns)
            The rows, in any form that the class takes.
        y : array-like or str
            The targets. For an automatic model, it may name the column of `X` that holds them.
        classes : array-like, optional
            Classes that may have no row yet. An automatic model ignores them.
        sample_weight : array-like, optional
            What each row's vote is multiplied by. A row of weight 0 is never a neighbour.
        row_names : array-like, optional
            What explanations call the rows. By default, a frame's index.

        Returns
        -------
        self
            The estimator, with the new rows.

        Raises
        ------
        ValueError
            If the rows cannot be used. The estimator then stays as it was.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.partial_fit([[20]], ["c"]).classes_.tolist()
        ['a', 'b', 'c']
        """
        return self._grow(X, y, classes, sample_weight, row_names)

    def _grow(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, row_names: Any, **more: Any
    ) -> Self:
        classes = classes if self._EXPECTS_CLASSES else None
        with self.__dict__.setdefault("_growth", Lock()).here():
            if not self.__sklearn_is_fitted__():
                first = fitted_on(
                    copy.copy(self), X, y, sample_weight=sample_weight, row_names=row_names, **more
                )
                if classes is not None:
                    model = first._current()
                    first._adopt(
                        dataclasses.replace(model, targets=model.targets.expecting(classes))
                    )
                return self._become(first)
            check_same_rows(
                row_index(X), y=y, sample_weight=sample_weight, row_names=row_names, **more
            )
            rows = self._more_rows(
                self._fitted_model(), X, y, to_host(sample_weight), row_names, **more
            )
            live = {
                n: v for n, v in self._settings().items() if n in ("class_weight", "outlier_label")
            }
            return self._adopt(self._model.grown(*rows, classes, **live))

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """Return the targets, the predictions and the weights, on the host."""
        check_same_rows(row_index(X), y=y, sample_weight=sample_weight)
        X, y, rows = self._test_rows(self._fitted_model(), X, y)
        weights = None if sample_weight is None else np.asarray(to_host(sample_weight))[rows]
        check_consistent_length(y, weights)
        return y, to_host(self._predicted(X)), weights

    def _predicted(self, X: Any) -> Any:
        return self.predict(X)

    def explain(self, row: Any, *, output: int = 0) -> Explanation:
        """Show the neighbours of one row, their votes and the answer.

        Parameters
        ----------
        row : sequence, mapping, or a table of one row
            The query.
        output : int, default=0
            Which target to explain, if there are several.

        Returns
        -------
        Explanation
            The answer and the whole reason for it.

        Raises
        ------
        ValueError
            If the model is not fitted, or the rows do not have its columns.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.explain([2]).votes
        {'a': 2.0, 'b': 1.0}
        """
        model = self._local().for_output(output)
        inputs = self._one_row(model, row)
        if (count := model.features.split(inputs, 0)[1]) != 1:
            raise ValueError(f"explain takes one row, not {count}")
        return Explanation(**vars(evidence_for(model, inputs, tensors.device_of(row))))

    def evaluate(
        self, X: Any = None, y: Any = None, *, cv: Any = None, groups: Any = None, time: Any = None
    ) -> Evaluation:
        """Score the model on rows that it has not seen, beside a baseline.

        Given no `X`, it cross-validates on the training rows, and fits and tunes anew in each fold.

        Parameters
        ----------
        X : array-like or data frame, optional
            Rows to test on.
        y : array-like or str, optional
            Their targets. An automatic model looks by default for its target's column in `X`.
        cv : int, "loo" or a scikit-learn splitter, optional
            By default 5 folds, or one from 50,000 rows up, with repeated rows held out together.
        groups : array-like, str or False, optional
            A value for each training row, or a column's name. Rows of one group are held out
            together. By default, an automatic model's own groups; False is none.
        time : array-like, str or False, optional
            The same for dates or numbers, of which the latest fifth are held out. By default, an
            automatic model's own, or a date along which its target drifts.

        Returns
        -------
        Evaluation
            The held-out predictions and their scores.

        Raises
        ------
        ValueError
            If both rows and folds are given, the model has several targets, or a fold is too small.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.evaluate([[2], [7]], ["a", "a"]).score
        0.5
        """
        model = self._local() if X is None else self._current()
        if X is None:
            design = training_folds(model, cv, groups, time)
            return as_evaluation(cross_validate(self._predictor(model), design))
        if any(given is not None for given in (cv, groups, time)):
            raise ValueError("give either rows to test on, or folds and groups, but not both")
        check_same_rows(row_index(X), y=y)
        check_one_target(model)
        X, y, _ = self._test_rows(model, X, y)
        if y is None:
            raise ValueError("evaluate needs y to go with X")
        y = np.asarray(as_labels(y)).ravel()
        return as_evaluation(evaluate_on(self._predictor(model), X, y))

    def plot_regions(
        self, ks: Sequence[int] = (1, 5, 25), ax: "Axes | Sequence[Axes] | None" = None
    ) -> NDArray[np.object_]:
        """Draw the answers everywhere on two numeric columns, for each k side by side.

        Parameters
        ----------
        ks : sequence of int, default=(1, 5, 25)
            The ks to compare.
        ax : sequence of matplotlib.axes.Axes, optional
            One for each k. By default, a new figure is made.

        Returns
        -------
        ndarray of matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        ValueError
            If the model has other columns than two numeric ones, or votes within a radius.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(1).fit([[0, 0], [5, 9], [9, 2]], list("abb"))
        >>> len(model.plot_regions([1, 3]))
        2
        """
        from nearkin.show.neighbourhood import plot_regions

        return plot_regions(self._local().for_output(0), ks, ax)

    def report(
        self,
        path: str | os.PathLike[str],
        new: Any = None,
        *,
        cv: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> None:
        """Write one self-contained HTML page on the model.

        It has held-out quality as `evaluate` gives it, the choice of k, what became of each
        column, and the worst mistakes with their neighbours.

        Parameters
        ----------
        path : str or path
            The file to write. It shows some of the training rows.
        new : array-like or data frame, optional
            New rows, of which the first 20 are explained.
        cv : int, "loo" or a scikit-learn splitter, optional
            By default 5 folds, or one from 50,000 rows up, with repeated rows held out together.
        groups : array-like, str or False, optional
            A value for each training row, or a column's name. Rows of one group are held out
            together. By default, an automatic model's own groups; False is none.
        time : array-like, str or False, optional
            The same for dates or numbers, of which the latest fifth are held out. By default, an
            automatic model's own, or a date along which its target drifts.

        Raises
        ------
        ValueError
            If the model is not fitted, or the given folds or groups cannot be used.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.report("report.html", [[2]])
        """
        from nearkin.explanation.report import report_on
        from nearkin.show.pages import write_report

        model = self._local()
        inputs = None if new is None else self._inputs(model, new)
        report = report_on(self._predictor(model), inputs, cv, groups, time)
        write_report(self._completed(report), path)


def fitted_on(estimator: Any, X: Any, y: Any, **more: Any) -> Any:
    """A subclass's `fit` may take no more than scikit-learn's does."""
    estimator.fit(X, y, **{name: value for name, value in more.items() if value is not None})
    return estimator


def as_row(row: Any) -> Any:
    """Make a table of one row, however the row is given."""
    row = to_host(row)
    if hasattr(row, "_fields") or getattr(row, "ndim", 2) == 1:
        row = as_record(row)
    if isinstance(row, Mapping):
        return [dict(row)]
    if isinstance(row, list | tuple):
        return row if row and (isinstance(row[0], Mapping) or np.ndim(row[0])) else [row]
    return row.reshape(1, -1) if getattr(row, "ndim", 2) == 1 else row


class Classifier(ClassifierMixin, Supervised):
    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row the class with the most votes.

        Parameters
        ----------
        X : array-like or data frame of shape (queries, columns)
            New rows, in any form that `fit` takes. Except for an automatic model, None stands
            for the fitted rows, each predicted from the others.

        Returns
        -------
        ndarray of shape (queries,) or (queries, outputs)
            The classes. A tensor or a Dask collection is answered in kind.

        Raises
        ------
        ValueError
            If the model is not fitted, or the rows do not have its columns.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.predict([[2], [7]]).tolist()
        ['a', 'b']
        """
        return self._ask(X, predictions_of)

    def predict_proba(self, X: Any) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        """Give each class's share of each row's vote.

        Parameters
        ----------
        X : array-like or data frame of shape (queries, columns)
            New rows, in any form that `fit` takes.

        Returns
        -------
        ndarray of shape (queries, classes)
            The shares, in the order of `classes_`. For several outputs, a list of such arrays.

        Raises
        ------
        ValueError
            If the model is not fitted, or the rows do not have its columns.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.predict_proba([[2]]).round(2).tolist()
        [[0.67, 0.33]]
        """
        return self._ask(X, probabilities_of)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the share of rows that are classified rightly, in all their outputs.

        Parameters
        ----------
        X : array-like or data frame of shape (queries, columns)
            New rows, in any form that `fit` takes.
        y : array-like or str
            Their targets. An automatic model skips the rows that have none.
        sample_weight : array-like, optional
            What each row counts for.

        Returns
        -------
        float
            The accuracy, from 0 to 1.

        Raises
        ------
        ValueError
            If `y` is words where the classes are numbers, or the reverse.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(3).fit([[0], [1], [8], [9]], list("aabb"))
        >>> model.score([[2], [7]], ["a", "a"])
        0.5
        """
        y, predicted, sample_weight = self._scored(X, y, sample_weight)
        right = are_right(y, predicted, self.classes_)
        return float(np.average(right, weights=sample_weight))


class Regressor(RegressorMixin, Supervised):
    def predict(self, X: Any) -> NDArray[np.floating[Any]]:
        """Give each row the weighted mean of its neighbours' targets.

        Parameters
        ----------
        X : array-like or data frame of shape (queries, columns)
            New rows, in any form that `fit` takes. Except for an automatic model, None stands
            for the fitted rows, each predicted from the others.

        Returns
        -------
        ndarray of shape (queries,) or (queries, outputs)
            The means. A tensor or a Dask collection is answered in kind.

        Raises
        ------
        ValueError
            If the model is not fitted, or the rows do not have its columns.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsRegressor(2).fit([[0], [1], [8], [9]], [1, 3, 5, 7])
        >>> model.predict([[2], [7]]).tolist()
        [2.0, 6.0]
        """
        return self._ask(X, predictions_of)

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)
    ) -> NDArray[np.floating[Any]]:
        """Give quantiles of each row's target.

        `AutoKNNRegressor` calibrates them on held-out rows. Elsewhere each is the least of the
        neighbours' targets that has the given share of their weight at or under it.

        Parameters
        ----------
        X : array-like or data frame of shape (queries, columns)
            New rows, in any form that `fit` takes.
        quantiles : array-like, default=(0.05, 0.5, 0.95)
            Numbers from 0 to 1.

        Returns
        -------
        ndarray
            The shape of `predict`'s answer, with one more axis for the quantiles.

        Raises
        ------
        ValueError
            If a quantile is not from 0 to 1, or as `predict` does.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsRegressor(2).fit([[0], [1], [8], [9]], [1, 3, 5, 7])
        >>> model.predict_quantiles([[2]], [0.1, 0.9]).tolist()
        [[1.0, 3.0]]
        """
        levels = np.atleast_1d(np.asarray(quantiles, np.float64))
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}")
        return self._ask(X, functools.partial(quantiles_of, levels=levels))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.floating[Any]]:
        """Give the low and high ends of each row's likely targets.

        `AutoKNNRegressor` calibrates them. Elsewhere they describe the neighbours: the range of k
        of them holds a new target only about (k - 1) / (k + 1) of the time.

        Parameters
        ----------
        X : array-like or data frame of shape (queries, columns)
            New rows, in any form that `fit` takes.
        coverage : float, default=0.9
            The middle share of the targets that is to lie between the ends.

        Returns
        -------
        ndarray
            The shape of `predict`'s answer, with one more axis for the two ends.

        Raises
        ------
        ValueError
            If `coverage` is not from 0 to 1, or as `predict` does.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsRegressor(2).fit([[0], [1], [8], [9]], [1, 3, 5, 7])
        >>> model.predict_interval([[7]]).tolist()
        [[5.0, 7.0]]
        """
        if not 0 <= coverage <= 1:
            raise ValueError(f"coverage must be from 0 to 1, not {coverage!r}")
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure R², the share of the targets' variance that the predictions account for.

        Parameters
        ----------
        X : array-like or data frame of shape (queries, columns)
            New rows, in any form that `fit` takes.
        y : array-like or str
            Their targets. An automatic model skips the rows that have none.
        sample_weight : array-like, optional
            What each row counts for.

        Returns
        -------
        float
            1 for exact answers, 0 for always answering the mean, and less for worse.

        Raises
        ------
        ValueError
            If the model is not fitted, or the rows do not have its columns.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsRegressor(2).fit([[0], [1], [8], [9]], [1, 3, 5, 7])
        >>> model.score([[2], [7]], [2, 6])
        1.0
        """
        from sklearn.metrics import r2_score

        y, predicted, sample_weight = self._scored(X, y, sample_weight)
        return r2_score(y, predicted, sample_weight=sample_weight)
