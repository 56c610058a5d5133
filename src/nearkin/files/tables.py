"""Read and write CSV files as cells of text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

import chardet

from nearkin.learn.columns import TextTable, is_number

_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


def read_table(path: Path) -> TextTable:
    """A file with a header line. Empty lines are skipped."""
    data = path.read_bytes()
    encoding = chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    text = data.decode(encoding) if encoding else ""
    if not text.strip():
        raise ValueError(f"{path} is empty, or is not text")
    header = text.strip().splitlines()[0]
    separator = max(",;\t|", key=lambda mark: len(next(csv.reader([header], delimiter=mark))))
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, strict=True, skipinitialspace=True
    )
    try:
        filled = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
    if not filled:
        raise ValueError(f"{path} has only empty cells")
    (first, names), lines = filled[0], dict(filled[1:])
    for line, cells in lines.items():
        if len(cells) != len(names):
            raise ValueError(
                f"{path}, line {line}: {len(cells)} cells, but the header on line {first} has "
                f"{len(names)}; the file must hold one table, with no title or notes"
            )
        if line == filled[-1][0] and _TOTAL.fullmatch(cells[0].strip()):
            raise ValueError(f"{path}, line {line}: {cells[0]!r} sums up the rows; remove it")
    return TextTable(str(path), names, list(lines.values()), list(lines))


def write_table(rows: Iterable[Sequence[str]], stream: TextIO) -> None:
    terminal = stream.isatty()
    csv.writer(stream, lineterminator="\n").writerows(
        [_as_text(cell, terminal) for cell in row] for row in rows
    )


def _as_text(cell: str, terminal: bool) -> str:
    """Keep a spreadsheet from running a cell as a formula, and a terminal from obeying it."""
    if terminal:
        cell = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], cell)
    return (
        f"'{cell}"
        if cell.lstrip().startswith(("=", "+", "-", "@")) and not is_number(cell)
        else cell
    )
