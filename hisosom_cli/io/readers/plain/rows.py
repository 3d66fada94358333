"""The rows of a text table, and the checks that guesses made on the first ones hold for all."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, zip_longest

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.plain import kept
from hisosom_cli.io.readers.plain.dialect import split_line
from hisosom_cli.io.readers.plain.layout import Layout
from hisosom_cli.io.readers.plain.lines import PIECE_CHARACTERS, Lines, Piece
from hisosom_cli.io.readers.plain.parse import Parser
from hisosom_cli.io.readers.plain.spelling import Spelling
from hisosom_cli.io.readers.table import EMPTY, Chunk, Hints, Request, Table

SAMPLE_ROWS = 1000  # rows by which a column is judged to be numbers or text
_CHARACTERS_A_COLUMN = 4000  # in a piece of a wide table, since each column has a fixed cost
_CHARACTERS_A_CELL = 4  # few cells are shorter, so a piece holds about a block or less
_WATCHED_LINES = 16  # of each piece
_FEWEST_WATCHED = 20  # numbers that overturn the guess that a column is text
TOTAL = r"(?i:(?:grand )?(?:totals?|sum):?)"
_TOTAL_LINE = re.compile(rf'^[ ",;|\t]*{TOTAL}"?\s*[,;|\t]', re.MULTILINE)


def totals_error(place: str) -> InputError:
    """A spreadsheet's closing line of sums would pass for one more, far-off sample."""
    return InputError(
        f"{place}: this looks like a line of totals, not a sample. "
        "Delete it, or rename it if it is a sample."
    )


def check_stated_units(
    stated: Mapping[int, str], expected: Mapping[int, str] | None, names: list[str], where: str
) -> None:
    for position, unit in (expected or {}).items():
        if stated.get(position, unit := unit.strip("[]")) != unit:
            raise InputError(
                f"{where}: the line of units gives {shown(stated[position])} for the column "
                f"{shown(names[position])}, which is in {shown(unit)} in the training data. "
                "Convert the column."
            )


