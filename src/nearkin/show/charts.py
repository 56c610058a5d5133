"""Pictures of a whole model: its curve, its column weights and its held-out answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter

from nearkin.show import styles
from nearkin.show.styles import COLOURS, INK
from nearkin.show.text import shown
from nearkin.tuning.curve import ErrorCurve, in_own_unit
from nearkin.tuning.evaluation import MOST_CLASSES
from nearkin.tuning.ranking import rarest
from nearkin.tuning.scores import HeldOut

_MOST_BARS = 25
_MOST_CLASSES = 30
_MOST_POINTS = 5000
_MOST_BINS = 10
_BIN_ROWS = 25


def plot_curve(curve: ErrorCurve, ax: Any) -> Any:
    ax, ks = styles.axes_or_new(ax), curve.arrays[0]
    name, errors, spreads = in_own_unit(curve)
    band = ax.fill_between(
        ks, np.maximum(errors - spreads, 0), errors + spreads, color=COLOURS[0], alpha=0.15, lw=0
    )
    (line,) = ax.plot(ks, errors, color=COLOURS[0], marker="o", markersize=3)
    best, elbow = curve.best_k, curve.elbow_k
    (ring,) = ax.plot(
        elbow, errors[ks == elbow], "s", markersize=13, mfc="none", mew=1.5, color=COLOURS[2]
    )
    (star,) = ax.plot(best, errors[ks == best], "*", markersize=14, color=COLOURS[5])
    if ks[-1] > 60 and len(ks) < ks[-1] / 2:
        ax.set_xscale("log")
        ax.set_xticks([k for k in (1, 2, 5, 10, 20, 50, 100, 200, 500) if ks[0] <= k <= ks[-1]])
        ax.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    entries = [(line, "error"), (band, "± one standard error"), (star, f"best: k = {best}")]
    styles.add_legend(ax, [*entries, (ring, f"elbow: k = {elbow}")], labelspacing=0.8)
    styles.entitle(ax, f"Error against k ({curve.method})", "k", name)
    styles.group_digits(ax.yaxis)
    return ax


def plot_column_weights(names: Sequence[str], weights: np.ndarray, ax: Any) -> Any:
    order = np.argsort(-weights, kind="stable")[:_MOST_BARS]
    ax = styles.axes_or_new(ax, (7.2, 1.4 + 0.25 * len(order)))
    bars = ax.barh(range(len(order)), weights[order], color=COLOURS[0], height=0.7)
    ax.bar_label(bars, fmt="%.2g", padding=3, fontsize=8)
    styles.label_ticks(ax.yaxis, [names[place] for place in order], fontsize=9)
    ax.set_ylim(len(order) - 0.4, -0.6)
    some = f": the heaviest {len(order)} of {len(names):,}" * (len(order) < len(names))
    styles.entitle(ax, f"Column weights{some}", "weight in the distance", "", grid="x")
    return ax


def plot_evaluation(evaluation: HeldOut, ax: Any) -> Any:
    return (_plot_errors if evaluation.classes is None else _plot_confusion)(evaluation, ax)


def _plot_confusion(evaluation: HeldOut, ax: Any) -> Any:
    assert evaluation.classes is not None
    labels = evaluation.classes.tolist()
    sizes = np.bincount(evaluation.actual, minlength=len(evaluation.classes))
    kept = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
    places = np.full(len(labels), len(kept))
    places[kept] = np.arange(len(kept))
    labels = [labels[code] for code in kept] + ["(all others)"] * (len(kept) < len(labels))
    count = len(labels)
    cells = places[evaluation.actual] * count + places[evaluation.predicted]
    counts = np.bincount(cells, minlength=count * count).reshape(count, count)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = styles.axes_or_new(ax, (7.2, 4.8 if count <= 10 else 7.2))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts >= (count > 10)):
        colour = "white" if shares[row, column] > 0.55 else INK
        size = min(11, 160 / count, 460 / count / len(str(counts.max())))
        ax.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=size)
    slanted = (
        sum(len(str(label)) + 1 for label in labels) > 40
        and max(len(str(label)) for label in labels) > 2
    )
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    styles.label_ticks(ax.xaxis, labels, fontsize=min(10, 200 / count), **slant)
    styles.label_ticks(ax.yaxis, labels, fontsize=min(10, 200 / count))
    styles.entitle(ax, "Held-out rows, by class", "predicted", "actual", grid=None)
    return ax


def _plot_errors(evaluation: HeldOut, ax: Any) -> Any:
    ax, count = styles.axes_or_new(ax), len(evaluation.actual)
    some = np.random.default_rng(0).permutation(count)[:_MOST_POINTS]
    actual, predicted = evaluation.actual[some], evaluation.predicted[some]
    dots = ax.scatter(
        actual,
        predicted,
        s=12,
        color=COLOURS[0],
        alpha=min(0.8, 14 / len(some) ** 0.5),
        lw=0,
        rasterized=True,
    )
    line = ax.axline((actual[0], actual[0]), slope=1, color=INK, lw=1, ls="--")
    rows = "held-out row" if len(some) == count else f"{len(some):,} of {count:,} rows"
    styles.add_legend(ax, [(dots, rows), (line, "exactly right")], loc="upper left")
    name = evaluation.target_name
    styles.entitle(ax, "Predicted against actual", f"actual {name}", f"predicted {name}")
    styles.group_digits(ax.xaxis)
    styles.group_digits(ax.yaxis)
    return ax


def plot_calibration(evaluation: HeldOut, ax: Any) -> Any:
    """Two classes are judged by the rarer one's share, and more by the predicted one's."""
    if evaluation.probabilities is None or evaluation.classes is None:
        raise ValueError(f"calibration is drawn for a target of up to {MOST_CLASSES} classes")
    if len(evaluation.classes) == 2:
        codes = np.full(len(evaluation.actual), rarest(evaluation.actual))
        subject = shown(evaluation.classes[codes[0]], 30)
    else:
        codes, subject = evaluation.predicted, "the predicted class"
    shares = evaluation.probabilities[np.arange(len(codes)), codes]
    count = int(np.clip(len(shares) // _BIN_ROWS, 3, _MOST_BINS))
    edges = np.unique(np.quantile(shares, np.arange(1, count) / count))
    bins = np.unique(edges.searchsorted(shares), return_inverse=True)[1]
    given, seen = (
        np.bincount(bins, values * evaluation.weights) / np.bincount(bins, evaluation.weights)
        for values in (shares, evaluation.actual == codes)
    )
    spreads = np.sqrt(seen * (1 - seen) / np.bincount(bins))
    ax = styles.axes_or_new(ax)
    dots = ax.errorbar(given, seen, spreads, marker="o", color=COLOURS[0], elinewidth=1)
    line = ax.axline((given[0], given[0]), slope=1, color=INK, lw=1, ls="--")
    entries = [(dots, "± one standard error"), (line, "calibrated")]
    styles.add_legend(ax, entries, loc="upper left")
    styles.entitle(ax, f"Calibration for {subject}", "share of the vote", "how often it was so")
    return ax
