"""Pictures as files, drawn with no window and no global state."""

import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from nearkin.storage.atomic import replacing


def rendered(draw: Callable[[Any], Any], kind: str, size: tuple[float, float]) -> bytes:
    """An SVG's text is left for the viewer to set, in fonts that have every script."""
    figure, image = Figure(size, layout="constrained"), io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(figure.subplots())
        bare: Any = {"metadata": dict.fromkeys(("Date", "Creator", "Format", "Type"))}
        figure.savefig(image, format=kind, dpi=160, **bare if kind == "svg" else {})
    return image.getvalue()


def save_picture(draw: Callable[[Any], Any], path: str) -> None:
    image = rendered(draw, path.lower().rpartition(".")[2], (8, 5.6))
    with replacing(path) as stream:
        stream.write(image)
