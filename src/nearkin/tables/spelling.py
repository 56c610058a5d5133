"""Numbers and gaps, as people write them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

GAPS = ("", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "\\n", "nat")
# Among words, these may be meant.
NUMBER_GAPS = (*GAPS, "none", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "#div/0!", "#value!")

_MONEY = "[$€£¥₹]|[A-Z]{3} "
_DRESSED = (
    rf"^'?(?P<before>\(?[-+]? ?(?:{_MONEY})? ?[-(]?)(?P<digits>[\d.,](?:[\d.,' ]*[\d.])?)"
    r"(?P<power>(?:[eE][-+]?\d+)?) ?(?P<unit>(?:[^\d\s()+.,:/-][^\d()-]{0,7})?)(?P<after>[)-]?)$"
)
_DIGITS = {
    ".": r"^((\d+|[1-9]\d{0,2}([,' ]\d{2,3})*[,' ]\d{3})(\.\d*)?|\.\d+)$",
    ",": r"^((\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?|,\d+)$",
}
_SURE_POINT = r"\.(\d\d?|\d{4,})$|^-?(0|\d{4,})\."  # which cannot be one that groups thousands
_FREE_UNITS = ("", "%", "$", "€", "£", "¥", "₹")  # that say nothing against a bare number
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_LIKE = rf"(?i)^(\d{{1,4}}[-/.] ?\d{{1,2}}[-/.] ?\d{{1,4}}|.*\b{_MONTH}\b.*\d\d)"
TIME_LIKE = r"(?i)^\d{1,2}(:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?|\.\d\d\.\d\d)$"


class Ambiguous(ValueError):
    """A cell that can be read in two ways, with the option that says which."""

    def __init__(self, cell: int, remedy: str) -> None:
        self.cell, self.remedy = cell, remedy


@dataclasses.dataclass
class Spelling:
    """A table's conventions: as given, or as its cells have shown them so far."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    day_first: bool | None = None
    doubts_points: bool = False  # whether 1.200 may be over a thousand, as beside semicolons
    assumes_order: bool = False  # whether `day_first` is only as it was in the training rows

    def settle_decimal(self, columns: list[Any]) -> None:
        """Let columns that can be read in only one way decide for those that cannot.

        Each is given as some of its distinct texts.
        """
        marks = set[str]()
        for texts in columns:
            if plain_numbers(texts, Spelling()) is not None:
                marks.update("." * bool(flags(pc.match_substring_regex(texts, _SURE_POINT)).any()))
                continue
            point, comma = (np.isfinite(_dressed_numbers(texts, mark)[0]).sum() for mark in ".,")
            if 2 * max(point, comma) > len(texts) and point != comma:
                marks.add("." if point > comma else ",")
        if self.decimal is None and len(marks) == 1:
            self.decimal = marks.pop()


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where the text is no number
    unit: str = ""
    percents: Any = np.False_  # which were written so, and have been divided by 100


def floats(cells: Any) -> np.ndarray:
    return np.array(cells.to_numpy(zero_copy_only=False), np.float64)


def flags(cells: Any) -> np.ndarray:
    return cells.fill_null(False).to_numpy(zero_copy_only=False)


def texts_of(cells: Any, kind: str = "string") -> Any:
    """Return an Arrow column of any type as text, with nothing for a gap."""
    try:
        return cells.cast(kind).fill_null("")
    except pa.ArrowException:  # lists, records and bytes
        return pa.array(["" if cell is None else str(cell) for cell in cells.to_pylist()], kind)


def trimmed(texts: Any) -> Any:
    return pc.utf8_trim(texts, " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\ufeff\u202f\u3000")


def is_gap(texts: Any, markers: tuple[str, ...]) -> np.ndarray:
    known = pa.array([marker.strip().lower() for marker in markers], texts.type)
    return flags(pc.is_in(pc.utf8_lower(texts.fill_null("")), known))


def is_quantity(texts: Any) -> np.ndarray:
    """Say whether each looks like a number, a date or a time."""
    texts = _plain_marks(texts)
    return np.any(
        [flags(pc.match_substring_regex(texts, each)) for each in (_DRESSED, DATE_LIKE, TIME_LIKE)],
        axis=0,
    ) & flags(pc.match_substring_regex(texts, r"\d"))


def _plain_marks(texts: Any) -> Any:
    if flags(pc.match_substring_regex(texts, "[\uff10-\uff19]")).any():  # full-width digits
        texts = pc.utf8_normalize(texts, "NFKC")
    for odd, plain in [("[\u2212\u2013]", "-"), ("[\u00a0\u202f\u2009]", " "), ("\u2019", "'")]:
        texts = pc.replace_substring_regex(texts, odd, plain)
    return texts


def plain_numbers(texts: Any, spelling: Spelling) -> np.ndarray | None:
    """Quickly read a column with nothing in it but numbers as programs write them."""
    if spelling.decimal == "," or (spelling.doubts_points and not spelling.decimal):
        return None
    try:
        pc.cast(texts[:8], pa.float64())  # a cast that fails is slow, so fail early
        return floats(pc.cast(texts, pa.float64()))
    except pa.ArrowInvalid:
        return None


def numbers_in(texts: Any, spelling: Spelling, unit: str | None = None) -> Numbers:
    """Read any decimal mark, grouping, sign or currency, and `unit` or the commonest one."""
    (point, units), (comma, _) = (_dressed_numbers(texts, mark) for mark in ".,")
    by_point, by_comma = np.isfinite(point), np.isfinite(comma)
    lead = by_point.sum() - by_comma.sum()
    doubtful = by_point & by_comma & (point != comma)
    whole = (by_point & (point == comma) & (point != 0)).any()  # which makes grouping as likely
    doubted = flags(pc.match_substring(texts, ",")) | (spelling.doubts_points and whole)
    commas = np.flatnonzero(doubtful & doubted)
    if not lead and spelling.decimal is None and len(commas):
        raise Ambiguous(int(commas[0]), "decimal")
    values = comma if lead < 0 or (not lead and spelling.decimal == ",") else point
    if unit is None:
        names, counts = np.unique(units[np.isfinite(values)].astype(str), return_counts=True)
        unit = str(names[counts.argmax()]) if len(names) else ""
    values[~np.isin(units, [unit, *_FREE_UNITS])] = np.nan
    return Numbers(values, unit, units == "%")


def _dressed_numbers(texts: Any, mark: str) -> tuple[np.ndarray, np.ndarray]:
    before, digits, power, unit, after = pc.extract_regex(_plain_marks(texts), _DRESSED).flatten()
    digits = pc.if_else(pc.match_substring_regex(digits, _DIGITS[mark]), digits, None)
    digits = pc.replace_substring(pc.replace_substring_regex(digits, rf"[^\d{mark}]", ""), ",", ".")
    units = trimmed(unit.fill_null("")).to_numpy(zero_copy_only=False)
    power = pc.if_else(pa.array(units == "%"), pa.scalar("e-2", power.type), power)
    joined = pc.binary_join_element_wise(digits, power, pa.scalar("", digits.type))
    values = floats(pc.cast(joined, pa.float64()))
    bracket, closed = flags(pc.match_substring(before, "(")), flags(pc.equal(after, ")"))
    values[bracket != closed] = np.nan
    minus = flags(pc.match_substring(before, "-")) | flags(pc.equal(after, "-"))
    return np.where(bracket | minus, -values, values), units
