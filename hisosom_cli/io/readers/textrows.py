"""Turn the lines of a text table into chunks.

Arrow parses every piece that is plain. A piece with anything unusual (comments, blank rows,
units, a bad cell) is read again cell by cell, which knows more spellings and can name the line.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import MISSING, Style, is_number, split_unit, to_number, unescaped
from hisosom_cli.io.readers.dialect import SPACES, Record, is_remark, records
from hisosom_cli.io.readers.lines import Lines
from hisosom_cli.io.readers.table import Chunk, Request

_WORTH_ARROW = 20_000  # characters; less is parsed sooner than Arrow is imported
_TOO_WIDE_FOR_ARROW = 4000  # columns; it sets aside about 24 kB for each
_NULLS = [
    pad + spelling
    for word in MISSING
    for spelling in {word, word.upper(), word.title(), word.replace("nan", "NaN")}
    for pad in ("", " ")
]
_TOTAL = re.compile(
    r'^[ ",;|\t]*(grand )?(totals?|sum):?"?\s*[,;|\t]', re.IGNORECASE | re.MULTILINE
)


@dataclass
class Layout:
    """How to read the rows of one text file."""

    delimiter: str
    names: list[str]
    start: int  # the first line to read
    keep_empty: bool  # whether a row of separators alone counts
    styles: list[Style] = field(default_factory=list)
    padding: int = 0  # last cells that a row may lack
    hash_is_text: bool = False  # the first column is text, which may start with #
    tidy: Callable[[list[str]], list[str]] | None = None  # the format's own rule for a line
    expected_rows: int | None = None
    unit: str = "line"


def rows_of(text: str, line: int, layout: Layout, where: str) -> Iterator[Record]:
    """The records that are rows, whatever their width."""
    for record in records(text, layout.delimiter, line, where):
        cells = record.cells
        if is_remark(cells[0]):
            full = len(cells) == len(layout.names) and any(is_number(c.strip()) for c in cells)
            if not (layout.hash_is_text and full and re.match(r"\s*#\w", cells[0])):
                continue
        if layout.keep_empty or any(map(str.strip, cells)):
            yield Record(record.line, layout.tidy(cells)) if layout.tidy else record


def _fitted(record: Record, layout: Layout, where: str) -> list[str]:
    cells, width = record.cells, len(layout.names)
    if len(cells) == width:
        return cells
    short = len(cells) < width - layout.padding and any(map(str.strip, cells))
    if short or any(map(str.strip, cells[width:])):
        raise InputError(
            f"{where}, {layout.unit} {record.line}: {len(cells)} cells where the table has "
            f"{width - layout.padding}, starting with {shown(cells[0].strip())}. Fix or delete the "
            "line, quote cells that hold the separator, or set data.delimiter."
        )
    return (cells + [""] * width)[:width]


def _bad_cell(cell: str, line: int, position: int, layout: Layout, where: str) -> InputError:
    place = f"{where}, {layout.unit} {line}, column {shown(layout.names[position])}"
    if is_number(split_unit(cell)[0]) and re.search("[.,]", cell) and not split_unit(cell)[1]:
        return InputError(
            f"{place}: the decimal mark of {shown(cell)} is unclear, or differs from the rest of "
            "the file. Set data.decimal to '.' or ',', or fix the cell."
        )
    return InputError(
        f"{place}: {shown(cell)} is not a number. Fix the cell, empty it if the value is "
        "unknown, or leave the column out with data.exclude."
    )


def _by_cell(
    text: str, line: int, layout: Layout, numbers: list[int], texts: list[int], where: str
) -> Chunk:
    styles = [(position, layout.styles[position]) for position in numbers]
    values, places = [], []
    words: list[list[str]] = [[] for _ in texts]
    for record in rows_of(text, line, layout, where):
        cells = _fitted(record, layout, where)
        for position, style in styles:
            try:
                values.append(to_number(cells[position], style))
            except ValueError:
                cell = cells[position].strip()
                raise _bad_cell(cell, record.line, position, layout, where) from None
        for column, position in zip(words, texts, strict=True):
            column.append(cells[position])
        places.append(record.line)
    return Chunk(np.array(values, float).reshape(len(places), len(numbers)), words, None, places)


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def _by_arrow(
    text: str, line: int, layout: Layout, numbers: list[int], texts: list[int]
) -> Chunk | None:
    """Parse a piece in which each line is one plain row; None if it is not such a piece."""
    import pyarrow as pa
    from pyarrow import csv

    from hisosom_cli.io.readers.arrow import copy_numbers

    spaced = layout.delimiter == SPACES
    if "#" in text and re.search(r"^\s*#", text, re.MULTILINE):
        return None
    if '"' in text and (spaced or f'{layout.delimiter} "' in text):
        return None
    data = text.rstrip("\n").encode()
    data = _single_spaced(data) if spaced else data
    names = [str(i) for i in range(len(layout.names))]
    types = {names[i]: pa.float64() for i in numbers} | {names[i]: pa.string() for i in texts}
    convert = csv.ConvertOptions(
        column_types=types,
        include_columns=list(types),
        null_values=_NULLS + ["x"] * (layout.tidy is not None),
        decimal_point=layout.styles[0].decimal,
    )
    try:
        table = csv.read_csv(
            pa.BufferReader(data + b"\n"),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 2),
            csv.ParseOptions(delimiter=layout.delimiter),
            convert,
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != data.count(b"\n") + 1:
        return None
    x = np.empty((table.num_rows, len(numbers)))
    for index, position in enumerate(numbers):
        copy_numbers(table.column(names[position]), x[:, index])
    blanks_count = layout.keep_empty and len(names) > 1
    if numbers and not blanks_count and np.isnan(x[np.isnan(x[:, 0])]).all(axis=1).any():
        return None  # perhaps a blank row
    words = [table.column(names[position]).to_pylist() for position in texts]
    return Chunk(x, words, None, range(line, line + len(x)))


def _refuse_total(text: str, line: int, where: str) -> None:
    """A spreadsheet's closing line of sums would pass for one more, far-off sample."""
    before, _, last = text.rstrip("\n,;\t ").rpartition("\n")
    if before and _TOTAL.match(last) and not _TOTAL.search(before):
        line += before.count("\n") + 1
        raise InputError(
            f"{where}, line {line}: this looks like a line of totals, not a sample. "
            "Delete it, or rename it if it is a sample."
        )


