"""Where a table starts, and whether its first row names its columns."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.files.grids import Grid, is_filled
from nearkin.learn.columns.spelling import GAPS, NUMBER_GAPS, flags, is_gap, is_quantity, trimmed
from nearkin.learn.columns.table import loose_name

_MOST_TITLE_ROWS = 30
_YEAR = r"^(19|20)\d\d$"


class Expected(NamedTuple):
    """What a model, or a user, leads us to look for."""

    names: Collection[str] = ()
    levels: Collection[str] = ()


class Start(NamedTuple):
    row: int  # the first that is no title
    has_header: bool
    has_units: bool


def start_of(head: Grid, has_header: bool | None, expected: Expected) -> Start:
    filled = np.column_stack([is_filled(column) for column in head.columns])
    counts, names = filled.sum(axis=1), set(map(loose_name, expected.names))
    usual, early = np.sort(counts)[-1 - len(counts) // 4], range(min(_MOST_TITLE_ROWS, len(counts)))
    known = [
        sum(loose_name(cell or "") in names for cell in head.row(row)) * (counts[row] > usual / 2)
        for row in (early if names else [0])
    ]
    if 2 * max(known) > min(len(names), usual):
        first, has_header = known.index(max(known)), True
    else:
        first = next((row for row in early if _is_full(head, filled, row, usual)), 0)
        data = next((row for row in early[first:] if _has_number(head, row)), first)
        first += int(counts[first : max(data, first + 1)].argmax())  # past any wordy title
        if has_header is None:
            has_header = _names_columns(head.cut(slice(first, None)), expected.levels)
        if not has_header:  # then a sparse row above is a row too
            first = next((row for row in range(first) if not _is_prose(head, row)), first)
    return Start(first, has_header, has_header and _holds_units(head.cut(slice(first + 1, None))))


def _top(grid: Grid, row: int = 0) -> pa.Array:
    return trimmed(pa.array(grid.row(row), pa.string()).fill_null(""))


def _has_number(head: Grid, row: int) -> bool:
    return None not in head.row(row) and bool(is_quantity(_top(head, row)).any())


def _is_prose(head: Grid, row: int) -> bool:
    worded = any(re.search(r"[^\W\d]", cell or "") for cell in head.row(row))
    return worded and not _has_number(head, row)


def _is_full(head: Grid, filled: np.ndarray, row: int, usual: int) -> bool:
    cells, count = head.row(row), filled[row].sum()
    first = cells[int(filled[row].argmax())] or ""
    if count < usual and (first.startswith("#") or first.endswith(":")):
        return False
    ragged = cells.count(None) > 1 + head.row(min(row + 2, len(filled) - 1)).count(None)
    unnamed_index = count == usual - 1 and cells[0] == "" and filled[row, 1]
    return bool((count >= 0.6 * usual and not ragged) or unnamed_index)


def _names_columns(grid: Grid, levels: Collection[str]) -> bool:
    """Whether the first row is unlike the rows below it."""
    tops = _top(grid)
    texts, quantities, gaps = tops.to_pylist(), is_quantity(tops), is_gap(tops, NUMBER_GAPS)
    counted = [text for text in texts if text]
    if len(counted) > 2 and counted[:-1] == [str(n) for n in range(len(counted) - 1)]:
        return True  # pandas' names for columns that had none
    alike, unlike, years = 0, 0, 0
    for place in np.flatnonzero(~gaps):
        below = trimmed(grid.columns[place][1:].drop_null())
        below = below.filter(~is_gap(below, NUMBER_GAPS))
        if len(below) and is_quantity(below).mean() > 0.5:
            if not quantities[place]:
                return True
            year = (
                re.match(_YEAR, texts[place])
                and not flags(pc.match_substring_regex(below, _YEAR)).any()
            )
            alike, years = alike + (not year), years + bool(year)
        elif texts[place] in levels or texts[place] in below.to_pylist():
            alike += 1
        else:
            unlike += 4 * len(pc.unique(below)) < len(below)
    if quantities.any():
        return not alike and (unlike > 0 or years > 1)
    return unlike >= alike and not gaps.all()


def _holds_units(body: Grid) -> bool:
    """Whether the first row has words above several columns of numbers, and little else."""
    if len(body.lines) < 2:
        return False
    tops = _top(body)
    numeric = np.array([is_quantity(trimmed(c[1:])).mean() > 0.5 for c in body.columns])
    worded = ~is_gap(tops, GAPS)
    labels = worded & ~numeric & ~flags(pc.match_substring_regex(tops, r"(?i)^([-(\[]|units?\b)"))
    enough = worded[numeric].sum() >= max(2, numeric.sum() / 2)
    return bool(enough and not is_quantity(tops).any() and not labels.any())
