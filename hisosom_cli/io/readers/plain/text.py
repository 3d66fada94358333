"""Open a text file: recognise the special formats, or else find the dialect and the header."""

import csv
import io
import re
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.files import ending
from hisosom_cli.io.readers.plain import libsvm, somfiles
from hisosom_cli.io.readers.plain.dialect import (
    find_delimiter,
    given_delimiter,
    records,
    starts_with_hash,
)
from hisosom_cli.io.readers.plain.header import TOP_ROWS, find_top, mark_index
from hisosom_cli.io.readers.plain.layout import Layout
from hisosom_cli.io.readers.plain.lines import Lines, decoded
from hisosom_cli.io.readers.plain.rows import TextRows
from hisosom_cli.io.readers.table import (
    EMPTY,
    Hints,
    Table,
    check_memory,
    check_width,
    unique_names,
)
from hisosom_cli.io.readers.types import Source

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # Excel's own hint
_BYTES_A_CELL = 80  # a short Python string, and the pointers to it while a table is turned


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    lines = Lines.open(path, stack)
    if not lines.sample.strip():
        raise InputError(f"{lines.where} is empty. Give at least one row of numbers.")
    if hints.rereads:
        lines.save_pipe(stack)
    if table := _special(lines, ending(path), source, hints, stack):
        if source.transpose:
            raise InputError(f"{lines.where} has a sample on each line. Remove data.transpose.")
        return table
    delimiter = _delimiter(lines, source)
    if source.transpose:
        lines = _transposed(lines, delimiter, source)
    return _delimited(lines, delimiter, source, hints)


def _special(
    lines: Lines, suffix: str, source: Source, hints: Hints, stack: ExitStack
) -> Table | None:
    """The table of a file that its first lines show to be ESOM, libsvm or SOM_PAK."""
    special = somfiles.find_lrn(lines, hints) if suffix == ".lrn" else None
    if not special and source.header is None:
        if not source.delimiter and libsvm.is_libsvm(lines.sample, suffix):
            return libsvm.open_lines(lines, source, hints, stack)
        special = somfiles.find_som_pak(lines, hints, suffix in (".dat", ".cod"))
    if not special:
        return None
    table = TextRows(lines, special.layout, source.decimal, hints).table(special.named)
    table.label, table.id = special.label, special.key
    table.unusable = {i: why for i, why in table.unusable.items() if why == EMPTY}
    table.unusable |= special.unused
    return table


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
    hashed = sum(map(starts_with_hash, lines.sample.split("\n"))) if "#" in lines.sample else 0
    found = list(islice(records(lines.sample, delimiter, 1, lines.where), hashed + TOP_ROWS))
    if not found:
        raise InputError(f"{lines.where} is empty. Give at least one row of numbers.")
    check_width(lines.where, max(len(record.cells) for record in found))
    top = find_top(found, delimiter, source.header, hints, lines.where)
    given = [cells.unescaped(name) for name in top.names or [""] * top.width]
    layout = Layout(lines.where, delimiter, unique_names(given), top.start, hints.query)
    layout.first_is_text, layout.unit = top.first_is_text, "column" if source.transpose else "line"
    rows = TextRows(lines, layout, source.decimal, hints)
    rows.spelling.stated = top.units
    table = rows.table(top.names is not None)
    for position in range(top.width - 1, 0, -1):
        if given[position] or table.unusable.get(position) != EMPTY:
            break
        table.padding = layout.padding = layout.padding + 1
    mark_index(table, given)
    return table


def _transposed(lines: Lines, delimiter: str, source: Source) -> Lines:
    """Turn the table in memory: the first sample needs a cell from every line."""
    rows, need = [], 0
    for piece in lines.pieces(1):
        found = list(records(piece.text, delimiter, piece.line, lines.where))
        need += 3 * len(piece.text) + _BYTES_A_CELL * sum(len(row.cells) for row in found)
        check_memory(lines.where, need, source.memory, "Save it with a sample on each line")
        rows += [
            row._replace(line_text="")
            for row in found
            if not starts_with_hash(row.line_text) and any(map(str.strip, row.cells))
        ]
    check_width(lines.where, len(rows))
    for row in rows:
        if len(row.cells) != len(rows[-1].cells):
            raise InputError(
                f"{lines.where}, line {row.line}: {len(row.cells)} cells where the last line has "
                f"{len(rows[-1].cells)}. With data.transpose all lines need the same number."
            )
    with io.TextIOWrapper(io.BytesIO(), encoding="utf-8") as turned:
        writer = csv.writer(turned, delimiter=delimiter, lineterminator="\n")
        writer.writerows(zip(*(row.cells for row in rows), strict=True))
        turned.seek(0)
        data = turned.buffer.read()
    return Lines(lambda: decoded(io.BytesIO(data)), lines.where)
