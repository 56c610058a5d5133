"""Which rows are held out."""

import math
import numbers
import warnings
from typing import Any, NamedTuple, cast

import numpy as np

from nearkin.neighbors.dependence import Dependence, hashed_groups
from nearkin.neighbors.model import Model
from nearkin.runtime.tensors import to_host
from nearkin.search.alignment import check_same_rows
from nearkin.tables.conversion import as_table
from nearkin.tables.inference import read_column
from nearkin.tuning.structure import held_out_words, moments_of

Folds = list[tuple[np.ndarray, np.ndarray]]

_FOLDS = 5
_MANY_ROWS = 50_000  # from which one fold is enough
_MOST_HELD_OUT = 20_000
_LAST = 0.2  # of the rows, which are held out as one period
_LATER = 0.5  # of the rows, which are held out if there are several periods


class Design(NamedTuple):
    """How a model's training rows are held out."""

    folds: Folds
    method: str
    groups: np.ndarray | None = None  # of the training rows, if each is held out whole
    shuffled: "Design | None" = None  # the easier test, which takes all rows to be independent


def _codes(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups.astype(str) if groups.dtype == object else groups, return_inverse=True)[
        1
    ]


def folds_of(cv: Any, targets: np.ndarray, groups: Any) -> tuple[Folds, str]:
    """Return the folds and their name. A count shuffles by a fixed seed, and stratifies classes."""
    from sklearn import model_selection

    count, classes = len(targets), targets.dtype.kind != "f"
    if groups is not None:
        if len(groups := np.asarray(groups)) != count:
            raise ValueError(f"there are {count} rows, but {len(groups)} groups")
        groups = _codes(groups)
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


def training_folds(model: Model, cv: Any, groups: Any = None, time: Any = None) -> Design:
    """Split a model's training rows. `groups` and `time` replace its own, and False is none."""
    check_one_target(model)
    dependence = _dependence(model, groups, time)
    if not isinstance(cv, numbers.Integral | None):
        if time is not None and time is not False:
            raise ValueError("with a time, cv must be a number of periods")
        takes_groups = groups is not None or isinstance(cv, str) or "Group" in type(cv).__name__
        return _by_splitter(model, cv, dependence.group_keys() if takes_groups else None)
    design = None if dependence.times is None else _by_time(dependence, cv)
    if design is None and time is not None and time is not False:
        raise ValueError("the rows have too few different times for later ones to be held out")
    if design is None and dependence.groups is not None:
        design = _by_group(model, dependence, cv)
    return (
        _shuffled(model, cv) if design is None else design._replace(shuffled=_shuffled(model, None))
    )


def _dependence(model: Model, groups: Any, time: Any) -> Dependence:
    found = model.samples.dependence
    if groups is False:
        found = found._replace(groups=None)
    elif isinstance(groups, str):
        found = found._replace(
            groups=hashed_groups(model.features.named(groups)), group_name=groups
        )
    elif groups is not None:
        found = found._replace(
            groups=1 + _codes(_for_own_rows(model, groups, "groups")), group_name=""
        )
    if time is False:
        return found._replace(times=None)
    if isinstance(time, str):
        return found._replace(times=moments_of(model.features.named(time)), time_name=time)
    if time is not None:
        given = as_table({"time": _for_own_rows(model, time, "time")})
        return found._replace(times=moments_of(read_column(given, 0)), time_name="")
    if found.times is None and (column := model.trend):
        return found._replace(times=column.values, time_name=column.name)
    return found


def _for_own_rows(model: Model, given: Any, name: str) -> np.ndarray:
    """The values may be for all the rows that were given, of which some were skipped."""
    samples = model.samples
    used = np.ones(samples.size, bool) if samples.used is None else samples.used
    labels = np.flatnonzero(used) if samples.labels is None else samples.labels
    check_same_rows(labels, **{name: given})
    values = np.asarray(to_host(given))
    if len(values) not in (len(used), samples.size):
        raise ValueError(f"there are {samples.size} rows, but {len(values)} {name.rstrip('s')}s")
    return values[used] if len(values) == len(used) else values


def _by_splitter(model: Model, cv: Any, groups: np.ndarray | None) -> Design:
    used = model.samples.used
    listed = not (hasattr(cv, "n_splits") or isinstance(cv, str))
    if listed and groups is None and used is not None and not used.all():
        # Listed folds speak of the rows as they were given.
        places = np.where(used, used.cumsum() - 1, -1)
        given = folds_of(cv, np.zeros(len(places)), None)[0]
        cv = [[places[part][places[part] >= 0] for part in fold] for fold in given]
    return Design(*folds_of(cv, model.output.values, groups), groups)


def _by_time(dependence: Dependence, periods: Any) -> Design | None:
    masks = dependence.splits(1, _LAST) if periods is None else dependence.splits(periods, _LATER)
    folds = [(np.flatnonzero(train), _thinned(np.flatnonzero(test))) for train, test in masks]
    count = sum(len(test) for _, test in folds)
    method = f"{count:,} {held_out_words(dependence)}"
    return Design(folds, method, dependence.group_keys()) if folds else None


def _by_group(model: Model, dependence: Dependence, count: Any) -> Design:
    groups = cast(np.ndarray, dependence.group_keys())
    usual = min(_FOLDS, len(np.unique(groups)))
    folds, method = folds_of(usual if count is None else count, model.output.values, groups)
    if count is None and len(groups) >= _MANY_ROWS:
        folds, method = _first_fold(folds)
        method += " of new groups" * (not dependence.group_name)
    if dependence.group_name:
        method = f"{held_out_words(dependence)}, in {method.partition(' that')[0]}"
    return Design(folds, method, groups)


def _shuffled(model: Model, count: Any) -> Design:
    """Repeated rows are held out together."""
    firsts, of_row = np.unique(model.originals, return_inverse=True)
    targets = model.output.values[firsts]
    folds, method = folds_of(min(_FOLDS, len(firsts)) if count is None else count, targets, None)
    held = [np.isin(of_row, test) for _, test in folds]
    folds = [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held]
    if count is None and len(of_row) >= _MANY_ROWS:
        return Design(*_first_fold(folds))
    return Design(folds, method)


def _first_fold(folds: Folds) -> tuple[Folds, str]:
    test = _thinned(folds[0][1])
    return [(folds[0][0], test)], f"{len(test):,} held-out rows"


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: math.ceil(len(rows) / _MOST_HELD_OUT)]
