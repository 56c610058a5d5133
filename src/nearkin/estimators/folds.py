"""Which rows are held out."""

import numbers
import warnings
from typing import Any

import numpy as np

Folds = list[tuple[np.ndarray, np.ndarray]]


def folds_of(cv: Any, targets: np.ndarray, groups: Any) -> tuple[Folds, str]:
    """And a name for them. A count of folds shuffles with a fixed seed, and stratifies classes."""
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
