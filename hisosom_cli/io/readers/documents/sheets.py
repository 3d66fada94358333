"""A sheet of an Excel or OpenDocument workbook, read by calamine. Its top is judged as in text."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, compress, islice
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
_ROWS_JUDGED = 64  # with numbers in them; enough to tell the header from the rows

Row = Sequence[Any]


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
        return _table(where, *_rows(sheet, source.transpose), source, hints, calamine.CellError)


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


def _has_number(row: Row) -> bool:
    return not {int, float}.isdisjoint(map(type, row))


def _has_numbers(sheet: Any) -> bool:
    return sheet.start is not None and any(map(_has_number, islice(_rows(sheet)[1], TOP_ROWS)))


def _rows(sheet: Any, transpose: bool = False) -> tuple[int, Iterator[Row]]:
    """The rows from the first one that is in use, and its number."""
    top, left = sheet.start
    rows = islice(sheet.iter_rows(preserve_errors=True, empty_as_none=True), top, None)
    return (left + 1, zip(*rows, strict=True)) if transpose else (top + 1, rows)


def _record(number: int, row: Row, error: type[Any]) -> Record:
    """The row as a line of text in which strings are quoted."""
    cells = [text_of(value.value if type(value) is error else value) for value in row]
    quoted = ['""' if type(value) is str and value else "" for value in row]
    return Record(number, cells, ",".join(quoted))


def _head(rows: Iterator[Row]) -> list[Row]:
    head, numeric = [], 0
    for row in islice(rows, TOP_ROWS):
        head.append(row)
        if (numeric := numeric + _has_number(row)) == _ROWS_JUDGED:
            break
    return head


def _batches(rows: Iterator[Row], top: Top, query: bool, error: type) -> Iterator[Batch]:
    """The rows from `top.start` on. One flat list of cells spares a Python loop over them."""
    start, width = top.start, top.width
    while flat := list(chain.from_iterable(islice(rows, max(1, HEAD_CELLS // width)))):
        places: Sequence[int] = range(start, start + len(flat) // width)
        start += len(places)
        dropped = {
            row
            for row, first in enumerate(flat[::width])
            if first is None or (type(first) is str and first.lstrip()[:1] in "#")
            if not _is_row(flat[row * width : (row + 1) * width], top, query, error)
        }
        columns = [flat[position::width] for position in range(width)]
        if dropped:
            kept = [row not in dropped for row in range(len(places))]
            places, *columns = (list(compress(column, kept)) for column in (places, *columns))
        if places:
            yield Batch(places, {i: _compact(column, error) for i, column in enumerate(columns)})


def _table(
    where: str, first: int, rows: Iterator[Row], source: Source, hints: Hints, error: type
) -> Table:
    head = _head(rows)
    records = [_record(number, row, error) for number, row in enumerate(head, first)]
    top = find_top(records, ",", source.header, hints, where)
    top = top._replace(start=max(top.start, first))
    batches = list(
        _batches(islice(chain(head, rows), top.start - first, None), top, hints.query, error)
    )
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
    if row[0] and starts_with_hash(row[0]):
        record = _record(0, row, error)
        return judge_hashed(record, top.width, range(top.width), top.first_is_text) == Hashed.ROW
    return query or any(cell is not None and str(cell).strip() for cell in row)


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
