"""Excel workbooks."""

import functools
import re
import zipfile
from collections.abc import Iterator
from typing import BinaryIO

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from nearkin.files.grids import Grid, as_text, check_size, grids_of

_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_UNCOMPUTED = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")
_NO_VALUES = "{} has formulas with no value, read as gaps; save it from a spreadsheet to fill them."
_CELL_BYTES = 8  # of text that a cell, even an empty one, is as dear as


def _check_extent(stream: BinaryIO, name: str, notes: list[str]) -> None:
    """The reader fills the rectangle around a sheet's cells, however few they are."""
    with zipfile.ZipFile(stream) as archive:
        check_size(sum(member.file_size for member in archive.infolist()) / 2, name)
        for sheet in (member for member in archive.namelist() if "worksheets/" in member):
            letters, last = {b"A"}, 1
            with archive.open(sheet) as xml:
                while block := xml.read(2**24):
                    if _UNCOMPUTED.search(block) and (note := _NO_VALUES.format(name)) not in notes:
                        notes.append(note)
                    if cells := _CELL.findall(block):
                        letters.update(cell[0] for cell in cells)
                        last = max(last, int(cells[-1][1]))
            widest = max(letters, key=lambda word: (len(word), word))
            width = sum((letter - 64) * 26**power for power, letter in enumerate(widest[::-1]))
            check_size(
                width * last * _CELL_BYTES, f"{name}, with cells out to {widest.decode()}{last},"
            )


def read_workbook(
    stream: BinaryIO, name: str, sheet: str | None, notes: list[str]
) -> Iterator[Grid]:
    """A sheet by name or by number from 1; by default, the first that holds a table."""
    try:
        if zipfile.is_zipfile(stream):
            _check_extent(stream, name, notes)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        opened = functools.partial(book.get_sheet_by_name, load_merged_cells=True)
        names = [
            each.name
            for each in book.sheets_metadata
            if sheet or each.visible == SheetVisibleEnum.Visible
        ]
        if sheet is None:
            sheets = (opened(each) for each in names)
            chosen = next((each for each in sheets if each.height > 1 and each.width > 1), None)
            chosen = chosen or opened(names[0])
            if len(names) > 1:
                notes.append(f"Read sheet {chosen.name!r} of {name}; --sheet picks among {names}.")
        else:
            known = {str(n): each for n, each in enumerate(names, 1)} | {
                each.lower(): each for each in names
            }
            if sheet.lower() not in known:
                raise ValueError(f"{name} has no sheet {sheet!r}; it has {names}")
            chosen = opened(known[sheet.lower()])
        rows = chosen.to_python(skip_empty_area=False)
        for (top, left), (bottom, right) in chosen.merged_cell_ranges or ():
            for row in (
                rows[top + 1 : bottom + 1] if left == right else ()
            ):  # one value for them all
                row[left : left + 1] = rows[top][left : left + 1]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{name} is not a workbook that can be read ({error})") from None
    return grids_of(((n, list(map(as_text, row))) for n, row in enumerate(rows, 1)), name)
