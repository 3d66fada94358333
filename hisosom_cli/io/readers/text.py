"""Delimited text, read a piece at a time."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from hisosom_cli.io.readers import dialect, libsvm, somfiles
from hisosom_cli.io.readers.dialect import records, starts_with_hash
from hisosom_cli.io.readers.files import ending, refusal
from hisosom_cli.io.readers.lines import Lines, Piece
from hisosom_cli.io.readers.rows import TextRows
from hisosom_cli.io.readers.table import Hints, Table, check_memory, check_width
from hisosom_cli.io.readers.top import find_top
from hisosom_cli.io.readers.types import Source
from hisosom_cli.io.readers.untyped import grid_table

_SEP_LINE = re.compile(r'(?i)"?sep=(.)"?[,;\t]*(?=\n)')  # Excel's own hint
_BYTES_A_CELL = 80  # a short Python string, and the pointers to it while a table is turned


def _delimiter(lines: Lines, source: Source) -> str:
    if hint := _SEP_LINE.match(lines.head):
        lines.head = lines.head[hint.end() :]
    if given := source.delimiter or (hint and hint[1]):
        return dialect.given_delimiter(given)
    delimiter = dialect.find_delimiter(lines.head, lines.where)
    if delimiter == source.decimal and not re.search(r'"[-+]?[\d.]+,\d+"', lines.head):
        return ";"  # one column of decimal commas
    return delimiter


def _turned(lines: Lines, delimiter: str, source: Source) -> dict[int, Sequence[str]]:
    """Turn the table in memory, since the first sample needs a cell from every line."""
    rows, need = [], 0
    for piece in lines.pieces():
        found = records(piece, delimiter, lines.where)
        need += 3 * len(piece.text) + _BYTES_A_CELL * sum(len(row.cells) for row in found)
        check_memory(lines.where, need, source.memory, "Save it with a sample on each line")
        rows += [r for r in found if not starts_with_hash(r.text) and any(map(str.strip, r.cells))]
    for row in rows:
        if len(row.cells) != len(rows[-1].cells):
            raise refusal(
                f"{lines.where}, line {row.line}: {len(row.cells)} cells where the last line has "
                f"{len(rows[-1].cells)}. With data.transpose all lines need the same number. Pass "
                "over a title with data.skip."
            )
    return dict(enumerate(zip(*(row.cells for row in rows), strict=True), 1))


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    lines, suffix = Lines(path, source, hints, stack), ending(path)
    special = somfiles.open_esom(lines, source, hints) if suffix == ".lrn" else None
    if not special and source.header is None:
        special = (
            libsvm.open_lines(lines, source, hints, stack)
            if not source.delimiter and libsvm.is_libsvm(lines.head, suffix)
            else somfiles.open_som_pak(lines, source, hints, suffix in (".dat", ".cod"))
        )
    if special and source.transpose:
        raise refusal(f"{lines.where} has a sample on each line. Remove data.transpose.")
    if special:
        return special
    delimiter = _delimiter(lines, source)
    if source.transpose:
        return grid_table(lines.where, _turned(lines, delimiter, source), source, hints)
    found = records(Piece(1, lines.head), delimiter, lines.where)
    check_width(lines.where, max((len(row.cells) for row in found), default=0))
    top = find_top(found, delimiter, source, hints, f"{lines.where}, line")
    return TextRows(lines, delimiter, top, source, hints).table
