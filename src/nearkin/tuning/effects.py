"""Fit each column's effect on the target, for the corrections and as a start for the metric."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.adjustment import Adjustment, Effect
from nearkin.neighbors.canonical_order import TEST, Records
from nearkin.tables.kinds.basis import Basis
from nearkin.tuning import regression
from nearkin.tuning.sweep import FEW_CLASSES

MOST_COLUMNS = 300
MOST_ADJUSTED_CLASSES = FEW_CLASSES  # Beyond these, the sweep has no row for each class.
_MOST_ROWS = 50_000
_MOST_CELLS = 8 * 10**6  # in the design
_PIECES = 500  # of all the columns together
_MOST_PIECES = 48


class Effects(NamedTuple):
    adjustment: Adjustment
    importances: np.ndarray  # by column, the share of the target's variance that it accounts for


class _Block(NamedTuple):
    """Some columns of the design, which come from one column of the table."""

    place: int
    table: np.ndarray
    design: np.ndarray


def outcomes_of(targets: np.ndarray, classes: int) -> np.ndarray:
    """Return a column for each class, or one of amounts."""
    return (targets[:, None] == np.arange(classes)) * 1.0 if classes else targets[:, None]


def fit_effects(records: Records, places: Sequence[int]) -> Effects:
    """Use the columns at these `places`. Classes are numbered as they are in the records."""
    count = len(records.targets)
    pieces = int(np.clip(min(2 * count**0.33, _PIECES / len(places)), 3, _MOST_PIECES))
    width = sum(records.columns[place].terms(pieces) for place in places)
    rows = records.sample(min(_MOST_ROWS, _MOST_CELLS // width))
    sample = records.take(rows)
    outcomes = outcomes_of(sample.targets, records.classes)
    bases = {place: sample.columns[place].fit_basis(pieces) for place in places}
    blocks = [block for pair in bases.items() for block in _blocks(sample, outcomes, *pair)]
    design = np.hstack([*(block.design for block in blocks), np.ones((len(rows), 1))])
    means = np.append(design[:, :-1].mean(axis=0), 0)
    design -= means
    families = np.arange(len(blocks)).repeat([block.table.shape[1] for block in blocks])
    splits = [] if sample.roles is None else list(sample.splits(np.arange(len(rows))))
    problem = regression.Problem(design, families, sample.weights / sample.weights.mean(), splits)
    linked, fit = _best_link(problem, outcomes)
    tables = {place: np.zeros((basis.size, outcomes.shape[1])) for place, basis in bases.items()}
    for family, block in enumerate(blocks):
        tables[block.place] += block.table @ fit.coefficients[:-1][families == family]
    adjustment = dataclasses.replace(
        linked,
        effects=[Effect(place, bases[place], tables[place]) for place in places],
        intercept=fit.coefficients[-1] - means @ fit.coefficients,
        held_rows=sample.order,
        held_out=linked.linked(fit.held_out),
    )
    owners = np.array([block.place for block in blocks])[families]
    sizes = np.zeros(len(records.columns))
    for place in places:
        own = np.flatnonzero(owners == place)
        sizes[place] = (design[:, own] @ fit.coefficients[own]).var(axis=0).sum()
    skill = 1 - np.square(adjustment.held_out - outcomes).mean() / outcomes.var(axis=0).mean()
    return Effects(adjustment, sizes / (sizes.sum() or 1) * max(skill, 0))


def _blocks(sample: Records, outcomes: np.ndarray, place: int, basis: Basis) -> list[_Block]:
    """A wide basis, as that of words is, enters by its own held-out fit to the target."""
    values = sample.columns[place].values
    if families := basis.families(values):
        return [_Block(place, table, basis.apply(values, table)) for table in families]
    fit = _wide_fit(sample, outcomes, basis.matrix(values))
    spread = fit.held_out.std() or 1.0
    return [_Block(place, fit.coefficients / spread, fit.held_out / spread)]


def _wide_fit(sample: Records, outcomes: np.ndarray, matrix: Any) -> regression.Fit:
    """The rows must be in random order. With groups, those that one split tests stay together."""
    units = np.arange(len(outcomes))
    if sample.roles is not None and (sample.roles == TEST).any(axis=1).all():
        units = sample.roles.argmax(axis=1)
    outcomes = outcomes[:, 1:] if outcomes.shape[1] == 2 else outcomes
    weights = sample.weights / sample.weights.mean()
    return regression.wide_ridge(matrix, outcomes / outcomes.std(), weights, units)


def _best_link(
    problem: regression.Problem, outcomes: np.ndarray
) -> tuple[Adjustment, regression.Fit]:
    """Return an adjustment that has only its link so far, and the fit under that link."""
    bare = Adjustment([], np.zeros(0), "softmax")
    if outcomes.shape[1] == 2:
        return bare, regression.logistic(problem, outcomes[:, 1])
    if outcomes.shape[1] > 2:
        return bare, regression.multinomial(problem, outcomes)
    rivals = [(dataclasses.replace(bare, link="identity"), regression.ridge(problem, outcomes))]
    if outcomes.min() > 0 and np.ptp(logs := np.log(outcomes)):
        linked = dataclasses.replace(bare, link="log", ceiling=float(logs.max()) + 0.2)
        fit = regression.ridge(problem, logs)
        # The mean of an amount lies above that of its logarithm.
        shift = math.log(outcomes.sum() / linked.linked(fit.held_out).sum())
        fit.coefficients[-1] += shift
        rivals.append((linked, fit._replace(held_out=fit.held_out + shift)))
    errors = [
        problem.weights @ np.square(each.linked(fit.held_out) - outcomes) for each, fit in rivals
    ]
    return rivals[int(np.argmin(errors))]
