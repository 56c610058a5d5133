"""Penalised regressions, each with its predictions for rows that it has not seen.

The columns of a design come in *families*. The evidence settles how much to expect of each.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.adjustment import softmax

_UPDATES = 10
_PULL = 0.15  # of a family's variance towards the others', in columns' worth of evidence
_NEWTON_STEPS = 7
_LOGISTIC_PULL = 0.25
_MIXING_PENALTY = 3.0
_MIXING_ROWS = 4000
_FOLDS = 5
_WIDE_PENALTIES = (0.1, 0.3, 1, 3, 10)  # times a row's mean square
_WIDE_STEPS = 40


class Problem(NamedTuple):
    design: np.ndarray  # its last column is all ones
    families: np.ndarray  # of the others
    weights: np.ndarray  # of the rows; their mean is 1
    splits: list[tuple[np.ndarray, np.ndarray]]  # if there are none, each row is left out alone


class Fit(NamedTuple):
    coefficients: np.ndarray  # by column of the design, and by output
    held_out: np.ndarray
    penalties: np.ndarray
    noise: float = 1.0


def _gram(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = design * np.sqrt(weights)[:, None]
    return scaled.T @ scaled


def _leverages(design: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    return np.einsum("rc,rc->r", design @ inverse, design)


def ridge(problem: Problem, outcomes: np.ndarray) -> Fit:
    design, families, weights, splits = problem
    gram, products = _gram(design, weights), design.T @ (outcomes * weights[:, None])
    whole = outcomes.var(axis=0).mean()
    variances, noise = np.full(families.max() + 1, whole / (families.max() + 1)), whole / 2
    for _ in range(_UPDATES):
        penalties = np.append(noise / variances[families], 0)
        inverse = np.linalg.inv(gram + np.diag(penalties))
        coefficients = inverse @ products
        misses = outcomes - design @ coefficients
        freedoms = np.bincount(families, (1 - penalties * inverse.diagonal())[:-1]).clip(0)
        sizes = np.bincount(families, np.square(coefficients[:-1]).mean(axis=1))
        typical = np.exp(np.log(variances).mean())
        variances = (sizes + _PULL * typical) / (freedoms + _PULL) + 1e-12 * whole
        squares = weights @ np.square(misses).mean(axis=1)
        noise = max(squares / max(len(design) - freedoms.sum(), 1), 1e-6 * whole)
    kept = np.maximum(1 - weights * _leverages(design, inverse), 1e-6)
    held_out = outcomes - misses / kept[:, None]
    for train, test in splits:
        own = _gram(design[train], weights[train]) + np.diag(penalties)
        products = design[train].T @ (outcomes * weights[:, None])[train]
        held_out[test] = design[test] @ np.linalg.solve(own, products)
    return Fit(coefficients, held_out, penalties, noise)


def _sigmoid(scores: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-scores.clip(-30, 30)))


def _newton_step(
    problem: Problem, rows: Any, members: np.ndarray, start: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return better coefficients for some rows, and the inverse of the curvature."""
    design, weights = problem.design[rows], problem.weights[rows]
    shares = _sigmoid(design @ start)
    curvature = _gram(design, weights * (shares * (1 - shares) + 1e-6)) + np.diag(penalties)
    slopes = design.T @ (weights * (members[rows] - shares)) - penalties * start
    inverse = np.linalg.inv(curvature)
    return start + inverse @ slopes, inverse


def logistic(problem: Problem, members: np.ndarray) -> Fit:
    """Give two classes opposite scores. A row is left out by one step back from the whole fit."""
    design, families, weights, splits = problem
    linear = ridge(problem._replace(splits=[]), members[:, None])
    penalties = np.append(0.64 * max(linear.noise, 0.01) * linear.penalties[:-1], 0.01)
    coefficients = np.zeros(design.shape[1])
    for step in range(_NEWTON_STEPS):
        coefficients, inverse = _newton_step(problem, slice(None), members, coefficients, penalties)
        if 2 <= step < _NEWTON_STEPS - 1:
            freedoms = np.bincount(families, (1 - penalties * inverse.diagonal())[:-1]).clip(0)
            sizes = np.bincount(families, (penalties * coefficients**2)[:-1])
            penalties[:-1] *= ((freedoms + _LOGISTIC_PULL) / (sizes + _LOGISTIC_PULL))[families]
    scores = design @ coefficients
    shares, leverages = _sigmoid(scores), weights * _leverages(design, inverse)
    scores -= (
        leverages * (members - shares) / np.maximum(1 - leverages * shares * (1 - shares), 0.01)
    )
    for train, test in splits:
        own = np.zeros(len(coefficients))
        for _ in range(_NEWTON_STEPS - 2):
            own = _newton_step(problem, train, members, own, penalties)[0]
        scores[test] = design[test] @ own
    return Fit(np.outer(coefficients, [-0.5, 0.5]), np.outer(scores, [-0.5, 0.5]), penalties)


