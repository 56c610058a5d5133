"""CSV, TSV and space-aligned text."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nearkin.files.grids import MOST_COLUMNS, Grid, grids_of, too_wide

_BLOCK = 2**23  # characters, which is also the longest line
_SAMPLE_LINES = 60
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_LONE_NUMBER = re.compile(r"[-+]?\d[\d.]*(,\d+|(,\d{3})+(\.\d+)?)?|NA|\?")
_SEPARATORS = ",;\t|"
_NONE = "\x1f"  # a separator that does not occur
_END = "\0"


def lines_of(stream: TextIO, name: str) -> Iterator[str]:
    while line := stream.readline(_BLOCK):
        if len(line) == _BLOCK:
            raise ValueError(f"{name} has a line of over {_BLOCK:,} characters; is it a table?")
        yield line


def _body(head: list[str]) -> list[str]:
    """Some lines that are likely to be past any title."""
    lines = [line for line in head if line.strip() and not line.startswith("#")] or head
    return lines[min(len(lines) // 4, 10) :]


def _separator(head: list[str]) -> str:
    first, *rest = [line.strip() for line in head if line.strip()]
    if rest and not re.search(r"[,;\t|]", first) and all(map(_LONE_NUMBER.fullmatch, rest)):
        return _NONE  # one column, in which any comma is part of a number
    lines = _body(head)
    sample = "".join(lines[: max(3, 2**15 // (len(lines[0]) + 1))])
    marks = [mark for mark in _SEPARATORS if mark in sample]
    sole = len(marks) == 1 and '"' not in sample
    if sole and len({line.count(marks[0]) for line in [first, *lines]}) == 1:
        return marks[0]
    import clevercsv  # which takes longer to load than a small table takes to fit

    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
    if dialect and dialect.delimiter:
        return str(dialect.delimiter)
    spaced = np.mean([len(_WORD.findall(line)) > 1 for line in [first, *lines]]) > 0.9
    return " " if spaced else _NONE


def _spaced(head: list[str], rest: Iterator[str], name: str) -> Iterator[Grid] | None:
    """Cells apart by runs of spaces or, where that leaves lines uneven, in aligned columns.

    None if single spaces part them, with nothing between two for an empty cell.
    """
    lines = [next(line for line in head if line.strip()), *_body(head)]
    rows = enumerate(itertools.chain(head, rest), 1)
    if len({len(_words(line)) for line in lines}) > 1:
        if len(set(map(len, csv.reader(lines, delimiter=" ")))) == 1:
            return None
        if len(starts := _column_starts(lines)) > 1 and any("  " in line for line in lines):
            return grids_of(
                ((line, _sliced(text, starts, name, line)) for line, text in rows), name
            )
    return grids_of(((line, _words(text)) for line, text in rows), name)


def _words(text: str) -> list[str]:
    return [bare or quoted.replace('""', '"') for quoted, bare in _WORD.findall(text)]


def _column_starts(lines: list[str]) -> list[int]:
    """Each follows a place that is blank in every line, and has something in the first."""
    places = itertools.zip_longest(*lines, fillvalue="")
    inked = "".join("x" if "".join(place).strip() else " " for place in places)
    runs = re.finditer("x+", inked)
    return [run.start() for run in runs if lines[0][slice(*run.span())].strip() or not run.start()]


def _sliced(text: str, starts: list[int], name: str, line: int) -> list[str]:
    if any(len(text[at - 1 : at + 1].strip()) == 2 for at in starts[1:]):
        raise ValueError(
            f"{name}, line {line}: a cell runs across the aligned columns; save it as CSV"
        )
    return [text[at:end].strip() for at, end in itertools.pairwise([0, *starts[1:], None])]


def read_delimited(stream: TextIO, name: str, separator: str | None) -> tuple[str, Iterator[Grid]]:
    rest = lines_of(stream, name)
    head = list(itertools.islice(rest, _SAMPLE_LINES))
    if not "".join(head).strip():
        raise ValueError(f"{name} is empty")
    if "\0" in "".join(head):
        raise ValueError(f"{name} is not a table in a format that nearkin reads")
    if stated := re.fullmatch(r"sep=(.)\n", head[0]):  # Excel's way of saying it
        separator, head[0] = separator or stated[1], "\n"
    if not separator or separator not in "".join(head):  # it may be meant for the other file
        separator = _separator(head)
    if separator == " " and (grids := _spaced(head, rest, name)):
        return separator, grids
    return separator, _blocks("".join(head), stream, rest, name, separator)


def _blocks(
    block: str, stream: TextIO, rest: Iterator[str], name: str, separator: str
) -> Iterator[Grid]:
    line = 1
    while block := block or stream.read(_BLOCK):
        if not block.endswith("\n"):
            block += next(rest, "").removesuffix("\n") + "\n"
        count = block.count("\n")
        if columns := _regular(block, count, separator):
            if len(columns) > MOST_COLUMNS:
                raise too_wide(name, line)
            yield Grid(columns, np.arange(line, line + count))
        else:
            source = itertools.chain(io.StringIO(block), rest, [_END])
            reader = csv.reader(
                source,
                delimiter=separator,
                skipinitialspace=separator != " " and f'{separator} "' in block,
            )
            yield from grids_of(_records(reader, line, count, name), name)
            count = reader.line_num
        line, block = line + count, ""


def _regular(block: str, count: int, separator: str) -> list[pa.Array] | None:
    """The quick way, for a block with one whole row of equal width on every line."""
    first, last = block[: block.index("\n")], block[block.rfind("\n", 0, -1) + 1 :]
    if last.count('"') % 2 or f'{separator} "' in block or first.count(separator) > MOST_COLUMNS:
        return None
    try:
        names = [str(place) for place in range(len(next(csv.reader([first], delimiter=separator))))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block.encode()),
            pyarrow.csv.ReadOptions(column_names=names or ["0"], block_size=2**21),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values='"' in block, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys([*names, "0"], pa.string())),
        )
    except (pa.ArrowInvalid, csv.Error):
        return None
    return [column.combine_chunks() for column in table.columns] if len(table) == count else None


def _records(reader: Any, first: int, count: int, name: str) -> Iterator[tuple[int, list[str]]]:
    """Those that start in a block's lines. The last may run on past them."""
    while reader.line_num < count:
        line = first + reader.line_num
        try:
            cells = next(reader)
        except csv.Error:
            cells = [_END]
        if cells and cells[-1].endswith(_END):
            raise ValueError(
                f"{name}, line {line}: a quote is not closed, or a cell has over "
                f"{csv.field_size_limit():,} characters"
            )
        yield line, cells
