"""What every classifier and regressor can show: why it answered, and how well it does."""

import abc
import contextlib
import copy
import os
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.folds import Folds, folds_of
from nearkin.learn.evaluation import Evaluation
from nearkin.learn.explanation import Explanation
from nearkin.learn.labels import as_labels, check_comparable
from nearkin.learn.study import Study
from nearkin.learn.tuning.curve import Curve
from nearkin.runtime.locks import Lock
from nearkin.runtime.tensors import to_host
from nearkin.runtime.threads import for_each
from nearkin.search.alignment import check_same_rows, row_index
from nearkin.storage.atomic import replacing

_FOLDS = 5
_MANY_ROWS = 50_000  # from which one fold is enough
_MOST_HELD_OUT = 20_000
_MISTAKES = 5
_MOST_EXPLAINED = 20
_GROWTH = Lock()  # of all models, since a lock cannot be pickled or cloned


class Inspectable(abc.ABC):
    _studies: dict[int, Study]

    @abc.abstractmethod
    def _new_study(self, output: int) -> Study: ...

    @abc.abstractmethod
    def _refitted(self, rows: np.ndarray) -> Any:
        """A model with the same settings, fitted and tuned on some of the training rows alone."""

    @abc.abstractmethod
    def _rows(self, rows: np.ndarray, known: np.ndarray) -> Any:
        """Some training rows, as queries for the model that was refitted on those `known`."""

    @abc.abstractmethod
    def _answered(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The predictions and, for classes, their shares of the vote."""

    @abc.abstractmethod
    def _each_row(self, X: Any, most: int) -> tuple[list[Any], int]:
        """The first rows of a table one by one, and how many it has."""

    @abc.abstractmethod
    def _curve(self) -> Curve | None: ...

    def _test_targets(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        if y is None:
            raise ValueError("evaluate needs y to go with X")
        return X, np.asarray(as_labels(to_host(y))).ravel()

    def _study(self, output: int = 0) -> Study:
        if "_studies" not in vars(self):
            check_is_fitted(self, "_studies")
        model = self._now()
        study = model._studies.get(output)
        if study is None or not study.describes(model):
            study = model._studies[output] = model._new_study(output)
        return study

    def _now(self) -> Self:
        """The model as it is, for a call that another thread's `partial_fit` must not disturb."""
        model = object.__new__(type(self))
        model.__dict__ = self.__dict__
        return model

    @contextlib.contextmanager
    def _growing(self) -> Iterator[Self]:
        """A copy to change, which then takes this model's place at one stroke."""
        with _GROWTH.here():
            yield (grown := copy.copy(self))
            self.__dict__ = vars(grown)

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return state | {"_studies": {}} if "_studies" in state else state

    def explain(self, row: Any, *, output: int = 0) -> Explanation:
        """The neighbours of one row, their votes and the answer.

        `row` is a sequence, a mapping or a frame of one row. `output` picks among several targets.
        """
        return self._study(output).explain(row)

    def evaluate(
        self, X: Any = None, y: Any = None, *, cv: Any = None, groups: Any = None
    ) -> Evaluation:
        """How well the model does on rows that it has not seen, beside a baseline.

        Given no `X` and `y`, it cross-validates on the training rows, and fits and tunes anew in
        each fold. By default there are 5 folds, or one from 50,000 rows up, and rows that repeat
        one another are held out together. `cv` and `groups` are as for `choose_k`.
        """
        if X is None:
            return self._cross_validated(*self._folds(cv, to_host(groups)))
        if cv is not None or groups is not None:
            raise ValueError("give either rows to test on, or folds and groups, but not both")
        check_same_rows(row_index(X), y=y)
        study, (X, y) = self._study(), self._test_targets(X, y)
        predicted, confidence = self._answered(X)
        if len(y) != len(predicted):
            raise ValueError(f"X has {len(predicted)} rows, but y has {len(y)}")
        classes = study.classes
        if classes is not None:
            check_comparable(classes, y)
            classes = np.fromiter(dict.fromkeys([*classes.tolist(), *y.tolist()]), object)
        return Evaluation(
            f"{len(y):,} test rows",
            np.arange(len(y)),
            _coded(y, classes),
            _coded(predicted, classes),
            np.full(len(y), _guess(study, np.arange(len(study.targets)))),
            confidence,
            classes,
            np.ones(len(y)),
            study.target_name,
        )

    def _folds(self, cv: Any, groups: Any) -> tuple[Folds, str]:
        study = self._study()
        check_same_rows(study.row_index, groups=groups)
        if study.used is not None and not study.used.all():  # both speak of the rows as given
            if groups is not None and len(groups) == len(study.used):
                groups = np.asarray(groups)[study.used]
            listed = not (hasattr(cv, "n_splits") or isinstance(cv, int | str | None))
            if listed and groups is None:
                places = np.where(study.used, study.used.cumsum() - 1, -1)
                given = folds_of(cv, np.zeros(len(places)), None)[0]
                cv = [[places[part][places[part] >= 0] for part in fold] for fold in given]
        if groups is not None or not isinstance(cv, int | None):
            usual = cv is None and min(_FOLDS, len(set(np.asarray(groups).tolist())))
            return folds_of(usual or cv, study.targets, groups)
        firsts, of_row = np.unique(study.originals, return_inverse=True)
        folds, method = folds_of(
            min(_FOLDS, len(firsts)) if cv is None else cv, study.targets[firsts], None
        )
        held = [np.isin(of_row, test) for _, test in folds]
        folds = [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held]
        if cv is None and len(of_row) >= _MANY_ROWS:
            test = folds[0][1][:: -(-len(folds[0][1]) // _MOST_HELD_OUT)]
            return [(folds[0][0], test)], f"{len(test):,} held-out rows"
        return folds, method

    def _cross_validated(self, folds: Folds, method: str, kept: Any = None) -> Evaluation:
        """Each fold's model is put in `kept`, if that is given."""
        study, parts = self._study(), dict[int, Any]()

        def hold_out(fold: int) -> None:
            train, test = folds[fold]
            try:
                model = self._refitted(train)
                predicted, confidence = model._answered(self._rows(test, train))
            except ValueError as error:
                raise ValueError(f"with {len(test)} of the rows held out, {error}") from None
            guessed = np.full(len(test), _guess(study, train))
            parts[fold] = test, _coded(predicted, study.classes), guessed, confidence
            if kept is not None:
                kept[fold] = model

        for_each(range(len(folds)), self._threads_for_folds(), hold_out)
        tests, answers, guesses, shares = zip(*map(parts.get, range(len(folds))), strict=True)
        rows = np.concatenate(tests)
        return Evaluation(
            method,
            rows,
            study.targets[rows],
            np.concatenate(answers),
            np.concatenate(guesses),
            None if study.classes is None else np.concatenate(shares),
            study.classes,
            np.ones(len(rows)) if study.sample_weights is None else study.sample_weights[rows],
            study.target_name,
        )

    def _threads_for_folds(self) -> int:
        return 1

    def plot_regions(self, ks: Sequence[int] = (1, 5, 25), ax: Any = None) -> Any:
        """For a model of two numeric columns, draw its answers everywhere, for each k side by side.

        `ax` is one axes for each k. Returns them.
        """
        from nearkin.show.neighbourhood import plot_regions

        return plot_regions(self._study(), ks, ax)

    def report(
        self, path: str | os.PathLike[str], new: Any = None, *, cv: Any = None, groups: Any = None
    ) -> None:
        """Write one self-contained HTML page on the model, and on any `new` rows.

        It has held-out quality as `evaluate` gives it, the choice of k, what became of each
        column, and the worst mistakes with their neighbours.
        """
        from nearkin.show.pages import Report, report_html

        study, mistakes = self._study(), []
        rows, count = ([], 0) if new is None else self._each_row(new, _MOST_EXPLAINED)
        explained = [study.explain(row) for row in rows]
        evaluation: Evaluation | str
        try:
            folds, method = self._folds(cv, to_host(groups))
            models = dict[int, Any]()
            evaluation = self._cross_validated(
                folds, method, models if len(folds) <= _FOLDS else None
            )
        except ValueError as error:
            if cv is not None or groups is not None:
                raise
            evaluation = str(error)
        else:
            fold_of = np.arange(len(folds)).repeat([len(test) for _, test in folds])
            for place in evaluation.worst(_MISTAKES):
                row, train = evaluation.rows[place : place + 1], folds[fold_of[place]][0]
                model = models.get(int(fold_of[place])) or self._refitted(train)
                mistakes.append((int(row[0]), model.explain(self._rows(row, train))))
        page = report_html(Report(study, evaluation, self._curve(), mistakes, explained, count))
        with replacing(path) as stream:
            stream.write(page.encode(errors="replace"))


def _coded(answers: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    if classes is None:
        return answers.astype(np.float64)
    places = {label: place for place, label in enumerate(classes.tolist())}
    try:
        return np.array([places[label] for label in answers.tolist()])
    except KeyError as error:
        raise ValueError(f"the model answered {error}, which is not one of its classes") from None


def _guess(study: Study, rows: np.ndarray) -> Any:
    weights = None if study.sample_weights is None else study.sample_weights[rows]
    if study.classes is None:
        return np.average(study.targets[rows], weights=weights)
    return np.bincount(study.targets[rows], weights).argmax()
