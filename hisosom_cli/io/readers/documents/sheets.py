"""A sheet of an Excel or OpenDocument workbook, read by calamine. Its top is judged as in text."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, listed, shown
from hisosom_cli.io.readers.documents.fields import NUMBERS, text_of
from hisosom_cli.io.readers.documents.values import Batch, values_in_memory
from hisosom_cli.io.readers.files import explained, needs, open_seekable
from hisosom_cli.io.readers.plain.comments import Hashed, judge_hashed
from hisosom_cli.io.readers.plain.dialect import Record, starts_with_hash
from hisosom_cli.io.readers.plain.header import TOP_ROWS, Top, find_top, mark_index
from hisosom_cli.io.readers.plain.rows import TOTAL, totals_error
from hisosom_cli.io.readers.table import HEAD_CELLS, Hints, Table, check_memory
from hisosom_cli.io.readers.types import Source

_BYTES_A_BYTE = 2.5  # calamine's cells and our columns, for each byte of a sheet's XML
_BYTES_A_BINARY_BYTE = 8  # the same for .xls and .xlsb
_FEWEST_TOP_ROWS = 40  # of a wide sheet, whose first rows are slow to judge
_TOP_CELLS = 2000

Row = tuple[int, Sequence[Any]]  # its number in the sheet, and its cells


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    calamine = needs("python_calamine", "sheets", str(path))
    with explained(str(path), calamine.CalamineError, zipfile.BadZipFile), ExitStack() as inner:
        stream = open_seekable(path, inner)
        check_memory(str(path), _memory_need(stream), source.memory, "Save the sheet as CSV")
        try:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        except calamine.PasswordError:
            raise InputError(f"{path} has a password. Save a copy without one.") from None
        sheet = _choose_sheet(str(path), inner.enter_context(book), calamine, source, hints)
        where = f"{path}, sheet {shown(sheet.name)}"
        if sheet.start is None:
            raise InputError(f"{where} is empty. Give at least one row of numbers.")
        return _table(where, _rows(sheet, source.transpose), source, hints, calamine.CellError)


def _memory_need(stream: IO[bytes]) -> float:
    """For the largest sheet and the strings that the sheets share."""
    need = _BYTES_A_BINARY_BYTE * float(stream.seek(0, 2))
    if zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            parts = {
                part.filename: part.file_size
                * (_BYTES_A_BYTE if part.filename.endswith(".xml") else _BYTES_A_BINARY_BYTE)
                for part in archive.infolist()
                if part.filename.endswith((".xml", ".bin"))
            }
        need = parts.pop("xl/sharedStrings.xml", 0) + max(parts.values(), default=0)
    stream.seek(0)
    return need


def _choose_sheet(where: str, book: Any, calamine: Any, source: Source, hints: Hints) -> Any:
    """The sheet that data.key names, or else the only visible one with numbers."""
    sheets = [m for m in book.sheets_metadata if m.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    finder, load = Finder(names), partial(book.get_sheet_by_name, load_merged_cells=False)
    keys = source.key or [key for key in hints.keys if finder.named(key) is not None]
    if len(keys) == 1 and (found := finder.named(keys[0])) is not None:
        return load(names[found])
    if keys or not names:
        raise InputError(
            f"{where} has no sheet {shown(', '.join(keys))}. "
            f"Set data.key to one of: {listed(names, 30)}."
        )
    visible = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible] or names
    loaded = map(load, visible)
    with_numbers = (
        list(islice(filter(_has_numbers, loaded), 2)) if len(visible) > 1 else list(loaded)
    )
    if len(with_numbers) != 1:
        raise InputError(
            f"{where} has several sheets. Name one with data.key: {listed(visible, 30)}."
        )
    return with_numbers[0]


def _has_numbers(sheet: Any) -> bool:
    top = () if sheet.start is None else islice(_rows(sheet, False), TOP_ROWS)
    return any(type(cell) in (int, float) for _, cells in top for cell in cells)


def _rows(sheet: Any, transpose: bool) -> Iterator[Row]:
    """From the first row and column that are in use."""
    top, left = sheet.start
    rows = islice(sheet.iter_rows(preserve_errors=True, empty_as_none=True), top, None)
    return enumerate(zip(*rows, strict=True), left + 1) if transpose else enumerate(rows, top + 1)


def _record(row: Row, error_type: type[Any]) -> Record:
    """The row as a line of text in which strings are quoted."""
    number, values = row
    cells = [text_of(v.value if type(v) is error_type else v) for v in values]
    quoted = ('""' if type(value) is str and value else "" for value in values)
    return Record(number, cells, ",".join(quoted))


def _table(where: str, rows: Iterator[Row], source: Source, hints: Hints, error: type) -> Table:
    head = list(islice(rows, 1))
    head += islice(rows, min(TOP_ROWS, max(_FEWEST_TOP_ROWS, _TOP_CELLS // len(head[0][1]))))
    top = find_top([_record(row, error) for row in head], ",", source.header, hints, where)
    body = (row for row in chain(head, rows) if row[0] >= top.start)
    body = (row for row in body if _is_row(row, top, hints.query, error))
    batches = []
    while part := list(islice(body, max(1, HEAD_CELLS // top.width))):
        places, cells = zip(*part, strict=True)
        columns = (_compact(column, error) for column in zip(*cells, strict=True))
        batches.append(Batch(places, dict(enumerate(columns))))
    unit = "column" if source.transpose else "row"
    _refuse_totals(batches, f"{where}, {unit}")
    empty = Batch([], {position: [] for position in range(top.width)})
    values = values_in_memory(where, batches or [empty], source, hints)
    values.spelling.stated = top.units
    table = values.table(dict(enumerate(top.names)) if top.names else None, unit)
    mark_index(table, top.names or ())
    return table


def _is_row(row: Row, top: Top, query: bool, error: type) -> bool:
    """Not for a comment, nor for a blank row unless it is a query's."""
    first = row[1][0]
    if first is not None and type(first) is not str:
        return True
    if first and starts_with_hash(first):
        verdict = judge_hashed(_record(row, error), top.width, range(top.width), top.first_is_text)
        return verdict == Hashed.ROW
    return query or any(cell is not None and str(cell).strip() for cell in row[1])


def _compact(column: Sequence[Any], error: type[Any]) -> Any:
    """Numbers as an array. An error, such as #DIV/0!, becomes its text."""
    kinds = set(map(type, column))
    if kinds <= NUMBERS:
        return np.array(column, float)
    if error in kinds:
        column = [v.value if type(v) is error else v for v in column]
    if float in kinds:  # a sheet has no integers of its own
        column = [int(v) if type(v) is float and v.is_integer() else v for v in column]
    return column


def _refuse_totals(batches: list[Batch], place: str) -> None:
    """Refuse a last row that starts with Total, unless its column has that word again."""
    if sum(len(batch.places) for batch in batches) < 2:
        return
    last = {key: column[-1] for key, column in batches[-1].columns.items()}
    key = next((key for key, cell in last.items() if cell is not None and cell == cell), None)
    if key is None or not re.fullmatch(TOTAL, str(last[key]).strip()):
        return
    if sum(list(batch.columns[key]).count(last[key]) for batch in batches) == 1:
        raise totals_error(f"{place} {batches[-1].places[-1]}")
