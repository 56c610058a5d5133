"""Dates and times of day, as people write them.

Patterns take them apart, since `strptime` differs from one system and locale to the next.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables.spelling import (
    DATE_LIKE,
    TIME_LIKE,
    Ambiguous,
    Numbers,
    Spelling,
    flags,
    floats,
)

DAY = 86_400  # seconds
ORDERS = {True: "dmy", False: "mdy"}  # by whether the day comes first
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {
    **{name[:end]: month for month, name in enumerate(_MONTH_NAMES, 1) for end in (3, 4, 9)},
    **{f"{month:0{digits}}": month for month in range(1, 13) for digits in (1, 2)},
}
# Hours east of Greenwich: the zones that e-mail knows, and those of western Europe.
ZONES = {"": 0, "z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2}
ZONES |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_HALF = r"(?:(?P<half>[ap])\.?m\.?)?"
_CLOCK = rf"(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d+)?))? ?{_HALF}"
_ZONE = rf"(?P<zone>{'|'.join(ZONES)}) ?(?:(?P<hours>[-+]\d\d?):?(?P<minutes>\d\d)?)?"
_STAMP = rf"^(?P<date>.*?)(?:(?:t|,? +(?:at )?){_CLOCK} ?{_ZONE}(?P<year> \d{{4}})?)?$"
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)", r"(?P<month>\w+)", r"(?P<year>\d\d?|\d{4})"
_YEAR_FIRST = rf"^(?P<year>\d{{4}}) {_MONTH} {_DAY}$"
_DAY_FIRST, _MONTH_FIRST = f"^{_DAY} {_MONTH} {_YEAR}$", f"^{_MONTH} {_DAY} {_YEAR}$"


def settle_order(spelling: Spelling, columns: list[Any]) -> None:
    """Let columns that can be read in only one way decide for those that cannot."""
    leads = {np.sign(_lead(*_both_ways(texts))) for texts in columns} - {0}
    if spelling.day_first is None and len(leads) == 1:
        spelling.day_first = bool(leads.pop() > 0)


def _lead(by_day: np.ndarray, by_month: np.ndarray) -> int:
    return int(np.isfinite(by_day).sum() - np.isfinite(by_month).sum())


def dates_in(texts: Any, spelling: Spelling, fitted: str | None = None) -> Numbers:
    """Read days since 1970, or NaN for other text. The unit is the order, if that mattered.

    `fitted` is the order in the training rows, which holds unless these rows show another.
    """
    by_day, by_month = _both_ways(texts)
    lead, doubtful = _lead(by_day, by_month), np.flatnonzero(abs(by_day - by_month) > 0)
    if not (lead or len(doubtful)):
        return Numbers(by_day)
    if lead and spelling.assumes_order and spelling.day_first != (lead > 0):
        # Earlier rows have been read the other way.
        raise Ambiguous(int(np.argmax(np.isnan(by_day) != np.isnan(by_month))), "dates")
    if lead:
        spelling.day_first, spelling.assumes_order = lead > 0, False
    elif (spelling.day_first is None or spelling.assumes_order) and fitted in ORDERS.values():
        spelling.day_first, spelling.assumes_order = fitted == ORDERS[True], True
    elif spelling.day_first is None and "." in texts[doubtful[0]].as_py()[:3]:
        return Numbers(by_day)  # With dots, the day comes first unless something shows otherwise.
    if spelling.day_first is None:
        raise Ambiguous(int(doubtful[0]), "dates")
    return Numbers(by_day if spelling.day_first else by_month, ORDERS[spelling.day_first])


def days_of(cells: Any) -> np.ndarray:
    """Convert Arrow's dates or timestamps. One with a time zone counts in UTC."""
    stamps = cells if pa.types.is_timestamp(cells.type) else pc.cast(cells, pa.timestamp("ms"))
    ticks = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[stamps.type.unit]
    return floats(pc.cast(stamps, pa.int64())) / ticks / DAY


def iso_stamps(days: np.ndarray) -> list[str]:
    """Write days since 1970 to the second, with nothing for a gap."""
    return [str(np.datetime64(round(v * DAY), "s")) if v == v else "" for v in days.tolist()]


