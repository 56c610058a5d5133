"""Training rows on a plane: two of their columns, or a projection."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates

from nearkin.explain.evidence import Evidence
from nearkin.neighbors.features import Features
from nearkin.neighbors.model import Model
from nearkin.show import styles

MOST_POINTS = 4000


class Plane(NamedTuple):
    rows: np.ndarray  # the training rows that can be drawn, in rising order
    places: np.ndarray  # (rows, 2)
    query: np.ndarray | None
    names: tuple[str, str]
    note: str  # how the plane differs from the space that was searched; empty if it is that space
    dress: Callable[[Any], None] = lambda ax: None


def is_flat(features: Features) -> bool:
    return len(features.names) == 2 and all(features.column(j).ordered for j in (0, 1))


def plane_for(model: Model, why: Evidence | None, columns: Any) -> Plane:
    features = model.features
    if not features.names:
        raise ValueError("precomputed distances have no columns to draw")
    if columns is None and len(features.names) > 2:
        assert why
        return _projected(model, why)
    places = list(range(len(features.names))) if columns is None else _chosen(features, columns)
    chosen = [features.column(place) for place in places]
    names = [column.name for column in chosen]
    values = [np.where(column.gaps, np.nan, column.values) for column in chosen]
    query = [why.position[place] for place in places] if why else []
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

    note = f"Two of {len(features.names):,} columns, all of which count"
    if len(features.names) <= 2:
        note = "" if is_flat(features) and places == [0, 1] else " "
    everyone = np.arange(model.samples.size)
    return Plane(
        everyone,
        np.column_stack(values),
        np.array(query) if why else None,
        (names[0], names[1]),
        note,
        dress,
    )


def _chosen(features: Features, columns: Any) -> list[int]:
    if isinstance(columns, str) or len(columns) != 2:
        raise ValueError(f"columns must name two columns, not {columns!r}")
    for column in columns:
        if column not in (
            features.names if isinstance(column, str) else range(len(features.names))
        ):
            raise ValueError(f"the model uses no column {column!r}; it has {features.names[:20]}")
    return [
        features.names.index(column) if isinstance(column, str) else column for column in columns
    ]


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
    scaled = points[:-1] / (abs(points[:-1]).max() or 1)
    basis = generator.normal(size=(points.shape[1], 6))
    for _ in range(8):
        basis = np.linalg.qr(scaled.T @ (scaled @ basis)).Q
    basis = basis @ np.linalg.svd(scaled @ basis, full_matrices=False).Vh[:2].T
    places = np.pad(points @ basis, ((0, 0), (0, 2 - basis.shape[1])))
    note = f"A projection of {len(features.names):,} columns, all of which count"
    return Plane(
        rows, places[:-1], places[-1], ("principal component 1", "principal component 2"), note
    )
