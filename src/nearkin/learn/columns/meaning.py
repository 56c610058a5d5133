"""Read a column as numbers, dates, times or categories."""

import contextlib
import dataclasses
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.learn.columns import dates, spelling
from nearkin.learn.columns.column import GAP, TRUTHS, UNSEEN, Column
from nearkin.learn.columns.dates import DAY
from nearkin.learn.columns.screening import names_an_id
from nearkin.learn.columns.spelling import GAPS, NUMBER_GAPS, Ambiguous, floats
from nearkin.learn.columns.table import Table
from nearkin.search.alignment import loose_name
from nearkin.search.validation import WHOLE, rounded_off

_SERIAL_1970 = 25_569
_ZONED, _LOCAL = "zoned", "local"  # the units of timestamps
_SLIP = 8  # times rarer than the usual spelling
_MOST_PROOFREAD = 2000  # levels
_WRAPPERS = re.compile(r"np\.\w+|tensor|array|Decimal|dtype=[\w.]+|None|nan")
_VECTOR = re.compile(r"""(?i)[\[({][-+\d.e,\s"'\[\]()]*[\])}]|(-?\d*\.\d+(e-?\d+)?(\s+|$)){4,}""")
_REMEDIES = {
    "decimal": ("--decimal point or --decimal comma", "convert the column to numbers"),
    "dates": ("--dates dmy or --dates mdy", "convert the column to dates"),
}


def read_column(table: Table, place: int, *, categorical: bool = False) -> Column:
    """Decide what a column holds."""
    name, cells = table.names[place], table.cells_to_read(place)
    if isinstance(cells, Column):
        return dataclasses.replace(cells, name=name)
    if not categorical and (typed := _typed(table, place)):
        if _keeps_numbers_apart(table, place, typed):
            return typed
        categorical = True
    texts, codes = _distinct(cells)
    worded = isinstance(cells, np.ndarray) or pa.types.is_dictionary(cells.type)
    spelt = None if categorical or worded else _spelt(table, place, texts, codes)
    if spelt and _keeps_numbers_apart(table, place, spelt):
        return spelt
    levels = texts.to_pylist()
    if table.file and len(levels) <= _MOST_PROOFREAD:
        codes = _meant(table, name, levels, np.bincount(codes, minlength=len(levels)))[codes]
    gaps = spelling.is_gap(texts, (*_word_gaps(levels), *table.spelling.missing))
    return Column(name, "category", np.where(gaps[codes], GAP, codes).astype(np.int32), levels)


def _meant(table: Table, name: str, levels: list[str], counts: np.ndarray) -> np.ndarray:
    """The level that each stands for. A rare spelling of a common level is a slip."""
    meant, commonest = np.arange(len(levels)), dict[str, int]()
    loose = [loose_name(level).rstrip(".") for level in levels]
    answers = {"yes", "no"} <= set(loose)  # beside which Y and N can mean nothing else
    for code in sorted(range(len(levels)), key=lambda code: (-counts[code], levels[code])):
        answer = TRUTHS.get(loose[code]) if answers else None
        usual = commonest.setdefault(f"\0{answer}" if answer else loose[code], code)
        same = len({unicodedata.normalize("NFC", levels[each]) for each in (code, usual)}) == 1
        if usual != code and (same or answer or _SLIP * counts[code] <= counts[usual]):
            meant[code] = usual
            table.remark(f"Read {levels[code]!r} as {levels[usual]!r} in column {name!r}.")
    return meant


def _word_gaps(levels: list[str]) -> tuple[str, ...]:
    """Among codes such as those of countries or elements, NA is one of them."""
    others = [level for level in levels[:1000] if level.lower() not in GAPS]
    codes = all(len(level) <= 2 or (len(level) <= 5 and level.isupper()) for level in others)
    coded = codes and (
        not others or any(len(level) == 2 and not level.isdigit() for level in others)
    )
    answers = {level.lower() for level in others} <= set(TRUTHS) and others
    return tuple(gap for gap in GAPS if gap != "na" or not coded or answers)


