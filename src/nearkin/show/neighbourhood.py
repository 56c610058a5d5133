"""Pictures of a query among the training rows, and of a model's answers everywhere."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from nearkin.explanation.evidence import Evidence
from nearkin.neighbors.model import Model
from nearkin.neighbors.vote import NOBODY
from nearkin.show import styles
from nearkin.show.plane import MOST_POINTS, Plane, is_flat, plane_for
from nearkin.show.styles import INK
from nearkin.show.text import number, shown
from nearkin.show.worked import answer_of

_MOST_CLASSES = 30  # with a style and a legend entry of their own
_MOST_RINGS = 500
_CELLS = 240  # along each side of a grid
_BESIDE = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}

Window = np.ndarray  # the low and the high corner


def plot_neighbourhood(
    why: Evidence, ax: Any, columns: Any = None, *, regions: bool = False, zoom: bool | None = None
) -> Any:
    model, plane = why.model, plane_for(why.model, why, columns)
    assert plane.query is not None
    if regions:
        _need_flat(model, plane)
    ax, voters = styles.axes_or_new(ax), why.nearby.rows[: len(why.nearby.weights)][:_MOST_RINGS]
    ringed = plane.places[plane.rows.searchsorted(voters)]
    near, window = np.vstack([ringed, plane.query]), _around(np.vstack([plane.places, plane.query]))
    reach = np.nan_to_num(abs(near - plane.query) / np.ptp(window, axis=0)).max()
    crowded = reach < 0.03 * max(1, min(len(voters), 60) / 12)  # Many rings need more room.
    if zoomed := bool(reach and (crowded if zoom is None else zoom)):
        window = plane.query + np.outer([-3, 3], reach * np.ptp(window, axis=0))
    entries = []
    if not plane.note and (edge := _edge(why, plane, window)):
        window = _around(np.vstack([window, *edge]), 0.02)
        ax.add_collection(LineCollection(edge, colors=INK, linewidths=1.1, linestyles="--"))
        entries.append((Line2D([], [], color=INK, lw=1.1, ls="--"), "edge of the neighbourhood"))
    if regions:
        _shade(ax, model, plane, window, None)
    marks, drawn = _scatter(ax, model, plane, window, voters)
    ax.add_collection(
        LineCollection(
            [[plane.query, end] for end in ringed], colors=INK, linewidths=0.7, alpha=0.55, zorder=2
        )
    )
    rings = ax.scatter(
        *ringed.T, s=230 if len(plane.rows) < 50 else 120, fc="none", ec=INK, lw=1.1, zorder=4
    )
    star = ax.scatter(*plane.query, s=280, marker="*", fc=INK, ec="white", lw=0.8, zorder=5)
    count = int(why.nearby.copies[: len(why.nearby.weights)].sum())
    entries = [
        *marks,
        (star, "query"),
        (rings, f"its {count:,} neighbour{'s' * (count != 1)}"),
        *entries,
    ]
    _finish(ax, model, plane, window, entries)
    notes = [
        "Zoomed in" * zoomed,
        drawn,
        "The query has a gap here" * bool(np.isnan(plane.query).any()),
    ]
    title = "\n".join(
        filter(None, [_headline(why), plane.note.strip(), ". ".join(filter(None, notes))])
    )
    styles.entitle(ax, title, *plane.names)
    return ax


def plot_regions(model: Model, ks: Sequence[int], axes: Any) -> Any:
    if not is_flat(model.features):
        _need_flat(model, None)
    plane = plane_for(model, None, None)
    if max(ks) > model.samples.size:
        raise ValueError(f"k is {max(ks)}, but there are only {model.samples.size} rows")
    if axes is None:
        from matplotlib import pyplot

        size = (3.4 * len(ks) + 1.4, 3.8)
        axes = pyplot.subplots(1, len(ks), figsize=size, sharey=True, layout="constrained")[1]
    axes, window = np.ravel(axes), _around(plane.places)
    if len(axes) != len(ks):
        raise ValueError(f"ax must hold one axes for each of the {len(ks)} ks, not {len(axes)}")
    for ax, k in zip(axes, ks, strict=True):
        _shade(styles.axes_or_new(ax), model, plane, window, int(k))
        marks, _ = _scatter(ax, model, plane, window, np.empty(0, int), scale=0.45)
        _finish(ax, model, plane, window, marks if ax is axes[-1] else None)
        styles.entitle(ax, f"k = {k}", plane.names[0], plane.names[1] * (ax is axes[0]), grid=None)
    return axes


def _need_flat(model: Model, plane: Plane | None) -> None:
    if plane is None or plane.note:
        names = model.features.names
        raise ValueError(
            f"regions are drawn for a model of two numeric columns, and this one has {len(names)}: "
            f"{names[:10]}; fit one on the two that you want to see"
        )


def _headline(why: Evidence) -> str:
    if why.votes:
        weights = list(why.votes.values())
        ratio = f"{number(weights[0], 3)} of {number(sum(weights), 3)}"
        return f"Predicted {shown(why.prediction, 40)}, by {ratio}"
    return f"Predicted {answer_of(why)}" if why.neighbors else "No row is in reach"


def _around(places: np.ndarray, margin: float = 0.07) -> Window:
    low, high = (np.nan_to_num(end.reduce(places, axis=0)) for end in (np.fmin, np.fmax))
    spare = np.where(high > low, margin * (high - low), np.maximum(1, abs(low) / 100))
    return np.array([low - spare, high + spare])


def _grid(window: Window) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    xs, ys = np.linspace(window[0], window[1], _CELLS).T
    return xs, ys, [part.ravel() for part in np.meshgrid(xs, ys)]


def _edge(why: Evidence, plane: Plane, window: Window) -> list[np.ndarray]:
    """Trace the contour of the model's own distance, so it has the metric's true shape."""
    from contourpy import contour_generator

    model, voters = why.model, len(why.nearby.weights)
    radius = model.vote.radius if model.vote.by_radius else why.nearby.distances[voters - 1]
    assert plane.query is not None
    if not radius or np.isnan(plane.query).any():
        return []
    half = 3 * np.ptp(window, axis=0)
    for _ in range(2):  # the second time, on a grid that fits it
        xs, ys, columns = _grid(plane.query + np.outer([-1, 1], half))
        points = model.features.encode(plane.values_at(*columns))
        distances = model.features.distances(why.point, points).reshape(_CELLS, _CELLS)
        lines: Any = contour_generator(xs, ys, distances).lines(radius)
        if not lines:
            return []
        half = np.minimum(half, 1.1 * abs(np.vstack(lines) - plane.query).max(axis=0))
    return list(lines)


def _amount_scale(model: Model) -> Normalize:
    return Normalize(model.output.values.min(), model.output.values.max())


def _shade(ax: Any, model: Model, plane: Plane, window: Window, k: int | None) -> None:
    if k is not None and model.vote.by_radius:
        raise ValueError("a model that votes within a radius has no k")
    model = model if k is None else model.voting(k=k)
    answers = model.coded_answers(model.queries_at(plane.values_at(*_grid(window)[2]))).reshape(
        _CELLS, _CELLS
    )
    style = {"extent": window.T.ravel(), "origin": "lower", "aspect": "auto", "zorder": 0}
    if model.output.classes is None:
        ax.imshow(answers, cmap=styles.AMOUNTS, norm=_amount_scale(model), alpha=0.45, **style)
    else:
        colours = styles.colour_of(answers)
        colours[..., 3] = 0.22 * (answers != NOBODY)
        ax.imshow(colours, **style)


def _scatter(
    ax: Any, model: Model, plane: Plane, window: Window, voters: np.ndarray, scale: float = 1
) -> tuple[list[tuple[Any, Any]], str]:
    """Draw the rows. Return the legend's entries, and a note if only some are drawn."""
    inside = np.flatnonzero(((plane.places >= window[0]) & (plane.places <= window[1])).all(axis=1))
    some = np.random.default_rng(0).choice(inside, min(len(inside), MOST_POINTS), replace=False)
    some = np.union1d(some, plane.rows.searchsorted(voters))
    whole = len(inside) if len(plane.rows) == model.samples.size else model.samples.size
    note = f"{MOST_POINTS:,} of {whole:,} rows drawn" * (whole > MOST_POINTS)
    places, targets = plane.places[some], model.output.values[plane.rows[some]]
    size = float(np.clip(900 / (len(some) + 1) ** 0.6, 9, 70)) * scale
    style = {
        "s": size,
        "lw": 0,
        "zorder": 3,
        "rasterized": len(some) > 300,
        "alpha": 1 if len(some) < 300 else 0.8,
    }
    if model.output.classes is None:
        marks = ax.scatter(
            *places.T, c=targets, cmap=styles.AMOUNTS, norm=_amount_scale(model), **style
        )
        return [(marks, "training row")], note
    sizes = np.bincount(targets, minlength=len(model.output.classes))
    sizes[model.output.values[voters]] += len(some)
    codes = np.sort(
        np.argsort(-sizes, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(sizes))]
    )
    entries = []
    for code in codes.tolist():
        look: Any = {"color": styles.colour_of(code), "marker": styles.marker_of(code)}
        ax.scatter(*places[targets == code].T, **look, **style)
        entries.append((Line2D([], [], ls="", **look), model.output.classes[code]))
    if (others := ~np.isin(targets, codes)).any():
        entries.append(
            (
                ax.scatter(*places[others].T, color="#cccccc", **style | {"zorder": 1}),
                "(other classes)",
            )
        )
    return entries, note


def _finish(ax: Any, model: Model, plane: Plane, window: Window, entries: Any) -> None:
    ax.set(xlim=window[:, 0], ylim=window[:, 1])
    width, height = np.ptp(window, axis=0)
    if not plane.note and model.features.scaling == "none" and 0.4 < width / height < 2.5:
        ax.set_aspect("equal")  # so that a circle looks like one
    plane.dress(ax)
    if entries and model.output.classes is None:
        styles.add_colour_bar(ax, entries[0][0], model.targets.name)
        if entries[1:]:
            styles.add_legend(
                ax, entries[1:], loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=3
            )
    elif entries:
        many = len(entries) > 18
        spacing = (
            {"fontsize": 7, "labelspacing": 0.15, "markerscale": 0.7}
            if many
            else {"labelspacing": 0.8}
        )
        styles.add_legend(ax, entries, **_BESIDE, **spacing)
