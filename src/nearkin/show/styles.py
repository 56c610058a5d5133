"""What the pictures share: axes, colours, markers and labels that stay as typed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from nearkin.show.fonts import fit_fonts
from nearkin.show.text import shown

# Okabe and Ito's colours, safe for colour blindness. With 9 markers, 63 classes differ.
COLOURS = to_rgba_array(
    ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777"]
)
MARKERS = "os^DvPX<>"
INK = "#1a1a1a"
AMOUNTS = "viridis"
_LABEL = 28


def colour_of(codes: Any) -> np.ndarray:
    return COLOURS[np.asarray(codes) % len(COLOURS)]


def marker_of(code: int) -> str:
    return MARKERS[code % len(MARKERS)]


def axes_or_new(ax: Any, size: tuple[float, float] = (7.2, 4.8)) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_typed(text: Any) -> Any:
    text.set(parse_math=False, usetex=False)
    return text


def entitle(ax: Any, title: str, x: str, y: str, *, grid: Any = "both") -> None:
    as_typed(ax.set_title(title, loc="left", fontsize=11))
    as_typed(ax.set_xlabel(shown(x, 60)))
    as_typed(ax.set_ylabel(shown(y, 45)))
    if grid:
        ax.grid(axis=grid, color="#e4e4e4", linewidth=0.7)
    fit_fonts(ax.figure)  # Every picture is given its title last.


def label_ticks(axis: Any, labels: Sequence[Any], **style: Any) -> None:
    axis.set_ticks(
        range(len(labels)),
        [shown(label, _LABEL) for label in labels],
        parse_math=False,
        usetex=False,
        **style,
    )


def add_legend(ax: Any, entries: list[tuple[Any, Any]], **style: Any) -> None:
    # Matplotlib skips a label that starts with an underscore, so the words go in afterwards.
    legend = ax.legend(
        [mark for mark, _ in entries],
        ["x"] * len(entries),
        frameon=False,
        **{"fontsize": 9} | style,
    )
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        as_typed(text).set_text(shown(label, _LABEL))


def add_colour_bar(ax: Any, marks: Any, name: str) -> None:
    as_typed(ax.figure.colorbar(marks, ax=ax).ax.set_ylabel(shown(name, 45)))


def group_digits(axis: Any) -> None:
    """Write large amounts with thousands separators, and not as multiples of a power of ten."""
    if (
        10_000 <= abs(axis.get_view_interval()).max() < 1e12
        and np.ptp(axis.get_view_interval()) > 20
    ):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_major_locator(MaxNLocator(5))
