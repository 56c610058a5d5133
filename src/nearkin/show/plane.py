"""Training rows on a plane: two of their columns, a map, or a projection."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib import dates

from nearkin.explanation.evidence import Evidence
from nearkin.neighbors.features import Features
from nearkin.neighbors.model import Model
from nearkin.show import maps, styles
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.place import PlaceColumn
from nearkin.tables.principal_axes import principal_axes
from nearkin.tables.table import counted

MOST_POINTS = 4000


class Plane(NamedTuple):
    rows: np.ndarray  # the training rows that can be drawn, in rising order
    places: np.ndarray  # (rows, 2)
    query: np.ndarray | None
    names: tuple[str, str]
    note: str  # how the plane differs from the space that was searched; empty if it is that space
    dress: Callable[[Any], None] = lambda ax: None
    values_at: Callable[[np.ndarray, np.ndarray], list[np.ndarray]] = lambda xs, ys: [xs, ys]


def is_flat(features: Features) -> bool:
    if len(features.names) == 1:
        return isinstance(features.column(0), PlaceColumn)
    return len(features.names) == 2 and all(features.column(j).ordered for j in (0, 1))


def plane_for(model: Model, why: Evidence | None, columns: Any) -> Plane:
    features = model.features
    if not features.names:
        raise ValueError("precomputed distances have no columns to draw")
    composites = features.composites
    if columns is not None:
        chosen = [_axis(features, why, key) for key in _two(columns)]
        return _on_axes(model, why, chosen)
    if places := [place for place in composites if features.column(place).parts]:
        return _map(model, why, max(places, key=cast(np.ndarray, features.importances).__getitem__))
    if len(features.names) > 2 or composites:
        assert why
        return _projected(model, why)
    return _on_axes(model, why, [_axis(features, why, j) for j in range(len(features.names))])


def _on_axes(model: Model, why: Evidence | None, axes: list[tuple[Column, Any]]) -> Plane:
    """Each axis is a column, and the query's value in it."""
    features, chosen = model.features, [column for column, _ in axes]
    names = [column.name for column in chosen]
    values = [np.where(column.gaps, np.nan, column.values) for column in chosen]
    query = [value for _, value in axes]
    ticks: list[Any] = [column.kind if column.ordered else column.levels for column in chosen]
    if len(chosen) == 1:  # the target takes the other axis
        classes = None if model.output.classes is None else model.output.classes.tolist()
        names = [*names, model.targets.name]
        values = [*values, model.output.values]
        ticks = [*ticks, classes]
        if why and classes is None:
            query.append(why.prediction)
        elif why and classes:
            query.append(classes.index(why.prediction) if why.votes else np.nan)
    for axis, labels in enumerate(ticks):
        if isinstance(labels, list) and axis < len(chosen):  # so that equal rows do not hide
            values[axis] = values[axis] + np.random.default_rng(axis).uniform(
                -0.15, 0.15, len(values[axis])
            )

    def dress(ax: Any) -> None:
        for axis, labels in zip((ax.xaxis, ax.yaxis), ticks, strict=True):
            if isinstance(labels, list) and len(labels) <= 30:
                styles.label_ticks(axis, labels)
            elif labels in ("date", "time"):
                axis.set_major_locator(locator := dates.AutoDateLocator())
                axis.set_major_formatter(dates.ConciseDateFormatter(locator))

    note = f"Two of {max(len(features.names), 2):,} columns, all of which count"
    if len(features.names) <= 2 and not features.composites:
        note = "" if is_flat(features) and names == list(features.names) else " "
    everyone = np.arange(model.samples.size)
    return Plane(
        everyone,
        np.column_stack(values),
        np.array(query) if why else None,
        (names[0], names[1]),
        note,
        dress,
    )


def _two(columns: Any) -> Any:
    if isinstance(columns, str) or len(columns) != 2:
        raise ValueError(f"columns must name two columns, not {columns!r}")
    return columns


def _axis(features: Features, why: Evidence | None, key: str | int) -> tuple[Column, Any]:
    """Find a column that can be drawn along a line, and the query's value in it."""
    for place in features.composites:
        for i, part in enumerate(features.column(place).parts):
            if why and part.name == key:
                return part, why.position[place][i]
    if key not in (features.names if isinstance(key, str) else range(len(features.names))):
        raise ValueError(f"the model uses no column {key!r}; it has {features.names[:20]}")
    place = features.names.index(key) if isinstance(key, str) else key
    if place in features.composites:
        column = features.column(place)
        raise ValueError(f"column {column.name!r} is a {column.kind}, which fits on no one axis")
    return features.column(place), why.position[place] if why else np.nan


def _map(model: Model, why: Evidence | None, place: int) -> Plane:
    column, others = model.features.column(place), len(model.features.names) - 1
    middle = maps.middle_longitude(column.values)
    note = f"A map, which leaves out {counted(others, 'other column')}" * bool(others)
    return Plane(
        np.arange(model.samples.size),
        maps.laid_out(column.values, middle),
        maps.laid_out(why.position[place], middle) if why else None,
        (column.sources[1], column.sources[0]),
        note,
        maps.dress,
        lambda xs, ys: [np.column_stack([ys, xs])],
    )


def _projected(model: Model, why: Evidence) -> Plane:
    """Project the coordinates that distances are measured in on two principal components."""
    features, count, generator = model.features, model.samples.size, np.random.default_rng(0)
    rows = np.union1d(
        generator.choice(count, min(count, MOST_POINTS), replace=False), why.nearby.rows
    )
    points = features.points_beside(rows, why.point).astype(np.float64)
    if features.metric == "cosine":
        points /= np.hypot.reduce(points, axis=1, keepdims=True) + 1e-300
    points = np.nan_to_num(points - np.nanmean(points[:-1], axis=0))
    basis = principal_axes(points[:-1] / (abs(points[:-1]).max() or 1), 2)
    places = np.pad(points @ basis, ((0, 0), (0, 2 - basis.shape[1])))
    note = f"A projection of {counted(len(features.names), 'column')}"
    note += ", all of which count" * (len(features.names) > 1)
    return Plane(
        rows, places[:-1], places[-1], ("principal component 1", "principal component 2"), note
    )
