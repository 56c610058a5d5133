"""Open a file of any supported kind, by what it holds, and give its table in parts."""

import codecs
import contextlib
import dataclasses
import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import chardet
import numpy as np
import pyarrow as pa

from nearkin.files.delimited import read_delimited
from nearkin.files.framing import Framing
from nearkin.files.grids import check_size
from nearkin.files.headers import Expected
from nearkin.files.records import read_arff, read_json
from nearkin.learn.columns.spelling import Spelling
from nearkin.learn.columns.table import Table, as_table, joined
from nearkin.storage.archive import is_archive

_NOTHING = Expected()
_ROWS_AT_ONCE = 2**16
_HEAD = 2**16
_PROBE = 2**25  # bytes of a gzip from which its size is judged
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "gb18030", "big5"),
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

    def spelling(self) -> Spelling:
        return Spelling(self.missing, self.decimal, self.day_first)


def read_table(
    path: str, options: ReadOptions, notes: list[str], expected: Expected = _NOTHING
) -> Table:
    """The whole table. Remarks for the user are added to `notes`."""
    return joined(list(read_parts(path, options, notes, expected, whole=True)))


def read_array(path: str) -> np.ndarray | None:
    """A .npy file's rows, mapped into memory; None for a file of any other kind."""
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
    """At least one part, each of bounded size. `whole` says that they will all be kept."""
    name, spelling, size = "stdin" if path == "-" else path, options.spelling(), 0
    if is_archive(path):
        raise ValueError(f"{name} is a saved model, where a table is needed")
    try:
        with contextlib.ExitStack() as stack:
            stream = _opened(stack, path, name, whole)
            for part in _parts(stack, stream, name, options, notes, expected, spelling):
                size += sum(cells.nbytes for cells in part.cells) // 2 if whole else 0
                check_size(size, name)
                yield dataclasses.replace(part, file=name, spelling=spelling, notes=notes)
    except UnicodeError as error:
        raise ValueError(f"{name} cannot be decoded ({error}); pass --encoding") from None
    except (EOFError, zlib.error, OSError, pa.ArrowException) as error:
        if getattr(error, "errno", None):  # the system's own, which names the file
            raise
        raise ValueError(f"{name} is cut short or damaged ({error})") from None


def _opened(stack: contextlib.ExitStack, path: str, name: str, whole: bool) -> BinaryIO:
    """Unpacked, and able to go back to its start."""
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


def _telling_bytes(stream: BinaryIO) -> bytes:
    """Those that tell encodings apart. They may lie anywhere, and digits would drown them."""
    if b"\0" in (head := _head(stream)) or head.startswith(codecs.BOM_UTF8):
        return head
    blocks = iter(lambda: stream.read(_HEAD) + stream.readline(_HEAD), b"")
    block = next((block for block in blocks if not block.isascii()), b"")
    return b" ".join(word for word in re.findall(rb"[\x40-\xff]+", block) if not word.isascii())


def _decoded(
    stream: BinaryIO, name: str, encoding: str | None, notes: list[str]
) -> io.TextIOWrapper:
    if encoding is None:
        encoding = (
            chardet.detect(_telling_bytes(stream), include_encodings=_ENCODINGS)["encoding"]
            or "utf-8"
        )
        if not encoding.lower().startswith("utf"):
            notes.append(f"Read {name} as {encoding}; if its accents look wrong, pass --encoding.")
    try:
        encoding = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"{encoding!r} is not an encoding, such as utf-8 or cp1252") from None
    stream.seek(0)
    return io.TextIOWrapper(stream, "utf-8-sig" if encoding in ("utf-8", "ascii") else encoding)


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
    separator = ","
    if head.startswith((b"PAR1", b"\x93NUMPY")):
        yield from _typed_parts(stream, name)
        return
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from nearkin.files.workbooks import read_workbook

        grids = read_workbook(stream, name, options.sheet, notes)
    else:
        text = stack.enter_context(_decoded(stream, name, options.encoding, notes))
        start = text.read(_HEAD)
        text.seek(0)
        if re.match(r'\s*(\[\s*)?\{\s*"', start):
            header, grids = read_json(text, name)
        elif re.match(r"(?i)(\s*%.*\n)*+\s*(%|@relation\s)", start) and (
            start[0] != "%" or "@relation" in start.lower()
        ):
            (header, nominal, grids), separator = read_arff(text, name), " "
        else:
            separator, grids = read_delimited(text, name, options.separator)
    framing = Framing(
        grids,
        name,
        notes,
        expected,
        has_header=options.header,
        header=header,
        exact=separator == " ",
    )
    names = _names(framing.header, framing.width)
    for number, grid in enumerate(framing.rows()):
        if not number:
            spelling.settle(grid.columns)
            spelling.decimal = spelling.decimal or ("." if separator == "," else None)
            spelling.doubts_points = separator == ";"
        cells = [
            c.dictionary_encode() if place in nominal else c for place, c in enumerate(grid.columns)
        ]
        yield Table(names, cells, framing.header is not None, grid.lines, heading=framing.header)


def _typed_parts(stream: BinaryIO, name: str) -> Iterator[Table]:
    if not _head(stream).startswith(b"PAR1"):
        table = as_table(np.atleast_2d(np.load(stream, allow_pickle=False)))
        names, rows = _names(None, len(table.names)), np.arange(1, len(table) + 1)
        yield Table(names, table.cells, False, rows)
        return
    from pyarrow import parquet

    file, first = parquet.ParquetFile(stream), 1
    names = _names(header := file.schema_arrow.names, len(header))
    empty = [pa.RecordBatch.from_pylist([], file.schema_arrow)]
    for batch in file.iter_batches(_ROWS_AT_ONCE) if file.metadata.num_rows else empty:
        yield Table(
            names, batch.columns, True, np.arange(first, first + len(batch)), heading=header
        )
        first += len(batch)


def _names(header: list[str] | None, width: int) -> list[str]:
    if header is None:
        return [f"column {place}" for place in range(1, width + 1)]
    return distinct_names(
        [" ".join(cell.split()) or f"unnamed {n}" for n, cell in enumerate(header, 1)]
    )


def distinct_names(names: list[str]) -> list[str]:
    seen: dict[str, None] = {}
    for name in names:
        number = 1
        while (own := name if number == 1 else f"{name} ({number})") in seen:
            number += 1
        seen[own] = None
    return list(seen)