class TextRows:
    """Judges the columns of a text table by its first rows, and reads them."""

    def __init__(self, lines: Lines, layout: Layout, decimal: str | None, hints: Hints) -> None:
        self.lines, self.layout = lines, layout
        width = len(layout.names)
        layout.numeric = range(width)
        first = islice(layout.records(lines.head(layout.start)), SAMPLE_ROWS)
        columns = list(zip_longest(*(row.cells for row in first), fillvalue=""))[:width]
        self.head = [cells.filled(column) for column in columns] + [[]] * (width - len(columns))
        self.unusable = {
            i: why for i, column in enumerate(self.head) if (why := cells.why_not_numeric(column))
        }
        layout.numeric = [i for i in range(width) if self.unusable.get(i, EMPTY) == EMPTY]
        self.spelling = Spelling(
            {i: self.head[i] for i in layout.numeric},
            self._search,
            decimal,
            hints.decimal,
            layout.delimiter,
        )
        self._first_shard = hints.like is None or not hints.like.names

    def table(self, named: bool) -> Table:
        layout, spelling = self.layout, self.spelling
        table = Table(layout.where, layout.names, named, self.read, self.unusable, unit=layout.unit)
        table.plain_text, table.later_kinds = True, self._later_kinds
        table.units = spelling.remembered_units
        table.decimal = spelling.remembered_mark() if self._first_shard else None
        return table

    def _pieces(self, block_cells: int) -> Iterator[Piece]:
        size = max(PIECE_CHARACTERS, _CHARACTERS_A_COLUMN * len(self.layout.names))
        return self.lines.pieces(self.layout.start, min(size, _CHARACTERS_A_CELL * block_cells))

    def _search(self, commas_only: bool) -> Iterator[dict[int, Sequence[str]]]:
        """See `Search`. Of a pipe, only the first lines can be searched."""
        layout = self.layout
        pieces = (
            [self.lines.head(layout.start)] if self.lines.once else self.lines.pieces(layout.start)
        )
        for piece in pieces:
            if not commas_only or ('"' if layout.delimiter == "," else ",") in piece.text:
                columns = list(zip(*layout.rows(piece)[1], strict=True))
                yield {i: columns[i] for i in layout.numeric if columns}

    def parser(
        self, numbers: Sequence[int], texts: Sequence[int], units: Mapping[int, str] | None
    ) -> Parser:
        styles = {i: self.spelling.style(i, units, self.layout.query) for i in numbers}
        repetitive = {i for i in texts if 2 * len(set(self.head[i])) <= len(self.head[i])}
        return Parser(self.layout, self.spelling, styles, list(dict.fromkeys(texts)), repetitive)

    def _texts(self, positions: Sequence[int]) -> Iterator[Sequence[np.ndarray]]:
        parser = self.parser([], positions, None)
        return (parser.parse(piece).texts for piece in self.lines.pieces(self.layout.start))

    def _later_kinds(self, positions: Sequence[int]) -> list[str | None]:
        """Judge columns that start empty by their first filled cells."""
        kinds: dict[int, str | None] = dict.fromkeys(positions, EMPTY)
        for columns in self._texts(positions) if positions else ():
            for position, column in zip(positions, columns, strict=True):
                if kinds[position] == EMPTY and (found := cells.filled(column.tolist())):
                    kinds[position] = cells.why_not_numeric(found[:SAMPLE_ROWS])
                    if not kinds[position] and (unit := cells.usual_unit(found[:SAMPLE_ROWS])):
                        self.spelling.units[position] = unit
            if EMPTY not in kinds.values():
                break
        return list(kinds.values())

    def read(self, request: Request) -> Iterator[Chunk]:
        layout = self.layout
        check_stated_units(self.spelling.stated, request.units, layout.names, layout.where)
        types = request.kept_types or kept.find_types(
            self.head, request, self._texts, self.spelling.settled_mark
        )
        extra = [] if request.weight is None else [request.weight]
        as_texts = [i for i, kind in zip(request.kept, types, strict=True) if kind.kind != "f"]
        floats = [i for i, kind in zip(request.kept, types, strict=True) if kind.kind == "f"]
        numbers = list(dict.fromkeys([*request.numbers, *extra, *floats]))
        units = request.units
        if units is not None and extra and extra[0] in self.spelling.units:
            units = {extra[0]: self.spelling.units[extra[0]], **units}
        parser = self.parser(numbers, [*request.texts, *as_texts], units)
        columns = {position: index for index, position in enumerate(numbers)}
        for chunk in self._checked(parser, request):
            texts = dict(zip(parser.texts, chunk.texts, strict=True))
            own = [
                chunk.x[:, columns[i]].astype(kind)
                if kind.kind == "f"
                else kept.typed(texts[i], kind)
                for i, kind in zip(request.kept, types, strict=True)
            ]
            weight = chunk.x[:, columns[extra[0]]].copy() if extra else None
            x = chunk.x[:, : len(request.numbers)]
            yield Chunk(x, [texts[i] for i in request.texts], weight, chunk.places, own)

    def _checked(self, parser: Parser, request: Request) -> Iterator[Chunk]:
        """Every piece, parsed, and then the checks that need the whole file."""
        count, last = 0, None
        watch = _Watch(self.layout, request.watched)
        for piece in self._pieces(request.block_cells):
            chunk = parser.parse(piece)
            watch.look(piece)
            if len(chunk.places):
                count, last = count + len(chunk.places), (piece, chunk.places[-1])
                yield chunk
        watch.conclude()
        if count > 1 and last:
            self._refuse_totals(*last)
        if self.layout.expected_rows not in (None, count):
            raise InputError(
                f"{self.layout.where}: the first % line promises {self.layout.expected_rows:,} "
                f"rows, but there are {count:,}. Correct that line, or copy the file again."
            )

    def _refuse_totals(self, piece: Piece, line: int) -> None:
        """Refuse a last row called Total, unless other rows are called so too."""
        from_end = piece.line + piece.breaks - line + 1
        if not _TOTAL_LINE.match(piece.text.rsplit("\n", from_end)[-from_end]):
            return
        pieces = [piece] if self.lines.once else self.lines.pieces(self.layout.start)
        if sum(len(_TOTAL_LINE.findall(each.text)) for each in pieces) == 1:
            raise totals_error(self.layout.place(line))


class _Watch:
    """Samples the columns that were left out as text, in case most of the file has numbers."""

    def __init__(self, layout: Layout, positions: Sequence[int]) -> None:
        self._layout, self._positions = layout, positions
        self._numbers: Counter[int] = Counter()
        self._words: Counter[int] = Counter()
        self._example: dict[int, str] = {}

    def look(self, piece: Piece) -> None:
        if not self._positions:
            return
        text = piece.text
        offsets = range(0, len(text), len(text) // _WATCHED_LINES + 1)
        starts = {text.rfind("\n", 0, offset) + 1 for offset in offsets}
        share = max(1, piece.breaks // len(starts))
        for start in sorted(starts):
            end = text.find("\n", start)
            row = split_line(text[start : end if end >= 0 else None], self._layout.delimiter)
            for position in self._positions if len(row) == len(self._layout.names) else ():
                if cells.is_number(cell := row[position].strip()):
                    self._numbers[position] += share
                elif not cells.is_missing(cell):
                    self._words[position] += share
                    self._example.setdefault(position, f", such as {shown(cell)}")

    def conclude(self) -> None:
        for position, numbers in self._numbers.items():
            if numbers >= max(_FEWEST_WATCHED, 2 * self._words[position]):
                raise InputError(
                    f"{self._layout.where}: the column {shown(self._layout.names[position])} is "
                    f"mostly numbers, but the data starts with text in it"
                    f"{self._example.get(position, '')}. Fix or empty those cells, or name the "
                    "column in data.exclude or data.categorical."
                )
