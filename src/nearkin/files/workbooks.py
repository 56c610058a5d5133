"""Workbooks of Excel and of OpenDocument."""

import re
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from nearkin.files.grids import Grid, as_text, check_size, grids_of

_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
# A cell's place and attributes, and the value that follows its formula.
_FORMULA = re.compile(
    rb'<(?:\w+:)?c r="(\w+)"([^>]*)><(?:\w+:)?f\b(?:[^>]*/>|[^<]*<[^>]*>)(?:<(?:\w+:)?v>([^<]*))?'
)
_STALE = re.compile(rb'fullCalcOnLoad="(1|true)"')
_CELL_BYTES = 8  # of text that a cell, even an empty one, is as dear as
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merge = tuple[tuple[int, int], tuple[int, int]]  # the first and the last cell, as row and column


def read_workbook(
    stream: BinaryIO, name: str, sheet: str | None, notes: list[str]
) -> Iterator[Grid]:
    """A sheet by name or by number from 1; by default, the first that holds a table."""
    try:
        archive = zipfile.ZipFile(stream) if zipfile.is_zipfile(stream) else None
        members = archive.namelist() if archive else []
        if archive:
            _check_extent(archive, name)
        stream.seek(0)
        is_ods = "content.xml" in members
        chosen = _chosen(CalamineWorkbook.from_filelike(stream), name, sheet, notes, not is_ods)
        check_size((chosen.total_height + 1) * (chosen.total_width + 1) * _CELL_BYTES, name)
        if archive and "xl/workbook.xml" in members:
            _check_computed(archive, chosen.name, name)
        rows = chosen.to_python(skip_empty_area=False)
        merges = (
            _ods_merges(archive, chosen.name) if archive and is_ods else chosen.merged_cell_ranges
        )
        for (top, left), (bottom, right) in merges:
            for row in rows[top + 1 : bottom + 1] if left == right else ():
                row[left : left + 1] = rows[top][left : left + 1]  # One value holds for them all.
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise ValueError(f"{name} is not a workbook that can be read ({error})") from None
    return grids_of(((n, list(map(as_text, row))) for n, row in enumerate(rows, 1)), name)


def _chosen(book: Any, name: str, sheet: str | None, notes: list[str], merges: bool) -> Any:
    def opened(title: str) -> Any:
        return book.get_sheet_by_name(title, load_merged_cells=merges)

    shown = (
        each for each in book.sheets_metadata if sheet or each.visible == SheetVisibleEnum.Visible
    )
    titles = [each.name for each in shown]
    if sheet is not None:
        known = {str(number): title for number, title in enumerate(titles, 1)}
        known |= {title.lower(): title for title in titles}
        if sheet.lower() not in known:
            raise ValueError(f"{name} has no sheet {sheet!r}; it has {titles}")
        return opened(known[sheet.lower()])
    if not titles:
        raise ValueError(f"{name} shows no sheet")
    tables = (each for each in map(opened, titles) if each.height > 1 and each.width > 1)
    chosen = next(tables, None) or opened(titles[0])
    if len(titles) > 1:
        notes.append(f"Read sheet {chosen.name!r} of {name}; --sheet picks among {titles}.")
    return chosen


def _blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML, cut only between rows."""
    rest = b""
    with archive.open(member) as xml:
        while block := xml.read(2**24):
            whole, end, rest = (rest + block).rpartition(b"row>")
            yield whole + end


def _check_extent(archive: zipfile.ZipFile, name: str) -> None:
    """The reader fills the rectangle around a sheet's cells, however few they are."""
    check_size(sum(member.file_size for member in archive.infolist()) / 2, name)
    for sheet in (member for member in archive.namelist() if "worksheets/" in member):
        letters, last = {b"A"}, 1
        for cells in filter(None, map(_CELL.findall, _blocks(archive, sheet))):
            letters.update(cell[0] for cell in cells)
            last = max(last, int(cells[-1][1]))
        widest = max(letters, key=lambda word: (len(word), word))
        width = sum((letter - 64) * 26**power for power, letter in enumerate(widest[::-1]))
        check_size(
            width * last * _CELL_BYTES, f"{name}, with cells out to {widest.decode()}{last},"
        )


def _check_computed(archive: zipfile.ZipFile, sheet: str, name: str) -> None:
    """A program that writes a formula leaves its value out, or puts 0 and asks for a new one."""
    book = archive.read("xl/workbook.xml")
    stale = _STALE.search(book)
    for block in _blocks(archive, _member_of(archive, book, sheet)):
        for formula in _FORMULA.finditer(block) if b"f>" in block else ():
            place, attributes, value = formula.groups()
            if (not value and b't="str"' not in attributes) or (stale and value == b"0"):
                raise ValueError(
                    f"{name}, cell {place.decode()}: a formula has never been worked out; open "
                    "the file in a spreadsheet program and save it"
                )


def _member_of(archive: zipfile.ZipFile, book: bytes, sheet: str) -> str:
    """The file in the archive that holds a sheet."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    keys = {
        each.get("name"): value
        for each in ElementTree.fromstring(book).iterfind(".//{*}sheet")
        for key, value in each.items()
        if key.endswith("}id")
    }
    target = targets[keys[sheet]]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _ods_merges(archive: zipfile.ZipFile, sheet: str) -> Iterator[Merge]:
    """The reader does not give them for OpenDocument."""
    content = archive.read("content.xml")
    if not re.search(rb'number-rows-spanned="(?!1")', content):
        return

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    table, top = {each.get(f"{_TABLE}name"): each for each in tables}[sheet], 0
    for row in table.iter(f"{_TABLE}table-row"):
        left = 0
        for cell in row:
            if (height := count(cell, "rows-spanned")) > 1:
                yield (top, left), (top + height - 1, left + count(cell, "columns-spanned") - 1)
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")
