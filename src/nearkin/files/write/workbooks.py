"""Write a workbook whose numbers and dates can be worked with, and whose text stays text."""

import contextlib
import datetime
import functools
import io
import math
import re
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import xlsxwriter

from nearkin.tables.dates import DAY, ORDERS, dates_in
from nearkin.tables.spelling import Ambiguous, Spelling, texts_of

_ROWS, _COLUMNS, _CELL_CHARACTERS = 2**20, 2**14, 2**15 - 1
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.(\d{1,30}))?", re.ASCII)
_DATE = re.compile(r"(19[1-9]\d|2\d{3})-\d\d-\d\d( \d\d:\d\d:\d\d(\.0+)?)?", re.ASCII)
# Dates as people type them, if they give their century, and no zone, which a sheet cannot hold.
_TYPED_DATE = re.compile(
    r"(?i)(?:\d\d?(?P<mark>[-/.])\d\d?(?P=mark)\d{4}|\d{4}[-/.]\d\d?[-/.]\d\d?"
    r"|(?P<named>\d\d?[- ][a-z]{3,9}[- ]\d{4}|[a-z]{3,9} \d\d?,? \d{4}))"
    r"(?P<clock>[ T]\d\d?:\d\d(?P<seconds>:\d\d)?( ?[ap]m)?)?"
)
_EPOCH, _FIRST_DAY = datetime.datetime(1970, 1, 1), -25_500  # Sheets miscount before March 1900.
_TRUTHS = {"true": True, "false": False, "TRUE": True, "FALSE": False}

Cell = tuple[Any, str]  # a value, and the format that shows it as it was typed


def _cell_of(text: str) -> Cell:
    if number := _NUMBER.fullmatch(text):
        value, decimals = float(text), len(number[1] or "")
        if f"{value or 0:.{decimals}f}" == text:
            return value, f"0.{'0' * decimals}" if text[-1] == "0" and decimals else ""
    elif date := _DATE.fullmatch(text):
        try:
            return datetime.datetime.fromisoformat(text), "yyyy-mm-dd" + " hh:mm:ss" * bool(date[2])
        except ValueError:
            pass
    return _TRUTHS.get(text, text or None), ""


def _typed_dates(texts: list[str], day_first: bool | None) -> dict[str, Cell]:
    """Read the texts that are dates, unless nothing tells their days from their months."""
    forms = [form for text in texts if (form := _TYPED_DATE.fullmatch(text))]
    try:
        typed = pa.array([form[0] for form in forms], pa.string())
        days, order, _ = dates_in(typed, Spelling(day_first=day_first))
    except Ambiguous:
        return {}
    return {
        form[0]: (_EPOCH + datetime.timedelta(seconds=round(day * DAY)), _date_format(form, order))
        for form, day in zip(forms, days.tolist(), strict=True)
        if day > _FIRST_DAY
    }


def _date_format(form: re.Match[str], order: str) -> str:
    if form["named"]:
        date = "d mmm yyyy" if form[0][0].isdigit() else "mmm d, yyyy"
    elif form[0][:4].isdigit():
        date = "yyyy-mm-dd"
    else:
        parts = ("mm", "dd", "yyyy") if order == ORDERS[False] else ("dd", "mm", "yyyy")
        date = f"\\{form['mark'] or '/'}".join(parts)
    return date + " hh:mm" * bool(form["clock"]) + ":ss" * bool(form["seconds"])


def _cells(column: Any, day_first: bool | None) -> list[Cell]:
    """A column of codes, such as 007 or a long ID, stays text throughout."""
    if pa.types.is_floating(column.type):
        return [(v if v is not None and math.isfinite(v) else None, "") for v in column.to_pylist()]
    texts = texts_of(column).to_pylist()
    cells = {text: _cell_of(text) for text in set(texts)}
    if any(isinstance(value, str) and value.isdigit() for value, _ in cells.values()):
        return [(text or None, "") for text in texts]
    words = [value for value, _ in cells.values() if isinstance(value, str)]
    cells |= _typed_dates(words, day_first)
    return [cells[text] for text in texts]


def write_workbook(parts: Iterator[pa.RecordBatch], stream: BinaryIO) -> None:
    # After an error XlsxWriter leaves its files behind, and writes to a stream that is closed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        packed = io.BytesIO()
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": folder})
        sheet = book.add_worksheet()
        try:
            _fill(book, sheet, parts)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            with contextlib.suppress(OSError):
                sheet.row_data_fh.close()
    stream.write(packed.getvalue())


def _fill(book: Any, sheet: Any, parts: Iterator[pa.RecordBatch]) -> None:
    style = functools.cache(lambda form: book.add_format({"num_format": form}) if form else None)
    line = 1
    for number, part in enumerate(parts):
        if line + len(part) > _ROWS or part.num_columns > _COLUMNS:
            raise ValueError(
                f"a sheet holds {_ROWS:,} rows and {_COLUMNS:,} columns; write .csv or .parquet "
                "instead"
            )
        if not number:
            _head(book, sheet, part)
        told = part.schema.metadata or {}
        day_first = next((first for first, order in ORDERS.items() if order.encode() in told), None)
        for row in zip(*(_cells(column, day_first) for column in part.columns), strict=True):
            for place, (value, form) in enumerate(row):
                if isinstance(value, str) and len(value) > _CELL_CHARACTERS:
                    raise ValueError(f"row {line} has a cell too long for a sheet; write .csv")
                if isinstance(value, str):
                    sheet.write_string(line, place, value)
                elif value is not None:
                    sheet.write(line, place, value, style(form))
            line += 1


def _head(book: Any, sheet: Any, first: pa.RecordBatch) -> None:
    bold = book.add_format({"bold": True})
    sheet.freeze_panes(1, 0)
    for place, (name, column) in enumerate(zip(first.schema.names, first.columns, strict=True)):
        widest = max(map(len, [name, *texts_of(column[:200]).to_pylist()]))
        sheet.set_column(place, place, min(widest, 60) + 2)
        sheet.write_string(0, place, name, bold)
