"""Delimited text: settle the dialect and the columns' kinds from the first lines."""

import csv
import io
import re
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers import cells, somfiles
from hisosom_cli.io.readers.dialect import find_delimiter, given_delimiter, is_remark, records
from hisosom_cli.io.readers.files import ending
from hisosom_cli.io.readers.header import find_top
from hisosom_cli.io.readers.lines import Lines
from hisosom_cli.io.readers.table import EMPTY, Hints, Table, check_width, unique_names
from hisosom_cli.io.readers.textrows import Layout, read_chunks, rows_of
from hisosom_cli.io.readers.types import Source

_TOP_ROWS = 300
_SAMPLE_ROWS = 1000
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # Excel's own hint


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    lines = Lines.open(path, stack)
    if not lines.sample.strip():
        raise InputError(f"{lines.where} is empty. Give at least one row of numbers.")
    if source.decimal not in (None, ".", ","):
        raise InputError(f"data.decimal is {shown(str(source.decimal))}. Give '.' or ','.")
    special = None
    if ending(path) == ".lrn":
        special = somfiles.find_lrn(lines, hints)
    elif ending(path) in (".dat", ".cod") and source.header is None:
        special = somfiles.find_som_pak(lines, hints)
    if special:
        if source.transpose:
            raise InputError(f"{lines.where} has a sample on each line. Remove data.transpose.")
        table = _table(lines, special.layout, source.decimal, special.named)
        table.label, table.id = special.label, special.key
        table.unusable = {i: why for i, why in table.unusable.items() if why == EMPTY}
        table.unusable |= special.unused
        return table
    delimiter = _delimiter(lines, source)
    if source.transpose:
        lines = _transposed(lines, delimiter)
    return _delimited(lines, delimiter, source, hints)


def _delimiter(lines: Lines, source: Source) -> str:
    hint = _SEP_LINE.match(lines.sample)
    if hint:
        lines.sample = "\n" + lines.sample[hint.end() :]
    if given := source.delimiter or (hint and hint[1]):
        return given_delimiter(given)
    delimiter = find_delimiter(lines.sample, lines.where)
    if delimiter == source.decimal and not re.search(r'"[-+]?[\d.]+,\d+"', lines.sample):
        return ";"  # one column of decimal commas
    return delimiter


def _delimited(lines: Lines, delimiter: str, source: Source, hints: Hints) -> Table:
    remarks = sum(map(is_remark, lines.sample.split("\n")))
    found = list(islice(records(lines.sample, delimiter, 1, lines.where), remarks + _TOP_ROWS))
    if not found:
        raise InputError(f"{lines.where} is empty. Give at least one row of numbers.")
    check_width(lines.where, max(len(record.cells) for record in found))
    top = find_top(found, delimiter, source.header, hints, lines.where)
    given = [cells.unescaped(name).replace("\n", " ") for name in top.names or [""] * top.width]
    layout = Layout(delimiter, unique_names(given), top.start, hints.query)
    layout.hash_is_text = True  # until the first column has been judged
    layout.unit = "column" if source.transpose else "line"
    table = _table(lines, layout, source.decimal, top.names is not None)
    layout.hash_is_text = 0 in table.unusable
    for position in range(top.width - 1, 0, -1):
        if given[position] or table.unusable.get(position) != EMPTY:
            break
        table.padding = layout.padding = layout.padding + 1
    if table.named and not given[0] and top.width > 1 and table.unusable.get(0) != EMPTY:
        table.id = 0  # a data frame's index
    return table


def _table(lines: Lines, layout: Layout, decimal: str | None, named: bool) -> Table:
    body = "".join(lines.sample.split("\n", layout.start - 1)[layout.start - 1 :])
    rows = islice(rows_of(body, layout.start, layout, lines.where), _SAMPLE_ROWS)
    columns: list[list[str]] = [[] for _ in layout.names]
    for row in rows:
        for column, cell in zip(columns, map(str.strip, row.cells), strict=False):
            if not cells.is_missing(cell):
                column.append(cell)
    mark = decimal or cells.find_decimal(
        (c for column in columns for c in column), layout.delimiter
    )
    layout.styles = [cells.find_style(column, mark, bool(decimal)) for column in columns]
    unusable = {
        position: why
        for position, (column, style) in enumerate(zip(columns, layout.styles, strict=True))
        if (why := cells.why_not_numeric(column, style.unit))
    }
    read = partial(read_chunks, lines, layout)
    return Table(
        lines.where, layout.names, named, read, unusable, unit=layout.unit, plain_text=True
    )


def _transposed(lines: Lines, delimiter: str) -> Lines:
    """Turn the table in memory: the first sample needs a cell from every line."""
    rows = [
        record
        for line, text in lines.pieces(1, 1 << 22)
        for record in records(text, delimiter, line, lines.where)
        if not is_remark(record.cells[0]) and any(map(str.strip, record.cells))
    ]
    check_width(lines.where, len(rows))
    for line, row in rows:
        if len(row) != len(rows[-1].cells):
            raise InputError(
                f"{lines.where}, line {line}: {len(row)} cells where the last line has "
                f"{len(rows[-1].cells)}. With data.transpose all lines need the same number."
            )
    turned = io.StringIO()
    writer = csv.writer(turned, delimiter=delimiter, lineterminator="\n")
    writer.writerows(zip(*(row.cells for row in rows), strict=True))
    turned.seek(0)
    return Lines(turned, lines.where)
