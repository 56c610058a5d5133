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


def shown(value: Any, most: int = 0, digits: int = 7, *, grouped: bool = False) -> str:
    """Write a cell as text, cut to `most` columns if that is given."""
    if isinstance(value, float):
        return "" if value != value else number(value, digits, grouped=grouped)
    text = "" if value is None else harmless(str(value))
    return cells.set_cell_size(text, most - 1) + "…" if 0 < most < cell_len(text) else text


def number(value: float, digits: int = 4, *, grouped: bool = False) -> str:
    """Whole digits are never rounded away. They are `grouped` from five up, which spares years."""
    comma = "," if grouped and abs(value) >= 10_000 else ""
    whole = 10 ** (digits - 1) <= abs(value) < 1e15
    return format(value, f"{comma}.0f" if whole else f"{comma}.{digits}g")


def abridged(parts: Sequence[str], most: int = 8) -> str:
    return ", ".join([*parts[:most], *["…"] * (len(parts) > most)])


def widths_of(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]


def in_columns(rows: Sequence[Sequence[str]], right: Collection[int]) -> list[str]:
    widths = widths_of(rows)

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return space + cell if place in right else cell + space

    return ["  ".join(padded(*pair) for pair in enumerate(row)).rstrip() for row in rows]
