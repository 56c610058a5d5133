"""JSON Lines, and the shapes in which one JSON document holds a table."""

import functools
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TextIO

from nearkin.files.read.delimited import lines_of
from nearkin.files.read.grids import Grid, as_text, grids_of
from nearkin.search.alignment import loose_name

_START = re.compile(
    r'(\s*(```|//|#)[^\r\n]*+)?\s*(\{\s*["}]|\[\s*[\[{\]]|\[\s*["\d-][^\]\r\n]*\]\s*([\r\n]|$))'
)
_EMPTY_ROW = (None, None)
_MOST_NESTED = 4  # objects around the rows


class _Number(str):
    """A number as it was typed."""


_decode = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number).decode


def is_json(start: str) -> bool:
    """Recognise JSON even under a comment or a code fence, which is then refused by its line."""
    return bool(_START.match(start))


def read_json(
    stream: TextIO, name: str, expected: Collection[str]
) -> tuple[list[str] | None, Iterator[Grid]]:
    """The names are None if the rows are mere lists. In a document, a row's place is its line."""
    rows: Callable[[], Iterable[tuple[int, Any]]]
    if _has_a_row_on_each_line(stream, name):
        rows = functools.partial(_decoded_lines, stream, name)
    else:
        stream.seek(0)
        listed = _Shapes(name, expected).rows_in(_decoded(stream.read(), name, 1))
        rows = functools.partial(enumerate, listed, 1)
    kind: type = type(next(iter(rows()), (0, {}))[1])
    names: dict[str, None] = {}
    for line, row in rows():
        nested = isinstance(row, list) and any(isinstance(cell, dict) for cell in row)
        if type(row) is not kind or kind not in (dict, list) or nested:
            raise ValueError(f"{name}, line {line}: give one JSON object for each row")
        names.update(dict.fromkeys(row) if isinstance(row, dict) else {})
    if kind is list:
        return None, grids_of(((n, list(map(_text, row or _EMPTY_ROW))) for n, row in rows()), name)
    if not names:
        raise ValueError(f"{name} is empty")
    cells = ((line, [_text(row.get(key)) for key in names]) for line, row in rows())
    return list(names), grids_of(cells, name)


def _text(value: Any) -> str:
    return _as_json(value) if isinstance(value, list | dict) else as_text(value)


def _as_json(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_json, value))}]"
    if isinstance(value, dict):
        pairs = (f"{_as_json(key)}: {_as_json(inner)}" for key, inner in value.items())
        return f"{{{', '.join(pairs)}}}"
    return value if type(value) is _Number else json.dumps(value, ensure_ascii=False)


def _decoded(text: str, name: str, line: int) -> Any:
    try:
        return _decode(text.rstrip())
    except (json.JSONDecodeError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise ValueError(
            f"{name}, line {line}: this is not JSON; give one object for each row"
        ) from None


def _has_a_row_on_each_line(stream: TextIO, name: str) -> bool:
    first, *others = itertools.islice(filter(str.strip, stream), 2)
    try:
        return bool(others) and _decoded(first, name, 1) is not None
    except ValueError:
        return False


def _decoded_lines(stream: TextIO, name: str) -> Iterator[tuple[int, Any]]:
    stream.seek(0)
    for line, text in enumerate(lines_of(stream, name), 1):
        if text.strip():
            yield line, _decoded(text, name, line)


def _are_all(values: Iterable[Any], kind: Any) -> bool:
    return all(isinstance(value, kind) for value in values)


def _are_counts(keys: Iterable[str]) -> bool:
    return all(re.fullmatch(r"-?\d+", key) for key in keys)


def _mixed(lines: Iterable[Iterable[Any]]) -> int:
    """Count those that hold values of several types, as a row may and a column seldom does."""
    return sum(len(set(map(type, line)) - {type(None)}) > 1 for line in lines)


class _Shapes:
    """Finds the rows of a document: any that pandas writes, or a list inside some objects."""

    def __init__(self, name: str, expected: Collection[str]) -> None:
        self._name, self._expected = name, set(map(loose_name, expected))

    def _known(self, keys: Iterable[str]) -> int:
        return sum(loose_name(key) in self._expected for key in keys)

    def _refusal(self, shape: str) -> ValueError:
        return ValueError(f"{self._name} holds {shape}; give a list with an object for each row")

    def rows_in(self, document: Any) -> list[Any]:
        if isinstance(document, list):
            return document if _are_all(document[:1], dict | list) else [document]
        columns, cells = document.get("columns"), document.get("data", document.get("rows"))
        if isinstance(columns, list) and isinstance(cells, list):
            return self._split(list(map(_text, columns)), cells)
        if len(document) == 1 and not self._known(document):
            (inner,) = document.values()
            if isinstance(inner, dict) and inner and _are_all(inner.values(), dict | list):
                return self.rows_in(inner)
        if not self._known(document) and (tables := list(self._tables_in(document, 0))):
            if len(tables) > 1:
                raise self._refusal(f"several lists of rows, under {[key for key, _ in tables]}")
            return tables[0][1]
        if document and _are_all(document.values(), dict):
            return self._keyed(document)
        lists = {key: value for key, value in document.items() if isinstance(value, list)}
        if self._known(lists) > self._known(document.keys() - lists.keys()):
            document = lists  # The rest only describes them.
        if not (document and _are_all(document.values(), list)):
            return [document]
        if len(lengths := set(map(len, document.values()))) > 1:
            raise self._refusal(f"an object of lists whose lengths differ, {sorted(lengths)}")
        return [
            dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)
        ]

    def _tables_in(self, wrapper: dict[str, Any], depth: int) -> Iterator[tuple[str, list[Any]]]:
        """Yield the outermost lists of rows, so that pandas' "table" gives data and no schema."""
        lists = {key: value for key, value in wrapper.items() if isinstance(value, list) and value}
        tables = [(key, rows) for key, rows in lists.items() if _are_all(rows, dict)]
        if len(lists) == 1 and not depth:
            tables = [(key, rows) for key, rows in lists.items() if _are_all(rows, dict | list)]
        yield from tables
        for value in wrapper.values() if not tables and depth < _MOST_NESTED else ():
            if isinstance(value, dict):
                yield from self._tables_in(value, depth + 1)

    def _split(self, names: list[str], rows: list[Any]) -> list[Any]:
        if len(set(names)) < len(names):
            raise self._refusal('"columns" of the same name')
        if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
            raise self._refusal(f'"data" that are not rows of its {len(names)} "columns"')
        return [dict(zip(names, row, strict=True)) for row in rows]

    def _keyed(self, outer: dict[str, dict[str, Any]]) -> list[Any]:
        """Read objects of objects, where either the outer or the inner keys name the columns."""
        keys = dict.fromkeys(key for inner in outer.values() for key in inner)
        turned = {key: {name: inner.get(key) for name, inner in outer.items()} for key in keys}
        signs = (
            self._known(outer) - self._known(turned),
            _are_counts(turned) - _are_counts(outer),
            _mixed(map(dict.values, turned.values())) - _mixed(map(dict.values, outer.values())),
        )
        if not any(signs):
            raise self._refusal("objects of objects, which could be either rows or columns")
        rows = turned if next(filter(None, signs)) > 0 else outer
        return [row if _are_counts([key]) else {"": key} | row for key, row in rows.items()]
