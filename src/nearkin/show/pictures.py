"""Pictures as files, drawn with no window and no global state."""

import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from nearkin.show.fonts import fit_fonts
from nearkin.storage.atomic import replacing


def rendered(draw: Callable[[Any], Any], kind: str, size: tuple[float, float]) -> bytes:
    return _rendered(draw, kind, size)[0]


def _rendered(
    draw: Callable[[Any], Any], kind: str, size: tuple[float, float]
) -> tuple[bytes, list[str]]:
    """Return the picture, and the characters in it that no installed font has."""
    figure, image = Figure(size, layout="constrained"), io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        draw(figure.subplots())
        missing = fit_fonts(figure)
        bare: Any = {"metadata": dict.fromkeys(("Date", "Creator", "Format", "Type"))}
        figure.savefig(image, format=kind, dpi=160, **bare if kind == "svg" else {})
    # An SVG's text is left for the viewer to set, in fonts that have every script.
    return image.getvalue(), [] if kind == "svg" else missing


def save_picture(draw: Callable[[Any], Any], path: str) -> list[str]:
    """Write the picture, and return any remarks for the user."""
    image, missing = _rendered(draw, path.lower().rpartition(".")[2], (8, 5.6))
    with replacing(path) as stream:
        stream.write(image)
    if not missing:
        return []
    return [
        f"No installed font has {''.join(missing[:10])}, so {path} shows boxes for them; draw "
        "to .svg, or install a font such as Noto Sans CJK."
    ]
