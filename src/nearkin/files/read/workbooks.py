"""Workbooks of Excel and of OpenDocument."""

import re
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from nearkin.files.read.grids import Grid, as_text, check_size, grids_of
from nearkin.tables.table import OptionHint

_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
# A cell's place and attributes, and the value that follows its formula.
_FORMULA = re.compile(
    rb'<(?:\w+:)?c r="(\w+)"([^>]*)><(?:\w+:)?f\b(?:[^>]*/>|[^<]*<[^>]*>)(?:<(?:\w+:)?v>([^<]*))?'
)
_STALE = re.compile(rb'fullCalcOnLoad="(1|true)"')
_CELL_BYTES = 8  # of text that a cell, even an empty one, is as dear as
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Place = tuple[int, int]  # a row and a column, from 0
Merge = tuple[Place, Place]  # the first and the last cell


def read_workbook(
    stream: BinaryIO, name: str, sheet: str | None, notes: list[str], option: OptionHint
) -> tuple[Iterator[Grid], list[Place]]:
    """Read a sheet by name or by number from 1; by default, the first that holds a table.

    Also gives the places of the formulas that have never been worked out.
    """
    try:
        archive = zipfile.ZipFile(stream) if zipfile.is_zipfile(stream) else None
        members = archive.namelist() if archive else []
        if archive:
            _check_extent(archive, name)
        stream.seek(0)
        is_ods = "content.xml" in members
        chosen, titles = _chosen(CalamineWorkbook.from_filelike(stream), name, sheet, not is_ods)
        if sheet is None and len(titles) > 1:
            notes.append(
                f"Read sheet {chosen.name!r} of {name}; {option('sheet')} picks among {titles}."
            )
        check_size((chosen.total_height + 1) * (chosen.total_width + 1) * _CELL_BYTES, name)
        rows = chosen.to_python(skip_empty_area=False)
        if archive and is_ods:
            merges, uncomputed = _ods_details(archive, chosen.name)
        else:
            merges, uncomputed = chosen.merged_cell_ranges, []
        if archive and "xl/workbook.xml" in members:
            uncomputed = _uncomputed(archive, chosen.name)
        for row, column in uncomputed:
            check_size((row + 1) * (column + 1) * _CELL_BYTES, name)
            rows.extend([] for _ in range(row + 1 - len(rows)))
            rows[row].extend([""] * (column + 1 - len(rows[row])))
            rows[row][column] = "#N/A"
        for (top, left), (bottom, right) in merges:
            for cells in rows[top + 1 : bottom + 1] if left == right else ():
                cells[left : left + 1] = rows[top][left : left + 1]  # One value holds for them all.
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise ValueError(f"{name} is not a workbook that can be read ({error})") from None
    texts = ((line, list(map(as_text, cells))) for line, cells in enumerate(rows, 1))
    return grids_of(texts, name), uncomputed


def faults_of(
    uncomputed: list[Place], lines: Any, columns: dict[int, str], name: str
) -> dict[str, str]:
    """Name for each of the table's `columns` the first such formula on one of its `lines`."""
    inside, faults = set(lines.tolist()), dict[str, str]()
    for row, column in reversed(uncomputed):
        if row + 1 in inside and column in columns:
            faults[columns[column]] = (
                f"{name}, cell {xl_rowcol_to_cell(row, column)}: a formula has never been worked "
                "out; open the file in a spreadsheet program and save it"
            )
    return faults


def _chosen(book: Any, name: str, sheet: str | None, merges: bool) -> tuple[Any, list[str]]:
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
        return opened(known[sheet.lower()]), titles
    if not titles:
        raise ValueError(f"{name} shows no sheet")
    tables = (each for each in map(opened, titles) if each.height > 1 and each.width > 1)
    return next(tables, None) or opened(titles[0]), titles


def _blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """Yield a sheet's XML, cut only between rows."""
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


def _uncomputed(archive: zipfile.ZipFile, sheet: str) -> list[Place]:
    """A program that writes a formula leaves its value out, or puts 0 and asks for a new one."""
    book = archive.read("xl/workbook.xml")
    absent, zeros, trusts_zeros = [], [], not _STALE.search(book)
    for block in _blocks(archive, _member_of(archive, book, sheet)):
        for cell, attributes, value in _FORMULA.findall(block) if b"f>" in block else ():
            if not value and b't="str"' not in attributes:
                absent.append(cell)
            elif value == b"0":
                zeros.append(cell)
            else:
                trusts_zeros = True  # The program has given values of its own.
    return [xl_cell_to_rowcol(cell.decode()) for cell in absent + ([] if trusts_zeros else zeros)]


def _member_of(archive: zipfile.ZipFile, book: bytes, sheet: str) -> str:
    """Find the file in the archive that holds a sheet."""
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


def _ods_details(archive: zipfile.ZipFile, sheet: str) -> tuple[list[Merge], list[Place]]:
    """Find the merged cells, and the formulas with no value. The reader gives neither."""
    content, merges, uncomputed = archive.read("content.xml"), list[Merge](), list[Place]()
    if not re.search(rb'number-rows-spanned="(?!1")|:formula=', content):
        return merges, uncomputed

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    table, top = {each.get(f"{_TABLE}name"): each for each in tables}[sheet], 0
    for row in table.iter(f"{_TABLE}table-row"):
        left = 0
        for cell in row:
            if (height := count(cell, "rows-spanned")) > 1:
                right = left + count(cell, "columns-spanned") - 1
                merges.append(((top, left), (top + height - 1, right)))
            valued = len(cell) or any(key.endswith("}value-type") for key in cell.attrib)
            if cell.get(f"{_TABLE}formula") and not valued:
                uncomputed.append((top, left))
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")
    return merges, uncomputed
