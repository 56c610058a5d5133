"""Open a file of any supported kind, by what it holds, and give its table in parts."""

import codecs
import contextlib
import dataclasses
import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import chardet
import numpy as np
import pyarrow as pa

from nearkin.files.read.arff import is_arff, read_arff
from nearkin.files.read.delimited import read_delimited
from nearkin.files.read.grids import check_size
from nearkin.files.read.headers import Expected
from nearkin.files.read.json_tables import is_json, read_json
from nearkin.files.read.table_bounds import TableBounds
from nearkin.storage.archive import is_archive
from nearkin.tables.conversion import as_table
from nearkin.tables.dates import settle_order
from nearkin.tables.spelling import Spelling, trimmed
from nearkin.tables.table import OptionHint, Table, as_argument, joined

_NOTHING = Expected()
_HEAD = 2**16
_PROBE = 2**25  # bytes from which a file's encoding, and a gzip's size, are judged
# With cp1250, cp1251 or Big5 among them, a price such as £11.90 is often taken for one of those.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030"),
)
_BOMB = 100  # times its size; a table expands less


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    day_first: bool | None = None
    keeps_empty_rows: bool = False  # as rows whose answers will be pasted back beside them need
    option: OptionHint = as_argument

    def spelling(self) -> Spelling:
        return Spelling(self.missing, self.decimal, self.day_first)


def read_table(
    path: str, options: ReadOptions, notes: list[str], expected: Expected = _NOTHING
) -> Table:
    """Read the whole table. Remarks for the user are added to `notes`."""
    return joined(list(read_parts(path, options, notes, expected, whole=True)))


def read_array(path: str) -> np.ndarray | None:
    """Map a .npy file's rows into memory. Return None for a file of any other kind."""
    if not path.lower().endswith(".npy"):
        return None
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is not an array of numbers that can be read ({error})") from None


def read_parts(
    path: str,
    options: ReadOptions,
    notes: list[str],
    expected: Expected = _NOTHING,
    *,
    whole: bool = False,
) -> Iterator[Table]:
    """Yield at least one part, each of bounded size. `whole` says that all will be kept."""
    name, spelling, size = "stdin" if path == "-" else path, options.spelling(), 0
    if is_archive(path):
        raise ValueError(f"{name} is a saved model, where a table is needed")
    try:
        with contextlib.ExitStack() as stack:
            stream = _opened(stack, path, name, whole)
            for part in _parts(stack, stream, name, options, notes, expected, spelling):
                size += sum(cells.nbytes for cells in part.cells) // 2 if whole else 0
                check_size(size, name)
                yield dataclasses.replace(
                    part, file=name, spelling=spelling, notes=notes, option=options.option
                )
    except UnicodeError as error:
        raise ValueError(
            f"{name} cannot be decoded ({error}); pass {options.option('encoding')}"
        ) from None
    except (EOFError, zlib.error, OSError, pa.ArrowException) as error:
        if getattr(error, "errno", None):  # the system's own, which names the file
            raise
        raise ValueError(f"{name} is cut short or damaged ({error})") from None


def _opened(stack: contextlib.ExitStack, path: str, name: str, whole: bool) -> BinaryIO:
    """Open the file unpacked, and able to go back to its start."""
    stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    if path == "-" or not stream.seekable():
        spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, spool)
        stream = spool
    size, ratio = stream.seek(0, io.SEEK_END), 1.0
    if _head(stream).startswith(b"\x1f\x8b"):
        packed, stream = stream, stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
        ratio = len(stream.read(_PROBE)) / packed.tell()
    if whole or ratio > _BOMB:
        check_size(size * ratio, name)
    return stream


def _head(stream: BinaryIO) -> bytes:
    stream.seek(0)
    head = stream.read(_HEAD)
    stream.seek(0)
    return head


