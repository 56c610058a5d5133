"""Places on a flat map, with longitude across and a scale in kilometres."""

import math
from typing import Any

import numpy as np

from nearkin.show.styles import INK
from nearkin.tables.kinds.place import EARTH_RADIUS


def middle_longitude(places: np.ndarray) -> float:
    """Take the mean on the circle, so that the date line splits no cluster."""
    return float(np.angle(np.nansum(np.exp(1j * np.radians(places[:, 1]))), deg=True))


def laid_out(places: np.ndarray, middle: float) -> np.ndarray:
    longitudes = (places[..., 1] - middle + 180) % 360 - 180 + middle
    return np.stack([longitudes, places[..., 0]], axis=-1)


def dress(ax: Any) -> None:
    """Make a kilometre as long across as up, and draw a round number of them."""
    shrinking = max(math.cos(math.radians(np.mean(ax.get_ylim()))), 0.1)
    ax.set_aspect(1 / shrinking)
    ax.ticklabel_format(useOffset=False)
    ax.locator_params("x", nbins=3)
    across = math.radians(np.ptp(ax.get_xlim())) * EARTH_RADIUS * shrinking
    power = 10 ** math.floor(math.log10(across / 4))
    length = max(step * power for step in (1, 2, 5) if step * power <= across / 4 * 1.001)
    corner = {"transform": ax.transAxes, "color": INK, "zorder": 6}
    ax.plot([0.04, 0.04 + length / across], [0.04, 0.04], lw=2, **corner)
    ax.text(0.04, 0.06, f"{length:,g} km", fontsize=8, **corner)
