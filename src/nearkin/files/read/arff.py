"""Weka's ARFF, in its dense form."""

import datetime
import re
from collections.abc import Iterator
from typing import TextIO

from nearkin.files.read.delimited import lines_of
from nearkin.files.read.grids import Grid, grids_of
from nearkin.tables.dates import ZONES

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_BEFORE_COMMENT = re.compile(rf"(?:(?:(?<![^\s,{{])(?:{_QUOTED}))|[^%])*+")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w*)\s*(.*)")
_VALUE = re.compile(rf"(?:^|,)\s*({_QUOTED}|[^,]*)\s*")
_ZONE = re.compile(rf"\b({'|'.join(filter(None, ZONES)).upper()})$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# The letters of Java's SimpleDateFormat, by how a run of them starts. The first that fits counts.
_DATE_FIELDS = {
    **{"yyy": "%Y", "yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d"},
    **{"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "D": "%j"},
    **{"EEEE": "%A", "E": "%a", "Z": "%z", "X": "%z", "z": "%z"},
}


def is_arff(start: str) -> bool:
    return bool(re.match(r"(?i)(\s*%[^\r\n]*[\r\n])*+\s*@relation\s", start))


def read_arff(stream: TextIO, name: str) -> tuple[list[str], set[int], Iterator[Grid]]:
    """Return the names, the places of the declared categories and strings, and the rows."""
    lines = ((n, _without_comment(text)) for n, text in enumerate(lines_of(stream, name), 1))
    lines = ((n, text) for n, text in lines if text)
    names, worded, date_formats = list[str](), set(), {}
    for line, text in lines:
        if text.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(text):
            kind = attribute[2].lower()
            if kind == "relational":
                raise ValueError(f"{name}, line {line}: a relational attribute is not one column")
            if kind in ("{", "string"):
                worded.add(len(names))
            if kind == "date" and attribute[3]:
                date_formats[len(names)] = _unquoted(attribute[3])
            names.append(_unquoted(attribute[1]))

    def cells(line: int, text: str) -> list[str]:
        if text.startswith("{"):
            raise ValueError(f"{name}, line {line}: sparse ARFF is not read; save it as dense")
        words = _VALUE.findall(text)
        words = words if len(words) > 1 else re.findall(rf"{_QUOTED}|\S+", text)
        values = list(map(_unquoted, words))
        for place, form in date_formats.items():
            if place < len(values) and values[place] != "?":
                values[place] = _iso_date(values[place], form, f"{name}, line {line}")
        return values

    return names, worded, grids_of(((line, cells(line, text)) for line, text in lines), name)


def _without_comment(text: str) -> str:
    kept = _BEFORE_COMMENT.match(text) if "%" in text else None
    return (kept[0] if kept else text).strip()


def _unquoted(word: str) -> str:
    if not re.fullmatch(_QUOTED, word):
        return word.strip()
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])


def _iso_date(text: str, form: str, place: str) -> str:
    try:
        pattern = re.sub(r"'[^']*'|([A-Za-z])\1*|%", _directive, form)
        numbered = _ZONE.sub(lambda zone: f"{ZONES[zone[0].lower()]:+03}00", text)
        stamp = datetime.datetime.strptime(numbered if "%z" in pattern else text, pattern)
        return str(stamp).removesuffix(" 00:00:00")
    except (ValueError, re.error):
        raise ValueError(f"{place}: {text!r} is not a date in the format {form!r}") from None


def _directive(field: re.Match[str]) -> str:
    if not field[1]:
        return field[0].strip("'").replace("%", "%%") or "'"
    for letters, directive in _DATE_FIELDS.items():
        if field[0].startswith(letters):
            return directive
    raise ValueError(field[0])
