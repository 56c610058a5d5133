"""Pictures of the effects by which a model corrects its neighbours."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.lines import Line2D

from nearkin.neighbors.adjustment import Effect
from nearkin.neighbors.model import Model
from nearkin.show import maps, styles
from nearkin.show.fonts import fit_fonts
from nearkin.show.styles import COLOURS
from nearkin.show.text import shown
from nearkin.tables.kinds.basis import Ramps
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.number import NumberColumn
from nearkin.tables.kinds.place import Bumps
from nearkin.tuning.adjusted_model import AdjustedModel
from nearkin.tuning.ranking import rarest

MOST_EFFECTS = 6
_MOST_TERMS = 12
_MOST_CURVES = 6
_SAMPLE = 2000  # rows


def plot_effects(model: Model, axes: Any) -> Any:
    if not isinstance(model, AdjustedModel):
        raise ValueError("this model makes no corrections, so it has no effects; see `adjust`")
    columns = model.features.encoder.columns
    rows = np.random.default_rng(0).permutation(model.samples.size)[:_SAMPLE]
    samples = {each.place: columns[each.place].take(rows) for each in model.adjustment.effects}
    spreads = {e.place: e.of(samples[e.place].values).var(axis=0) for e in model.adjustment.effects}
    effects = sorted(model.adjustment.effects, key=lambda effect: -spreads[effect.place].sum())
    if axes is None:
        from matplotlib import pyplot

        count = min(len(effects), MOST_EFFECTS)
        axes = grid_in(pyplot.figure(figsize=size_for(count), layout="constrained"), count)
    axes = np.ravel(axes)
    drawn = list(zip(axes, effects, strict=False))
    measure = _measure(model, np.sum([spreads[effect.place] for _, effect in drawn], axis=0))
    for ax, effect in drawn:
        plot: Callable[..., None] = _PLOTS.get(type(effect.basis), _plot_terms)
        plot(styles.axes_or_new(ax), measure, effect, samples[effect.place])
    if len(measure.names) > 1:
        marks = [Line2D([], [], color=colour) for colour in COLOURS]
        beside = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "fontsize": 8}
        styles.add_legend(drawn[:2][-1][0], list(zip(marks, measure.names, strict=False)), **beside)
        fit_fonts(axes[0].figure)
    return axes


def size_for(count: int) -> tuple[float, float]:
    return 3.6 * min(count, 2) + 0.4, 2.7 * math.ceil(count / 2)


def grid_in(figure: Any, count: int) -> list[Any]:
    return [
        figure.add_subplot(math.ceil(count / 2), min(count, 2), place + 1) for place in range(count)
    ]


class _Measure(NamedTuple):
    """What is drawn of an effect, which has a score for each class or for the amount."""

    of: Callable[[np.ndarray], np.ndarray]
    names: list[Any]  # of the curves
    words: str


def _measure(model: AdjustedModel, spreads: np.ndarray) -> _Measure:
    classes, target = model.output.classes, shown(model.targets.name, 24)
    if classes is None and model.adjustment.link == "log":
        return _Measure(lambda scores: 100 * np.expm1(scores), [target], f"change in {target}, %")
    if classes is None:
        return _Measure(lambda scores: scores, [target], f"change in {target}")
    if len(classes) == 2:
        code = rarest(model.output.values)
        words = f"log-odds of {shown(classes[code], 20)}"
        return _Measure(lambda s: s[:, [code]] - s[:, [1 - code]], [classes[code]], words)
    drawn = np.sort(np.argsort(-spreads, kind="stable")[:_MOST_CURVES])
    return _Measure(lambda scores: scores[:, drawn], classes[drawn].tolist(), "score of each class")


def _plot_curves(ax: Any, measure: _Measure, effect: Effect, column: Column) -> None:
    knots = cast(Ramps, effect.basis).knots
    ends = np.nanquantile(np.append(column.values, knots[0]), [0.005, 0.995])
    values = np.unique(np.append(knots, ends).clip(*ends))
    heights = measure.of(effect.of(values) - effect.of(column.values).mean(axis=0))
    for curve, colour in zip(heights.T, COLOURS, strict=False):
        ax.plot(values, curve, color=colour)
    if isinstance(column, NumberColumn):
        styles.group_digits(ax.xaxis)
    else:
        ticks = np.linspace(ends[0], ends[1], 3)
        cells = column.with_values(ticks).shown(slice(3))
        ax.set_xticks(ticks, [shown(cell)[:10] for cell in cells])
    styles.entitle(ax, shown(column.name, 36), "", measure.words)
    styles.group_digits(ax.yaxis)


def _plot_terms(ax: Any, measure: _Measure, effect: Effect, column: Column) -> None:
    """Draw the levels or words that do most."""
    labels, table = effect.basis.examples(column.values, effect.table, _MOST_TERMS)
    mean = effect.of(column.values).mean(axis=0)
    heights = measure.of(table - mean * effect.basis.is_exclusive)
    order = heights[:, 0].argsort()
    for dots, colour in zip(heights.T, COLOURS, strict=False):
        ax.scatter(dots[order], range(len(order)), color=colour, s=22, zorder=3)
    ax.axvline(0, color=styles.INK, lw=0.6)
    styles.label_ticks(ax.yaxis, [shown(labels[place], 18) for place in order], fontsize=8)
    styles.entitle(ax, shown(column.name, 36), measure.words, "")
    styles.group_digits(ax.xaxis)
    ax.locator_params("x", nbins=3)


def _plot_map(ax: Any, measure: _Measure, effect: Effect, column: Column) -> None:
    """Of several classes, the one whose score varies most is drawn."""
    places = column.values[~column.gaps]
    scores = effect.of(places)
    heights = measure.of(scores - scores.mean(axis=0))
    curve = int(heights.var(axis=0).argmax())
    xs, ys = maps.laid_out(places, maps.middle_longitude(places)).T
    dots = ax.scatter(xs, ys, c=heights[:, curve], s=7, cmap=styles.AMOUNTS, rasterized=True)
    words = measure.words if len(measure.names) == 1 else f"score of {measure.names[curve]}"
    styles.add_colour_bar(ax, dots, words)
    maps.dress(ax)
    styles.entitle(ax, shown(column.name, 36), "", "")


_PLOTS: dict[type, Callable[..., None]] = {Ramps: _plot_curves, Bumps: _plot_map}
