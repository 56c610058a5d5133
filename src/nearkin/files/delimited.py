"""CSV, TSV and space-aligned text."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any, TextIO

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.csv

from nearkin.files.grids import MOST_COLUMNS, Grid, grids_of, too_wide

_BLOCK = 2**23  # characters, which is also the longest line
_SAMPLE_LINES = 60
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_END = "\0"


def lines_of(stream: TextIO, name: str) -> Iterator[str]:
    while line := stream.readline(_BLOCK):
        if len(line) == _BLOCK:
            raise ValueError(f"{name} has a line of over {_BLOCK:,} characters; is it a table?")
        yield line


def _separator(lines: list[str]) -> str:
    """A space stands for any run of them."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")] or lines
    lines = lines[min(len(lines) // 4, 10) :]  # past any title
    sample = "".join(lines[: max(3, 2**15 // (len(lines[0]) + 1))])
    dialect = clevercsv.Detector().detect(sample, delimiters=",;\t|")
    if dialect and dialect.delimiter:
        return str(dialect.delimiter)
    counts = [len(_WORD.findall(line)) for line in lines]
    return " " if min(counts) > 1 and counts.count(counts[0]) > 0.8 * len(counts) else "\x1f"


def read_delimited(stream: TextIO, name: str, separator: str | None) -> tuple[str, Iterator[Grid]]:
    rest = lines_of(stream, name)
    head = list(itertools.islice(rest, _SAMPLE_LINES))
    if not "".join(head).strip():
        raise ValueError(f"{name} is empty")
    if "\0" in "".join(head):
        raise ValueError(f"{name} is not a table in a format that nearkin reads")
    if stated := re.fullmatch(r"sep=(.)\n", head[0]):  # Excel's way of saying it
        separator, head[0] = separator or stated[1], "\n"
    separator = separator or _separator(head)
    if separator == " ":
        rows = enumerate(itertools.chain(head, rest), 1)
        words = (
            (n, [b or a.replace('""', '"') for a, b in _WORD.findall(text)]) for n, text in rows
        )
        return separator, grids_of(words, name)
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
                source, delimiter=separator, skipinitialspace=f'{separator} "' in block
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
