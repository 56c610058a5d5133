"""Text formats that name their columns themselves: JSON Lines and ARFF."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from nearkin.files.delimited import lines_of
from nearkin.files.grids import Grid, as_text, grids_of

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{)?")
_VALUE = re.compile(rf"(?:^|,)\s*({_QUOTED}|[^,]*)\s*")


def _holds_columns(value: Any) -> bool:
    """As pandas writes a frame by default."""
    return isinstance(value, dict) and all(isinstance(each, dict | list) for each in value.values())


def _objects(stream: TextIO, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Numbers stay as they were typed. In one JSON list, an object's place stands for its line."""
    stream.seek(0)
    listed = stream.read(1000).lstrip().startswith("[")
    stream.seek(0)
    decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
    for line, text in enumerate([stream.read()] if listed else lines_of(stream, name), 1):
        try:
            values = decode(text) if listed else [decode(text)] if text.strip() else []
        except (json.JSONDecodeError, RecursionError) as error:
            at = line + getattr(error, "lineno", 1) - 1 if listed else line
            raise ValueError(
                f"{name}, line {at}: this is not JSON; give one object for each row"
            ) from None
        if line == 1 and len(values) == 1 and _holds_columns(values[0]):
            columns = (
                list(each.values() if isinstance(each, dict) else each)
                for each in values[0].values()
            )
            values = [
                dict(zip(values[0], row, strict=True)) for row in itertools.zip_longest(*columns)
            ]
        for place, value in enumerate(values, line):
            if not isinstance(value, dict):
                raise ValueError(f"{name}, line {place}: give one JSON object for each row")
            yield place, value


def read_json(stream: TextIO, name: str) -> tuple[list[str], Iterator[Grid]]:
    def text(value: Any) -> str:
        return json.dumps(value) if isinstance(value, list | dict) else as_text(value)

    names = list({key: None for _, row in _objects(stream, name) for key in row})
    rows = ((line, [text(row.get(key)) for key in names]) for line, row in _objects(stream, name))
    return names, grids_of(rows, name)


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if re.fullmatch(_QUOTED, word) else word.strip()


def read_arff(stream: TextIO, name: str) -> tuple[list[str], set[int], Iterator[Grid]]:
    """Also the places of the columns that are declared to be categories."""
    lines = ((n, text.strip()) for n, text in enumerate(lines_of(stream, name), 1))
    lines = ((n, text) for n, text in lines if text and not text.startswith("%"))
    names, nominal = list[str](), set()
    for _, text in lines:
        if attribute := _ATTRIBUTE.match(text):
            nominal |= {len(names)} if attribute[2] else set()
            names.append(_unquoted(attribute[1]))
        elif text.lower().startswith("@data"):
            break

    def cells(line: int, text: str) -> list[str]:
        if text.startswith("{"):
            raise ValueError(f"{name}, line {line}: sparse ARFF is not read; save it as dense")
        words = _VALUE.findall(text)
        return list(
            map(_unquoted, words if len(words) > 1 else re.findall(rf"{_QUOTED}|\S+", text))
        )

    return names, nominal, grids_of(((line, cells(line, text)) for line, text in lines), name)
