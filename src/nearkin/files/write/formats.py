"""Tables out, in parts, as CSV, TSV, Parquet, xlsx or JSON. Text stays text."""

import codecs
import contextlib
import functools
import gzip
import itertools
import json
import math
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.files.read.formats import distinct_names
from nearkin.storage.atomic import replacing
from nearkin.tables.dates import ORDERS
from nearkin.tables.spelling import texts_of

Parts = Iterator[pa.RecordBatch]
_FORMULA = r"^\s*[-=+@]"
_NUMBER = r"^\s*[-+][$€£]?\.?\d[\d.,']*( \d{3}[\d.,]*)*([eE][-+]?\d+)? ?[%€]?\s*$"
_CANONICAL = r"^(-?(0|[1-9]\d{0,14})(\.\d{0,14}[1-9])?)?$"  # a number that is written back as typed


def batch_of(header: list[str], columns: list[Any]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(
        [pa.array(c) if isinstance(c, np.ndarray) else c for c in columns], header
    )


def with_date_order(batch: pa.RecordBatch, day_first: bool | None) -> pa.RecordBatch:
    """Tell a writer that makes dates of text how that text was read."""
    return batch if day_first is None else batch.replace_schema_metadata({ORDERS[day_first]: ""})


def rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """Round to so many significant digits, so that 0.1 + 0.2 is written 0.3."""
    with np.errstate(all="ignore"):
        places = digits - 1 - np.floor(np.log10(abs(values)))
        return np.where(
            (places >= 0) & (places <= 22), np.rint(values * 10**places) / 10**places, values
        )


def _escaped(column: Any, separator: str, raw: bool) -> Any:
    texts = texts_of(column)
    characters = bytes(texts.buffers()[2] or b"")
    if not characters.translate(None, b"0123456789.-") and _minus_only_signs(texts, characters):
        return texts
    if not raw and any(mark in characters for mark in b"-=+@"):
        risky = pc.and_not(*(pc.match_substring_regex(texts, each) for each in (_FORMULA, _NUMBER)))
        texts = pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)
    if any(mark in characters for mark in f'"\r\n{separator}'.encode()):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(pc.match_substring_regex(texts, f'["\r\n{separator}]'), quoted, texts)
    return texts


def _minus_only_signs(texts: Any, characters: bytes) -> bool:
    """Say whether every minus starts a cell and has something after it."""
    if b"-" not in characters:
        return True
    offsets = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :][: len(texts) + 1]
    signs = np.frombuffer(characters, np.uint8)[offsets[:-1][np.diff(offsets) > 1]] == ord("-")
    return bool(signs.sum() == characters.count(b"-", offsets[0], offsets[-1]))


def _write_delimited(parts: Parts, stream: BinaryIO, separator: str, raw: bool) -> None:
    for number, part in enumerate(parts):
        columns = [_escaped(column, separator, raw) for column in part.columns]
        if not number:
            names = _escaped(pa.array(part.schema.names), separator, raw).to_pylist()
            stream.write(f"{separator.join(names)}\n".encode())
        if len(part):
            lines = pc.binary_join_element_wise(*columns, separator)
            (text,) = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
            stream.write(text.as_buffer())
            stream.write(b"\n")


def _write_for_excel(parts: Parts, stream: BinaryIO, separator: str) -> None:
    """Excel takes a file for UTF-8 only if it starts with a mark. Plain ASCII needs none."""
    with tempfile.TemporaryFile() as spool:
        _write_delimited(parts, spool, separator, raw=False)
        spool.seek(0)
        if not all(map(bytes.isascii, iter(lambda: spool.read(2**20), b""))):
            stream.write(codecs.BOM_UTF8)
        spool.seek(0)
        shutil.copyfileobj(spool, stream)


def _write_parquet(parts: Parts, stream: BinaryIO) -> None:
    from pyarrow import parquet

    named = (batch_of(distinct_names(part.schema.names), part.columns) for part in parts)
    first = next(named)
    with parquet.ParquetWriter(stream, first.schema) as writer:
        for part in itertools.chain([first], named):
            writer.write_batch(part)


def _values(column: Any) -> list[Any]:
    """Return numbers, truth values, text or None. Text becomes numbers if nothing is lost."""
    if pa.types.is_float32(column.type):  # Its own shortest digits, so that 1.1 stays 1.1.
        column = column.cast(pa.string()).cast(pa.float64())
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    if any(is_kind(column.type) for is_kind in kinds):
        return [v if v is None or math.isfinite(v) else None for v in column.to_pylist()]
    texts = texts_of(column)
    numeric = pc.and_(
        pc.match_substring_regex(texts, _CANONICAL), pc.less(pc.binary_length(texts), 17)
    )
    gaps = pc.is_in(texts, pa.array(["NA", "?"]))
    if pc.all(pc.or_(numeric, gaps)).as_py():
        return [t if t in ("NA", "?") else json.loads(t) if t else None for t in texts.to_pylist()]
    return [text or None for text in texts.to_pylist()]


def _write_json(parts: Parts, stream: BinaryIO, *, lines: bool) -> None:
    before = "" if lines else "[\n"
    for part in parts:
        names = distinct_names(part.schema.names)
        for row in zip(*map(_values, part.columns), strict=True):
            text = json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False)
            stream.write(f"{before}{text}{chr(10) * lines}".encode())
            before = "" if lines else ",\n"
    stream.write(b"" if lines else b"[]\n" if before == "[\n" else b"\n]\n")


def _write_workbook(parts: Parts, stream: BinaryIO) -> None:
    from nearkin.files.write.workbooks import write_workbook

    write_workbook(parts, stream)


def writer_for(path: str | None, *, raw: bool) -> Callable[[Iterable[pa.RecordBatch]], None]:
    """Pick a writer, or refuse an unknown extension at once. None and "-" are CSV on stdout."""
    piped = path is None or path == "-" or path.startswith("/dev/")
    name = ".csv" if piped else str(path).lower()
    packed, kind = name.endswith(".gz"), "." + name.removesuffix(".gz").rpartition(".")[2]
    delimited: Callable[..., None] = _write_for_excel
    if raw or piped or packed:
        delimited = functools.partial(_write_delimited, raw=raw)
    writers: dict[str, Callable[[Parts, BinaryIO], None]] = {
        ".csv": functools.partial(delimited, separator=","),
        ".tsv": functools.partial(delimited, separator="\t"),
        ".parquet": _write_parquet,
        ".xlsx": _write_workbook,
        ".json": lambda parts, stream: _write_json(parts, stream, lines=False),
        ".jsonl": lambda parts, stream: _write_json(parts, stream, lines=True),
    }
    if kind not in writers:
        raise ValueError(f"cannot tell how to write {path}; end it in one of {', '.join(writers)}")

    def write(parts: Iterable[pa.RecordBatch]) -> None:
        with contextlib.ExitStack() as stack:
            stream: Any = (
                sys.stdout.buffer
                if path in (None, "-")
                else stack.enter_context(replacing(str(path)))
            )
            if packed:
                stream = stack.enter_context(gzip.GzipFile("", "wb", 4, stream))
            writers[kind](iter(parts), stream)
            stream.flush()

    return write