def read_like(table: Table, place: int, known: Column) -> np.ndarray:
    """A column's values, when it is known what it should hold."""
    cells = table.cells_to_read(place)
    if isinstance(cells, Column) and cells.kind == "category":
        cells = pa.array([*cells.levels, ""]).take(cells.values % (len(cells.levels) + 1))
    elif isinstance(cells, Column):
        return cells.values
    if known.kind == "category":
        texts, codes = _distinct(cells)
        markers = (*GAPS, *(marker.lower() for marker in table.spelling.missing))
        found = np.array([known.code_of(text, markers) for text in texts.to_pylist()], int)
        if (found == UNSEEN).any():
            table.remark(
                f"Column {known.name!r} of {table.source} has labels that are new to the model."
            )
        return found[codes]
    typed = _typed(table, place, truths=True)
    if typed and {typed.unit, known.unit} == {_ZONED, _LOCAL}:
        has = "has a time zone" if typed.unit == _ZONED else "has no time zone"
        raise ValueError(f"column {known.name!r} {has}, unlike the one that was fitted; convert it")
    if typed and (typed.kind == known.kind or typed.gaps.all()):
        return _as_fitted(typed.values, np.False_, table, known)
    counts_days = typed and (known.kind, typed.kind) == ("date", "number") and _are_serials(typed)
    if table.file and typed and counts_days:
        return typed.values - _SERIAL_1970
    texts, codes = _distinct(cells)
    gaps = spelling.is_gap(texts, (*NUMBER_GAPS, *table.spelling.missing))
    with _naming_doubts(table, place, texts, codes):
        values, unit, percents = _parsed(texts, known.kind, table, known.unit)
        if {unit, known.unit} == set(dates.ORDERS.values()):
            table.remark(
                f"Read the dates in column {known.name!r} of {table.source} as {unit}, since some "
                f"cannot be {known.unit} as the known rows are."
            )
        if table.file and known.kind == "number" and np.isnan(values).all() and _are_serials(known):
            values = dates.dates_in(texts, table.spelling).values + _SERIAL_1970
    if (strays := (~gaps & ~np.isfinite(values))[codes]).any():
        _refuse(table, place, int(strays.argmax()), _texts_at(texts, codes[strays]), known.kind)
    values = _without_markers(np.where(gaps, np.nan, values), table)
    return _as_fitted(values, percents, table, known)[codes]


def _as_fitted(values: np.ndarray, percents: Any, table: Table, known: Column) -> np.ndarray:
    """85% is 0.85 beside shares, and 85 beside numbers that run higher."""
    if known.unit == "%" and (abs(values) > 2 * max(1, known.reach)).any(where=~percents):
        table.remark(
            f"Read the plain numbers in column {known.name!r} of {table.source} as percent."
        )
        return np.where(percents, values, values / 100)
    if known.unit != "%" and percents.any() and known.reach > 2:
        table.remark(f"Ignored the percent signs in column {known.name!r} of {table.source}.")
        return np.where(percents, (values * 100).round(12), values)
    return values


def _are_serials(column: Column) -> bool:
    """Whether these may be a spreadsheet's numbers for the days from 1927 to 2091."""
    return bool(len(column) and ((abs(column.values - 40_000) < 30_000) | column.gaps).all())


