"""Fonts for the scripts that Matplotlib's own font lacks, from among those installed."""

import functools
from typing import Any

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

# These draw a box or a sign for what they do not have.
_PLACEHOLDERS = ("Last Resort", "LastResort", ".LastResort")


def fit_fonts(figure: Any) -> list[str]:
    """Let a figure's text fall back on other fonts, and return the characters that none has."""
    texts = figure.findobj(Text)
    wanted = {ord(each) for text in texts for each in text.get_text() if not each.isascii()}
    if not wanted:
        return []
    missing = wanted - _characters(font_manager.findfont(font_manager.FontProperties()))
    families = []
    for font in sorted(font_manager.fontManager.ttflist, key=_plainest_first) if missing else ():
        if not font.name.startswith(_PLACEHOLDERS) and missing & _characters(font.fname):
            families.append(font.name)
            missing -= _characters(font.fname)
        if not missing:
            break
    for text in texts if families else ():
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
    return [chr(code) for code in sorted(missing)]


def _plainest_first(font: Any) -> tuple[bool, bool, str]:
    return font.style != "normal" or font.weight != 400, "Sans" not in font.name, font.name


@functools.lru_cache(8)
def _characters(path: str) -> frozenset[int]:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):  # The list of fonts may be older than the files.
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