def times_in(texts: Any) -> np.ndarray:
    """Read times of day, as shares of a day."""
    clocks = pc.if_else(pc.match_substring_regex(texts, TIME_LIKE), pc.utf8_lower(texts), None)
    clocks = pc.replace_substring_regex(clocks, r"^(\d+)\.(\d+)\.", r"\1:\2:")
    return _seconds(_parts(clocks, f"^{_CLOCK}$")) / DAY


def _both_ways(texts: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the days if the day comes before the month, and if it comes after."""
    days = np.full((2, len(texts)), np.nan)
    likely = np.flatnonzero(flags(pc.match_substring_regex(texts, DATE_LIKE)))
    if len(likely):
        days[:, likely] = _likely_days(texts.take(likely))
    return days[0], days[1]


def _likely_days(texts: Any) -> np.ndarray:
    for zone in (None, "UTC"):
        try:
            return days_of(pc.cast(texts, pa.timestamp("us", zone)))
        except pa.ArrowInvalid:
            pass
    stamp = _parts(pc.utf8_lower(texts), _STAMP)
    date = pc.binary_join_element_wise(stamp["date"], stamp["year"], pa.scalar("", texts.type))
    for odd, plain in [
        (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
        (r"(\d)(st|nd|rd|th)( of)?", r"\1"),
        (r"[-/.,\s]+", " "),
        (" $", ""),
        (r"^([a-z]+) (\d{4})$", r"15 \1 \2"),  # A month stands at its middle.
    ]:
        date = pc.replace_substring_regex(date, odd, plain)
    forms = (_YEAR_FIRST, _DAY_FIRST, _MONTH_FIRST)
    by_year, by_day, by_month = (_whole_days(_parts(date, form)) for form in forms)
    named = flags(pc.match_substring_regex(date, "[a-z]"))
    certain = np.fmax(by_year, np.where(named, np.fmax(by_day, by_month), np.nan))
    days = np.where(np.isnan(certain), [by_day, by_month], certain)
    return (days * DAY + _seconds(stamp) - _offsets(stamp)) / DAY


def _parts(texts: Any, pattern: str) -> dict[str, Any]:
    """Return the text of each named group, or null where the pattern does not match."""
    found = pc.extract_regex(texts, pattern)
    return dict(zip((field.name for field in found.type), found.flatten(), strict=True))


def _numbers(digits: Any) -> np.ndarray:
    """A part that was left out counts as 0."""
    return floats(pc.cast(pc.if_else(pc.equal(digits, ""), "0", digits), pa.float64()))


def _looked_up(words: Any, numbers: dict[str, int]) -> np.ndarray:
    places = pc.index_in(words, pa.array(list(numbers), words.type))
    return floats(pa.array(list(numbers.values()), pa.float64()).take(places))


def _whole_days(date: dict[str, Any]) -> np.ndarray:
    years, days = _numbers(date["year"]), _numbers(date["day"])
    years += np.select([years < 69, years < 100], [2000, 1900]) * _is_short(date["year"])
    months = 12 * (years - 1970) + _looked_up(date["month"], _MONTHS) - 1
    first = np.nan_to_num(months).astype(np.int64).astype("datetime64[M]")
    start, stop = (month.astype("datetime64[D]").astype(np.int64) for month in (first, first + 1))
    real = np.isfinite(months) & (days >= 1) & (days <= stop - start)
    return np.where(real, start + days - 1, np.nan)


def _is_short(years: Any) -> np.ndarray:
    return flags(pc.less(pc.binary_length(years), 4))


def _seconds(clock: dict[str, Any]) -> np.ndarray:
    hours, minutes, seconds = (_numbers(clock[part]) for part in ("hour", "minute", "second"))
    morning, afternoon = (flags(pc.equal(clock["half"], half)) for half in "ap")
    halved = morning | afternoon
    real = (hours <= np.where(halved, 12, 23)) & (minutes < 60) & (seconds < 61)
    hours = np.where(halved, hours % 12 + 12 * afternoon, hours)
    return np.where(real, 3600 * hours + 60 * minutes + seconds, np.nan)


def _offsets(stamp: dict[str, Any]) -> np.ndarray:
    """Return the seconds by which each clock is ahead of UTC."""
    hours = _numbers(stamp["hours"])
    minutes = np.copysign(_numbers(stamp["minutes"]), hours)
    return 3600 * (_looked_up(stamp["zone"], ZONES) + hours) + 60 * minutes
