"""Answer rows that took no part in fitting or tuning, from a test table or from folds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.classes import check_comparable
from nearkin.neighbors.model import Model
from nearkin.runtime.threads import for_each
from nearkin.tuning.folds import Folds
from nearkin.tuning.scores import HeldOut


class Predictor(NamedTuple):
    """A model, with its estimator's own ways to answer and to fit."""

    model: Model
    answer: Callable[[Any], tuple[np.ndarray, np.ndarray | None]]  # predictions, and their shares
    refit: Callable[[np.ndarray], "Predictor"]  # on some of the training rows alone
    threads: int = 1  # for folds


def evaluate_on(predictor: Predictor, X: Any, y: np.ndarray) -> HeldOut:
    model, (predicted, confidence) = predictor.model, predictor.answer(X)
    if len(y) != len(predicted):
        raise ValueError(f"X has {len(predicted)} rows, but y has {len(y)}")
    classes = model.output.classes
    if classes is not None:
        check_comparable(classes, y)
        classes = np.fromiter(dict.fromkeys([*classes.tolist(), *y.tolist()]), object)
    return HeldOut(
        f"{len(y):,} test rows",
        np.arange(len(y)),
        _coded(y, classes),
        _coded(predicted, classes),
        np.full(len(y), _guess(model, np.arange(model.samples.size))),
        confidence,
        classes,
        np.ones(len(y)),
        model.targets.name,
    )


def cross_validate(predictor: Predictor, folds: Folds, method: str) -> HeldOut:
    model, parts = predictor.model, dict[int, Any]()
    targets, classes = model.output

    def hold_out(fold: int) -> None:
        train, test = folds[fold]
        try:
            answer = predictor.refit(train).answer
            predicted, confidence = answer(model.features.inputs(test, train))
        except ValueError as error:
            raise ValueError(f"with {len(test)} of the rows held out, {error}") from None
        guessed = np.full(len(test), _guess(model, train))
        parts[fold] = test, _coded(predicted, classes), guessed, confidence

    for_each(range(len(folds)), predictor.threads, hold_out)
    tests, answers, guesses, shares = zip(*map(parts.get, range(len(folds))), strict=True)
    rows = np.concatenate(tests)
    return HeldOut(
        method,
        rows,
        targets[rows],
        np.concatenate(answers),
        np.concatenate(guesses),
        None if classes is None else np.concatenate(shares),
        classes,
        model.samples.weights_or_ones()[rows],
        model.targets.name,
    )


def _coded(answers: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    if classes is None:
        return answers.astype(np.float64)
    places = {label: place for place, label in enumerate(classes.tolist())}
    try:
        return np.array([places[label] for label in answers.tolist()])
    except KeyError as error:
        raise ValueError(f"the model answered {error}, which is not one of its classes") from None


def _guess(model: Model, rows: np.ndarray) -> Any:
    """Return the baseline's one answer: the rows' mean, or their commonest class."""
    (targets, classes), weights = model.output, model.samples.weights_or_ones()[rows]
    if classes is None:
        return np.average(targets[rows], weights=weights)
    return np.bincount(targets[rows], weights).argmax()