def multinomial(problem: Problem, members: np.ndarray) -> Fit:
    """Fit each class by least squares, and then mix the held-out fits into scores for a softmax."""
    from scipy.optimize import minimize

    linear, count = ridge(problem, members), members.shape[1]
    spread = (linear.held_out - members.mean(axis=0)).std()
    inputs = np.column_stack([linear.held_out / spread, np.ones(len(members))])
    some, truths, weights = (part[:_MIXING_ROWS] for part in (inputs, members, problem.weights))
    plain = np.eye(count + 1, count)

    def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        """The first number scales the plain mix, and only departures from that are penalised."""
        departures = numbers[1:].reshape(plain.shape)
        shares = softmax(some @ (numbers[0] * plain + departures))
        slopes = some.T @ ((shares - truths) * weights[:, None])
        surprise = -weights @ np.log((shares * truths).sum(axis=1) + 1e-12)
        penalty = _MIXING_PENALTY * np.square(departures).sum() / 2 + 0.05 * numbers[0] ** 2
        by_scale = (slopes * plain).sum() + 0.1 * numbers[0]
        return surprise + penalty, np.append(by_scale, slopes + _MIXING_PENALTY * departures)

    start = np.append(1.0, np.zeros(plain.size))
    numbers = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    mixing = numbers[0] * plain + numbers[1:].reshape(plain.shape)
    coefficients = linear.coefficients @ mixing[:-1] / spread
    coefficients[-1] += mixing[-1]
    return Fit(coefficients, inputs @ mixing, linear.penalties)


def wide_ridge(matrix: Any, outcomes: np.ndarray, weights: np.ndarray, units: np.ndarray) -> Fit:
    """Fit a matrix that is too wide to invert. Rows of one of the `units` are held out together."""
    folds, outcomes = units % _FOLDS, outcomes - np.average(outcomes, 0, weights)
    unit = (matrix * matrix).sum() / len(outcomes) or 1.0

    def solved(held: np.ndarray, penalty: float) -> np.ndarray:
        return _conjugate_gradients(matrix, outcomes, weights * ~held, penalty * unit)

    def error(penalty: float) -> float:
        """Only the direction counts, since the result is scaled again."""
        guesses = matrix[folds == 0] @ solved(folds == 0, penalty)
        return -(guesses * outcomes[folds == 0]).sum() / (np.linalg.norm(guesses) or 1)

    penalty, held_out = min(_WIDE_PENALTIES, key=error), np.empty(outcomes.shape)
    for fold in range(_FOLDS):
        held_out[folds == fold] = matrix[folds == fold] @ solved(folds == fold, penalty)
    return Fit(solved(folds < 0, penalty), held_out, np.array([penalty]))


def _conjugate_gradients(
    matrix: Any, outcomes: np.ndarray, weights: np.ndarray, penalty: float
) -> np.ndarray:
    """Solve for all the outputs at once, each scaled by the diagonal."""
    turned, weights = matrix.T, weights[:, None]
    diagonal = (turned * turned) @ weights + penalty
    rests = turned @ (weights * outcomes)
    solution, directions = np.zeros(rests.shape), rests / diagonal
    sizes = first = (rests * directions).sum(axis=0) + 1e-300
    for _ in range(_WIDE_STEPS):
        moved = turned @ (weights * (matrix @ directions)) + penalty * directions
        steps = sizes / ((directions * moved).sum(axis=0) + 1e-300)
        solution += steps * directions
        rests = rests - steps * moved
        earlier, sizes = sizes, (rests * rests / diagonal).sum(axis=0) + 1e-300
        if (sizes < 1e-5 * first + 1e-299).all():
            break
        directions = rests / diagonal + sizes / earlier * directions
    return solution
