"""Which rows are held out."""

import numbers
import warnings
from typing import Any

import numpy as np

from nearkin.neighbors.model import Model
from nearkin.runtime.tensors import to_host
from nearkin.search.alignment import check_same_rows

Folds = list[tuple[np.ndarray, np.ndarray]]

_FOLDS = 5
_MANY_ROWS = 50_000  # from which one fold is enough
_MOST_HELD_OUT = 20_000


def folds_of(cv: Any, targets: np.ndarray, groups: Any) -> tuple[Folds, str]:
    """Return the folds and their name. A count shuffles by a fixed seed, and stratifies classes."""
    from sklearn import model_selection

    count, classes = len(targets), targets.dtype.kind != "f"
    if groups is not None:
        if len(groups := np.asarray(groups)) != count:
            raise ValueError(f"there are {count} rows, but {len(groups)} groups")
        groups = np.unique(
            groups.astype(str) if groups.dtype == object else groups, return_inverse=True
        )[1]
    if isinstance(cv, str):
        if cv != "loo":
            raise ValueError(f"cv must be 'loo', a number of folds or a splitter, not {cv!r}")
        single = groups is None
        splitter = model_selection.LeaveOneOut() if single else model_selection.LeaveOneGroupOut()
        method = "leave-one-out" if single else "leave-one-group-out"
    elif isinstance(cv, numbers.Integral):
        units, what = (count, "rows") if groups is None else (groups.max() + 1, "groups")
        if not 2 <= int(cv) <= units:
            raise ValueError(f"cannot make {cv} folds of {units} {what}; use from 2 to {units}")
        stratified = classes and np.bincount(targets).max() >= int(cv)
        kind = "Stratified" * bool(stratified) + "Group" * (groups is not None) + "KFold"
        splitter = getattr(model_selection, kind)(int(cv), shuffle=True, random_state=0)
        method = f"{cv} folds" + " that keep each group whole" * (groups is not None)
    else:
        splitter = model_selection.check_cv(cv)
        method = type(cv).__name__ if hasattr(cv, "split") else "the given folds"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        pairs = splitter.split(np.empty((count, 0)), targets, groups)
        folds = [
            tuple(np.arange(count)[np.asarray(part)] for part in pair if len(part))
            for pair in pairs
        ]
    if not (whole := [(fold[0], fold[1]) for fold in folds if len(fold) == 2]):
        raise ValueError(f"{method} holds out no rows")
    return whole, method


def check_one_target(model: Model) -> None:
    if (count := len(model.targets.outputs)) > 1:
        raise ValueError(f"only a model of one target is evaluated, and y has {count}")


def training_folds(model: Model, cv: Any, groups: Any) -> tuple[Folds, str]:
    """Split a model's training rows. Unless `groups` are given, repeats are held out together."""
    check_one_target(model)
    samples, targets, groups = model.samples, model.output.values, to_host(groups)
    used = np.ones(samples.size, bool) if samples.used is None else samples.used
    labels = np.flatnonzero(used) if samples.labels is None else samples.labels
    check_same_rows(labels, groups=groups)
    if not used.all():  # The groups and any listed folds speak of the rows as they were given.
        if groups is not None and len(groups) == len(used):
            groups = np.asarray(groups)[used]
        listed = not (hasattr(cv, "n_splits") or isinstance(cv, int | str | None))
        if listed and groups is None:
            places = np.where(used, used.cumsum() - 1, -1)
            given = folds_of(cv, np.zeros(len(places)), None)[0]
            cv = [[places[part][places[part] >= 0] for part in fold] for fold in given]
    if groups is not None or not isinstance(cv, int | None):
        usual = cv is None and min(_FOLDS, len(set(np.asarray(groups).tolist())))
        return folds_of(usual or cv, targets, groups)
    firsts, of_row = np.unique(model.originals, return_inverse=True)
    folds, method = folds_of(min(_FOLDS, len(firsts)) if cv is None else cv, targets[firsts], None)
    held = [np.isin(of_row, test) for _, test in folds]
    folds = [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held]
    if cv is None and len(of_row) >= _MANY_ROWS:
        test = folds[0][1][:: -(-len(folds[0][1]) // _MOST_HELD_OUT)]
        return [(folds[0][0], test)], f"{len(test):,} held-out rows"
    return folds, method