def _decoded(
    stream: BinaryIO, name: str, options: ReadOptions, notes: list[str]
) -> io.TextIOWrapper:
    if (encoding := options.encoding) is None:
        found = chardet.detect(stream.read(_PROBE), max_bytes=_PROBE, include_encodings=_ENCODINGS)
        encoding = found["encoding"] or "utf-8"
        if not encoding.lower().startswith(("utf", "ascii")):
            option = options.option("encoding")
            notes.append(f"Read {name} as {encoding}; if its letters look wrong, pass {option}.")
    try:
        encoding = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"{encoding!r} is not an encoding, such as utf-8 or cp1252") from None
    stream.seek(0)
    encoding = "utf-8-sig" if encoding in ("utf-8", "ascii") else encoding
    return io.TextIOWrapper(stream, encoding, newline="")


def _parts(
    stack: contextlib.ExitStack,
    stream: BinaryIO,
    name: str,
    options: ReadOptions,
    notes: list[str],
    expected: Expected,
    spelling: Spelling,
) -> Iterator[Table]:
    head, header, nominal = _head(stream), None, set[int]()
    separator, uncomputed = ",", list[tuple[int, int]]()
    if head.startswith((b"PAR1", b"\x93NUMPY")):
        yield from _typed_parts(stream, name)
        return
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from nearkin.files.read.workbooks import faults_of, read_workbook

        grids, uncomputed = read_workbook(stream, name, options.sheet, notes, options.option)
    else:
        text = stack.enter_context(_decoded(stream, name, options, notes))
        start = text.read(_HEAD)
        text.seek(0)
        if is_json(start):
            header, grids = read_json(text, name, expected.names)
        elif is_arff(start):
            (header, nominal, grids), separator = read_arff(text, name), " "
        else:
            separator, grids = read_delimited(text, name, options.separator, notes)
    bounds = TableBounds(
        grids,
        name,
        notes,
        expected,
        has_header=options.header,
        header=header,
        exact=separator == " ",
        keeps_empty_rows=options.keeps_empty_rows,
    )
    names = _names(bounds.header, bounds.width)
    for number, grid in enumerate(bounds.rows()):
        if not number:
            samples = [trimmed(column[:2000]).drop_null().unique() for column in grid.columns]
            spelling.settle_decimal(samples)
            settle_order(spelling, samples)
            spelling.decimal = spelling.decimal or ("." if separator == "," else None)
            spelling.doubts_points = separator == ";"
        cells = [
            c.dictionary_encode() if place in nominal else c for place, c in enumerate(grid.columns)
        ]
        table = Table(names, cells, bounds.header is not None, grid.lines, heading=bounds.header)
        if uncomputed:
            columns = dict(zip(bounds.places, names, strict=True))
            table.faults.update(faults_of(uncomputed, grid.lines, columns, name))
        yield table


def _typed_parts(stream: BinaryIO, name: str) -> Iterator[Table]:
    if not _head(stream).startswith(b"PAR1"):
        table = as_table(np.atleast_2d(np.load(stream, allow_pickle=False)))
        names, rows = _names(None, len(table.names)), np.arange(1, len(table) + 1)
        yield Table(names, table.cells, False, rows)
        return
    from nearkin.files.read.parquet import read_parquet

    header, batches = read_parquet(stream, name)
    names, first = _names(header, len(header)), 1
    for columns in batches:
        count = len(columns[0]) if columns else 0
        yield Table(names, columns, True, np.arange(first, first + count), heading=header)
        first += count


def _names(header: list[str] | None, width: int) -> list[str]:
    if header is None:
        return [f"column {place}" for place in range(1, width + 1)]
    return distinct_names(
        [" ".join(cell.split()) or f"unnamed {n}" for n, cell in enumerate(header, 1)]
    )


def distinct_names(names: list[str]) -> list[str]:
    seen: dict[str, int] = {}  # with the last number that a repeat of each was given
    for name in names:
        own = name
        while own in seen:
            seen[name] += 1
            own = f"{name} ({seen[name]})"
        seen[own] = 1
    return list(seen)