def read_chunks(lines: Lines, layout: Layout, request: Request) -> Iterator[Chunk]:
    numbers = [*request.numbers, *([] if request.weight is None else [request.weight])]
    texts = [*request.texts, *request.kept]
    plain = bool(layout.styles[0].decimal) and not set(numbers) & set(texts)
    plain = plain and not (layout.tidy and texts) and len(layout.names) < _TOO_WIDE_FOR_ARROW
    size = min(max(4 * request.block_cells, 1), 1 << 23)
    step = max(1, request.block_cells // max(1, len(numbers) + len(texts)))
    count, line, text = 0, 0, ""
    for line, text in lines.pieces(layout.start, size):
        chunk = None
        if plain and len(text) > _WORTH_ARROW:
            chunk = _by_arrow(text, line, layout, numbers, texts)
        chunk = chunk or _by_cell(text, line, layout, numbers, texts, lines.where)
        count += len(chunk.x)
        for start in range(0, len(chunk.x), step):
            rows = slice(start, start + step)
            weight = None if request.weight is None else chunk.x[rows, -1].copy()
            words = [[unescaped(cell.strip()) for cell in column[rows]] for column in chunk.texts]
            x, split = chunk.x[rows, : len(request.numbers)], len(request.texts)
            kept = [np.array(column, object) for column in words[split:]]
            yield Chunk(x, words[:split], weight, chunk.places[rows], kept)
    _refuse_total(text, line, lines.where)
    if layout.expected_rows not in (None, count):
        raise InputError(
            f"{lines.where}: the first % line promises {layout.expected_rows:,} rows, but there "
            f"are {count:,}. Correct that line, or copy the file again."
        )