def _typed(table: Table, place: int, *, truths: bool = False) -> Column | None:
    """The column, if its type says what it holds, or if it is the plain text of numbers."""
    cells, kind, unit, types = table.cells[place], "number", "", pa.types
    values: np.ndarray | None
    if isinstance(cells, np.ndarray):
        values = cells.astype(np.float64)
    elif types.is_timestamp(cells.type) or types.is_date(cells.type):
        kind, values = "date", dates.days_of(cells)
        unit = _ZONED if getattr(cells.type, "tz", None) else _LOCAL
    elif types.is_time(cells.type):
        kind, values = "time", floats(cells.cast(pa.time64("ns")).cast(pa.int64())) / 1e9 / DAY
    elif types.is_duration(cells.type):
        values = floats(cells.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6
    elif _is_text(cells):
        values = spelling.plain_numbers(cells, table.spelling)
        if values is None:
            texts = spelling.trimmed(cells)
            gaps = spelling.is_gap(texts, (*NUMBER_GAPS, *table.spelling.missing))
            filled = pc.if_else(gaps, None, texts)
            values = None if gaps.all() else spelling.plain_numbers(filled, table.spelling)
    else:
        checks = (types.is_integer, types.is_floating, types.is_decimal, types.is_null)
        numeric = any(check(cells.type) for check in checks)
        wanted = numeric or (truths and types.is_boolean(cells.type))
        values = floats(cells.cast(pa.float64(), safe=False)) if wanted else None
    if values is None:
        return None
    if np.isinf(values := _without_markers(values, table)).any():
        row = int(np.isinf(values).argmax())
        _refuse(table, place, row, [str(values[row])], kind)
    return Column(table.names[place], kind, values, unit=unit)


def _keeps_numbers_apart(table: Table, place: int, column: Column) -> bool:
    """Whether different whole numbers are still different. If not, only IDs can be used."""
    large = np.flatnonzero(abs(column.values) >= WHOLE)
    if column.kind != "number" or not len(large):
        return True
    texts, codes = _distinct(table.cells[place].take(large))
    cells = zip(texts.take(codes).to_pylist(), column.values[large].tolist(), strict=True)
    pairs = {(_whole_number(text) or value, value) for text, value in cells}
    exact, values = np.array(list(pairs), object).T
    rounded = values.astype(np.float64)
    if len(np.unique(rounded)) == len(pairs) or not rounded_off(exact, rounded).any():
        return True
    if names_an_id(column.name):
        return False
    raise ValueError(
        f"column {column.name!r} has whole numbers that float64 cannot tell apart; subtract an "
        f"offset, or pass {table.option('drop', column.name)}"
    )


def _whole_number(text: str) -> int | None:
    digits = re.fullmatch(r"'?([-+]?\d[\d,' ]{15,400})(\.0*)?", text)
    return int(re.sub("[,' ]", "", digits[1])) if digits else None


def check_no_vectors(table: Table, place: int, column: Column) -> None:
    """As text they would be left out, or be labels that no new row shares."""
    levels = [_WRAPPERS.sub("", level) for level in column.levels[:20]]
    if not (levels and all(map(_VECTOR.fullmatch, levels))):
        return
    width = max(len(re.findall(r"(?i)\d[-+\d.e]*", level)) for level in levels)
    listed = hasattr(getattr(table.cells[place], "type", None), "value_field")
    # Text such as [0, 10] is a range, unless there are many.
    if width > 2 or (width == 2 and (listed or len(column.levels) > 20)):
        how = "a column for each value" if table.file else "np.stack or torch.stack"
        raise ValueError(
            f"a column holds vectors of {width} values; stack them into a table, with {how}, or "
            f"pass {table.option('drop', column.name)}"
        )


def _is_text(cells: Any) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def _without_markers(values: np.ndarray, table: Table) -> np.ndarray:
    for marker in table.spelling.missing:
        with contextlib.suppress(ValueError):
            values[values == float(marker.replace(",", "."))] = np.nan
    return values


def _distinct(cells: Any) -> tuple[Any, np.ndarray]:
    """The different texts, trimmed, and each cell's place among them."""
    cells = pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else cells
    coded = spelling.trimmed(spelling.texts_of(cells, "large_string")).dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy()


def _parsed(texts: Any, kind: str, table: Table, unit: str | None) -> spelling.Numbers:
    if kind == "number":
        return spelling.numbers_in(texts, table.spelling, unit)
    if kind == "date":
        return dates.dates_in(texts, table.spelling, unit)
    return spelling.Numbers(dates.times_in(texts))


def _spelt(table: Table, place: int, texts: Any, codes: np.ndarray) -> Column | None:
    """The column as numbers, dates or times, unless it has enough words to be a category."""
    if not spelling.flags(pc.match_substring_regex(texts, r"\d")).any():
        return None
    gaps = spelling.is_gap(texts, (*NUMBER_GAPS, *table.spelling.missing))
    counts = np.bincount(codes, minlength=len(texts))
    for kind in ("number", "date", "time"):
        with _naming_doubts(table, place, texts, codes):
            values, unit, percents = _parsed(texts, kind, table, None)
        read, words = np.isfinite(values) & ~gaps, ~np.isfinite(values) & ~gaps
        if read.any() and not words.any():
            values = _without_markers(np.where(gaps, np.nan, values), table)
            # Where only some have a percent sign, the others are read as new rows would be.
            usual = Column(
                table.names[place], kind, values[percents] if unit == "%" else values, unit=unit
            )
            values = _as_fitted(values, percents, table, usual)
            return dataclasses.replace(usual, values=values[codes])
        few = counts[words].sum() <= max(1, counts[read].sum() / 50) < counts[read].sum()
        censored = spelling.flags(pc.match_substring_regex(texts, r"^[<>~≈≤≥] ?\d"))
        if (
            few
            or (censored.any() and read.sum() >= max(8, words.sum()))
            or (words.sum() <= 5 and read.sum() >= 12 * words.sum() > 0)
        ):
            row, strays = int(words[codes].argmax()), _texts_at(texts, codes[words[codes]])
            _refuse(table, place, row, strays, kind, may_be_category=True)
    return None


@contextlib.contextmanager
def _naming_doubts(table: Table, place: int, texts: Any, codes: np.ndarray) -> Iterator[None]:
    try:
        yield
    except Ambiguous as doubt:
        option, step = _REMEDIES[doubt.remedy]
        raise ValueError(
            f"{table.place(int((codes == doubt.cell).argmax()))}: column {table.names[place]!r} "
            f"has {texts[doubt.cell].as_py()!r}, which can be read in two ways; "
            + (f"pass {option}" if table.file else step)
        ) from None


def _texts_at(texts: Any, codes: np.ndarray) -> list[str]:
    """The first few different ones."""
    return [texts[code].as_py()[:40] for code in dict.fromkeys(codes[:1000].tolist())][:5]


def _refuse(
    table: Table,
    place: int,
    row: int,
    texts: list[str],
    kind: str,
    *,
    may_be_category: bool = False,
) -> NoReturn:
    name, others = table.names[place], f", and later {texts[1:]}" * (len(texts) > 1)
    remedy = f"correct it, or pass {table.option('missing', *texts)} if it means no value"
    if may_be_category:
        remedy += f", or {table.option('categorical', name)} if these are labels"
    raise ValueError(
        f"{table.place(row)}: column {name!r} holds {kind}s, but has {texts[0]!r}{others}; {remedy}"
    )


def cell_text(table: Table, place: int) -> Any:
    """A column's first cell, for show."""
    cells = table.cells[place]
    if isinstance(cells, Column):
        return cells.shown(slice(1))[0]
    texts, codes = _distinct(cells[:1])
    return texts[codes[0]].as_py() or None
