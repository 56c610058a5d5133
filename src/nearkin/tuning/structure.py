"""Read `groups=` and `time=`, and notice where a table has either without their being given."""

from collections.abc import Collection
from typing import Any, cast

import numpy as np

from nearkin.neighbors.canonical_order import TEST, TRAIN
from nearkin.neighbors.dependence import Dependence, hashed_groups
from nearkin.neighbors.model import Model
from nearkin.neighbors.table_features import TableFeatures
from nearkin.neighbors.targets import Output
from nearkin.tables.column_names import (
    names_a_birth,
    names_a_period,
    names_an_id,
    names_an_identifier,
    names_an_individual,
)
from nearkin.tables.conversion import as_table
from nearkin.tables.inference import read_column
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.date import DateColumn
from nearkin.tables.kinds.quantity import Quantity
from nearkin.tables.table import Table
from nearkin.tuning.relevance import drifts

_LEAST_GROUPS = 5
_LEAST_UNSURE = 12  # groups, under a name such as "household", which may be a size
_MOST_ROWS_EACH = 20  # on average; a shop or a product with more is a category, and no individual
_LEAST_REPEATS = 0.1  # of the rows


def read_dependence(table: Table, groups: Any, time: Any) -> Dependence:
    """Each is a column's name, a value for each row, or None."""
    found = Dependence()
    if groups is not None and groups is not False:
        column, name = _column(table, groups, "groups")
        found = found._replace(groups=hashed_groups(column), group_name=name)
    if time is not None and time is not False:
        column, name = _column(table, time, "time")
        found = found._replace(times=moments_of(column), time_name=name)
    return found


def moments_of(column: Column) -> np.ndarray:
    if not column.ordered or column.gaps.all():
        raise ValueError(f"{column.name!r} holds no dates or numbers, so it cannot be the time")
    return column.values


def more_dependence(model: Model, table: Table, groups: Any, time: Any) -> Dependence:
    """Read rows that a model takes in, by default from the columns that it was fitted with."""
    known = model.samples.dependence
    for name, given, own in (("groups", groups, known.groups), ("time", time, known.times)):
        if given is not None and given is not False and own is None:
            raise ValueError(f"the model was fitted with no {name}; fit it again to give it any")
    if groups is None and known.group_name and table.matches(known.group_name):
        groups = known.group_name
    if time is None and known.time_name and table.matches(known.time_name):
        time = known.time_name
    return read_dependence(table, groups, time)


def _column(table: Table, given: Any, option: str) -> tuple[Column, str]:
    if isinstance(given, str):
        place = table.locate(given)
        return read_column(table, place, categorical=option == "groups"), table.names[place]
    cells = as_table({option: given})
    if len(cells) != len(table):
        raise ValueError(f"there are {len(table)} rows, but {option} has {len(cells)} values")
    return read_column(cells, 0, categorical=option == "groups"), ""


def repeated_individual(table: Table, unless: Collection[str]) -> str | None:
    """Name the column that says which customer or patient each row is, if rows repeat them."""
    found = []
    for place, name in enumerate(table.names):
        if name in unless or not (names_an_individual(name) or names_an_identifier(name)):
            continue
        column = read_column(table, place, categorical=True)
        sizes = np.bincount(column.values[~column.gaps])
        sizes = sizes[sizes > 0]
        small = names_an_individual(name) or sizes.sum() <= _MOST_ROWS_EACH * len(sizes)
        repeats = sizes[sizes > 1].sum() >= _LEAST_REPEATS * len(table)
        least = _LEAST_GROUPS if names_an_id(name) else _LEAST_UNSURE
        if len(sizes) >= least and small and repeats:
            found.append((not names_an_individual(name), -len(sizes), name))
    return min(found)[-1] if found else None


def tuning_roles(dependence: Dependence) -> np.ndarray | None:
    """Give each row its role in each split, unless rows can be held out one by one."""
    splits = dependence.splits(3, 0.5) if dependence.is_known else []
    roles = [TRAIN * train + TEST * test for train, test in splits]
    return np.column_stack(roles).astype(np.int8) if roles else None


def held_out_words(dependence: Dependence) -> str:
    """Say what is held out."""
    name = f"values of {dependence.group_name!r}" if dependence.group_name else "groups"
    when = f"later rows by {dependence.time_name!r}" if dependence.time_name else "later rows"
    if dependence.times is None:
        return f"new {name}"
    return when if dependence.groups is None else f"{when}, of new {name}"


def time_that_matters(features: TableFeatures, output: Output) -> Quantity | None:
    """Find a date that counts in the distance, and along which the target drifts."""
    found = []
    for column, weight in zip(features.table.kept, features.importances.tolist(), strict=True):
        is_time = isinstance(column, DateColumn) or (
            column.ordered and names_a_period(column.name) and _counts_up(column)
        )
        if is_time and weight and not names_a_birth(column.name) and drifts(column, output.values):
            found.append((-weight, column.name, column))
    return cast(Quantity, min(found)[-1]) if found else None


def _counts_up(column: Column) -> bool:
    """Tell a running number of days, or a year, from a day of the month, which comes again."""
    distinct = len(np.unique(column.values))
    return distinct == len(column) or (column.name.lower() == "year" and distinct > 2)
