"""Users' values as text that cannot steer a terminal, and text in columns."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from rich import cells

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def cell_len(text: str) -> int:
    return len(text) if text.isascii() else cells.cell_len(text)


def harmless(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def shown(value: Any, most: int = 0, digits: int = 7) -> str:
    """Write a cell as text, cut to `most` columns if that is given."""
    if isinstance(value, float):
        return "" if value != value else number(value, digits)
    text = "" if value is None else harmless(str(value))
    return cells.set_cell_size(text, most - 1) + "…" if 0 < most < cell_len(text) else text


def number(value: float, digits: int = 4) -> str:
    """Whole digits are never rounded away."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def widths_of(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]


def in_columns(rows: Sequence[Sequence[str]], right: Collection[int]) -> list[str]:
    widths = widths_of(rows)

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return space + cell if place in right else cell + space

    return ["  ".join(padded(*pair) for pair in enumerate(row)).rstrip() for row in rows]
