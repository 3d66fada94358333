"""A sheet of an Excel or OpenDocument workbook, read by calamine and then judged as text is."""

import re
import zipfile
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, listed, needs, shown
from hisosom_cli.io.readers.files import explained, named_file, refusal
from hisosom_cli.io.readers.lines import skipped_lines
from hisosom_cli.io.readers.table import Hints, Table, check_memory, no_rows
from hisosom_cli.io.readers.top import TOP_ROWS
from hisosom_cli.io.readers.types import Source
from hisosom_cli.io.readers.untyped import grid_table

_BYTES_A_BYTE = {"xml": 3, "bin": 10}  # calamine's cells and ours, for each byte of a sheet


def _memory_need(archive: zipfile.ZipFile) -> float:
    """Reckon with the largest sheet, and the strings that the sheets share."""
    parts = {
        part.filename: part.file_size * _BYTES_A_BYTE.get(part.filename[-3:], 0)
        for part in archive.infolist()
    }
    return parts.pop("xl/sharedStrings.xml", 0) + max(parts.values(), default=0)


def _choose_sheet(where: str, book: Any, calamine: Any, source: Source, hints: Hints) -> str:
    """Take the sheet that data.key names, or else the only visible one with numbers."""

    def has_numbers(name: str) -> bool:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = islice(sheet.iter_rows(), sheet.start[0] + TOP_ROWS) if sheet.start else ()
        return not {int, float}.isdisjoint(map(type, chain(*rows)))

    sheets = [m for m in book.sheets_metadata if m.typ == calamine.SheetTypeEnum.WorkSheet]
    finder = Finder(names := [sheet.name for sheet in sheets])
    keys = source.key or [key for key in hints.keys if finder.named(key) is not None]
    if len(keys) == 1 and (found := finder.named(keys[0])) is not None:
        return names[found]
    visible = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible] or names
    likely = list(islice(filter(has_numbers, visible), 2)) if len(visible) > 1 else visible
    if keys or len(likely) != 1:
        problem = f"no sheet {shown(', '.join(keys))}" if keys else "several sheets"
        raise refusal(f"{where} has {problem}. Name one with data.key: {listed(names, 30)}.")
    return likely[0]


def _sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{part}"))
        for part in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    sheet = next(item for item in book.iterfind(".//{*}sheet") if item.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(item.attrib["Target"] for item in links if item.get("Id") == link)
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _check_formulas(xml: bytes, never_run: bool, where: str, skipped: list[range]) -> None:
    """Refuse a formula that has no saved value, which calamine gives as an empty cell.

    A program that writes formulas and leaves them to be run on opening may save 0 for each.
    """
    unsaved = rb"<v ?/>|<v></v>|</c>" + (rb"|<v>0</v>" if never_run else b"")
    for match in re.finditer(rb"<f\b[^>]*?(?:/>|>[^<]*</f>)(?:%b)" % unsaved, xml):
        tag = xml[xml.rfind(b"<c", 0, match.start()) : match.start()].decode()
        cell = re.search(r'r="([A-Z]+)([0-9]+)"', tag)
        if cell and 't="str"' not in tag and not any(int(cell[2]) in span for span in skipped):
            raise InputError(
                f"{where}, cell {cell[1]}{cell[2]}: the formula has no saved value. Open the file "
                "in a spreadsheet program, have it recalculate, and save it."
            )


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    calamine, file = needs("python_calamine", "sheets", str(path)), named_file(path, stack)
    skipped, xml = skipped_lines(source.skip), b""
    with explained(str(path), calamine.CalamineError), ExitStack() as inner:
        archive = inner.enter_context(zipfile.ZipFile(file)) if zipfile.is_zipfile(file) else None
        need = _memory_need(archive) if archive else _BYTES_A_BYTE["bin"] * file.stat().st_size
        check_memory(str(path), need, source.memory, "Save the sheet as CSV")
        try:
            book = calamine.CalamineWorkbook.from_filelike(inner.enter_context(file.open("rb")))
        except calamine.PasswordError:
            raise InputError(f"{path} has a password. Save a copy without one.") from None
        name = _choose_sheet(str(path), book, calamine, source, hints)
        where = f"{path}, sheet {shown(name)}"
        if archive and "xl/workbook.xml" in archive.namelist():
            xml = _sheet_xml(archive, name)
            _check_formulas(
                xml, b"fullCalcOnLoad" in archive.read("xl/workbook.xml"), where, skipped
            )
        # Looking for merged cells takes calamine a second pass. It finds them in .xls and .xlsx.
        merged = not archive or b"mergeCell" in xml
        sheet = book.get_sheet_by_name(name, load_merged_cells=merged)
        if sheet.start is None:
            raise no_rows(f"{where} is empty, and")
        rows = list(sheet.iter_rows(preserve_errors=True, empty_as_none=True))
    left = sheet.start[1]
    for (top, column), (bottom, _) in (merged and sheet.merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1] if 0 <= column - left < len(rows[0]) else ():
            row[column - left] = rows[top][column - left]
    lines: dict[int, Any] = dict(enumerate(rows, 1))
    for number in {n for span in [*skipped, range(sheet.start[0] + 1)] for n in span[: len(rows)]}:
        lines.pop(number, None)
    if source.transpose:
        lines = dict(enumerate(zip(*lines.values(), strict=True), left + 1))
    return grid_table(where, lines, source, hints)
