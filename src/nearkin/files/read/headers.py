"""Where a table starts, and whether its first row names its columns."""

import collections
import itertools
import operator
import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.files.read.grids import Grid, is_filled
from nearkin.search.alignment import loose_name
from nearkin.tables.spelling import GAPS, NUMBER_GAPS, flags, is_gap, is_quantity, trimmed

_MOST_TITLE_ROWS = 30
_YEAR = r"^(19|20)\d\d$"


class Expected(NamedTuple):
    """What a model, or a user, leads us to look for."""

    names: Collection[str] = ()
    levels: Collection[str] = ()


class Start(NamedTuple):
    row: int  # the first that is no title
    header_rows: int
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
    if not has_header:
        return Start(first, 0, False)
    last = first
    while first and head.lines[first] - head.lines[first - 1] == 1 and _groups(head, first - 1):
        first -= 1
    while _groups(head, last):
        last += 1
    if last > first and _names_the_index(head, last + 1):
        last += 1
    return Start(first, last + 1 - first, _holds_units(head.cut(slice(last + 1, None))))


def _groups(head: Grid, row: int) -> bool:
    """Say whether this row of a header only names groups of the next row's columns."""
    if row + 2 >= len(head.lines):
        return False
    above, below = (np.array(_top(head, each).to_pylist()) for each in (row, row + 1))
    begun = np.logical_or.accumulate(above != "")
    spanned = begun & ((above == "") | np.append(False, above[1:] == above[:-1]))
    if np.count_nonzero(above[1:] != "") == 0 or not (spanned & (below != "")).any():
        return False
    names, body = _top(head, row + 1), head.cut(slice(row + 2, None))
    if is_quantity(names).any():
        return False
    numeric = np.array([is_quantity(trimmed(column)).mean() > 0.5 for column in body.columns])
    return bool((numeric & ~is_gap(names, NUMBER_GAPS)).any() or _groups(head, row + 1))


def _names_the_index(head: Grid, row: int) -> bool:
    """Under several rows of names, pandas gives the name of its index a row of its own."""
    if row + 1 >= len(head.lines):
        return False
    first, *others = _top(head, row).to_pylist()
    return not (any(others) or _top(head, row - 1)[0].as_py() or is_quantity(pa.array([first]))[0])


def header_of(head: Grid, start: Start, expected: Expected) -> list[str]:
    """Return the header as typed. Where names repeat, those of their groups go before them."""
    rows = [head.row(row) for row in range(start.row, start.row + start.header_rows)]
    if len(rows) == 1:
        return [cell.removeprefix("# ") for cell in rows[0] if cell is not None]
    paths: list[list[str]] = []
    for column in zip(*rows, strict=True):
        path = [(cell or "").strip() for cell in column]
        if paths and any(path):  # A merged cell is blank after its first column.
            blanks = len(list(itertools.takewhile(operator.not_, path)))
            path[:blanks] = paths[-1][:blanks]
        paths.append(path)
    parts = [list(dict.fromkeys(filter(None, path))) or [""] for path in paths]
    counts = collections.Counter(names[-1] for names in parts)
    known = set(map(loose_name, expected.names))
    return [
        " ".join(names)
        if counts[names[-1]] > 1 or loose_name(" ".join(names)) in known
        else names[-1]
        for names in parts
    ]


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


def _without_repeats_of_top(grid: Grid) -> Grid:
    """A first row that comes again now and then may be the header of files that were joined."""
    again = np.arange(1, len(grid.lines))
    for column in grid.columns:
        if not len(again):
            return grid
        cells = pc.utf8_lower(trimmed(column.fill_null("")))
        again = again[flags(pc.equal(cells.take(again), cells[0]))]
    seldom = 5 * len(again) <= len(grid.lines) and 1 not in again
    return grid.take(np.delete(np.arange(len(grid.lines)), again)) if seldom else grid


def _names_columns(grid: Grid, levels: Collection[str]) -> bool:
    """Say whether the first row is unlike the rows below it."""
    grid = _without_repeats_of_top(grid)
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
    """Say whether the first row has words above several columns of numbers, and little else."""
    if len(body.lines) < 2:
        return False
    tops = _top(body)
    numeric = np.array([is_quantity(trimmed(c[1:])).mean() > 0.5 for c in body.columns])
    worded = ~is_gap(tops, GAPS)
    labels = worded & ~numeric & ~flags(pc.match_substring_regex(tops, r"(?i)^([-(\[]|units?\b)"))
    enough = worded[numeric].sum() >= max(2, numeric.sum() / 2)
    return bool(enough and not is_quantity(tops).any() and not labels.any())
