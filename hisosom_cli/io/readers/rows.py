"""The rows of a text file, below its header, parsed by Arrow a piece at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, filterfalse

import numpy as np
import pyarrow as pa
from pyarrow import csv

from hisosom_cli.errors import shown
from hisosom_cli.io.arrow import as_matrix
from hisosom_cli.io.readers import dialect, untyped
from hisosom_cli.io.readers.cells import MISSING, BadCell, Style, is_plain, tidied, to_numbers
from hisosom_cli.io.readers.dialect import Record
from hisosom_cli.io.readers.files import refusal
from hisosom_cli.io.readers.frames import ColumnBatch
from hisosom_cli.io.readers.lines import PIECE_CHARACTERS, Lines, Piece
from hisosom_cli.io.readers.table import Hints
from hisosom_cli.io.readers.top import END_ROWS, Top, check_end, is_comment
from hisosom_cli.io.readers.types import Source

_CHARACTERS_A_COLUMN = 4000  # in a piece of a wide table, since each column has a fixed cost
_CHARACTERS_A_CELL = 4  # few cells are shorter, so a piece holds about a block or less
_TOO_WIDE = 4000  # columns, for each of which Arrow sets aside time and memory in every piece
_END_CHARACTERS = 1 << 17  # among which closing lines of totals are sought
_HASHED_LINE = re.compile(r'(?m)^[ \t"]*#')
_QUOTED_COMMA = re.compile(r'"[-+\u2212($€£¥ ]*[\d. ]+,\d')


class TextRows:
    """Makes the `table` of a text file.

    `rewrite` turns a line of a format with rules of its own into delimited text, or into "".
    """

    def __init__(
        self,
        lines: Lines,
        delimiter: str,
        top: Top,
        source: Source,
        hints: Hints,
        rewrite: Callable[[str], str] | None = None,
    ) -> None:
        self.lines, self.delimiter, self.top, self.rewrite = lines, delimiter, top, rewrite
        self.query, self.place, self.width = hints.query, f"{lines.where}, line", len(top.names)
        self.fewest = 0  # the cells that a row must have, once trailing separators are known
        heads = self._columns(self._rows(next(self._pieces(0)))[: untyped.SAMPLE_ROWS])
        # Arrow holds a table of these words for each column, so it gets only those that occur.
        words = set().union(*filterfalse(is_plain, heads.values()))
        self.gaps = ["", *source.missing, *(w for w in words if w.strip().lower() in MISSING)]
        self.spelling = untyped.Spelling(partial(self._batches, look=True), source, hints)
        self.table = self.spelling.table(
            lines.where,
            heads,
            tidied(top.names),
            self._batches,
            delimiter,
            partial(self._may_differ, delimiter == ";" or hints.like.decimal == ","),
        )
        self.fewest = self.width - untyped.apply_top(self.table, top, "line").padding

    def _pieces(self, size: int, look: bool = False) -> Iterator[Piece]:
        for piece in self.lines.pieces(self.top.start, size, look=look):
            if self.rewrite:
                lines = (line.strip() and self.rewrite(line) for line in piece.text.split("\n"))
                piece = piece._replace(text="\n".join(lines))
            yield piece

    def _may_differ(self, points_too: bool) -> bool:
        """Tell whether any cell of the file may have a comma, or a point that is in doubt."""
        return any(
            (_QUOTED_COMMA.search(text) if self.delimiter == "," else "," in text)
            or (points_too and "." in text)
            for _, text, _ in self._pieces(0, look=True)
        )

    def _rows(self, piece: Piece) -> list[Record]:
        """Give the records that are rows, all of the table's width."""
        rows, width = [], self.width
        for row in dialect.records(piece, self.delimiter, self.lines.where):
            cells = row.cells
            blank = not cells[0].strip() and not any(map(str.strip, cells))
            hashed = "#" in cells[0] and not self.rewrite
            if (blank and not self.query) or (
                hashed and is_comment(row, self.fewest or width, self.top.first_is_text, self.place)
            ):
                continue
            if len(cells) != width:
                if not blank and (len(cells) < self.fewest or any(map(str.strip, cells[width:]))):
                    raise refusal(
                        f"{self.place} {row.line}: {len(cells)} cells where the table has "
                        f"{self.fewest or width}, starting with {shown(cells[0].strip())}. Fix the "
                        "line or pass over it with data.skip, quote cells that hold the "
                        "separator, or set data.delimiter."
                    )
                row = row._replace(cells=[*cells, *[""] * width][:width])
            rows.append(row)
        return rows

    def _regular(self, piece: Piece, numbers: list[str], own: list[str]) -> ColumnBatch | None:
        """Have Arrow convert a piece in which each line is one row of plain numbers."""
        text, mark = dialect.standard(piece.text, self.delimiter), self.spelling.mark
        if not text or not (numbers or own) or ("#" in text and _HASHED_LINE.search(text)):
            return None
        floats, texts = dict.fromkeys(numbers, pa.float64()), dict.fromkeys(own, pa.string())
        tables = []
        with suppress(pa.ArrowInvalid):
            # A column that is wanted both as numbers and as text takes two readings.
            for types in [floats, texts] if floats.keys() & own else [floats | texts]:
                convert = csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    include_columns=list(types),
                    null_values=self.gaps,
                    decimal_point=mark or "\x01",  # with the mark open, only whole numbers pass
                )
                tables.append(dialect.parse(text, self.delimiter, self.width, convert))
            x, count = as_matrix(tables[0].select(range(len(numbers)))), piece.breaks
            if len(x) == count and not self._has_blank_row(text, x):
                columns = {key: tables[-1].column(key).chunk(0) for key in own}
                return ColumnBatch(range(piece.line, piece.line + count), columns, numbers, x)
        return None

    def _has_blank_row(self, text: str, x: np.ndarray) -> bool:
        """Also tell of an open quote in the last line, which Arrow would let pass."""
        suspects = np.flatnonzero(np.isnan(x[:, :1]).all(axis=1))
        suspects = suspects[np.isnan(x[suspects]).all(axis=1)].tolist()
        lines = text.split("\n") if suspects else []
        nothing = " " if self.query else f' \t"{self.delimiter}'
        is_open = text[text.rfind("\n", 0, -1) + 1 :].count('"') % 2
        return bool(is_open) or any(not lines[row].strip(nothing) for row in suspects)

    def _batches(
        self, numbers: list[str], own: list[str], rows: int, bare: bool, look: bool = False
    ) -> Iterator[ColumnBatch]:
        most = _CHARACTERS_A_CELL * rows * max(1, len({*numbers, *own}))
        size, end = min(max(PIECE_CHARACTERS, _CHARACTERS_A_COLUMN * self.width), most), ""
        for piece in self._pieces(0 if look else size, look):
            by_arrow = bare and self.width < _TOO_WIDE and self._regular(piece, numbers, own)
            yield by_arrow or self._by_cell(self._rows(piece), numbers, own, bare)
            end = (end + piece.text[-_END_CHARACTERS:])[-_END_CHARACTERS:]
        lines = enumerate(end.split("\n"), piece.line + piece.breaks - end.count("\n"))
        last = [
            (n, t.replace('"', "").split(self.delimiter)) for n, t in list(lines)[-END_ROWS:] if t
        ]
        check_end([] if look or self.rewrite else last, self.place, self.query)

    def _by_cell(
        self, rows: list[Record], numbers: list[str], own: list[str], bare: bool
    ) -> ColumnBatch:
        """Read all numbers at once if they need no column's own style, or else hand on the text."""
        places, positions = [row.line for row in rows], list(map(int, numbers))
        with suppress(BadCell):
            if bare:
                cells = list(chain(*(map(row.cells.__getitem__, positions) for row in rows)))
                x = to_numbers(cells, Style(self.spelling.mark, missing=self.gaps))
                texts = {key: [row.cells[int(key)] for row in rows] for key in own}
                return ColumnBatch(places, texts, numbers, x.reshape(len(rows), len(numbers)))
        return ColumnBatch(places, self._columns(rows))

    def _columns(self, rows: list[Record]) -> dict[str, Sequence[str]]:
        columns = list(zip(*(row.cells for row in rows), strict=True)) or [()] * self.width
        return {str(position): column for position, column in enumerate(columns)}
