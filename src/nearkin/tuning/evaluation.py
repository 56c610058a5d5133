"""Answer rows that took no part in fitting or tuning, from a test table or from folds."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from nearkin.neighbors.classes import check_comparable
from nearkin.neighbors.model import Model
from nearkin.runtime.threads import for_each
from nearkin.tuning.folds import Design
from nearkin.tuning.scores import HeldOut

MOST_CLASSES = 100  # for all their shares to be kept beside the answers


class Predictor(NamedTuple):
    """A model, with its estimator's own ways to answer and to fit."""

    model: Model
    answer: Callable[[Any], tuple[Any, Any, Any]]  # predictions, their shares, and all the shares
    refit: Callable[[np.ndarray], "Predictor"]  # on some of the training rows alone
    threads: int = 1  # for folds


def evaluate_on(predictor: Predictor, X: Any, y: np.ndarray) -> HeldOut:
    model = predictor.model
    predicted, confidence, shares = predictor.answer(X)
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
        _widened(shares, model, classes),
    )


class _Fold(NamedTuple):
    rows: np.ndarray
    predicted: np.ndarray
    guessed: np.ndarray
    confidence: np.ndarray | None
    shares: np.ndarray | None


def cross_validate(predictor: Predictor, design: Design) -> HeldOut:
    model = predictor.model
    targets, classes = model.output
    parts: list[Any] = [None] * len(design.folds)

    def hold_out(place: int) -> None:
        train, test = design.folds[place]
        try:
            fold = predictor.refit(train)
            predicted, confidence, shares = fold.answer(model.features.inputs(test, train))
        except ValueError as error:
            raise ValueError(f"with {len(test)} of the rows held out, {error}") from None
        guessed = np.full(len(test), _guess(model, train))
        shares = _widened(shares, fold.model, classes)
        parts[place] = _Fold(test, _coded(predicted, classes), guessed, confidence, shares)

    for_each(range(len(parts)), predictor.threads, hold_out)
    fields = zip(*parts, strict=True)
    whole = _Fold._make(None if each[0] is None else np.concatenate(each) for each in fields)
    return HeldOut(
        design.method,
        whole.rows,
        targets[whole.rows],
        whole.predicted,
        whole.guessed,
        whole.confidence,
        classes,
        model.samples.weights_or_ones()[whole.rows],
        model.targets.name,
        whole.shares,
        None if design.groups is None else design.groups[whole.rows],
        design.shuffled and cross_validate(predictor, design.shuffled),
    )


def _widened(shares: np.ndarray | None, model: Model, classes: Any) -> np.ndarray | None:
    """Give the classes that the model has not met a share of 0."""
    if shares is None or len(classes) > MOST_CLASSES:
        return None
    wide = np.zeros((len(shares), len(classes)))
    wide[:, _coded(cast(np.ndarray, model.output.classes), classes)] = shares
    return wide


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
